"""Allot beside another scheduler, each on its own nodes."""

from schemas import keys
from schemas.orders import Unlock
from schemas.text import write_time
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.world import START, World

OURS = {"pool": "allot"}


def test_a_pod_waits_for_a_node_of_the_pool_and_is_woken_by_its_label():
    world = World(a_node("old"), a_pod("a", 1024), node_selector=("pool=allot",))
    assert "1 node(s) didn't match Allot's node_selector" in world.message("a")

    world.change("old", {"metadata": {"labels": OURS}}, kind="node")

    assert world.node_of("a") == "old"


def test_nothing_is_evicted_outside_the_pool():
    world = World(a_node("old"), a_running_pod("low", 16384, node="old"), node_selector=("pool",))

    world.add(a_pod("high", 1024, spec={"priority": 1000}))

    assert not world.view.holds
    assert "node_selector" in world.message("high")


def test_a_node_that_joins_the_pool_brings_the_pods_that_hami_put_on_it():
    world = World(a_node(), a_running_pod("theirs", 12288), node_selector=("pool=allot",))

    world.change("n", {"metadata": {"labels": OURS}}, kind="node").add(
        a_pod("big", 8192), a_pod("small", 4096)
    )

    assert world.bound() == ["small", "theirs"]


def test_another_schedulers_lock_is_left_alone_until_its_node_joins_the_pool():
    node = a_node(annotations={keys.NODE_LOCK: f"{write_time(START)},default,theirs"})
    world = World(node, node_selector=("pool=allot",)).wait(600)
    assert not world.orders

    world.change("n", {"metadata": {"labels": OURS}}, kind="node").wait(1)

    assert [(type(order), order.node) for order in world.orders] == [(Unlock, "n")]
