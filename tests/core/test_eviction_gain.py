"""Nobody is evicted for a pod that cannot be bound, or outside the pool."""

import pytest

from allot.reports import doctor
from allot.reports.why import explain_pod, find_pod
from schemas import keys
from schemas.orders import Bind, Evict, Report, Void
from schemas.withdrawals import write_withdrawals
from tests.support.binder import annotated
from tests.support.builders import CARD_MIB, a_node, a_pod
from tests.support.gangs import a_gang
from tests.support.preemption import HIGH, LOW, a_high_pod, a_low_pod
from tests.support.quotas import a_quota
from tests.support.world import World

OURS, POOL = {"pool": "allot"}, {"node_selector": ("pool=allot",)}


class DenyingWorld(World):
    """Binds of the `denied` pods are refused, though no dry run shows it. The `frozen` take no write."""

    denied = frozen = ()

    def carry_out(self, order):
        name = order.ticket.name if isinstance(order, Bind | Report | Void) else None
        if isinstance(order, Bind) and name in (*self.denied, *self.frozen):
            order = Void(ticket=order.ticket, node=order.node, message="a policy says no", avoid_node=True)
        if name not in self.frozen:
            super().carry_out(order)
        elif isinstance(order, Void):
            self._binder._patch("node", order.node, annotated({keys.WITHDRAWN: write_withdrawals([order])}))

    def run_with_replacements(self, seconds, every_second=lambda: None):
        for _ in range(seconds):
            for name in [name for name in self.evicted if ("pod", name) in self.objects]:
                self.remove(name).add(a_pod(f"{name}x", CARD_MIB, spec={"priority": LOW}))
            every_second()
            self.wait(1)
        return self


def full_cluster(denied, size=4):
    nodes = [a_node(f"n{i}") for i in range(size)]
    world = DenyingWorld(*nodes, *(a_low_pod(f"low{i}", CARD_MIB, f"n{i}") for i in range(size)))
    world.denied = denied
    return world


def why(world, name):
    return explain_pod(world.view, find_pod(world.view, name), world.now)


@pytest.mark.parametrize("rebuilds", [False, True])
def test_a_pod_that_cannot_be_bound_backs_off_on_every_node(rebuilds):
    world = full_cluster({"h"}).add(a_high_pod("h", CARD_MIB))

    world.run_with_replacements(25, world.rebuild if rebuilds else lambda: None)

    assert len(world.evicted) == 2
    assert "It evicts nobody until" in world.message("h")
    assert "could not be bound: a policy says no" in world.message("h")
    world.denied = ()
    assert world.run_with_replacements(30).node_of("h")


def test_the_back_off_doubles_up_to_five_minutes():
    world = full_cluster({"h"}).add(a_high_pod("h", CARD_MIB))

    assert len(world.run_with_replacements(900).evicted) == 7  # At 0, 10, 30, 70, 150, 310 and 610 s.


def test_a_void_that_is_no_failure_neither_begins_nor_ends_a_back_off():
    world = full_cluster({"h"}).add(a_high_pod("h", CARD_MIB)).run_with_replacements(3)
    world.denied, world.stalled = (), {Bind}

    world.add(a_node("free")).change("free", {"spec": {"unschedulable": True}}, "node").wait(1)

    assert "could not be bound: a policy says no" in world.message("h")
    assert len(world.evicted) == 1


def test_a_gang_backs_off_for_any_of_its_members():
    world = full_cluster({"g-0", "g-1"}, size=6).add(*a_gang("g", 2, spec={"priority": HIGH}))

    assert len(world.run_with_replacements(9).evicted) == 2
    assert "as g-0 could not be bound: a policy says no" in world.message("g-1")


def test_a_pod_that_every_free_node_refuses_does_not_run_between_them():
    world = DenyingWorld(*(a_node(f"n{i}") for i in range(12)))
    world.denied = {"p"}

    world.add(a_pod("p", 1000))

    assert [order.node for order in world.orders if isinstance(order, Void)] == ["n0", "n1", "n10"]
    assert "It pauses after 3 failures to bind it. The last: a policy says no." in world.message("p")
    world.denied = ()
    assert world.wait(3).node_of("p") == "n11"


def test_an_eviction_names_the_binds_that_it_is_for():
    world = full_cluster((), size=2).add(*a_gang("g", 2, spec={"priority": HIGH}))

    (order,) = (order for order in world.orders if isinstance(order, Evict))
    assert {bind.ticket.name: bind.node for bind in order.binds} == world.held()


def test_a_pod_that_takes_no_write_gives_its_room_back_and_holds_up_no_replica():
    world = DenyingWorld(a_node())
    world.frozen = {"a"}

    world.add(a_high_pod("a", CARD_MIB)).add(a_high_pod("b", CARD_MIB))

    assert world.bound() == ["b"]
    assert world.rebuild().remove("b").add(a_high_pod("c", CARD_MIB)).bound() == ["c"]
    assert world.remove("c").add(a_pod("low", CARD_MIB)).wait(600).evicted == []
    assert (why(world, "a").state, why(world, "a").node) == ("pending", "")
    assert "until admission lets Allot update it: a policy says no" in why(world, "a").message
    assert [remark.subject for remark in doctor._pods(world.view, ())] == ["default/a"]

    world.frozen = ()
    assert world.wait(10).change("n", annotated({keys.WITHDRAWN: None}), "node").wait(10).evicted == ["low"]


def test_nothing_outside_the_pool_is_evicted_for_a_quota_until_its_node_joins():
    nodes = a_node("old"), a_node("new", labels=OURS)
    world = World(*nodes, a_quota(CARD_MIB), a_low_pod("theirs", CARD_MIB, "old"), **POOL)

    assert "exceeds quota default/gpus" in world.add(a_high_pod("h", 1000)).message("h")
    assert world.wait(600).evicted == []

    assert world.change("old", {"metadata": {"labels": OURS}}, "node").evicted == ["theirs"]


def test_a_gang_with_a_member_outside_the_pool_is_not_evicted_whole():
    notes = {keys.GANG: "g", keys.GANG_MINIMUM: "2"}
    members = (a_low_pod(name, CARD_MIB, name, annotations=notes) for name in ("old", "new"))

    world = World(a_node("old"), a_node("new", labels=OURS), *members, a_high_pod("h", 1000), **POOL)

    assert "a gang that cannot be evicted whole" in world.message("h")
    assert world.evicted == []


def test_a_victim_whose_node_leaves_the_pool_is_spared():
    nodes = a_node("a", labels=OURS), a_node("b", labels=OURS)
    on_b = {"nodeSelector": {"kubernetes.io/hostname": "b"}}
    pods = a_low_pod("low", CARD_MIB, "a"), a_high_pod("h", 1000, spec=on_b)
    world = World(*nodes, a_quota(CARD_MIB), *pods, stalled=[Evict], **POOL)
    assert world.held() == {"h": "b"}

    world.change("a", {"metadata": {"labels": {"pool": None}}}, "node").stalled.clear()

    assert (world.wait(10).evicted, world.held()) == ([], {})


@pytest.mark.parametrize("node", ["m", "n"])
def test_each_victim_is_told_whether_it_goes_for_room_or_for_quota(node):
    on_n = {"nodeSelector": {"kubernetes.io/hostname": "n"}}
    room = a_low_pod("room", CARD_MIB, namespace="other")
    nodes = a_node("m", [{}, {"devmem": 8000}]), a_node("n", [{}, {"devmem": 8000}])
    world = World(*nodes, a_quota(CARD_MIB), room, a_low_pod("quota", 8000, node, 1), stalled=[Evict])
    by = "Preempted by default/h (priority 1000), "

    world.add(a_high_pod("h", CARD_MIB, spec=on_n))
    assert why(world, "quota").preemption == by + "to free quota default/gpus for it."

    world.stalled.clear()
    world.wait(3).remove("h")
    assert why(world, "quota").preemption == by + "to free quota default/gpus for it."
    assert why(world, "other/room").preemption == by + "to make room on node n."


def test_an_order_that_is_due_again_is_not_sent_once_its_hold_is_gone():
    world = World(a_node(), a_low_pod("low", CARD_MIB), a_high_pod("h", 1000), stalled=[Evict]).wait(1.5)
    world.stalled.clear()
    world.now += 0.5

    assert world.add(a_node("free")).node_of("h") == "free"
    assert world.evicted == []
