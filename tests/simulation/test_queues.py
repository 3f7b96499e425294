"""With Queue manifests, simulated pods wait, go in order and reclaim."""

import pytest
import yaml

from tests.support.builders import a_node, a_running_pod
from tests.support.queues import MAKERS, a_kai_queue, an_own_queue, pods_in

NODES = "sn,cpu_milli,memory_mib,gpu,model\nn,96000,393216,4,A10\n"


def trace(*queues):
    rows = (f"p{i},1000,1024,1,1000,{queue}\n" for i, queue in enumerate(queues))
    return "name,cpu_milli,memory_mib,num_gpu,gpu_milli,queue\n" + "".join(rows)


def figures(report, *names):
    return [tuple(each[name] for name in names) for each in report["results"][0]["queues"]]


@pytest.mark.parametrize("dialect", MAKERS)
def test_a_traces_second_team_takes_its_share_back(dialect, simulate):
    queues = yaml.safe_dump_all([MAKERS[dialect](name, 2) for name in "ab"])

    report = simulate(nodes=NODES, pods=trace(*"aaaabB"), queues=queues)

    assert figures(report, "queue", "evictions", "never_placed", "longest_wait_seconds") == [
        (f"{dialect}/a", 2, 2, 0),
        (f"{dialect}/b", 0, 0, 30),
    ]
    # Pods come every ten minutes, and each of b's waits 30 seconds for its victim.
    assert figures(report, "gpu_hours") == [(4.5167,), (2.4833,)]
    assert report["results"][0]["allocated_percent"] == 100


def test_a_dumps_running_pod_is_reclaimed_and_waits_again(simulate):
    running = [a_running_pod(f"a-{i}", 16384, card=i, labels={"allot.io/queue": "a"}) for i in range(2)]
    dump = [a_node(cards=2), an_own_queue("a", 1), an_own_queue("b", 1), *running, *pods_in("b", 2)]

    report = simulate(dump=yaml.safe_dump_all(dump))

    assert figures(report, "placed", "never_placed", "evictions") == [(0, 1, 1), (1, 1, 0)]
    assert (report["results"][0]["pods_offered"], report["results"][0]["pods_placed"]) == (3, 1)


def test_a_limit_holds_with_churn_and_the_table_shows_the_queue(simulate, allot):
    queues = yaml.safe_dump(an_own_queue("a", limit=1))

    report = simulate("--churn", nodes=NODES, pods=trace("a"), queues=queues)

    assert report["results"][0]["allocated_percent"] == 25
    assert 5 < figures(report, "gpu_hours")[0][0] <= 6
    table = allot("simulate", "queues", "--nodes", "nodes", "--pods", "pods")[1]
    assert ["a", "least-waste", "1", "0", "0"] in [line.split()[:5] for line in table.splitlines()]


def test_a_traces_queue_must_be_one_of_the_manifests_if_there_are_any(simulate):
    queues = yaml.safe_dump_all([an_own_queue("a"), a_kai_queue("a")])

    assert "line 2, column queue: no manifest has" in simulate(nodes=NODES, pods=trace("c"), queues=queues)
    assert "allot/a and also kai/a" in simulate(nodes=NODES, pods=trace("a"), queues=queues)
    assert figures(simulate(nodes=NODES, pods=trace("kai/a"), queues=queues), "queue") == [("kai/a",)]
    assert simulate(nodes=NODES, pods=trace("c"))["results"][0]["pods_placed"] == 1
