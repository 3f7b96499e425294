import pytest

from schemas import keys
from schemas.orders import Bind, Evict
from tests.support.builders import CARD_MIB, a_node, a_pod, a_running_pod
from tests.support.gangs import a_gang, a_group, members, sla
from tests.support.preemption import HIGH, LOW, a_budget, a_high_pod, a_low_pod
from tests.support.world import World

URGENT, MODEST = {"priority": HIGH}, {"priority": LOW}


def nodes(count, cards=1):
    return [a_node(f"n{i}", cards=cards) for i in range(count)]


def a_class(name, value, **fields):
    return {"kind": "PriorityClass", "metadata": {"name": name}, "value": value, **fields}


def test_a_gang_evicts_only_if_it_then_reaches_its_minimum():
    tenants = a_low_pod("low", CARD_MIB, "n0"), a_low_pod("kept", CARD_MIB, "n1", priority=HIGH)
    world = World(*nodes(2), *tenants, *a_gang("g", 2, spec=URGENT))
    assert (world.evicted, world.held()) == ([], {})
    assert "Preemption cannot help" in world.message("g-0")

    world.remove("kept")
    assert world.evicted == ["low"]
    assert "Room is held on n0, n1, until default/low has left." in world.message("g-0")
    assert {world.nominated("g-0"), world.nominated("g-1")} == {"n0", "n1"}
    assert world.add(a_pod("thief", cards=1, spec=URGENT)).bound() == ["low"]
    assert world.finish().bound() == ["g-0", "g-1"]


def test_a_gang_binds_none_until_all_its_victims_have_left_and_evicts_no_more_meanwhile():
    world = World(*nodes(4), *(a_low_pod(f"low-{i}", CARD_MIB, f"n{i}") for i in range(4)))
    world.add(*a_gang("g", 3, spec=URGENT))

    for victim in list(world.evicted):
        assert not any(name.startswith("g-") for name in world.bound())
        world.wait(1).remove(victim)
    assert len(world.evicted) == 3
    assert world.bound()[:3] == ["g-0", "g-1", "g-2"]


def test_when_one_victim_is_refused_the_gang_evicts_none():
    tenants = (a_low_pod(f"low-{i}", CARD_MIB, f"n{i}") for i in range(2))
    world = World(*nodes(2), *tenants, *a_gang("g", 2, spec=URGENT), refusing=["low-1"])
    assert (world.evicted, world.held()) == ([], {})

    world.refusing.clear()
    assert world.wait(6).finish().bound() == ["g-0", "g-1"]


def test_a_gangs_victims_add_up_against_a_budget():
    tenants = (a_low_pod(f"low-{i}", CARD_MIB, f"n{i}", labels={"app": "db"}) for i in range(2))
    world = World(*nodes(2), *tenants, a_budget("db", 1, app="db"), *a_gang("g", 2, spec=URGENT))
    assert world.evicted == []

    world.change("db", {"status": {"disruptionsAllowed": 2}}, "poddisruptionbudget")
    assert world.finish().bound() == ["g-0", "g-1"]


def test_elastic_members_preempt_one_by_one():
    tenants = (a_low_pod(f"low-{i}", CARD_MIB, f"n{i}") for i in range(3))
    world = World(*nodes(3), *tenants, *a_gang("g", 4, minimum=1, spec=URGENT))

    assert world.finish().finish().bound() == ["g-0", "g-1", "g-2"]


@pytest.mark.parametrize("minimum", [1, 6])
def test_a_victim_gang_loses_only_what_is_needed_while_it_has_elastic_members(minimum):
    world = World(a_node(), *a_gang("low", 8, 2000, minimum=minimum, spec=MODEST)).add(
        a_high_pod("high", 4000)
    )

    assert len(world.evicted) == 2
    assert world.finish().node_of("high")


def test_a_victim_gang_at_its_minimum_goes_whole_on_every_node():
    world = World(*nodes(3), *a_gang("low", 3, spec=MODEST)).add(a_high_pod("high", cards=1))

    assert sorted(world.evicted) == ["low-0", "low-1", "low-2"]


def test_a_lone_victim_is_preferred_to_a_whole_gang():
    world = World(*nodes(3), a_low_pod("lone", CARD_MIB, "n2"), *a_gang("low", 2, spec=MODEST))

    assert world.add(a_high_pod("high", cards=1)).evicted == ["lone"]


def test_a_role_at_its_minimum_is_not_elastic():
    pods = *members("g", 1, role="ps", spec=MODEST), *members("g", 2, role="worker", spec=MODEST)
    world = World(*nodes(3), a_group("g", 2, minTaskMember={"ps": 1}), *pods)

    (victim,) = world.add(a_high_pod("high", cards=1)).evicted
    assert victim.startswith("g-worker")


def test_a_groups_class_counts_for_it_as_a_preemptor_and_as_a_victim():
    group = a_group("g", 1, priorityClassName="gold")
    world = World(a_node(), a_class("gold", 500), a_low_pod("low", CARD_MIB), group, *members("g", 2))
    assert world.finish().bound() == ["g-0"]

    assert world.add(a_high_pod("middle", cards=1, priority=400)).evicted == ["low"]
    assert world.add(a_high_pod("top", cards=1)).evicted == ["low", "g-0"]


def test_a_class_that_never_preempts_and_a_group_that_is_never_preempted():
    polite = a_class("polite", 500, preemptionPolicy="Never"), a_group("g", 1, priorityClassName="polite")
    assert World(a_node(), a_low_pod("low", CARD_MIB), *polite, *members("g", 1)).evicted == []

    world = World(a_node(), a_group("g", 1, "kai", preemptibility="non-preemptible"), *members("g", 1, "kai"))
    assert world.add(a_high_pod("high", cards=1)).evicted == []


def test_being_overdue_evicts_no_equal_but_an_overdue_pod_still_preempts():
    world = World(
        a_node(), a_low_pod("low", CARD_MIB), a_pod("a", cards=1, annotations=sla("1s"), spec=MODEST)
    )
    assert (world.wait(60).evicted, world.held()) == ([], {"a": "n"})

    late = a_high_pod("high", cards=1, annotations=sla("1s"))
    late["metadata"]["creationTimestamp"] = world.pod("a")["metadata"]["creationTimestamp"]
    assert world.add(late).finish().bound() == ["high"]


class LosingWorld(World):
    """The Binding of g-1 never lands: a pod that bypasses the scheduler takes its card first."""

    def carry_out(self, order):
        if (
            isinstance(order, Bind)
            and order.ticket.name == "g-1"
            and ("pod", "squatter") not in self.objects
            and self.squats
        ):
            self.squats = False
            squatter = a_running_pod("squatter", CARD_MIB, order.node)
            squatter["metadata"]["uid"] = "squatter"
            self.publish("pod", squatter)
            return self.publish("pod", self.pod("g-1"))
        return super().carry_out(order)

    squats = True


def test_a_partly_bound_gang_goes_first_and_holds_its_remainder():
    older = a_pod(
        "older", cards=1, annotations=sla("1s"), spec={"nodeSelector": {"kubernetes.io/hostname": "late"}}
    )
    world = LosingWorld(older).wait(60).add(*nodes(2), *a_gang("g", 2))
    assert world.bound() == ["g-0", "squatter"]
    assert world.held() == {"g-1": "n1"}
    assert "It is partly bound. Unless it is whole by" in world.message("g-1")

    assert world.add(a_node("late")).node_of("g-1") == "late"
    assert world.wait(3600).wait(2).evicted == []


def test_a_gang_that_stays_partly_bound_is_evicted_even_after_a_lost_ledger():
    before = LosingWorld(*nodes(2), *a_gang("g", 2))
    world = World(*before.objects.values(), partial_gang_seconds=100)
    assert world.wait(98).wait(1).evicted == []

    assert world.wait(1).wait(1).evicted == ["g-0"]
    (order,) = (order for order in world.orders if isinstance(order, Evict))
    assert order.message.startswith("Gang default/g has been below its minimum of 2 for 100 s")
    assert world.finish().held() == {}


def test_a_replacement_gets_the_full_time_however_old_its_gang_is():
    *first, replacement = a_gang("g", 3, minimum=2)
    world = World(*nodes(2), *first).wait(86400).remove("g-1").remove("n1", "node").add(replacement)

    assert world.wait(1).wait(289).wait(2).evicted == []
    assert world.wait(10).wait(2).evicted == ["g-0"]


def test_a_gang_that_only_lacks_pods_is_not_evicted():
    world = World(*nodes(3), *a_gang("g", 3)).remove("g-1").remove("g-2")
    assert world.wait(3600).wait(2).evicted == []

    assert world.add(a_gang("g", 3)[1]).wait(3600).wait(2).evicted == []
    assert keys.GANG_START in world.pod("g-0")["metadata"]["annotations"]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"minimum": "2"}', '{"x":' + "[" * 5000], ids=lambda text: text[:16]
)
def test_a_start_note_that_cannot_be_read_evicts_nobody(text):
    before = LosingWorld(*nodes(2), *a_gang("g", 2))
    world = before.change("g-0", {"metadata": {"annotations": {keys.GANG_START: text}}})

    assert world.wait(3600).wait(2).evicted == []
