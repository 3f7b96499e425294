"""Backfill, consolidation and the commands that move pods, with Kubernetes' own controllers."""

import asyncio
import json
import time

from allot.commands.record import save_history
from allot.recording.reader import Recording
from allot.replay.verify import verify
from allot.sandbox.kubelet import STOP_SECONDS
from runtime.kube import node_path
from schemas import keys
from tests.support.builders import CARD_MIB, a_node, a_pod, assignment_of, merged
from tests.support.cluster import eventually
from tests.support.gangs import a_gang, sla
from tests.support.history import all_relayed
from tests.support.moving import EVICTABLE, a_brief_pod, a_set_of_replicas
from tests.support.preemption import a_budget, is_terminating, reasons_told


async def cards_of_replicas(cluster, wanted):
    """Wait until the running replicas are on these cards, and return them."""

    async def probe():
        pods = [pod for pod in await cluster.pods() if pod["metadata"].get("ownerReferences")]
        running = [pod for pod in pods if pod["status"]["phase"] == "Running" and not is_terminating(pod)]
        cards = sorted(card for pod in running for card, _, _ in assignment_of(pod))
        return running if len(cards) == len(pods) and wanted(cards) else None

    return await eventually(probe, "the replicas")


def are_apart(cards):
    return len(set(cards)) == len(cards) == 2


def are_together(cards):
    return len(cards) == 2 and len(set(cards)) == 1


def on(node, pod):
    return merged(pod, {"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}})


async def test_three_workers_move_and_lend_through_a_rebuild_and_replay_the_same(bare_cluster, tmp_path):
    cluster = await bare_cluster.run(consolidation=True)
    await all_relayed(cluster)
    since = time.time()
    web = a_set_of_replicas("web", 2, 6000, "StatefulSet", annotations={STOP_SECONDS: "1"})
    await cluster.given(a_node(cards=2))
    await cluster.create(web)
    before = {pod["metadata"]["uid"] for pod in await cards_of_replicas(cluster, are_apart)}

    await cluster.create(a_pod("big", CARD_MIB))

    await cluster.running("big")
    (moved,) = before - {pod["metadata"]["uid"] for pod in await cards_of_replicas(cluster, are_together)}
    assert "to make room for pod default/big" in (await reasons_told(cluster, moved))["Moved"]

    await cluster.create(a_node("m", cards=4), *(on("m", a_brief_pod(f"old-{i}", 600)) for i in range(3)))
    for i in range(3):
        await cluster.running(f"old-{i}")
    await cluster.create(*(on("m", pod) for pod in a_gang("g", 4, annotations=sla("1ms"))))
    await cluster.waiting("g-0", "its latest start is")
    brief = (a_brief_pod("long", 1200, mib=8000), a_brief_pod("short", 200, mib=8000))
    await cluster.create(*(on("m", pod) for pod in (*brief, a_pod("guest", 8000, annotations=EVICTABLE))))
    for name in ("short", "guest"):
        assert (await cluster.running(name))["metadata"]["annotations"][keys.LENDER] == "Gang default/g"
    await cluster.waiting("long", "Room is held for Gang default/g")
    await cluster.delete("long")

    await all_relayed(cluster)
    await cluster.redis.flushall()
    await cluster.until_view(lambda view: len(view.holds) == 4, "the holds to be made again")
    assert not is_terminating(await cluster.pod("guest"))
    for name in ("short", "old-0", "old-1", "old-2"):
        await cluster.delete(name)

    for i in range(4):
        await cluster.running(f"g-{i}")
    assert await cluster.pod("guest") is None
    await cluster.assert_sound()
    await all_relayed(cluster)
    await save_history(cluster.settings, tmp_path / "run.jsonl", since)
    result = verify(Recording(tmp_path / "run.jsonl"))
    assert (result.differences, result.breaches, result.epochs) == ([], [], 2)


async def test_defrag_moves_only_when_told_and_drain_empties_one_card(cluster):
    await cluster.given(a_node(cards=2))
    await cluster.create(a_set_of_replicas("web", 2, 6000))
    await cards_of_replicas(cluster, are_apart)
    await cluster.create(a_pod("big", CARD_MIB))
    await cluster.waiting("big")

    looked, unknown, no_index = await asyncio.gather(
        cluster.allot("defrag", "--source", "kubernetes", "--json"),
        cluster.allot("cordon", "n", "7"),
        cluster.allot("drain", "n"),
    )
    (goal,) = json.loads(looked[1])["goals"]
    assert (goal["goal"], len(goal["moves"])) == ("start pod default/big", 1)
    assert (unknown[0], no_index[0]) == (2, 2)
    assert "node n has no card" in unknown[2] and "Add the card's index" in no_index[2]
    await cards_of_replicas(cluster, are_apart)

    code, output, errors = await cluster.allot("defrag", "big", "--apply")
    assert (code, "1 move(s)" in output) == (0, True), errors
    await cluster.running("big")
    ((card, _, _),) = assignment_of((await cards_of_replicas(cluster, are_together))[0])

    await cluster.delete("big")
    await cluster.given(merged(a_budget("web", 0, app="web"), {"spec": {"minAvailable": 2}}))
    code, output, _ = await cluster.allot("drain", card, "--timeout", "0")
    assert (code, output.count("disruption budget")) == (1, 2), output
    await cluster.kube.request("DELETE", "/apis/policy/v1/namespaces/default/poddisruptionbudgets/web")
    code, output, _ = await cluster.allot("drain", "n", card[-1])
    assert (code, output.count("evicted"), "already cordoned" in output) == (0, 2, True), output
    await cards_of_replicas(cluster, lambda cards: are_together(cards) and card not in cards)

    await cluster.allot("uncordon", card)
    assert keys.CARD_CORDON not in (await cluster.kube.get(node_path("n")))["metadata"]["annotations"]
    await cluster.assert_sound()
    # The count of recent moves would outlast this test.
    await cluster.redis.flushall()
