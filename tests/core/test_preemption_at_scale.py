"""The few nodes that will do are found among more look-alikes than a pass may search."""

import pytest

from scheduler.core.victims import search
from schemas import keys
from tests.support.builders import a_node, a_pod
from tests.support.preemption import HIGH, a_budget, a_high_pod, a_low_pod
from tests.support.rules import a_term, apart
from tests.support.world import World

WHOLE, NODES = 16384, [f"n{i}" for i in range(8)]
WEB, HOST = {"app": "web"}, "kubernetes.io/hostname"


@pytest.fixture(autouse=True)
def _short_passes(monkeypatch):
    monkeypatch.setattr(search, "MOST_NODES", 3)
    monkeypatch.setattr(search, "MOST_RIVALS", 1)


def evicted(*manifests, spec=None):
    oldest = [a_low_pod(f"old{i}", WHOLE // 2, "z", age=9000) for i in range(2)]
    world = World(*map(a_node, [*NODES, "z"]), *oldest, *manifests)
    return sorted(world.add(a_high_pod("h", WHOLE, spec=spec)).evicted)


@pytest.mark.parametrize("allowed", [0, 1])
def test_behind_budgets(allowed):
    pods = [a_low_pod(f"{node}-{i}", WHOLE // 2, node, labels=WEB) for node in NODES for i in range(2)]
    assert evicted(*pods, a_budget("web", allowed, **WEB)) == ["old0", "old1"]


def test_behind_a_gang():
    gang = {keys.GANG: "g", keys.GANG_MINIMUM: str(len(NODES))}
    assert evicted(*(a_low_pod(f"g-{node}", WHOLE, node, annotations=gang) for node in NODES)) == [
        "old0",
        "old1",
    ]


def clashing_everywhere():
    for node in NODES:
        yield a_low_pod(f"low-{node}", WHOLE, node)
        yield a_pod(f"web-{node}", labels=WEB, spec={"nodeName": node, "priority": HIGH})


def test_behind_nodes_that_a_constraint_blocks():
    assert evicted(*clashing_everywhere(), spec=apart(a_term(HOST, **WEB))) == ["old0", "old1"]


def test_a_pod_is_told_of_the_nodes_that_were_not_searched():
    world = World(*map(a_node, NODES), *clashing_everywhere())
    world.add(a_high_pod("h", WHOLE, spec=apart(a_term(HOST, **WEB))))
    assert "5 node(s) were not searched" in world.message("h")


def test_a_budget_that_comes_goes_or_changes_its_selector_is_followed():
    kind = "poddisruptionbudget"
    world = World(a_node(), a_low_pod("low", WHOLE, labels=WEB), a_budget("first", 0, **WEB))
    world.add(a_high_pod("h", WHOLE), a_budget("second", 0, app="other"))
    world.change("second", {"spec": {"selector": {"matchLabels": WEB}}}, kind)
    assert "two PodDisruptionBudgets (default/first and default/second)" in world.message("h")
    assert "PodDisruptionBudget default/second" in world.remove("first", kind).message("h")
    assert world.remove("second", kind).evicted == ["low"]
