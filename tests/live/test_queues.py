"""Limits and reclaim with three workers, on each project's own Queue CRD where that is at hand."""

import json
from collections import Counter

import pytest
import yaml

from allot.sandbox.podgroups import minimal_crd
from runtime.kube import Kube
from schemas import keys
from schemas.queues.usage import USAGE_NAME, USAGES
from tests.live.test_gangs import UPSTREAM_CRDS, defined
from tests.live.test_quota import burst
from tests.support.builders import a_node
from tests.support.cluster import eventually, waiting_condition
from tests.support.preemption import reasons_told
from tests.support.queues import APIS, MAKERS, an_own_queue, in_queue, pods_in


@pytest.fixture(scope="module", autouse=True)
async def crds(servers):
    def definition(dialect):
        if UPSTREAM_CRDS.exists():
            return yaml.safe_load((UPSTREAM_CRDS / f"{dialect}-queues.yaml").read_text())
        return minimal_crd(APIS[dialect], "Queue", "queues", status_subresource=True, scope="Cluster")

    async with (
        Kube(str(servers.kubeconfig)) as kube,
        defined(kube, [definition("kai"), definition("volcano")]),
    ):
        yield


def teams(pods):
    return dict(Counter(pod["metadata"]["name"].partition("-")[0] for pod in pods))


async def test_a_burst_binds_exactly_what_each_dialects_limit_allows_also_after_edits_and_a_wipe(cluster):
    queues = [make(dialect, limit=1) for dialect, make in MAKERS.items()]
    plain = an_own_queue("plain", resources={"cpu": {"limit": "2"}})
    await cluster.given(*(a_node(f"n{i}", 2) for i in range(4)), *queues, plain)
    pods = [pod for dialect in MAKERS for pod in pods_in(dialect, 6, dialect, percent=50)]
    expected = dict.fromkeys([*MAKERS, "plain"], 2)

    bound, waiting = await burst(cluster, [*pods, *pods_in("plain", 6, cards=None, cpu=1)])

    assert teams(bound) == expected
    assert {waiting_condition(pod)["reason"] for pod in waiting} == {"Waiting"}
    for pod in bound:
        assert (keys.BIND_PHASE in pod["metadata"]["annotations"]) != pod["metadata"]["name"].startswith(
            "plain"
        )
        unnamed = {
            "labels": {keys.QUEUE: None, keys.KAI_QUEUE: None},
            "annotations": {keys.VOLCANO_QUEUE: None},
        }
        await cluster.kube.patch(
            f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}", {"metadata": unnamed}
        )
    await cluster.redis.flushall()
    await cluster.create(in_queue("kai", "kai-late", "kai", percent=50))
    await cluster.waiting("kai-late", "exceeds the limit of queue kai (GPUs: held 1, asked 0.5, limit 1)")
    assert teams((await cluster.settled())[0]) == expected
    await cluster.assert_sound()


@pytest.mark.parametrize("dialect", MAKERS)
async def test_a_queue_takes_its_share_back_and_the_victim_is_told(cluster, dialect):
    await cluster.given(a_node("m", 2), a_node("n", 2), *(MAKERS[dialect](name, 2) for name in "ab"))
    await cluster.create(*pods_in("b", 8, dialect))
    borrowers, _ = await cluster.settled()

    await cluster.create(*pods_in("a", 4, dialect))

    async def divided():
        return teams(pod for pod in await cluster.pods() if pod["spec"].get("nodeName")) == {"a": 2, "b": 2}

    await eventually(divided, "each queue to hold its share")
    bound, waiting = await cluster.settled()
    assert (teams(bound), teams(waiting)) == ({"a": 2, "b": 2}, {"a": 2, "b": 4})
    victims = {pod["metadata"]["uid"] for pod in borrowers} - {pod["metadata"]["uid"] for pod in bound}
    for uid in victims:
        notes = (await reasons_told(cluster, uid)).values()
        assert any("Reclaimed by queue a, which took its share back" in note for note in notes)
    await cluster.assert_sound()


async def test_use_is_saved_goes_on_after_a_wipe_and_is_in_the_history(bare_cluster):
    cluster = await bare_cluster.run(usage_save_seconds=1, past_use_half_life_hours=1.0)
    await cluster.given(a_node("n", 2), an_own_queue("billed"))
    await cluster.create(*pods_in("billed", 1, percent=50))
    await cluster.running("billed-0")

    async def saved_after(moment):
        async def probe():
            usage = await cluster.kube.find(f"{USAGES}/{USAGE_NAME}")
            sums = usage["spec"] if usage else {}
            totals = [each for each in sums.get("totals", ()) if each.get("queue") == "allot/billed"]
            return totals and sums["until"] > moment and (sums["until"], totals[0]["gpuSeconds"])

        return await eventually(probe, "the use to be saved")

    start, before = await saved_after(0)
    await cluster.redis.flushall()
    end, after = await saved_after(start + 3)
    code, output, errors = await cluster.allot("usage", "--json", "--by", "queue")

    assert after - before == pytest.approx(0.5 * (end - start))
    assert code == 0, errors
    assert [row for row in json.loads(output)["rows"] if row["queue"] == "billed" and row["gpu_hours"] > 0]
    await cluster.stop()
    await cluster.kube.request("DELETE", f"{USAGES}/{USAGE_NAME}")
