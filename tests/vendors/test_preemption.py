"""Preemption goes through the one fit routine, so it holds for every vendor's rules."""

import pytest

from tests.support.builders import a_pod
from tests.support.vendors import STOCK, VENDORS, a_mig_node, a_stock_node, vendor_node, vendor_pod
from tests.support.world import World

URGENT = {"priority": 1000}


@pytest.mark.parametrize("vendor", [vendor.name for vendor in VENDORS])
def test_one_victim_frees_one_card(vendor):
    count = 6 if vendor == "Enflame" else 1
    world = World(vendor_node(vendor, cards=2))
    world.add_in_turn(*(vendor_pod(name, vendor, count=count) for name in "ab"))

    world.add(vendor_pod("urgent", vendor, count=count, spec=URGENT))

    assert len(world.evicted) == 1
    assert world.finish().node_of("urgent")


def test_only_the_mig_instance_in_the_way_is_evicted():
    world = World(a_mig_node()).add_in_turn(*(a_pod(f"p{6 - i}", 4000) for i in range(7)))
    for name in ("p0", "p1", "p2"):
        world.remove(name)

    world.add(a_pod("urgent", 20000, spec=URGENT))

    assert world.evicted == ["p3"]
    assert world.finish().node_of("urgent")


def test_several_instances_of_one_mig_card_are_made_room_for():
    world = World(a_mig_node(), a_pod("whole", cards=1))

    assert world.add(a_pod("urgent", 4000, cards=3, spec=URGENT)).finish().bound() == ["urgent"]


def test_a_pod_whose_size_clashes_is_evicted_although_memory_is_free():
    world = World(vendor_node("XPU", cards=1), vendor_pod("small", "XPU", 24576))

    assert world.add(vendor_pod("urgent", "XPU", 49152, spec=URGENT)).finish().bound() == ["urgent"]


def test_another_schedulers_pod_on_the_stock_plugin_can_be_the_only_victim():
    theirs = (a_pod(name, cards=1, spec={"nodeName": "n"}) for name in "ab")
    world = World(a_stock_node(cards=2), *theirs, stock_plugin_nodes=STOCK)

    world.add(a_pod("urgent", cards=1, spec=URGENT))

    assert len(world.evicted) == 1
    assert world.finish().node_of("urgent")
