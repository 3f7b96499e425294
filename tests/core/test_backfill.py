import os
from random import Random

import pytest

from allot.recording.reader import Recording
from allot.replay.verify import verify
from allot.reports.top import holdings
from allot.reports.why import explain_pod, find_pod
from schemas import keys
from schemas.orders import Bind
from schemas.text import read_time, write_time
from tests.support.builders import CARD_MIB, a_node, a_pod, merged
from tests.support.gangs import a_controller, a_gang, owned, sla
from tests.support.moving import EVICTABLE, a_brief_pod, limit
from tests.support.preemption import a_budget, a_low_pod
from tests.support.recordings import RecordedWorld
from tests.support.topology import RACK
from tests.support.world import START, World

pytestmark = pytest.mark.usefixtures("no_refreshes")

GANG = [f"g-{i}" for i in range(4)]


def a_tenant(card, seconds=None, node="n", grace=0):
    return a_low_pod(f"old-{node}{card}", CARD_MIB, node, card, priority=0, age=0, spec=limit(seconds, grace))


def one_card_held(seconds=61, kind=World, gang=None, **policy):
    """Three cards are taken for that long, and the fourth is held for an overdue gang of four."""
    tenants = [a_tenant(card, seconds, grace=30) for card in range(3)]
    gang = a_gang("g", 4, annotations=sla("1s"), **(gang or {}))
    return kind(a_node(cards=4), *tenants, *gang, **policy).wait(1)


def end_tenants(world):
    return world.remove_all([f"old-n{card}" for card in range(3)])


def test_only_a_pod_that_ends_before_the_holder_could_start_gets_its_card():
    world = one_card_held()
    world.add(a_brief_pod("endless"), a_brief_pod("long", 120), a_brief_pod("slow-to-stop", 20, grace=45))
    assert "Room is held for Gang default/g" in world.message("long")

    world.add(a_brief_pod("short", 15, grace=5))

    assert world.cards_of("short") == [3]
    assert not {"endless", "long", "slow-to-stop"} & set(world.bound())
    why = explain_pod(world.view, find_pod(world.view, "short"), world.now).message
    assert "It borrows room that is held for Gang default/g, as it ends by" in why
    assert f"its latest start is {write_time(START + 61 + 30)}" in world.message("g-0")
    (held,) = holdings(world.view)
    assert (held.latest_start, held.borrowers) == (START + 91, ["default/short"])
    assert end_tenants(world.wait(20).remove("short")).bound() == GANG


def test_the_next_borrower_is_woken_when_the_first_ends_while_there_is_time():
    world = one_card_held().add_in_turn(*(a_brief_pod(f"p{i}", 20) for i in range(3)))

    assert world.wait(20).remove("p0").node_of("p1")
    assert not world.wait(20).remove("p1").node_of("p2")


@pytest.mark.parametrize("conditions", [{"seconds": None}, {"backfill": False}])
def test_no_deadline_is_enough_if_the_start_is_unknown_or_backfill_is_off(conditions):
    assert not one_card_held(**conditions).add(a_brief_pod("short", 1)).node_of("short")


def test_nothing_is_lent_beyond_an_earlier_start_on_cards_that_are_not_held():
    tenants = [a_tenant(1, 600), a_tenant(2, 60)]
    world = World(a_node(cards=3), *tenants, *a_gang("g", 2, annotations=sla("1s"))).wait(1)
    world.add(a_brief_pod("long", 300)).add(a_brief_pod("short", 30))

    assert (world.node_of("long"), world.cards_of("short")) == (None, [0])


def test_nothing_is_lent_beyond_the_moment_from_which_the_holder_could_preempt():
    lower = a_low_pod("lower", CARD_MIB, "m", 1, priority=-1)
    cluster = [a_node("n", 2), a_tenant(0, 600), a_node("m", 2), a_tenant(0, 60, "m"), lower]
    world = World(*cluster, a_pod("wide", cards=2, annotations=sla("1s"))).wait(1)

    assert world.held() == {"wide": "n"}
    assert not world.add(a_brief_pod("long", 300)).node_of("long")
    assert world.add(a_brief_pod("short", 30)).node_of("short")


def test_free_cards_in_other_racks_are_no_earlier_start_for_a_gang_that_requires_one():
    racks = [a_node(rack, 2, labels={RACK: rack}) for rack in "ab"]
    gang = a_gang("g", 2, annotations=sla("1s") | {keys.TOPOLOGY_REQUIRED: RACK})
    world = World(*racks, a_tenant(0, 100, "a"), a_tenant(0, 600, "b"), *gang).wait(1)

    world.add_in_turn(a_brief_pod("unheld"), a_brief_pod("long", 200), a_brief_pod("short", 50))

    assert [world.node_of(name) for name in ("unheld", "long", "short")] == ["b", None, "a"]


def a_job(name, seconds, **spec):
    job = a_controller("Job", name) | {"status": {"startTime": write_time(START)}}
    changes = {"metadata": {"uid": f"uid-of-{name}"}, "spec": {"activeDeadlineSeconds": seconds, **spec}}
    return merged(job, changes)


def of_job(pod, job):
    return owned(merged(pod, {"spec": {"terminationGracePeriodSeconds": 1}}), "batch/v1", "Job", job)


def test_the_deadlines_of_jobs_count_for_both_sides_although_their_pods_are_alike():
    tenants = [of_job(a_tenant(card), "old") for card in range(3)]
    world = World(a_node(cards=4), a_job("old", 100), *tenants, *a_gang("g", 4, annotations=sla("1s")))
    world.wait(1).add(a_job("long", 500), a_job("paused", 20, suspend=True))
    for job in ("long", "paused", "short"):
        world.wait(1).add(of_job(a_brief_pod(job), job))
    assert len(world.bound()) == 3

    world.add(a_job("short", 50))

    assert world.cards_of("short") == [3]


def test_a_deadline_counts_once_its_pod_has_started():
    world = World(a_node(cards=2), a_brief_pod("first", 100), slow_kubelets=True)
    world.add(a_pod("wide", cards=2, annotations=sla("1s"))).wait(1).add(a_brief_pod("short", 20))
    assert not world.node_of("short")

    world.change("first", {"status": {"startTime": write_time(world.now)}})

    assert world.node_of("short")


def test_a_loan_that_is_bound_too_late_is_taken_back():
    world = one_card_held(stalled=[Bind]).add(a_brief_pod("short", 20))
    assert world.view.borrowers

    world.wait(45).stalled.clear()

    assert not world.wait(60).node_of("short")
    assert not world.view.borrowers


@pytest.mark.parametrize("rebuilt", [False, True])
def test_a_pod_that_agrees_is_evicted_only_when_the_holder_can_start(rebuilt):
    world = one_card_held(seconds=None).add(a_pod("guest", CARD_MIB, annotations=EVICTABLE))
    assert world.cards_of("guest") == [3]
    world = world.rebuild() if rebuilt else world
    assert world.remove("old-n0").remove("old-n1").evicted == []

    world.remove("old-n2")

    assert world.evicted == ["guest"]
    assert (
        "needs the held room that it had borrowed"
        in world.pod("guest")["metadata"]["annotations"][keys.EVICTION]
    )
    assert world.finish().bound() == GANG


def test_a_gang_borrows_and_is_evicted_as_a_whole():
    world = one_card_held(seconds=None).add(*a_gang("guest", 2, 8000, annotations=EVICTABLE))

    assert sorted(end_tenants(world).evicted) == ["guest-0", "guest-1"]
    assert world.finish().bound() == GANG


def test_a_pod_that_agrees_but_borrowed_nothing_stays():
    world = World(a_node(), a_pod("guest", CARD_MIB, annotations=EVICTABLE))

    assert world.add(a_pod("late", CARD_MIB, annotations=sla("1s"))).wait(5).evicted == []


@pytest.mark.parametrize(
    ("notes", "others", "conditions", "told"),
    [
        ({keys.PREEMPTIBLE: "false"}, [], {}, "as it is not preemptible"),
        ({keys.MIN_RUNTIME: "1m"}, [], {}, "as it has a minimum runtime"),
        ({}, [a_budget("all", 1)], {}, "as a PodDisruptionBudget covers it"),
        ({}, [], {"preemption": False}, "as preemption is turned off"),
        ({}, [], {"gang": {"spec": {"preemptionPolicy": "Never"}}}, "Room is held for"),
        ({keys.BACKFILL: "yes"}, [], {}, "Room is held for"),
    ],
)
def test_no_pod_is_let_in_that_could_not_be_evicted_at_once(notes, others, conditions, told):
    world = one_card_held(seconds=None, **conditions).add(*others)

    assert told in world.add(a_pod("guest", CARD_MIB, annotations=EVICTABLE | notes)).message("guest")


def test_rival_workers_do_not_overbook_a_lent_card_and_their_rounds_replay(tmp_path):
    world = one_card_held(kind=RecordedWorld)
    world.add(
        *(a_brief_pod(f"p{i}", 20, mib=6000 + i, annotations=EVICTABLE if i % 2 else {}) for i in range(6))
    )
    assert world.used(card=3)[2] == 2

    end_tenants(world).finish()

    result = verify(Recording(world.save(tmp_path / "run.jsonl")))
    assert (result.same, result.breaches) == (result.decisions, [])
    assert result.conflicts


def start_of_the_holder(seed, *, with_borrowers):
    """Every pod runs until its deadline, and an evicted one stops at once."""
    random = Random(seed)
    sizes = (4096, 8192, CARD_MIB)
    world = World(*(a_node(f"n{i}", cards=2) for i in range(3)))
    world.add_in_turn(
        *(a_brief_pod(f"t{i}", random.randrange(20, 200), mib=random.choice(sizes)) for i in range(12))
    )
    world.remove_all([f"t{i}" for i in range(12) if not world.node_of(f"t{i}")])
    size, asks = random.choice([(2, {"cards": 2}), (3, {"cards": 2}), (4, {}), (5, {}), (7, {"mib": 8192})])
    world.add(*a_gang("g", size, annotations=sla("1s"), **asks)).wait(1)
    borrowed = set()
    for step in range(60):
        if world.node_of("g-0"):
            return world.now, borrowed
        world.now += 5
        pods = {name: world.pod(name) for name in world.bound()}
        ends = {
            name: read_time(p["status"]["startTime"]) + p["spec"].get("activeDeadlineSeconds", 10**6)
            for name, p in pods.items()
        }
        world.remove_all([name for name, end in ends.items() if end <= world.now]).finish()
        if with_borrowers and step < 30:
            seconds, notes = random.choice([(10, {}), (40, {}), (150, {}), (None, EVICTABLE)])
            name = f"b{step}"
            world.add(a_brief_pod(name, seconds, mib=random.choice(sizes), annotations=notes))
            if keys.LENDER in world.pod(name)["metadata"]["annotations"]:
                borrowed.add(bool(notes))
            else:
                world.remove(
                    name
                )  # In room that is not held it could delay the gang, with or without backfill.
    raise AssertionError(f"the gang of seed {seed} never started")


def test_backfill_never_delays_the_holder():
    kinds_of_loan = set()
    for seed in range(int(os.environ.get("MOVING_SEEDS", "4"))):
        alone, _ = start_of_the_holder(seed, with_borrowers=False)
        start, borrowed = start_of_the_holder(seed, with_borrowers=True)
        assert start <= alone, seed
        kinds_of_loan |= borrowed
    assert kinds_of_loan == {False, True}
