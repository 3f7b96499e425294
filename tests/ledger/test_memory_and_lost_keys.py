"""The ledger in a Redis that is full, loses keys, or is not what it needs."""

import pytest
from redis.exceptions import OutOfMemoryError

from scheduler import ledger as limits
from scheduler.ledger import JournalGapError, LedgerLostError
from scheduler.ledger.redis import RedisLedger
from scheduler.ledger.server import RedisServer
from scheduler.mirror import Mirror
from scheduler.worker import Worker
from tests.ledger.test_rival_workers import POLICY, a_ledger, event
from tests.support.builders import a_node, a_pod
from tests.support.redis import MANY_LABELS, MIB, headroom


async def journal_bytes(redis):
    return sum(len(fields[b"entry"]) for _, fields in await redis.xrange("{allot}:journal"))


async def change_a_large_node(ledger, times):
    for _ in range(times):
        await ledger.apply(event(a_node(labels=MANY_LABELS)))


async def test_the_journal_is_bounded_in_bytes_and_can_be_followed(redis, monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_BYTES", MIB)
    ledger = await a_ledger(redis)
    mirror = await Mirror.load(ledger, POLICY)

    for _ in range(20):
        await change_a_large_node(ledger, 5)
        assert await mirror.advance()

    assert MIB / 2 <= await journal_bytes(redis) < MIB * 1.1


async def test_the_journal_leaves_room_in_a_small_redis(redis):
    ledger = await a_ledger(redis, a_node(labels=MANY_LABELS))

    async with headroom(redis, MIB):
        for _ in range(20):
            await change_a_large_node(ledger, 5)
            assert 0 < await journal_bytes(redis) < MIB * 0.6


async def test_a_full_redis_drops_the_journal_and_takes_the_write(redis):
    ledger = await a_ledger(redis)
    behind = await Mirror.load(ledger, POLICY)
    await change_a_large_node(ledger, 60)

    async with headroom(redis, -MIB):
        await ledger.apply(event(a_pod("a", 1000)))

    assert "pod/a" in (await Mirror.load(ledger, POLICY)).view.pods
    with pytest.raises(JournalGapError):
        await behind.advance()


async def test_a_write_that_cannot_fit_is_refused_and_changes_nothing(redis):
    ledger = await a_ledger(redis, a_node())
    before = await ledger.status()

    async with headroom(redis, -MIB // 2):
        with pytest.raises(OutOfMemoryError):
            await ledger.apply(event(a_pod("a", 1000)))

    assert await ledger.status() == before
    assert not (await Mirror.load(ledger, POLICY)).view.pods


async def a_busy_ledger(redis):
    ledger = await a_ledger(redis, a_node(), a_pod("fits", 1000), a_pod("sleeps", 99999))
    worker = Worker("w", await Mirror.load(ledger, POLICY))
    while await worker.step(0):
        pass
    for name, mib in (("claimed", 2000), ("ready", 3000)):
        await ledger.apply(event(a_pod(name, mib)))
    await ledger.claim("w", 1, 0)
    return ledger


async def test_the_loss_of_any_key_ends_the_life(redis):
    await a_busy_ledger(redis)
    keys = await redis.keys()
    assert len(keys) > 12

    for key in keys:
        ledger = await a_busy_ledger(redis)
        await redis.delete(key)

        for call in (ledger.apply(event(a_pod("late", 1000))), ledger.status()):
            with pytest.raises(LedgerLostError):
                await call
        await (rebuilt := RedisLedger(redis)).open()
        assert rebuilt.life != ledger.life
        assert (await rebuilt.snapshot()).changes == ()


async def test_a_lease_that_ends_is_no_loss(redis):
    ledger = await a_busy_ledger(redis)
    await ledger.lead("w", 60)
    await ledger.stay()

    assert await redis.delete("{allot}:leader", "{allot}:tenancy") == 2

    assert (await ledger.status()).ready


@pytest.mark.parametrize(
    ("policy", "evicts"), [("allkeys-lru", True), ("allkeys-random", True), ("volatile-lru", False)]
)
async def test_a_policy_that_evicts_is_named_with_its_cure(redis, policy, evicts):
    async with headroom(redis, 64 * MIB, policy):
        server = await RedisServer.read(redis)

    assert policy in server.policy_complaint() and "to noeviction" in server.policy_complaint()
    assert server.evicts_ledger == evicts
    assert not (server.version_complaint() or server.memory_complaint())


def test_a_policy_does_not_matter_without_a_maxmemory():
    assert not RedisServer(maxmemory_policy="allkeys-lru").policy_complaint()


@pytest.mark.parametrize(
    ("version", "refused"),
    [("5.0.14", True), ("6.0.20", True), ("6.2.0", False), ("10.0.1", False), ("", False)],
)
def test_redis_must_be_6_2_or_later(version, refused):
    assert ("needs 6.2" in RedisServer(redis_version=version).version_complaint()) == refused
