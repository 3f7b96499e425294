"""Pods that join or leave a gang while they wait, and running gangs that lose a member."""

import pytest

from schemas import keys
from schemas.text import write_time
from tests.support.builders import CARD_MIB, a_node, a_pod
from tests.support.gangs import a_gang, a_group, sla
from tests.support.preemption import HIGH, LOW, a_budget, a_high_pod, a_low_pod
from tests.support.world import START, World


def annotated(notes):
    return {"metadata": {"annotations": notes}}


def test_a_preemptor_that_a_controller_adds_to_a_group_keeps_its_room():
    world = World(a_node(), a_low_pod("low", CARD_MIB), a_high_pod("h", CARD_MIB), a_group("g", 1))
    world.change("h", annotated({keys.VOLCANO_GROUP: "g"}))

    assert "Room is held on n" in world.message("h")
    assert (world.finish().bound(), world.evicted) == (["h"], ["low"])


def test_an_overdue_pod_that_joins_an_incomplete_gang_gives_its_hold_up():
    world = World(a_node(), a_low_pod("low", CARD_MIB), a_pod("p", cards=1, annotations=sla("1s"))).wait(2)
    assert world.held() == {"p": "n"}

    world.change("p", annotated({keys.GANG: "g", keys.GANG_MINIMUM: "2"}))
    assert "has 1 of the 2 member(s)" in world.message("p")
    assert world.held() == {}


@pytest.mark.parametrize("leaver, stayer", [("g-0", "g-1"), ("g-1", "g-0")])
def test_a_member_that_leaves_its_gang_while_it_holds_room_is_decided_alone(leaver, stayer):
    lows = a_low_pod("a", CARD_MIB), a_low_pod("b", CARD_MIB, card=1)
    world = World(a_node(cards=2), *lows, *a_gang("g", 2, annotations=sla("1s"))).wait(2)

    world.change(leaver, annotated({keys.GANG: None}))
    assert "Gang default/g has 1 of the 2 member(s)" in world.message(stayer)
    assert world.remove("a").node_of(leaver) == "n"


def old_gang_with_a_spare():
    return World(a_node("n0"), a_node("n1"), *a_gang("g", 3, minimum=2)).wait(86400)


def test_an_old_gang_outlives_the_restart_of_a_member_while_an_elastic_one_waits():
    world = old_gang_with_a_spare().terminate("g-0").wait(2).wait(28)
    assert "It is partly bound" in world.message("g-2")

    assert world.remove("g-0").wait(3600).wait(2).bound() == ["g-1", "g-2"]
    assert world.evicted == []


def test_an_old_gang_whose_member_vanishes_with_its_node_gets_the_full_time():
    world = old_gang_with_a_spare()
    world.remove(world.node_of("g-0"), "node").remove("g-0")
    assert f"Unless it is whole by {write_time(START + 86400 + 301)}" in world.message("g-2")

    assert world.wait(290).wait(2).evicted == []
    assert world.wait(10).wait(2).evicted == ["g-1"]


@pytest.mark.parametrize("obstacle", ["priority", "budget"])
def test_a_preemptor_wakes_when_a_gang_that_could_not_go_whole_can_spare_a_member(obstacle):
    notes = {keys.VOLCANO_GROUP: "g"}
    kept = a_low_pod(
        "kept", 8000, "small", annotations=notes, priority=HIGH if obstacle == "priority" else LOW
    )
    others = a_group("g", 2), a_budget("all", 1 if obstacle == "budget" else 2), a_high_pod("h", CARD_MIB)
    world = World(
        a_node(), a_node("small", mib=8000), a_low_pod("a", CARD_MIB, annotations=notes), kept, *others
    )
    assert "Preemption cannot help" in world.message("h")

    assert world.change_group("g", {"spec": {"minMember": 1}}).evicted == ["a"]


def test_a_gang_that_needs_several_orders_is_evicted_without_a_new_wait_for_each(monkeypatch):
    monkeypatch.setattr("scheduler.dispatch.evictions._VICTIMS_IN_ONE_ORDER", 1)
    world = World(*(a_node(f"n{i}") for i in range(3)), *a_gang("g", 4, minimum=3)).wait(1)
    world.remove(world.node_of("g-0"), "node").remove("g-0").wait(1).wait(300)

    assert world.wait(1).wait(1).wait(1).evicted == ["g-1", "g-2"]
