"""A pod's place in its queue, and which pods may ask an autoscaler for a node."""

import pytest

from schemas import keys
from schemas.orders import Report
from tests.support.autoscaler import is_unschedulable, nodes_to_add
from tests.support.builders import a_node
from tests.support.queues import MAKERS, Teams, an_own_queue, in_queue, pods_in

pytestmark = pytest.mark.usefixtures("no_refreshes")
HIGH = {"priority": 10}


def pods(world):
    return [each for (kind, _), each in world.wait(1.5).wait(1.5).objects.items() if kind == "pod"]


def asking_for_nodes(world):
    return sorted(pod["metadata"]["name"] for pod in pods(world) if is_unschedulable(pod))


def reports(world):
    return [order for order in world.orders if isinstance(order, Report)]


def a_gang_in(queue, name, size, minimum):
    notes = {keys.GANG: name, keys.GANG_MINIMUM: str(minimum)}
    return [in_queue(queue, f"{name}-{i}", annotations=notes) for i in range(size)]


@pytest.mark.parametrize("dialect", MAKERS)
def test_only_the_pods_that_the_limit_leaves_room_for_ever_ask_for_a_node(dialect):
    world = Teams(a_node(cards=0), MAKERS[dialect]("a", limit=4), *pods_in("a", range(100, 200), dialect))

    assert asking_for_nodes(world) == ["a-100", "a-101", "a-102", "a-103"]
    assert nodes_to_add(pods(world), cards_each=2) == 2
    assert world.condition("a-199")["reason"] == "Waiting"
    assert "held 0, ahead of it 4, asked 1, limit 4)" in world.message("a-199")
    assert len(reports(world)) == 100


def test_the_line_moves_with_deletions_priorities_room_and_the_limit_and_only_those_concerned_are_told():
    world = Teams(a_node(cards=0), an_own_queue("a", limit=2), *pods_in("a", 9))
    assert asking_for_nodes(world) == ["a-0", "a-1"]
    before = len(reports(world))

    assert asking_for_nodes(world.remove("a-0")) == ["a-1", "a-2"]
    assert asking_for_nodes(world.add(in_queue("a", "a-urgent", spec=HIGH))) == ["a-1", "a-urgent"]
    assert len(reports(world)) == before + 3
    assert asking_for_nodes(world.rebuild()) == ["a-1", "a-urgent"]
    assert asking_for_nodes(world.add(a_node("new"))) == ["a-1"]
    world.change("a", {"spec": {"resources": {"gpu": {"limit": 4}}}}, "allot-queue")
    assert asking_for_nodes(world) == ["a-1", "a-2", "a-3"]
    world.change("a", {"spec": {"resources": None}}, "allot-queue")
    assert len(asking_for_nodes(world)) == 8
    world.change("a", {"spec": {"resources": {"gpu": {"limit": 2}}}}, "allot-queue")
    assert asking_for_nodes(world) == ["a-1"]


def test_a_parents_limit_is_shared_and_a_gangs_minimum_asks_whole_or_not_at_all():
    tree = [an_own_queue("p", limit=6), an_own_queue("a", parent="p"), an_own_queue("b", parent="p")]
    world = Teams(a_node(cards=0), *tree, *a_gang_in("a", "first", 3, 2)).wait(1)
    world.add(*a_gang_in("b", "wide", 5, 4)).wait(1).add(*pods_in("b", 4))

    assert asking_for_nodes(world) == ["b-0", "b-1", "b-2", "first-0", "first-1", "first-2"]
    assert world.message("wide-4").startswith(
        "The gang's minimum exceeds the limit of queue p, above b "
        "(GPUs: held 0, ahead of it 3, asked 4, limit 6)."
    )


def test_a_pod_that_waits_for_something_else_takes_no_place_from_those_that_lack_a_node():
    world = Teams(a_node(cards=0), an_own_queue("a", limit=2), *a_gang_in("a", "short", 1, 2)).wait(1)

    assert asking_for_nodes(world.add(*pods_in("a", 3))) == ["a-0", "a-1"]
