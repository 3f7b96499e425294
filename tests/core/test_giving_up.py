"""The eviction of a gang that stays partly bound."""

from allot.reports.top import occupancy
from allot.reports.why import explain_pod, find_pod
from schemas import keys
from schemas.orders import Evict
from tests.support.builders import a_node
from tests.support.gangs import a_gang
from tests.support.world import World


def short_gang(size=3, **options):
    """A gang of `size` with a spare pod, that has just lost g-0 together with its node."""
    nodes = (a_node(f"n{i}", labels={"pool": "allot"}) for i in range(size))
    world = World(*nodes, *a_gang("g", size + 1, minimum=size), **options).wait(86400)
    return world.remove(world.node_of("g-0"), "node").remove("g-0").wait(1)


def test_the_time_runs_on_through_rebuilds():
    world = short_gang()
    for _ in range(5):
        world.wait(59).rebuild()
    assert world.evicted == []

    assert world.wait(6).evicted == ["g-1", "g-2"]


def test_the_plan_is_in_the_ledger_before_anyone_is_evicted():
    world = short_gang(stalled=[Evict]).wait(301)

    assert sorted(world.view.pods[key].name for key in world.view.preemptors) == ["g-1", "g-2"]
    assert "Its bound members are being evicted." in world.message("g-3")
    told = explain_pod(world.view, find_pod(world.view, "g-1"), world.now).preemption
    assert told.startswith("Gang default/g has been below its minimum of 3 for 300 s")
    assert occupancy(world.view).held == []

    world.stalled.clear()
    assert world.wait(10).evicted == ["g-1", "g-2"]
    assert not world.view.holds


def test_a_rebuild_amid_the_evictions_finishes_them_at_once():
    world = short_gang(stalled=[Evict]).wait(301)
    (order,) = {order for order in world.orders if isinstance(order, Evict)}
    world.stalled.clear()
    world.carry_out(Evict(epoch="", victims=order.victims[:1], message="", reason=order.reason))

    assert world.rebuild().evicted == ["g-1", "g-2"]


def test_a_gang_that_was_whole_in_between_gets_the_full_time_again():
    world = short_gang().wait(200).add(a_node("late")).wait(1)
    assert keys.GANG_SHORT not in world.pod("g-1")["metadata"]["annotations"]

    world.add(a_gang("g", 5, minimum=3)[4]).wait(1000).remove("late", "node").remove("g-3").wait(1)

    assert world.wait(295).evicted == []
    assert world.wait(6).evicted == ["g-1", "g-2"]


def test_a_refused_eviction_ends_the_plan_and_is_tried_again():
    world = short_gang(refusing=["g-2"]).wait(301)

    assert "The eviction of g-2 was refused: a webhook says no." in world.message("g-3")
    assert (world.evicted, world.view.preemptors) == ([], {})
    world.refusing.clear()
    assert world.wait(5).evicted == ["g-1", "g-2"]


def test_a_member_outside_the_pool_stays():
    world = short_gang(node_selector=("pool",))
    world.change(world.node_of("g-1"), {"metadata": {"labels": {"pool": None}}}, "node")

    assert world.wait(301).wait(600).evicted == ["g-2"]
