"""The real worker on the Lua ledger, with the interleavings chosen by the test."""

import asyncio
from itertools import count

import msgspec
import pytest

from scheduler.claims import Claims
from scheduler.commits import commit_for, update_for
from scheduler.core.decide import decide
from scheduler.ledger import CLAIM_SECONDS, JournalGapError, LedgerLostError
from scheduler.ledger.redis import RedisLedger
from scheduler.mirror import Mirror
from scheduler.worker import Worker
from schemas.events import Gone
from schemas.kinds import KINDS
from schemas.ledger import Delivery, Listed
from schemas.policy import Policy
from schemas.vendors import vendors_of
from tests.support.builders import a_node, a_pod, a_running_pod

POLICY = Policy()
VENDORS = vendors_of(POLICY)
_versions = count(1)


def event(manifest, uid=None):
    meta = manifest["metadata"]
    meta |= {"uid": uid or meta["name"], "resourceVersion": str(next(_versions))}
    kind = next(kind for kind in KINDS if kind.name == manifest["kind"].lower())
    return Delivery(updates=(update_for(kind.read(manifest, VENDORS.annotation_keys), POLICY, VENDORS),))


def deletion(uid):
    gone = Gone(key=f"pod/{uid}", version=str(next(_versions)))
    return Delivery(updates=(update_for(gone, POLICY, VENDORS),))


async def a_ledger(redis, *manifests, **options):
    await redis.flushall()
    ledger = RedisLedger(redis, **options)
    await ledger.open()
    await ledger.adopt("1", ["none"], 0)
    await ledger.apply(Delivery(lists=(Listed(kind="none", version="0", sequence=0),)))
    for manifest in manifests:
        await ledger.apply(event(manifest))
    return ledger


async def decided(ledger, name, now=0):
    """Claim and decide, and return the commit without making it."""
    mirror = await Mirror.load(ledger, POLICY)
    claim, view = await Claims(name, mirror).next(64, now), mirror.view
    return claim and commit_for(view, claim, decide(view, claim.keys, now), name, now)


async def used_mib(ledger):
    return (await ledger.counters()).get("now:node/n/memory:GPU-n-0", 0)


def without_ceilings(commit):
    bare = tuple(msgspec.structs.replace(each, ceilings=()) for each in commit.transactions)
    return msgspec.structs.replace(commit, transactions=bare)


@pytest.mark.parametrize(
    ("asks", "fit", "runs"),
    [
        ({"mib": 12288}, 2, 100),
        ({"mib": 1000, "cores": 50}, 2, 100),
        ({"mib": 1000, "cores": 100}, 1, 3),
        ({"mib": 1000, "cpu": 4}, 2, 3),
        ({"ports": [{"containerPort": 80, "hostPort": 80}]}, 1, 3),
    ],
)
async def test_three_workers_that_decided_on_one_view_commit_only_what_fits(redis, asks, fit, runs):
    async def race(alter):
        pods = (a_pod(f"p{i}", labels={"shape": str(i)}, **asks) for i in range(3))
        ledger = await a_ledger(redis, a_node(mib=24576, allocatable={"cpu": "8"}), *pods)
        commits = [alter(await decided(ledger, name)) for name in "abc"]
        return sum(await asyncio.gather(*map(ledger.commit, commits)))

    assert [await race(lambda commit: commit) for _ in range(runs)] == [fit] * runs
    assert await race(without_ceilings) == 3


async def test_a_renewed_claim_stays_with_its_worker_and_holds_up_no_other_shape(redis):
    ledger = await a_ledger(redis, a_node(), a_pod("slow", 1000, spec={"priority": 9}), a_pod("low", 1000))
    now = ledger.clock.now()
    slow = await ledger.claim("deciding", 1, now - CLAIM_SECONDS)

    await ledger.stay(deciding="deciding")

    assert (await ledger.claim("other", 1, now)).keys == ("pod/low",)
    assert (await ledger.claim("other", 1, now + 10 * CLAIM_SECONDS)).shape == slow.shape


async def test_a_plan_is_refused_if_its_node_changed_meanwhile(redis):
    ledger = await a_ledger(redis, a_node(), a_pod("a", 1000))
    commit = await decided(ledger, "w")

    await ledger.apply(event(a_node(cards=[{"health": False}])))

    assert await ledger.commit(commit) == 0


async def test_a_release_during_a_failed_attempt_still_wakes_the_pod(redis):
    ledger = await a_ledger(redis, a_node(), a_running_pod("a", 16384), a_pod("b", 16384))
    commit = await decided(ledger, "w")
    assert commit.sleep

    await ledger.apply(deletion("a"))
    await ledger.commit(commit)

    assert (await decided(ledger, "w")).transactions


async def test_a_shape_that_takes_longer_than_a_claim_lasts_still_comes_to_rest(redis):
    ledger = await a_ledger(redis, a_node(), a_pod("a", 99999))
    slow = await decided(ledger, "slow")
    assert await ledger.claim("next", 1, now=2**40)

    await ledger.commit(slow)

    assert (await Mirror.load(ledger, Policy())).view.verdicts
    assert await ledger.claim("slow", 1, now=2**41) is None


async def test_a_lower_priority_waits_for_a_higher_one_for_a_second_at_most(redis):
    ledger = await a_ledger(redis, a_pod("low", spec={"priority": 1}), a_pod("high", spec={"priority": 2}))

    assert (await ledger.claim("stalls", 1, now=0)).keys == ("pod/high",)
    assert await ledger.claim("w", 1, now=0.5) is None
    assert (await ledger.claim("w", 1, now=1.1)).keys == ("pod/low",)
    assert (await ledger.claim("w2", 1, now=5.1)).keys == ("pod/high",)


@pytest.mark.parametrize("rivals", [0, 1], ids=["alone", "beside a rival"])
async def test_shapes_that_no_release_helps_hold_up_neither_a_new_pod_nor_one_that_fits_now(redis, rivals):
    wide = [
        a_pod(f"wide{i}", 16000 + i, spec={"priority": 9 - i, "preemptionPolicy": "Never"}) for i in range(5)
    ]
    full = [a_running_pod("stays", 4000), a_running_pod("leaves", 8000)]
    ledger = await a_ledger(redis, a_node(), *full, *wide, a_pod("old", 8000))
    worker = Worker("w", await Mirror.load(ledger, POLICY))
    while await worker.step(0):
        pass

    await ledger.apply(deletion("leaves"))
    await ledger.apply(event(a_pod("new", 1000)))
    for tick in range(20):
        await ledger.apply(event(a_running_pod(f"brief{tick}", 100)))
        await ledger.apply(deletion(f"brief{tick}"))
        commits = [await decided(ledger, "rival", tick / 10) for _ in range(rivals)]
        await worker.step(tick / 10)
        for commit in filter(None, commits):
            await ledger.commit(commit)
        if tick == 1:
            assert await used_mib(ledger) == 4000 + 8000 + 1000, "those that cannot fit cost them no time"

    assert await used_mib(ledger) == 4000 + 8000 + 1000


async def test_a_new_pod_waits_while_an_older_one_is_being_given_the_room_that_it_waited_for(redis):
    ledger = await a_ledger(redis, a_node(), a_running_pod("leaves", 16384), a_pod("old", 9000))
    await ledger.commit(await decided(ledger, "w"))
    await ledger.apply(deletion("leaves"))
    await ledger.apply(event(a_pod("young", 9001)))

    first = await decided(ledger, "w")

    assert [edit.key for each in first.transactions for edit in each.edits] == ["pod/old"]
    assert await decided(ledger, "rival") is None


async def test_a_late_delete_of_a_namesake_frees_nothing(redis):
    ledger = await a_ledger(redis, a_node())
    old = event(a_running_pod("web-0", 12000), uid="old")
    gone = deletion("old")

    for delivery in (old, gone, event(a_running_pod("web-0", 8000), uid="new"), gone, old):
        await ledger.apply(delivery)

    assert await used_mib(ledger) == 8000


async def test_a_pod_that_is_booked_and_then_seen_three_times_counts_once(redis):
    ledger = await a_ledger(redis, a_node(), a_pod("a", 6000))
    await ledger.commit(await decided(ledger, "w"))
    seen = event(a_running_pod("a", 6000))
    for _ in range(3):
        await ledger.apply(seen)
    assert await used_mib(ledger) == 6000

    await ledger.apply(event(a_pod("b", 10000)))
    await ledger.commit(await decided(ledger, "w"))
    assert await used_mib(ledger) == 16000

    await ledger.apply(deletion("a"))
    await ledger.apply(deletion("b"))
    assert await ledger.counters() == {}


async def test_nothing_is_decided_until_the_lists_are_complete(redis):
    ledger = RedisLedger(redis)
    await ledger.open()
    await ledger.adopt("1", ["pod"], 0)
    await ledger.apply(event(a_node()))
    await ledger.apply(event(a_pod("b", 8000)))

    assert await ledger.claim("w", 1, 0) is None


@pytest.mark.parametrize("loss", [("FLUSHALL",), ("DEBUG", "CHANGE-REPL-ID")], ids=["wiped", "failed over"])
async def test_a_worker_that_stalled_across_a_loss_can_change_nothing(redis, loss):
    stalled = await a_ledger(redis, a_node(), a_pod("b", 8000))
    commit, late_event = await decided(stalled, "w"), event(a_node())

    await redis.execute_command(*loss)
    rebuilt = RedisLedger(redis)
    await rebuilt.open()

    for call in (stalled.commit(commit), stalled.apply(late_event), stalled.adopt("1", ["pod"], 0)):
        with pytest.raises(LedgerLostError):
            await call
    assert (await rebuilt.snapshot()).changes == ()


async def test_a_worker_that_falls_behind_the_journal_is_told_and_its_plans_are_refused(redis):
    ledger = await a_ledger(redis, a_node(), a_pod("a", 1000), journal_length=10)
    behind, commit = await Mirror.load(ledger, POLICY), await decided(ledger, "w")

    for i in range(30):
        await ledger.apply(event(a_node(f"other{i}")))

    assert await ledger.commit(commit) == 0
    with pytest.raises(JournalGapError):
        await Worker("w", behind).step(0)
    assert await redis.xlen("{allot}:journal") <= 12
