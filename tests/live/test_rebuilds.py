"""Narrow moments in the life of a ledger, which a fault run meets only by luck."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import nats.errors
import pytest
from nats.js.errors import NotFoundError

from runtime.bus import BUS_ERRORS, EPOCH_SUBJECT, EVENTS, ORDERS, connected_bus
from runtime.service import Process
from schemas.events import Batch, EpochRequest
from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually
from watchers.role import _Term


@pytest.fixture
async def bus(cluster):
    async with connected_bus(Process(cluster.settings)) as connected:
        yield connected


async def test_a_life_that_asks_for_its_epoch_again_gets_fresh_lists(cluster, bus):
    listed = set()

    async def hear(message):
        if end := msgspec.json.decode(message.data, type=Batch).end:
            listed.add(end.kind)

    await bus.client.subscribe(EVENTS.subject, cb=hear)
    life = (await cluster.redis.hget("{allot}:meta", "life")).decode()

    await bus.client.publish(
        EPOCH_SUBJECT, msgspec.json.encode(EpochRequest(life=life)), reply=bus.client.new_inbox()
    )

    await eventually(lambda: listed >= {"node", "pod"}, "the lists")


async def test_a_ledger_that_counts_from_a_lost_stream_is_rebuilt(cluster):
    """It would take each list for complete before its objects were applied."""

    async def life_with_an_epoch():
        life, epoch = await cluster.redis.hmget("{allot}:meta", "life", "epoch")
        return epoch and life

    # An earlier test can leave a rebuild under way, and adopting its epoch would reset the count.
    life = await eventually(life_with_an_epoch)

    await cluster.redis.hincrby("{allot}:meta", "applied", 100_000)

    async def rebuilt():
        return await cluster.redis.hget("{allot}:meta", "life") != life

    await eventually(rebuilt, "a new life")
    await cluster.create(a_node(), a_pod("a", 1024))
    await cluster.running("a")


async def test_a_consumer_that_never_answers_is_replaced(bus, monkeypatch):
    async def silent(*_):
        raise nats.errors.TimeoutError

    await bus.ensure_consumer(EVENTS, "stuck", description="first")
    with monkeypatch.context() as patch:
        patch.setattr(bus.jetstream, "consumer_info", silent)
        for _ in range(4):
            with pytest.raises(TimeoutError):
                await bus.ensure_consumer(EVENTS, "stuck")

    made = await bus.ensure_consumer(EVENTS, "stuck", description="second")

    await bus.jetstream.delete_consumer(EVENTS.name, "stuck")
    assert made.config.description == "second"


async def test_a_consumer_that_can_neither_be_found_nor_made_is_deleted(bus, monkeypatch):
    async def silent(*_, **__):
        raise nats.errors.TimeoutError

    async def denied(*_):
        raise NotFoundError

    await bus.ensure_consumer(EVENTS, "stuck")
    with monkeypatch.context() as patch:
        patch.setattr(bus.jetstream, "consumer_info", denied)
        patch.setattr(bus.jetstream, "add_consumer", silent)
        for _ in range(4):
            with pytest.raises(TimeoutError):
                await bus.ensure_consumer(EVENTS, "stuck")

    with pytest.raises(NotFoundError):
        await bus.consumer(EVENTS, "stuck")


async def test_a_message_is_acknowledged_only_on_the_connection_that_brought_it(bus):
    stream, acknowledged = replace(ORDERS, name="SCRATCH"), []

    async def hear(message):
        acknowledged.append(message.subject)

    async def take(feed):
        await bus.jetstream.publish(stream.subject, b"order")
        [message] = await eventually(lambda: feed.take(1))
        return message

    await bus.ensure_consumer(stream, "reader")
    await bus.client.subscribe(f"$JS.ACK.{stream.name}.>", cb=hear)
    async with bus.feed(stream, "reader") as feed:
        before = await take(feed)
        await bus.client.force_reconnect()
        await eventually(lambda: bus.client.stats["reconnects"] and bus.client.is_connected)
        after = await take(feed)

        await feed.ack(before)
        await feed.ack(after)

    assert await eventually(lambda: acknowledged) == [after.reply]
    await bus.jetstream.delete_stream(stream.name)


async def test_a_watcher_that_loses_its_lease_while_nats_is_away_stands_by_ready(cluster):
    async def away(*_, **__):
        raise BUS_ERRORS[0]

    async def subscribe(*_, **__):
        return SimpleNamespace(unsubscribe=away)

    process = Process(cluster.settings)
    bus = SimpleNamespace(ensure=away, client=SimpleNamespace(subscribe=subscribe))
    term = asyncio.create_task(_Term(process, cluster.kube, bus).run())
    await eventually(lambda: process.health.problems)

    term.cancel()
    await asyncio.wait([term])

    assert process.health.problems == {}
