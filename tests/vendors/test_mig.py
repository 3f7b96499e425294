import json

import pytest

from allot.reports.audit import overbookings
from tests.support.builders import a_container, a_node, a_pod, a_running_pod, assignment_of
from tests.support.vendors import a_mig_node
from tests.support.world import World

ALLOCATIONS = "hami.io/vgpu-mig-allocations"


def allocations(world, name):
    assert world.node_of(name), world.message(name)
    return json.loads(world.pod(name)["metadata"]["annotations"][ALLOCATIONS])


def instances(world, name):
    return [(each["profile"], each["placement"]["start"]) for each in allocations(world, name)]


def placed_by_hami(name, start, container=0):
    placement = {"start": start, "size": 1}
    entry = {"containerIndex": container, "deviceIndex": 0, "gpuUUID": "GPU-n-0", "profile": "1g.5gb"}
    created = {"migUUID": "MIG-1", "gpuInstanceID": 9, "computeInstanceID": 0}
    text = json.dumps([entry | created | {"placement": placement}])
    return a_running_pod(name, 4864, cores=15, annotations={ALLOCATIONS: text})


def test_one_container_takes_several_instances_of_one_card():
    world = World(a_mig_node(), a_pod("a", 4000, cards=2))

    assert assignment_of(world.pod("a")) == [("GPU-n-0", 4864, 15)] * 2
    assert allocations(world, "a") == [
        {
            "containerIndex": 0,
            "deviceIndex": device,
            "gpuUUID": "GPU-n-0",
            "profile": "1g.5gb",
            "placement": {"start": start, "size": 1},
        }
        for device, start in ((0, 6), (1, 5))
    ]


def test_a_container_fills_one_card_before_the_next():
    world = World(a_mig_node(cards=2), a_pod("a", 20000, cards=3))

    assert world.cards_of("a") == [0, 0, 1]
    assert instances(world, "a") == [("3g.20gb", 4), ("3g.20gb", 0), ("3g.20gb", 4)]


@pytest.mark.parametrize(
    ("asks", "expected"),
    [
        ({"mib": 4865}, ("2g.10gb", 0)),
        ({"percent": 30}, ("3g.20gb", 4)),
        ({"mib": 1, "cores": 90}, ("1g.5gb", 6)),
        ({"cards": 1, "cores": 100}, ("7g.40gb", 0)),
    ],
)
def test_memory_alone_chooses_the_profile(asks, expected):
    assert instances(World(a_mig_node(), a_pod("a", **asks)), "a") == [expected]


def test_a_card_holds_seven_instances_and_a_freed_slice_is_used_again():
    world = World(a_mig_node()).add_in_turn(*(a_pod(f"p{i}", 1000) for i in range(8)))

    assert world.bound() == [f"p{i}" for i in range(7)]
    assert list(overbookings(world.view)) == []
    assert instances(world.remove("p2"), "p7") == [("1g.5gb", 4)]


def test_free_memory_is_of_no_use_without_a_free_placement():
    world = World(a_mig_node(), placed_by_hami("low", 0), placed_by_hami("high", 6, container=1))

    assert "no free MIG placement" in world.add(a_pod("a", 20000)).message("a")
    assert instances(world.remove("low"), "a") == [("3g.20gb", 0)]


def test_an_init_containers_instance_lasts_as_long_as_its_pod():
    pod = a_pod("a", init=[a_container(), a_container(4000)], containers=[a_container(4000)])
    world = World(a_mig_node(), pod)
    assert [each["containerIndex"] for each in allocations(world, "a")] == [1, 2]

    ended = [{"name": f"init{i}", "state": {"terminated": {"exitCode": 0}}} for i in range(2)]
    world.change("a", {"status": {"initContainerStatuses": ended}}).add(a_pod("b", 4000))

    assert instances(world, "a") + instances(world, "b") == [("1g.5gb", 6), ("1g.5gb", 5), ("1g.5gb", 4)]


@pytest.mark.parametrize(
    ("node", "tenant"), [(a_mig_node(), a_running_pod("old", 1000)), (a_node(), placed_by_hami("old", 6))]
)
def test_a_card_is_closed_while_it_has_pods_from_its_other_mode(node, tenant):
    world = World(node, tenant, a_pod("a", 1000))

    assert "predate" in world.message("a")
    assert world.remove("old").node_of("a")


def test_placements_copied_with_a_manifest_are_blanked():
    copied = {ALLOCATIONS: placed_by_hami("old", 6)["metadata"]["annotations"][ALLOCATIONS]}

    world = World(a_node(), a_pod("a", 1000, annotations=copied)).add(a_pod("b", 1000))

    assert world.bound() == ["a", "b"]
