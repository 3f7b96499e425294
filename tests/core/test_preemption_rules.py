"""Every vendor and every constraint takes part in the search."""

import pytest

from allot.sandbox.manifests import node_manifest
from tests.support.builders import a_node, a_pod
from tests.support.preemption import HIGH, LOW, a_high_pod, a_low_pod
from tests.support.quotas import a_quota
from tests.support.rules import a_bound_claim, a_term, apart, mounting, near, spread, zoned
from tests.support.vendors import VENDORS, vendor_node, vendor_pod
from tests.support.world import World

WHOLE = 16384
WEB = {"app": "web"}


@pytest.mark.parametrize("vendor", [vendor.name for vendor in VENDORS])
def test_every_vendors_pods_make_room_for_a_higher_one(vendor):
    world = World(vendor_node(vendor, cards=2))
    for i in range(300):
        if not world.add(vendor_pod(f"low{i}", vendor, spec={"priority": LOW})).node_of(f"low{i}"):
            world.remove(f"low{i}")
            break

    world.add(vendor_pod("h", vendor, spec={"priority": HIGH}))

    assert len(world.evicted) == 1
    assert world.finish().node_of("h") == "n"


def test_on_the_stock_plugin_as_many_whole_cards_are_freed_as_are_lacking():
    node = node_manifest("n", [], {"nvidia.com/gpu": "4"})
    node["metadata"]["labels"]["plugin"] = "stock"
    on_node = {"nodeName": "n", "schedulerName": "default-scheduler"}
    holders = [a_pod(f"p{i}", cards=1, spec=on_node | {"priority": i}) for i in range(3)]
    world = World(node, *holders, a_high_pod("h", cards=3), stock_plugin_nodes=("plugin=stock",))
    assert sorted(world.evicted) == ["p0", "p1"]
    assert world.finish().node_of("h") == "n"


def test_cards_are_freed_on_one_numa_node():
    lows = [a_low_pod(f"low{card}", WHOLE, card=card, age=age) for card, age in enumerate((1, 900, 2, 3))]
    pod = a_high_pod("h", WHOLE, cards=2, annotations={"nvidia.com/numa-bind": "true"})
    world = World(a_node(cards=[{"numa": card // 2} for card in range(4)]), *lows, pod)
    assert sorted(world.evicted) == ["low2", "low3"]


def test_one_victim_serves_for_the_card_and_for_the_quota():
    lows = a_low_pod("theirs", WHOLE, age=1), a_low_pod("mine", WHOLE, card=1, namespace="team")
    world = World(a_node(cards=2), *lows, a_quota(WHOLE, namespace="team"))
    assert world.add(a_high_pod("h", 8000, namespace="team")).evicted == ["mine"]


@pytest.mark.parametrize("owner", ["preemptor", "victim"])
def test_anti_affinity_is_cured_by_evicting_the_pod_that_clashes(owner):
    rule = {owner: apart(a_term(**WEB))}
    lows = a_low_pod("clash", 100, "a1", labels=WEB, spec=rule.get("victim")), a_low_pod("other", 100, "a1")
    world = World(*zoned("a1"), *lows, a_high_pod("h", 100, labels=WEB, spec=rule.get("preemptor")))
    assert world.evicted == ["clash"]
    assert world.wait(5).evicted == ["clash"] and world.nominated("h") == "a1"
    assert world.finish().node_of("h") == "a1"


def test_nobody_is_evicted_for_a_card_while_a_higher_pod_of_the_zone_clashes():
    pods = a_low_pod("low", WHOLE, "a1"), a_low_pod("clash", WHOLE, "a2", labels=WEB, priority=HIGH)
    world = World(*zoned("a1", "a2"), *pods, a_high_pod("h", 100, spec=apart(a_term(**WEB))))
    assert world.evicted == []


def test_the_pod_that_an_affinity_rests_on_is_spared():
    lows = a_low_pod("friend", 8192, "a1", labels=WEB, age=1), a_low_pod("other", 8192, "a1")
    world = World(*zoned("a1"), *lows, a_high_pod("h", 8192, spec=near(a_term(**WEB))))
    assert world.evicted == ["other"]


def test_victims_are_sought_only_where_an_affinity_holds():
    pods = a_low_pod("friend", 8192, "b1", labels=WEB, priority=HIGH), a_low_pod("beside", 8192, "b1")
    far = a_low_pod("far", WHOLE, "a1", age=1)
    world = World(*zoned("a1", "b1"), *pods, far, a_high_pod("h", 8192, spec=near(a_term(**WEB))))
    assert world.evicted == ["beside"]


def test_a_skew_is_cured_by_eviction():
    pods = a_low_pod("web", 100, "a1", labels=WEB), a_low_pod("full", WHOLE, "b1", priority=HIGH)
    world = World(*zoned("a1", "b1"), *pods, a_high_pod("h", 100, labels=WEB, spec=spread(**WEB)))
    assert world.evicted == ["web"]
    assert world.finish().node_of("h") == "a1"


def test_the_user_of_a_single_pod_volume_is_the_victim():
    lows = a_low_pod("user", 100, "b1", spec=mounting("data")), a_low_pod("other", 100, "a1", age=1)
    world = World(*zoned("a1", "b1"), *a_bound_claim("data", mode="ReadWriteOncePod"), *lows)
    assert world.add(a_high_pod("h", 100, spec=mounting("data"))).evicted == ["user"]
    assert world.finish().node_of("h")


def test_a_pod_whose_volume_is_missing_evicts_nobody():
    assert World(a_node(), a_low_pod("low", WHOLE), a_high_pod("h", 100, spec=mounting("no"))).evicted == []
