"""Nodes on NVIDIA's own device plugin."""

import pytest

from allot.reports.top import occupancy
from tests.support.builders import a_node, a_pod
from tests.support.vendors import STOCK, a_stock_node
from tests.support.world import World


def stock_world(*manifests, **policy):
    return World(*manifests, stock_plugin_nodes=STOCK, **policy)


def foreign(name, cards, node="n"):
    return a_pod(name, cards=cards, spec={"nodeName": node, "schedulerName": "default-scheduler"})


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ((), False),
        (("plugin=stock",), True),
        (("plugin == stock", "!legacy", "zone!=a"), True),
        (("plugin",), True),
        (("plugin=hami",), False),
        (("plugin!=stock",), False),
        (("plugin", "legacy"), False),
    ],
)
def test_only_selected_nodes_count_as_whole_cards(selector, matches):
    world = World(a_stock_node(), a_pod("a", cards=1), stock_plugin_nodes=selector)

    assert world.node_of("a") if matches else "offered nvidia.com/gpu without" in world.message("a")


def test_pods_bind_without_a_lock_or_hamis_assignment_until_the_count_is_used():
    world = stock_world(a_stock_node(cards=3))

    world.add_in_turn(a_pod("a", cards=2), a_pod("b", cards=1, cores=100), a_pod("c", cards=1))

    assert world.bound() == ["a", "b"]
    assert [(order.locks, list(order.annotations)) for order in world.orders[:2]] == [
        ((), ["allot.io/whole-cards"])
    ] * 2
    assert not world.orders[0].is_updated_by_plugin, "so its bind needs no dry run"
    assert "Insufficient nvidia.com/gpu" in world.message("c")
    assert world.remove("b").node_of("c")


def test_other_schedulers_pods_count_and_close_nothing():
    world = stock_world(foreign("theirs", 2), a_stock_node(cards=3))
    (node,) = occupancy(world.view).nodes
    assert (node.problems, sum(card.used_slots for card in node.cards)) == ([], 2)

    assert world.add_in_turn(a_pod("a", cards=1), a_pod("b", cards=1)).bound() == ["a", "theirs"]
    assert world.remove("theirs").bound() == ["a", "b"]
    assert world.remove("a").remove("b").view.nodes["n"].now == {}


def test_the_node_policy_sees_other_schedulers_pods():
    nodes = (a_stock_node("a", 4), a_stock_node("b", 4), foreign("theirs", 1, "a"))

    assert stock_world(*nodes, a_pod("p", cards=1), node_policy="spread").node_of("p") == "b"


@pytest.mark.parametrize(
    "asks",
    [
        {"mib": 1000},
        {"percent": 50},
        {"cores": 50},
        {"cards": 1, "annotations": {"nvidia.com/nouse-gpuuuid": "x"}},
    ],
)
def test_what_the_plugin_cannot_honour_goes_elsewhere(asks):
    world = stock_world(a_stock_node(), a_pod("a", **asks))

    assert "gives only whole cards" in world.message("a")
    assert world.add(a_node("shared")).node_of("a") == "shared"


def test_labels_give_the_model_and_the_memory():
    labels = {"nvidia.com/gpu.product": "Tesla-T4", "nvidia.com/gpu.memory": "15360"}
    pod = a_pod("a", cards=1, annotations={"nvidia.com/use-gputype": "t4"})

    world = stock_world(a_stock_node("plain"), a_stock_node("t4", labels=labels), pod)

    assert (
        world.pod("a")["metadata"]["annotations"]["allot.io/whole-cards"] == "t4-whole-0,NVIDIA,15360,100:;"
    )


def test_a_node_that_moves_to_hamis_plugin_is_closed_until_its_old_pods_are_gone():
    world = stock_world(a_stock_node(), a_pod("old", cards=1))

    world.change("n", a_node(cards=2), kind="node").add(a_pod("a", 1000))
    assert "matches stock_plugin_nodes, but has hami.io/node-nvidia-register" in world.message("a")

    world.change("n", {"metadata": {"labels": {"plugin": None}}}, kind="node")
    assert "default/old has no readable assignment" in world.message("a")
    assert world.remove("old").node_of("a")


def test_a_pod_is_told_of_a_stock_plugin_that_no_setting_selects():
    world = World(a_stock_node(), a_node("plain", 0), a_pod("a", cards=1))

    assert "1 node(s) offered nvidia.com/gpu without hami.io/node-nvidia-register" in world.message("a")
    assert "1 node(s) had no NVIDIA cards" in world.message("a")
