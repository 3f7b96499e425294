import json
import os
import random

import pytest
import yaml

from schemas import keys
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.gangs import KAI, a_controller, a_gang, a_group, members
from tests.support.mixes import a_random_pod, random_nodes
from tests.support.quotas import a_quota
from tests.support.topology import RACK, a_hypernode, a_rack, a_topology
from tests.support.vendors import VENDORS, vendor_node, vendor_pod
from tests.support.world import World


def a_dump(*manifests):
    """As kubectl prints it."""
    items = [each | {"metadata": each["metadata"] | {"uid": f"uid-{i}"}} for i, each in enumerate(manifests)]
    return yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items})


def a_deployment(name, replicas, **asks):
    spec = {"replicas": replicas, "template": {"spec": a_pod(name, **asks)["spec"]}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


SPREAD_OUT = a_dump(
    a_node(cards=2),
    a_running_pod("left", 4000, card=0),
    a_running_pod("right", 4000, card=1),
    a_pod("whole", cards=1, namespace="ml", spec={"schedulerName": "volcano"}),
    a_pod("done", 1000) | {"status": {"phase": "Succeeded"}},
)


def test_running_pods_keep_their_cards_unless_they_are_repacked(placements):
    assert placements(dump=SPREAD_OUT) == []
    assert placements("--repack", dump=SPREAD_OUT) == [
        ("left", "n", "0"),
        ("right", "n", "0"),
        ("ml/whole", "n", "1"),
    ]


def test_pods_go_where_the_worker_on_a_ledger_puts_them(placements):
    dice = random.Random(0)
    nodes, pods = random_nodes(dice), [a_random_pod(f"p{i}", dice) for i in range(100)]
    world, expected = World(*nodes), []
    for pod in pods:
        name = pod["metadata"]["name"]
        if node := world.add(pod).node_of(name):
            expected.append((name, node, "|".join(map(str, sorted(set(world.cards_of(name)))))))
        else:
            world.remove(name)

    assert 50 < len(expected) < 100
    assert placements(dump=yaml.safe_dump_all(nodes + pods)) == expected


def test_one_dump_serves_as_nodes_and_as_pods(simulate):
    (result,) = simulate(nodes=SPREAD_OUT, pods=json.dumps(yaml.safe_load(SPREAD_OUT)))["results"]

    assert (result["allocated_percent"], result["pods_offered"]) == (24.4, 1)


def test_a_workload_is_offered_as_its_replicas_under_its_quota(simulate, placements):
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}}
    files = {
        "dump": SPREAD_OUT,
        "pods": yaml.safe_dump_all([a_deployment("web", 5, mib=2000), a_quota(14_000), service]),
    }

    assert [pod for pod, _, _ in placements(**files)] == ["web-0", "web-1", "web-2"]
    assert simulate(**files)["ignored"] == {"Service": 1}


def test_a_dumps_workloads_are_not_counted_beside_their_pods(placements):
    dump = a_dump(a_node(), a_deployment("web", 1, mib=2000), a_pod("web-x7k2p", 2000))

    assert placements(dump=dump) == [("web-x7k2p", "n", "0")]


def test_a_gang_is_placed_whole_or_not_at_all(placements):
    first, *rest = members("fits", 2)
    dump = yaml.safe_dump_all(
        [a_node(cards=3), *a_gang("large", 4), first, a_pod("lone", cards=2), *rest, a_group("fits", 2)]
    )

    assert [pod for pod, _, _ in placements(dump=dump)] == ["fits-0", "fits-1"]


def test_least_waste_fills_every_vendors_cards_as_far_as_binpack(simulate):
    names = [vendor.name for vendor in VENDORS]
    nodes = [vendor_node(name, f"n{i}") for i, name in enumerate(names)]
    pods = [vendor_pod(f"p{i}-{n}", name) for n in range(4) for i, name in enumerate(names)]

    ours, binpack = simulate("--policy", "least-waste,binpack", dump=yaml.safe_dump_all(nodes + pods))[
        "results"
    ]

    assert ours["pods_placed"] == binpack["pods_placed"] == len(pods)


def test_times_without_quotes_and_windows_line_ends_are_read(placements):
    pod = yaml.safe_dump(a_pod("p", 1000)).replace(
        "metadata:\n", "metadata:\n  creationTimestamp: 2026-01-02T03:04:05Z\n"
    )

    assert placements(nodes=yaml.safe_dump(a_node()), pods=pod.replace("\n", "\r\n")) == [("p", "n", "0")]


@pytest.mark.parametrize("word", ["=", "<<", "2024-13-45"])
def test_what_kubectl_prints_without_quotes_is_text(placements, word):
    pod = yaml.safe_dump(a_pod("p", 1000, annotations={"note": "WORD"})).replace("WORD", word)

    assert placements(nodes=yaml.safe_dump(a_node()), pods=pod) == [("p", "n", "0")]


@pytest.mark.parametrize("escaped", [True, False])
def test_a_json_dump_may_hold_text_that_yaml_forbids(placements, escaped):
    pod = a_pod("p", 1000, annotations={"note": "\x9b\U0001f600"})
    dump = json.dumps({"apiVersion": "v1", "kind": "List", "items": [a_node(), pod]}, ensure_ascii=escaped)

    assert placements(dump=dump) == [("p", "n", "0")]


@pytest.fixture
def piped():
    reading, writing = os.pipe()

    def fill(text):
        with os.fdopen(writing, "w") as pipe:
            pipe.write(text)
        return f"/dev/fd/{reading}"

    yield fill
    os.close(reading)


def test_json_is_read_from_a_pipe(simulate, piped):
    assert simulate(piped(json.dumps(yaml.safe_load(SPREAD_OUT))))["cards"] == 2


def test_yaml_from_a_pipe_gives_what_its_file_does(placements, piped):
    assert placements("--repack", piped(SPREAD_OUT)) == placements("--repack", dump=SPREAD_OUT) != []


def test_one_pipe_can_give_both_the_nodes_and_the_pods(placements, piped):
    pipe, from_file = piped(SPREAD_OUT), placements("--repack", dump=SPREAD_OUT)

    assert placements("--repack", "--nodes", pipe, "--pods", pipe) == from_file != []


def test_a_mistake_in_piped_yaml_is_named_by_its_line(simulate, piped):
    pipe = piped("apiVersion: v1\nkind: Node\nkind: Pod\n")

    assert f"{pipe}, line 3: 'kind' is given twice" in simulate(pipe)


@pytest.mark.parametrize(
    ("dump", "message"),
    [
        (SPREAD_OUT.removesuffix("kind: List\n"), "is cut short"),
        ("NAME   STATUS   ROLES    AGE\nn      Ready    <none>   1d\n", "Give kubectl -o yaml"),
    ],
    ids=["truncated", "table"],
)
def test_other_output_of_kubectl_is_recognised(simulate, dump, message):
    assert message in simulate(dump=dump)


def test_cards_whose_use_cannot_be_read_do_not_pass_for_free(allot, tmp_path):
    broken = a_node("broken", annotations={"hami.io/node-nvidia-register": "[{"})
    blind = a_pod("blind", cards=1, spec={"nodeName": "n"})
    (dump := tmp_path / "dump.yaml").write_text(a_dump(a_node(), broken, blind, a_pod("p", 1000)))

    errors = allot("simulate", dump)[2]

    assert "2 node(s) have cards that Allot would not use" in errors and "broken: " in errors


def test_nodes_of_the_stock_plugin_are_not_passed_over_in_silence(allot, tmp_path):
    stock, dump = a_node("stock", cards=0, allocatable={"nvidia.com/gpu": "8"}), tmp_path / "dump.yaml"

    for others in ([], [a_node()]):
        dump.write_text(a_dump(stock, *others, a_pod("p", cards=4)))
        assert "stock_plugin_nodes" in allot("simulate", dump)[2]


def test_replicas_that_a_template_left_empty_are_one(placements):
    assert len(placements(dump=yaml.safe_dump_all([a_node(), a_deployment("web", None, mib=1)]))) == 1


def test_a_load_that_running_pods_exceed_is_said_to_be(allot, tmp_path):
    (dump := tmp_path / "dump.yaml").write_text(SPREAD_OUT)

    assert "Raise --load" in allot("simulate", dump, "--load", "0.1")[1]


_BOMB = "kind: Pod\na0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("pods", "message"),
    [
        ("kind: Pod\n", "document 1 is not a Kubernetes object"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n", "Pod 'p': it lacks 'spec'"),
        (yaml.safe_dump(a_pod("p", cpu="many")), "Pod 'p': "),
        (yaml.safe_dump(a_pod("p", labels={"tier": 1})), "Pod 'p': Expected `str`, got `int` - at `$.labels"),
        (yaml.safe_dump(a_deployment("web", 10**9)), "Deployment 'web': replicas is '1000000000'"),
        (yaml.safe_dump_all([a_pod("p"), a_pod("p")]), "2 pods are named 'default/p'"),
        (
            "name,cpu_milli,memory_mib,num_gpu,gpu_milli\np,1,1,1,1\n",
            "both nodes and pods as CSV, or neither",
        ),
        (_BOMB, "alias"),
    ],
)
def test_a_bad_manifest_is_named(simulate, pods, message):
    assert message in simulate(nodes=yaml.safe_dump(a_node()), pods=pods)


@pytest.mark.parametrize(
    "asks",
    [
        {keys.KAI_TOPOLOGY: "network", keys.KAI_REQUIRED: RACK},
        {keys.VOLCANO_TIER: "1", keys.KAI_MINIMUM: "3"},
    ],
)
def test_a_job_keeps_to_a_rack_of_a_topology_or_of_hypernodes(placements, asks):
    tree = [a_topology(), *(a_hypernode(name, 1, labels={RACK: name}) for name in "ab")]
    job = a_controller("Job", annotations=asks, spec=a_pod("p", cards=1, spec=KAI)["spec"])
    job["spec"]["parallelism"] = 3

    placed = placements(dump=yaml.safe_dump_all([*a_rack("a", 1, 1), *a_rack("b", 2, 2), *tree, job]))

    assert [node for _, node, _ in placed] == ["b-0", "b-0", "b-1"]
