"""What takes room on a card or a node, and when it gives it back."""

import pytest

from tests.support.builders import a_container, a_node, a_pod, a_running_pod, assignment_of
from tests.support.world import World

ALLOCATED = "hami.io/vgpu-devices-allocated"


@pytest.mark.parametrize("end", ["removed", "Succeeded", "Failed"])
def test_a_terminating_pod_keeps_its_room_until_it_has_ended(end):
    world = World(a_node(), a_running_pod("a", 12000)).terminate("a", grace=60).add(a_pod("b", 12000))
    assert world.bound() == ["a"]

    world.remove("a") if end == "removed" else world.change("a", {"status": {"phase": end}})

    assert world.node_of("b") == "n"
    assert world.used() == (12000, 0, 1)


def test_a_terminating_pods_cpu_is_not_free_either():
    holder = a_pod("a", cpu=6, spec={"nodeName": "n"})
    world = World(a_node(allocatable={"cpu": "8"}), holder).terminate("a").add(a_pod("b", 2000, cpu=4))

    assert "Insufficient cpu (needs 4, best node has 2)" in world.message("b")
    assert world.remove("a").node_of("b") == "n"


def test_annotations_of_an_abandoned_attempt_neither_hold_room_nor_skip_a_check():
    stale = {"hami.io/vgpu-node": "n", ALLOCATED: "GPU-n-0,NVIDIA,12000,0:;"}
    world = World(a_node(cards=2), a_running_pod("y", 12000), a_pod("x", 12000, annotations=stale))

    assert world.cards_of("x") == [1]
    assert [world.used(card=card)[0] for card in (0, 1)] == [12000, 12000]


def test_an_init_container_is_charged_instead_of_the_app_and_only_while_it_runs():
    world = World(a_node(), a_pod("a", containers=[a_container(4000)], init=[a_container(12000)]))
    assert world.used()[0] == 12000
    assert world.add(a_pod("b", 4000), a_pod("c", 8000)).bound() == ["a", "b"]

    done = {"name": "init0", "state": {"terminated": {"exitCode": 0}}}
    world.change("a", {"status": {"initContainerStatuses": [done]}})

    assert world.bound() == ["a", "b", "c"]
    assert world.used()[0] == 16000


def test_a_sidecar_is_charged_beside_both_later_init_containers_and_the_app():
    init = [a_container(3000, sidecar=True), a_container(9000)]

    assert World(a_node(), a_pod("a", containers=[a_container(4000)], init=init)).used()[0] == 12000


def test_the_assignment_has_a_position_for_every_container_init_first():
    apps = [a_container(), a_container(3000), a_container(), a_container(5000)]
    world = World(a_node(), a_pod("a", containers=apps, init=[a_container()]))

    text = world.pod("a")["metadata"]["annotations"][ALLOCATED]
    assert text == ";;GPU-n-0,NVIDIA,3000,0:;;GPU-n-0,NVIDIA,5000,0:;"


def test_a_greedy_choice_that_strands_a_later_container_is_revisited():
    node = a_node(cards=[{"devmem": 16000}, {"devmem": 8000}])
    world = World(node, a_pod("a", containers=[a_container(8000), a_container(16000)]), card_policy="spread")

    assert world.cards_of("a") == [1, 0]


@pytest.mark.parametrize(
    ("card", "asks", "fit"),
    [
        ({"devmem": 46068, "count": 30}, {"mib": 2000}, 23),
        ({"count": 3}, {"mib": 100}, 3),
        ({}, {"percent": 30}, 3),
        ({}, {"mib": 100, "cores": 30}, 3),
        ({}, {"mib": 100, "cores": 100}, 1),
        ({}, {"cards": 1}, 1),
    ],
)
def test_a_card_takes_exactly_as_many_as_its_scarcest_measure_allows(card, asks, fit):
    world = World(a_node(cards=[card]), *(a_pod(f"p{i}", **asks) for i in range(24)))

    assert len(world.bound()) == fit


def test_an_exclusive_pod_needs_an_unused_card_and_then_keeps_it():
    world = World(a_node(), a_running_pod("shares", 100), a_pod("alone", 100, cores=100))
    assert "needs an exclusive card" in world.message("alone")

    world.remove("shares").add(a_pod("later", 100))

    assert world.bound() == ["alone"]


def test_several_cards_are_distinct_and_each_gets_the_whole_share():
    world = World(a_node(cards=2), a_pod("a", 3000, cards=2), a_pod("b", 3000, cards=3))

    assert sorted(assignment_of(world.pod("a"))) == [("GPU-n-0", 3000, 0), ("GPU-n-1", 3000, 0)]
    assert "needs 3, best node has 2" in world.message("b")


def test_a_bound_pod_without_a_readable_assignment_closes_only_its_nodes_cards():
    blind = a_pod("blind", 1000, annotations={ALLOCATED: "junk"}, spec={"nodeName": "n"})
    world = World(a_node(cards=4), blind, a_pod("gpu", 1000), a_pod("plain", cpu=1))

    assert "default/blind has no readable assignment" in world.message("gpu")
    assert world.node_of("plain") == "n"
    assert world.remove("blind").node_of("gpu") == "n"


def test_a_pod_that_is_seen_before_its_node_counts_when_the_node_comes():
    world = World(a_running_pod("a", 12000), a_pod("b", 8000)).add(a_node())

    assert "best card has 4384" in world.message("b")
