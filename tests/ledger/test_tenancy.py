"""When workers with another config may take the ledger."""

import pytest

from scheduler.ledger import TENANCY_SECONDS, LedgerLostError, LedgerTakenError
from scheduler.ledger.redis import RedisLedger

TENANCY = "{allot}:tenancy"


async def at_work(redis, tenant, config_hash="old-a"):
    ledger = RedisLedger(redis, config_hash=config_hash, tenant=tenant)
    await ledger.open()
    await ledger.stay()
    return ledger


async def test_the_ledger_is_free_as_soon_as_its_last_worker_has_left(redis):
    first, second = await at_work(redis, "first"), await at_work(redis, "second")
    successor = RedisLedger(redis, config_hash="old-b")

    await first.stay(leaving=True)
    with pytest.raises(LedgerTakenError):
        await successor.open(reading="old")
    with pytest.raises(LedgerLostError):  # It is stopped while it attaches anew.
        await RedisLedger(redis, tenant="second").stay(leaving=True)
    await successor.open()

    assert successor.life != second.life


async def test_a_worker_that_died_long_ago_does_not_keep_the_ledger(redis):
    last = await at_work(redis, "last")
    await redis.zadd(TENANCY, {"dead": await redis.zscore(TENANCY, "last") - 1000 * TENANCY_SECONDS})

    await last.stay(leaving=True)

    assert not await redis.exists(TENANCY)


@pytest.mark.parametrize("is_first_release", [False, True])
async def test_workers_give_way_to_one_that_reads_as_the_watcher_does_and_never_come_back(
    redis, is_first_release
):
    old = await at_work(redis, "old")
    successor = RedisLedger(redis, config_hash="new-a", tenant="new")
    if is_first_release:
        await redis.set(TENANCY, 1)
    with pytest.raises(LedgerLostError):
        await successor.stay(leaving=True)
    with pytest.raises(LedgerTakenError):
        await successor.open()

    await successor.open(reading="new")

    with pytest.raises(LedgerTakenError):
        await old.open(ending=old.life)
    assert successor.life != old.life


async def test_a_worker_is_a_tenant_as_soon_as_it_joins_and_can_join_a_full_redis(redis):
    first = await at_work(redis, "first")
    await RedisLedger(redis, config_hash="old-a", tenant="second").open()
    await first.stay(leaving=True)
    with pytest.raises(LedgerTakenError):
        await RedisLedger(redis, config_hash="old-b").open()

    third = RedisLedger(redis, config_hash="old-a", tenant="third")
    await redis.config_set("maxmemory", 1)
    try:
        await third.open()
    finally:
        await redis.config_set("maxmemory", 0)
    assert third.life == first.life
