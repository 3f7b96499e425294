"""Topology holds together with a queue's limit, through reclaim, and in borrowed room."""

import pytest

from schemas import keys
from tests.support.builders import merged
from tests.support.gangs import KAI, a_controller, a_gang, pods_of, sla
from tests.support.queues import MAKERS, SERVING_ALL, Teams, a_kai_queue, an_own_queue, in_queue, pods_in
from tests.support.topology import IN_ONE_RACK, RACK, a_rack, a_topology, filled, rack_of, racks

pytestmark = pytest.mark.usefixtures("no_refreshes")


def on_rack(rack):
    return {"spec": {"nodeSelector": {RACK: rack}}}


def a_queued_gang(size, queue, annotations=IN_ONE_RACK, dialect="allot"):
    notes = {keys.GANG: "g", keys.GANG_MINIMUM: str(size), **annotations}
    return [in_queue(queue, f"g-{i}", dialect, annotations=notes) for i in range(size)]


def test_a_plain_job_for_kai_keeps_both_its_rack_and_its_queues_limit():
    notes = {keys.KAI_TOPOLOGY: "network", keys.KAI_REQUIRED: RACK}
    job = a_controller("Job", "g", annotations=notes, labels={keys.KAI_QUEUE: "team"}, spec=KAI)
    queues = [a_kai_queue("all", 9), a_kai_queue("team", 3, limit=3, parent="all")]
    nodes = [*a_rack("a", 1, 1), *a_rack("b", 2, 2)]

    world = Teams(*nodes, a_topology(), *queues, job, *pods_of(job, 4), **SERVING_ALL).wait(5)

    assert racks(world) == {"b": 3}
    assert "limit" in world.message("g-3")


@pytest.mark.parametrize("dialect", MAKERS)
def test_a_queue_reclaims_one_rack_although_others_are_freer_or_have_pods_that_must_stay(dialect):
    nodes = [*a_rack("a", 2, 2), *a_rack("b", 2), *a_rack("c", 2, 2, 2)]
    queues = [MAKERS[dialect](name, quota) for name, quota in (("mine", 6), ("fair", 5), ("greedy", 1))]
    borrowers = [
        *pods_in("greedy", 4, dialect, **on_rack("a")),
        *pods_in("greedy", range(4, 5), dialect, **on_rack("b")),
    ]
    world = Teams(*nodes, *queues, *borrowers, *pods_in("fair", 5, dialect, **on_rack("c")))
    evictable = {name: rack_of(world.node_of(name)) for name in world.bound()}

    world.add(*a_queued_gang(4, "mine", dialect=dialect)).wait(2)
    assert [evictable[name] for name in world.evicted] == 4 * ["a"]

    assert racks(world.rebuild().replace_victims()) == {"a": 4}
    assert len(world.evicted) == 4


def test_nothing_is_reclaimed_if_no_one_rack_could_be_freed():
    queues = [an_own_queue("mine", 4), an_own_queue("greedy", 0)]
    world = Teams(*a_rack("a", 3), *a_rack("b", 3), *queues, *pods_in("greedy", 6))

    world.add(*a_queued_gang(4, "mine"))

    assert "It needs 4 GPUs in one rack" in world.message("g-0")
    assert world.evicted == []


def test_each_segment_is_reclaimed_a_rack_of_its_own():
    segments = {keys.KAI_SEGMENT_SIZE: "2", keys.KAI_SEGMENT_REQUIRED: RACK}
    queues = [an_own_queue("mine", 4), an_own_queue("greedy", 0)]
    world = Teams(*a_rack("a", 1), *a_rack("b", 2), *a_rack("c", 1, 1), *queues, *pods_in("greedy", 5))

    world.add(*a_queued_gang(4, "mine", segments)).replace_victims()

    assert [rack_of(world.node_of(f"g-{i}")) for i in range(4)] == ["b", "b", "c", "c"]


def test_a_gang_that_borrows_held_room_does_so_in_one_rack():
    holder = a_gang("holder", 6, annotations=sla("1s"))
    world = Teams(*a_rack("a", 1, 1), *a_rack("b", 2), *a_rack("c", 2), *holder[:-1])
    world.add(*filled(("a-0", 1), ("c-0", 1), priority=0), holder[-1]).wait(5)
    evictable = {"metadata": {"annotations": {keys.BACKFILL: keys.EVICTABLE}}}

    world.add(*(merged(pod, evictable) for pod in a_gang("g", 2, annotations=IN_ONE_RACK)))

    assert racks(world) == {"b": 2}
