"""Up to when the ledger is known to have every change."""

from scheduler.freshness import FreshnessMeter
from scheduler.ledger.redis import RedisLedger
from schemas.events import EpochReply
from schemas.ledger import Freshness

SOUND = EpochReply(epoch="1")


def test_a_moment_counts_once_all_that_was_published_by_then_is_applied():
    meter = FreshnessMeter()
    meter.hear(SOUND, 100)
    meter.advance(published=50, applied=10)
    assert meter.reading() == Freshness(obstacle="the workers are behind with the watcher's events")

    meter.hear(SOUND, 101)
    meter.advance(published=90, applied=50)

    assert meter.reading() == Freshness(current_at=100)


def test_a_silent_or_troubled_watcher_stops_the_moment():
    meter = FreshnessMeter()
    meter.hear(SOUND, 100)
    troubled = EpochReply(epoch="1", problem="Kubernetes (pod watch): 403")

    for reply, obstacle in (
        (None, "no watcher answers"),
        (troubled, "waits for Kubernetes (pod watch): 403"),
    ):
        meter.hear(reply, 200)
        meter.advance(published=5, applied=5)

        assert meter.reading().current_at == 100
        assert obstacle in meter.reading().obstacle


async def test_the_ledger_keeps_the_latest_moment_of_any_worker_and_knows_when_none_is_left(redis):
    await (ledger := RedisLedger(redis)).open()
    await ledger.stay(freshness=Freshness(current_at=1_800_000_000.25))
    await ledger.stay(freshness=Freshness())
    assert await ledger.freshness() == Freshness(current_at=1_800_000_000.25)

    await ledger.stay(leaving=True)

    assert "no worker is at work" in (await ledger.freshness()).obstacle
