import asyncio
import time
from types import SimpleNamespace

import msgspec

from runtime.health import Health
from schemas.events import Batch, Gone
from watchers.pace import Pace
from watchers.publisher import Publisher


def pauses(pace, per_second, start=0):
    busy = []
    for now in (start + i / per_second for i in range(3 * per_second)):
        busy.append(pace.is_busy(now))
        pace.count(1, now)
    return busy


def test_a_calm_watch_never_pauses():
    assert not any(pauses(Pace(), per_second=80))


def test_a_busy_watch_pauses_until_it_is_calm_again():
    pace = Pace()

    assert all(pauses(pace, per_second=300)[300:])
    assert not any(pauses(pace, per_second=10, start=4))


async def test_busy_watches_share_a_message_and_each_goes_on_only_once_it_is_stored():
    pace, stored = Pace(), []

    async def store(_, data, headers):
        await asyncio.sleep(0)
        stored.append([gone.key for gone in msgspec.json.decode(data, type=Batch).gone])

    bus = SimpleNamespace(largest_message=lambda _: 10_000, jetstream=SimpleNamespace(publish=store))
    publisher = Publisher(bus, Health())

    async def watch(key, turns_later):
        for _ in range(turns_later):
            await asyncio.sleep(0)
        await pace.gather()
        await publisher.publish([Gone(key=key, version="1")])
        assert key in stored[-1]

    pace.count(10**9, time.monotonic())
    await asyncio.gather(watch("pod/a", 0), watch("node/n", 5))

    assert stored == [["pod/a", "node/n"]]
