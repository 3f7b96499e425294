"""A whole-card pod makes a node autoscaler add a node exactly when a node would help it."""

import pytest

from schemas import keys
from tests.support.autoscaler import nodes_to_add
from tests.support.builders import a_node, a_pod, merged
from tests.support.gangs import a_gang, a_group, members, sla
from tests.support.preemption import HIGH, a_budget
from tests.support.quotas import a_quota
from tests.support.reviews import admitted
from tests.support.rules import a_claim, a_class, mounting
from tests.support.vendors import STOCK, a_stock_node
from tests.support.world import World

SETTINGS = {"stock_plugin_nodes": STOCK, "scheduler_name": ("allot", "volcano", "kai-scheduler")}
URGENT = {"priority": HIGH}


def whole(name="p", cards=1, **fields):
    return a_pod(name, cards=cards, **fields)


def full(**fields):
    return [a_stock_node(cards=1), whole("running", spec={"nodeName": "n"}, labels={"app": "a"}, **fields)]


def world_of(*manifests):
    new = (each["kind"] == "Pod" and "nodeName" not in each["spec"] for each in manifests)
    reviewed = (
        admitted(each, **SETTINGS) if is_new else each for each, is_new in zip(manifests, new, strict=True)
    )
    return World(*reviewed, **SETTINGS).wait(5).wait(2)


def wanted(world):
    return nodes_to_add(
        [each for (kind, _), each in world.wait(2).objects.items() if kind == "pod"], cards_each=2
    )


@pytest.mark.parametrize(
    ("manifests", "nodes"),
    [
        pytest.param([whole()], 1, id="no node at all"),
        pytest.param([a_node(cards=0), whole()], 1, id="no node with cards"),
        pytest.param([*full(), whole(cards=2)], 1, id="full"),
        *(
            pytest.param([*full(), whole(spec={"schedulerName": name})], 1, id=name)
            for name in ("default-scheduler", "volcano", "kai-scheduler")
        ),
        pytest.param([*full(), whole(annotations=sla("1s"))], 1, id="overdue, and holds room"),
        pytest.param([*full(), whole(spec=URGENT), a_budget("b", 0, app="a")], 1, id="victims protected"),
        pytest.param(
            [*full(), whole(spec=URGENT, annotations={keys.PREEMPTION_DELAY: "1h"})],
            1,
            id="preemption delayed",
        ),
        pytest.param(
            [*full(), a_class(), a_claim("x"), whole(spec=mounting("x"))], 1, id="with a new volume"
        ),
        pytest.param([a_stock_node(cards=1), *a_gang("g", 4)], 2, id="a gang of which one would fit"),
        pytest.param([*full(), a_group("g", 2), *members("g", 4)], 2, id="a PodGroup with elastic members"),
    ],
)
def test_nodes_are_added_for_pods_that_lack_room_and_are_then_used(manifests, nodes):
    world = world_of(*manifests)
    assert wanted(world) == nodes

    world.add(*(a_stock_node(f"new{i}") for i in range(nodes)))

    assert wanted(world) == 0
    assert all(key in world.view.seats and key not in world.view.holds for key in world.view.pods)


@pytest.mark.parametrize(
    "manifests",
    [
        pytest.param([whole(spec=URGENT)], id="its victim is leaving"),
        pytest.param([whole(), a_quota(1)], id="over its quota"),
        pytest.param([whole(spec=mounting("missing"))], id="its claim is missing"),
        pytest.param([whole(spec={"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]})], id="gated"),
        pytest.param(a_gang("g", 2, minimum=3), id="its gang lacks pods"),
    ],
)
def test_no_node_is_added_for_a_pod_that_it_would_not_help(manifests):
    assert wanted(world_of(*full(), *manifests)) == 0


def test_a_nomination_that_has_lapsed_does_not_keep_a_node_from_being_added():
    nominated = merged(whole(), {"status": {"nominatedNodeName": "gone"}})

    assert wanted(world_of(*full(), nominated)) == 1
