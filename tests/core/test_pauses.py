"""An operator stops evictions or binds, and on resuming all is decided afresh."""

import pytest

from allot.recording.reader import Recording
from allot.replay.verify import verify
from allot.reports.top import occupancy
from allot.reports.why import explain_pod, find_pod
from schemas.orders import Bind, Evict
from tests.support.builders import CARD_MIB, a_node, a_pause, a_pod
from tests.support.gangs import a_gang
from tests.support.preemption import a_high_pod, a_low_pod
from tests.support.queues import an_own_queue, pods_in
from tests.support.recordings import RecordedWorld
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")
both = pytest.mark.parametrize("what", ["evictions", "binds"])


def switch(world, what, *, paused):
    generation = world.objects["pause", what]["metadata"]["generation"] + 1
    return world.change(what, {"metadata": {"generation": generation}, "spec": {"paused": paused}}, "pause")


@both
@pytest.mark.parametrize(
    ("running", "claimant"),
    [
        ([a_low_pod("b-0", CARD_MIB)], a_high_pod("a-0", CARD_MIB)),
        ([an_own_queue("a", 1), an_own_queue("b"), *pods_in("b", 1)], *pods_in("a", 1)),
    ],
    ids=["preemption", "reclaim"],
)
def test_nobody_is_evicted_until_it_is_resumed_also_after_a_rebuild(what, running, claimant):
    world = World(a_node(), *running).add(a_pause(what, "an audit")).add(claimant).wait(60).rebuild()
    assert world.evicted == []
    assert f"has paused Allot's {what} ('an audit')" in world.message("a-0")
    assert list(occupancy(world.view).paused) == [what]
    assert switch(world, what, paused=False).evicted == ["b-0"]
    assert world.finish().bound() == ["a-0"]


def test_pods_that_fit_are_placed_while_only_evictions_are_paused():
    assert World(a_node(), a_pause("evictions"), a_pod("p", 1000)).bound() == ["p"]


def test_why_does_not_speak_of_preemption_while_binds_are_paused():
    view = World(a_node(), a_pause("binds"), a_pod("p", 1000)).view

    explanation = explain_pod(view, find_pod(view, "p"))

    assert "paused" in explanation.message and not explanation.preemption


def test_paused_binds_take_back_reservations_and_tell_every_waiting_pod():
    world = World(a_node(), a_pod("reserved", 1000), a_pod("large", 2 * CARD_MIB), stalled=[Bind])
    world.add(a_pause("binds")).wait(1).stalled.clear()

    assert world.wait(60).view.seats == {}
    for name in ("reserved", "large"):
        assert world.condition(name)["reason"] == "Waiting"
        assert "paused" in world.message(name)
    assert world.remove("binds", "pause").bound() == ["reserved"]
    assert world.condition("large")["reason"] == "Unschedulable"


@both
@pytest.mark.parametrize("sees_the_pause", [True, False])
def test_an_eviction_that_was_planned_before_a_pause_does_not_fire_after_it(what, sees_the_pause):
    world = World(a_node(), a_low_pod("low", CARD_MIB), a_high_pod("high", CARD_MIB), stalled=[Evict])
    step, world.offline.step = world.offline.step, world.offline.step if sees_the_pause else lambda _: None
    world.wait(1).add(a_pause(what)).stalled.clear()
    switch(world.wait(5).add(a_node("m", spec={"unschedulable": True})), what, paused=True)
    world.offline.step = lambda _: None
    switch(world.change("m", {"spec": None}, "node"), what, paused=False).wait(5)
    world.offline.step = step

    assert world.wait(5).node_of("high") == "m"
    assert world.evicted == []


def test_a_preemptor_whose_victim_is_leaving_keeps_its_room():
    world = World(a_node(), a_low_pod("low", CARD_MIB), a_high_pod("high", CARD_MIB))
    assert world.add(a_pause("evictions")).wait(2).held() == {"high": "n"}


@both
def test_a_partly_bound_gang_is_not_given_up(what):
    first, second = a_gang("g", 2)
    world = World(a_node("m"), a_node("n"), first, second, partial_gang_seconds=10).add(a_pause(what))
    world.remove(world.node_of("g-1"), "node").remove("g-1").add(second)
    assert world.wait(30).wait(30).evicted == []
    assert switch(world, what, paused=False).wait(2).evicted == ["g-0"]


def test_a_pause_replays(tmp_path):
    world = RecordedWorld(
        a_node(), a_low_pod("low", CARD_MIB), a_pause("evictions"), a_high_pod("high", CARD_MIB)
    )
    switch(world.wait(5), "evictions", paused=False).finish()

    result = verify(Recording(world.save(tmp_path / "run.jsonl")))

    assert (world.bound(), result.breaches, result.same) == (["high"], [], result.decisions)
