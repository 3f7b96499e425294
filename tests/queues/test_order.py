"""Room goes first to the queue that is furthest below its share."""

import pytest

from allot.offline.cluster import at_once
from scheduler.mirror import Mirror
from scheduler.worker import Worker
from tests.support.builders import a_node, a_pod
from tests.support.gangs import KAI, a_controller, pods_of
from tests.support.queues import (
    MAKERS,
    SERVING_ALL,
    Teams,
    a_kai_queue,
    a_volcano_queue,
    an_own_queue,
    in_queue,
    pods_in,
)

pytestmark = pytest.mark.usefixtures("no_refreshes")
every_dialect = pytest.mark.parametrize("dialect", MAKERS)


def distinct(queue, count, dialect="allot", **fields):
    return [
        in_queue(queue, f"{queue}-{i}", dialect, labels={"run": f"{queue}{i}"}, **fields)
        for i in range(count)
    ]


@every_dialect
@pytest.mark.parametrize("pods", [pods_in, distinct])
def test_a_burst_is_divided_without_any_eviction(dialect, pods):
    queues = MAKERS[dialect]("a", 2), MAKERS[dialect]("b", 6)
    world = Teams(
        a_node(cards=8), *queues, *pods("a", 20, dialect, spec={"priority": 9}), *pods("b", 20, dialect)
    )
    assert (world.running(), world.evicted) == ({"a": 2, "b": 6}, [])


def test_the_pods_of_two_jobs_take_turns():
    jobs = [a_controller("Job", name, labels={"kai.scheduler/queue": name}, spec=KAI) for name in "ab"]
    world = Teams(a_node(cards=8), a_kai_queue("a"), a_kai_queue("b"), *jobs, **SERVING_ALL)
    world.add(*pods_of(jobs[0], 20), *pods_of(jobs[1], 20))
    assert (world.running(), world.evicted) == ({"a": 4, "b": 4}, [])


@pytest.mark.parametrize("queue", [an_own_queue, a_kai_queue, a_volcano_queue])
def test_new_cards_are_divided_by_weight(queue):
    dialect = next(name for name in MAKERS if MAKERS[name] is queue)
    world = Teams(queue("a", weight=1), queue("b", weight=3), *pods_in("a", 20, dialect), preemption=False)
    assert world.wait(5).add(*pods_in("b", 20, dialect)).add(a_node(cards=8)).running() == {"a": 2, "b": 6}


def test_parents_divide_before_their_children_do():
    tree = an_own_queue("p"), an_own_queue("a", parent="p"), an_own_queue("b", parent="p"), an_own_queue("c")
    world = Teams(a_node(cards=8), *tree, *(pod for name in "abc" for pod in pods_in(name, 9)))
    assert (world.running(), world.evicted) == ({"a": 2, "b": 2, "c": 4}, [])


def test_a_queues_priority_takes_the_surplus_but_no_quota():
    queues = an_own_queue("a", 2), an_own_queue("b", 2, priority=200)
    world = Teams(a_node(cards=8), *queues, *pods_in("a", 9), *pods_in("b", 9))
    assert (world.running(), world.evicted) == ({"a": 2, "b": 6}, [])


@pytest.mark.parametrize("limit", [None, 4])
def test_freed_room_goes_to_the_starved_queue_before_older_and_higher_pods(limit):
    tree = an_own_queue("p", limit=limit), an_own_queue("a", parent="p"), an_own_queue("b", parent="p")
    world = Teams(a_node(cards=8 if limit else 4), *tree, preemption=False)
    world.add(*distinct("a", 30, spec={"priority": 9})).wait(5).add(*distinct("b", 30))
    assert [world.remove(name).running().get("b") for name in world.bound()] == [1, 2, 2, 2]


def test_a_release_below_a_limit_costs_the_same_however_many_wait_and_goes_by_priority():
    def rounds(waiting):
        world = Teams(a_node(cards=8), an_own_queue("a", limit=1), *distinct("a", waiting), preemption=False)
        world.add(in_queue("a", "a-high", spec={"priority": 9}))
        before = world.rounds
        assert world.remove(*world.bound()).bound() == ["a-high"]
        return world.rounds - before

    assert rounds(100) == rounds(3) == 1


def test_a_queue_whose_pods_do_not_fit_blocks_nobody():
    world = Teams(a_node(cards=4), an_own_queue("a", 3), an_own_queue("b", 1))
    world.add(*distinct("a", 5, cards=8), *pods_in("b", 3), a_pod("none-0", cards=1))
    assert world.running() == {"b": 3, "none": 1}


def test_a_new_worker_wakes_what_a_dead_one_left_asleep():
    world = Teams(a_node(cards=8), an_own_queue("a", limit=1), *pods_in("a", 2))
    step, world.offline.step = world.offline.step, lambda _: None
    world.remove("a-0")
    world.offline.step, ledger = step, world.offline.ledger
    heir = Worker("heir", at_once(Mirror.load(ledger, world.view.policy)))

    assert len(at_once(heir.step(world.now)).decision.plans) == 1
