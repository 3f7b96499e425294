"""Cards that KAI's running pods share, which a reservation pod keeps for them."""

import pytest

from allot.reports.audit import overbookings
from allot.reports.top import occupancy
from allot.reports.why import explain_pod, find_pod
from scheduler.core.constraints.unrecorded import discrepancy
from schemas.orders import RecordAssignment
from tests.support.builders import a_node, a_pod, a_running_pod, merged
from tests.support.queues import a_kai_queue, in_queue
from tests.support.reviews import admitted, unscheduled
from tests.support.vendors import STOCK, a_stock_node
from tests.support.world import World

HOLDER, GROUP = "gpu-reservation-n-x", {"runai-gpu-group": "g"}


def a_reservation(card="GPU-n-1"):
    return a_pod(
        HOLDER,
        cards=1,
        namespace="kai-resource-reservation",
        labels={"app": "kai-resource-reservation", **GROUP},
        annotations={"run.ai/reserve_for_gpu_index": card} if card else {},
        spec={"nodeName": "n", "schedulerName": "default-scheduler"},
    )


def a_sharer():
    notes = {"gpu-fraction": "0.5", "received-resource-type": "Fraction"}
    return a_pod(
        "sharer", labels=GROUP, annotations=notes, spec={"nodeName": "n", "schedulerName": "kai-scheduler"}
    )


@pytest.mark.parametrize("stalled", [[], [RecordAssignment]], ids=["recorded", "not yet recorded"])
@pytest.mark.parametrize("cores", [100, 300])
def test_on_hamis_plugin_the_reserved_card_is_taken_and_the_others_are_open(stalled, cores):
    world = World(a_node(cards=[{"devcore": cores}] * 2), a_reservation(), a_sharer(), stalled=stalled)

    world.add_in_turn(a_pod("a", 16000), a_pod("b", 1000))

    assert (world.cards_of("a"), world.node_of("b")) == ([0], None)
    assert world.used(card=1) == (0 if stalled else 16384, 100, 1)
    assert not any(discrepancy(world.view, key) for key in world.view.pods)
    assert world.remove("sharer").remove(HOLDER).cards_of("b") == [1]


def test_each_running_fraction_is_shown_with_its_card_and_size():
    node = a_node(cards=2, labels={"nvidia.com/gpu.memory": "16384"})
    wide = merged(a_sharer(), {"metadata": {"name": "wide", "labels": {"runai-gpu-group": None}}})
    wide["metadata"] |= {"labels": {"runai-gpu-group/g": "g"}, "annotations": {"gpu-memory": "2000"}}

    view = World(node, a_reservation(), a_sharer(), wide).view

    shares = [(each.pod, each.card, each.memory_mib) for each in occupancy(view).nodes[0].kai_shares]
    assert shares == [("default/sharer", "GPU-n-1", 8150), ("default/wide", "GPU-n-1", 2000)]
    assert explain_pod(view, find_pod(view, "sharer")).notes[-1].startswith("KAI gave it 8150 MiB of GPU-n-1")


@pytest.mark.parametrize(
    ("notes", "labels", "left_mib"),
    [
        ({}, {}, 8192),
        ({"gpu-fraction": None, "gpu-memory": "4075"}, {}, 12288),
        ({"gpu-fraction": "0.25"}, {"runai-gpu-group/other": "other"}, 8192),
        ({"gpu-fraction": "NaN"}, {}, 0),
    ],
)
def test_a_running_fraction_counts_against_its_queues_limit(notes, labels, left_mib):
    node = a_node(cards=2, labels={"nvidia.com/gpu.memory": "16384"})
    stated = {"annotations": notes, "labels": labels | {"kai.scheduler/queue": "q"}}
    world = World(node, a_kai_queue("q", limit=1), a_reservation(), merged(a_sharer(), {"metadata": stated}))

    assert "limit" in world.add(in_queue("q", "over", "kai", mib=left_mib + 100)).message("over")
    world.add(in_queue("q", "within", "kai", mib=left_mib or 1))
    assert ("within" in world.bound()) == (left_mib > 0)


@pytest.mark.parametrize("card", ["", "1"])
def test_a_reservation_that_names_no_card_closes_the_node(card):
    world = World(a_node(cards=2), a_reservation(card), a_pod("a", 1000))

    assert f"{HOLDER} has no readable assignment" in world.message("a")


def test_on_the_stock_plugin_it_is_one_whole_card_and_is_known_after_a_change_of_plugin():
    world = World(a_stock_node(cards=2), a_reservation(), a_sharer(), stock_plugin_nodes=STOCK)
    assert world.add_in_turn(a_pod("a", cards=1), a_pod("b", cards=1)).bound() == ["a", HOLDER, "sharer"]

    world.remove("b").remove("a").change("n", a_node(cards=2, labels={"plugin": None}), kind="node")

    assert world.add(a_pod("c", 1000)).cards_of("c") == [0]
    assert (world.used(card=1), list(overbookings(world.view))) == ((16384, 100, 1), [])


@pytest.mark.parametrize("card", ["GPU-n-1", ""], ids=["running", "starting"])
@pytest.mark.parametrize("node", [a_node(cards=2), a_stock_node(cards=2)], ids=["HAMi's", "stock"])
def test_a_reservation_pod_is_never_a_victim(node, card):
    world = World(node, a_reservation(card), a_sharer(), stock_plugin_nodes=STOCK)

    world.add(a_pod("urgent", cards=2, spec={"priority": 1000})).wait(5)

    assert (world.evicted, world.node_of("urgent")) == ([], None)


def test_a_pod_beside_it_can_be():
    world = World(a_node(cards=2), a_reservation(), a_running_pod("low", 1000))

    assert world.add(a_pod("urgent", cards=1, spec={"priority": 1000})).evicted == ["low"]


def test_admission_leaves_a_reservation_pod_alone():
    pod = unscheduled(a_reservation(""))

    assert admitted(pod) == pod
