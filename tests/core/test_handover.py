"""What becomes of a reservation whose node changes while it waits for the lock."""

import pytest

from schemas import keys
from schemas.orders import Bind, Void
from schemas.text import write_time
from tests.support.builders import a_node, a_pod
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
