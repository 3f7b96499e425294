"""What becomes of a reservation whose node changes while it waits for the lock."""

import pytest

from schemas import keys
from schemas.lock import LockTicket
from schemas.orders import Bind, Unlock, Void
from schemas.text import to_json, write_time
from tests.support.builders import a_node, a_pause, a_pod
from tests.support.world import START, World


def orders_after(change):
    """Make the change as the lock is released, and return the orders that follow."""
    node = a_node(labels={"pool": "a"}, annotations={keys.NODE_LOCK: f"{write_time(START)},default,other"})
    spec = {"nodeSelector": {"pool": "a"}, "tolerations": [{"key": "tolerated", "operator": "Exists"}]}
    world = World(node, a_pod("a", 1000, spec=spec), stalled=[Void])
    assert world.used()[0] == 1000 and not world.bound()
    world.objects["node", "n"]["metadata"]["annotations"].pop(keys.NODE_LOCK)
    world.orders.clear()
    return world.change("n", change, "node").orders


def cards(*differences):
    return {"metadata": {"annotations": a_node(cards=differences)["metadata"]["annotations"]}}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"spec": {"unschedulable": True}}, "node n was cordoned"),
        ({"spec": {"taints": [{"key": "repair", "effect": "NoExecute"}]}}, "tainted"),
        ({"metadata": {"labels": {"pool": "b"}}}, "relabelled"),
        (cards({"health": False}, {}), "card GPU-n-0 of node n became unusable"),
        (cards({"id": "GPU-new"}), "card GPU-n-0"),
        ({"metadata": {"annotations": {"hami.io/device-cordon": "GPU-n-0"}}}, "card GPU-n-0"),
        ({"status": {"allocatable": {"nvidia.com/gpu": "0"}}}, "card GPU-n-0"),
    ],
)
def test_a_pod_is_not_bound_to_a_node_that_no_longer_takes_it(change, words):
    [order] = orders_after(change)

    assert isinstance(order, Void) and words in order.message


@pytest.mark.parametrize(
    "change",
    [{"spec": {"taints": [{"key": "tolerated", "effect": "NoSchedule"}]}}, cards({}, {"health": False})],
)
def test_a_change_that_does_not_concern_the_pod_keeps_its_reservation(change):
    assert [type(order) for order in orders_after(change)] == [Bind]


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.change("n", {"spec": {"unschedulable": True}}, "node"),
        lambda world: world.remove("n", "node"),
        lambda world: world.add(a_pause("binds")),
    ],
    ids=["cordoned", "deleted", "paused"],
)
def test_the_whole_line_for_a_lock_is_voided_at_the_moment_of_a_change(change):
    world = World(a_node(), *(a_pod(name, 1000) for name in "abc"), stalled=[Bind, Void])

    change(world)

    assert {order.ticket.name for order in world.orders if isinstance(order, Void)} == set("abc")


def test_an_order_is_not_repeated_because_the_lock_is_seen_released_before_the_pod_is_seen_bound():
    """Pods and nodes are watched apart. A repeat would take the lock of a node whose pod already runs."""
    world = World(a_node(), a_pod("a", 1000), stalled=[Bind, Unlock, Void])
    [order] = world.orders
    value = f"{write_time(START)},default,a"
    lock = {keys.NODE_LOCK: value, keys.LOCK_TICKET: to_json(LockTicket(lock=value, ticket=order.ticket))}

    world.change("n", {"metadata": {"annotations": lock}}, "node")
    world.change("n", {"metadata": {"annotations": dict.fromkeys(lock)}}, "node")

    assert world.wait(1.9).orders == [order]
    assert world.wait(0.2).orders == [order, order], "a binder may also have given the lock back unbound"


@pytest.mark.parametrize(("is_gone", "seconds"), [(False, 4), (True, 2)])
def test_a_lock_is_left_alone_for_as_long_as_a_plugin_takes_unless_its_pod_goes(is_gone, seconds):
    world = World(a_node(), a_pod("a", 1000), stalled=[Void], slow_kubelets=True)
    [order] = world.orders
    value = f"{write_time(START)},default,a"
    lock = {keys.NODE_LOCK: value, keys.LOCK_TICKET: to_json(LockTicket(lock=value, ticket=order.ticket))}
    world.change("n", {"metadata": {"annotations": lock}}, "node")
    if is_gone:
        world.remove("a")

    for _ in range(seconds):
        assert world.orders == [order]
        world.wait(1)

    assert [type(each) for each in world.orders] == [Bind, Void]
