"""What cannot be read is set aside and reported, and what has gone leaves nothing behind."""

import json

import nats
import pytest

from runtime.bus import EVENTS, ORDERS
from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually

POD = {"kind": "pod", "uid": "u", "name": "x", "version": "99999999", "node": "n"}
POISON = {
    EVENTS: [
        b"",
        b"\xff\x00 not JSON",
        b'{"format": 1, "facts": [' + b"[" * 100_000 + b"]" * 100_000 + b"]}",
        b'{"format": 99}',
        json.dumps({"format": 1, "facts": [{"kind": "comet"}]}).encode(),
        json.dumps({"format": 1, "facts": [POD | {"requests": "many"}]}).encode(),
    ],
    ORDERS: [
        b"\xff",
        b'{"do": "dance"}',
        b'{"do": "bind"}',
        b'{"do": "unlock", "node": "n"}\n{"do": "dance"}\n{"do": "unlock", "node": "n"}',
        b'{"do": "unlock", "node": "n", "of_a_later_version": true}',
    ],
}


@pytest.fixture
async def jetstream(cluster):
    async with await nats.connect(cluster.servers.nats_url) as client:
        yield client.jetstream()


@pytest.mark.parametrize(
    ("stream", "role", "metric"),
    [(EVENTS, "scheduler", "allot_events_set_aside_total"), (ORDERS, "binder", "allot_orders_failed_total")],
    ids=["events", "orders"],
)
async def test_a_poison_message_is_set_aside_and_holds_up_nothing(cluster, jetstream, stream, role, metric):
    async def counted():
        pages = [(await process.get("/metrics"))[1] for process in cluster.role(role)]
        return sum(float(page.partition(f"\n{metric} ")[2].split()[0]) for page in pages)

    before, life = await counted(), await cluster.redis.hget("{allot}:meta", "life")

    for message in POISON[stream]:
        await jetstream.publish(stream.subject, message)
    await cluster.create(a_node(), a_pod("a", 1000))

    await cluster.running("a")
    await cluster.assert_sound()

    async def all_acknowledged():
        consumer = "binders" if stream is ORDERS else f"ledger-{life.decode()}"
        info = await jetstream.consumer_info(stream.name, consumer)
        return not info.num_pending and not info.num_ack_pending

    await eventually(all_acknowledged)  # Another process than the pod's may still be at a message.
    assert await counted() - before == len(POISON[stream])
    logs = "".join(process.log.read_text() for process in cluster.role(role))
    assert logs.count("set aside") == len(POISON[stream])
    assert await cluster.redis.hget("{allot}:meta", "life") == life


async def test_streams_have_limits_and_pods_that_are_gone_leave_only_what_is_trimmed(cluster, jetstream):
    await cluster.create(a_node(), *(a_pod(f"p{i}", 5001 + i) for i in range(6)))
    await cluster.settled()

    await cluster.clear()
    await cluster.settled()  # A worker may still hold its claim on a shape that a deletion woke.

    trimmed = {"meta", "leader", "busy", "tenancy", "journal", "stamps", "heads", "ages"}
    assert {key.decode().partition(":")[2] for key in await cluster.redis.keys()} <= trimmed | {"facts"}
    assert not [
        key for key in await cluster.redis.hkeys("{allot}:facts") if key.startswith((b"pod/", b"node/"))
    ]
    streams = await jetstream.streams_info()
    assert len(streams) >= 2
    assert all(stream.config.max_bytes > 0 and stream.config.max_age > 0 for stream in streams)
