"""NATS: the connection, the streams, and pulling from a shared consumer."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import NotFoundError

from runtime.access import nats_options
from runtime.service import Process, wait_for_event
from schemas.errors import InputError

# What a call raises while NATS is away, or has lost a stream.
BUS_ERRORS = (nats.errors.Error, TimeoutError, ConnectionError)
EPOCH_SUBJECT = "allot.v1.epoch"
_NUDGE_SUBJECT = f"{EPOCH_SUBJECT}.nudge"
SENT_AT = "Allot-Sent-At"  # An order's header: the time by the ledger's clock.
ORDERS_A_MESSAGE = 16  # At most. Each is a line of JSON.
LARGEST_MESSAGE = 900_000  # NATS's default limit is 1 MiB, headers included.

_PULL_SECONDS = 1
_MOST_SILENCES = 4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stream:
    name: str
    retention: api.RetentionPolicy
    max_age: float
    max_bytes: int

    @property
    def subject(self) -> str:
        return f"allot.v1.{self.name.lower()}"


EVENTS = Stream("EVENTS", api.RetentionPolicy.LIMITS, max_age=600, max_bytes=2**29)
# Workers send an order again for as long as it is needed, so an old one may be dropped.
ORDERS = Stream("ORDERS", api.RetentionPolicy.WORK_QUEUE, max_age=60, max_bytes=2**27)


class Bus:
    def __init__(self, client: Client, replicas: int = 1) -> None:
        self.client, self._replicas = client, replicas
        self.jetstream = client.jetstream(timeout=3)
        self._silences: dict[tuple[str, str], int] = {}  # (consumer, request) -> timeouts in a row
        self._stream_limits: dict[str, int] = {}  # Stream -> the max_msg_size that an operator gave it.

    def largest_message(self, stream: Stream) -> int:
        """It can change, with the server or the stream. An eighth is left for headers."""
        limit = min(self.client.max_payload, self._stream_limits.get(stream.name, self.client.max_payload))
        return min(LARGEST_MESSAGE, limit - limit // 8)

    async def ensure(self, stream: Stream) -> api.StreamInfo:
        try:
            info: api.StreamInfo = await self.jetstream.stream_info(stream.name)
        except NotFoundError:
            info = await self.jetstream.add_stream(
                name=stream.name,
                subjects=[stream.subject],
                retention=stream.retention,
                max_age=stream.max_age,
                max_bytes=stream.max_bytes,
                num_replicas=self._replicas,
            )
        self._stream_limits.pop(stream.name, None)
        if info.config.max_msg_size and info.config.max_msg_size > 0:
            self._stream_limits[stream.name] = info.config.max_msg_size
        return info

    async def ensure_consumer(self, stream: Stream, name: str, **config: Any) -> api.ConsumerInfo:
        await self.ensure(stream)
        try:
            info = await self.consumer(stream, name)
        except NotFoundError:
            # A cluster can deny having a consumer, and yet not answer when it is to be made.
            async with self._deleting_if_silent(stream, name, "create"):
                info = await self.jetstream.add_consumer(stream.name, durable_name=name, **config)
        return info

    async def consumer(self, stream: Stream, name: str) -> api.ConsumerInfo:
        """Return a consumer's state, and delete one that stays silent: it may have lost its leader for good.

        Call it only after the stream has answered, so that an outage of NATS is not taken for that.
        """
        async with self._deleting_if_silent(stream, name, "describe"):
            info: api.ConsumerInfo = await self.jetstream.consumer_info(stream.name, name)
        return info

    @asynccontextmanager
    async def _deleting_if_silent(self, stream: Stream, name: str, request: str) -> AsyncIterator[None]:
        silences = self._silences.pop((name, request), 0) + 1
        try:
            yield
        except TimeoutError:
            if silences < _MOST_SILENCES:
                self._silences[name, request] = silences
            else:
                log.warning("deleting consumer %s of %s, which does not answer", name, stream.name)
                await self.jetstream.delete_consumer(stream.name, name)
            raise

    async def nudge(self) -> None:
        """Tell those who poll the watchers' Lease or the epoch that one has just changed."""
        with suppress(*BUS_ERRORS):
            await self.client.publish(_NUDGE_SUBJECT)

    @asynccontextmanager
    async def nudges(self) -> AsyncIterator[asyncio.Event]:
        nudged = asyncio.Event()

        async def receive(_: Msg) -> None:
            nudged.set()

        async with self._subscribed(_NUDGE_SUBJECT, receive):
            yield nudged

    @asynccontextmanager
    async def feed(self, stream: Stream, consumer: str) -> AsyncIterator["Feed"]:
        feed = Feed(self.client, f"$JS.API.CONSUMER.MSG.NEXT.{stream.name}.{consumer}")
        async with self._subscribed(feed.inbox, feed.receive):
            yield feed

    @asynccontextmanager
    async def _subscribed(
        self, subject: str, receive: Callable[[Msg], Awaitable[None]]
    ) -> AsyncIterator[None]:
        subscription = await self.client.subscribe(subject, cb=receive)
        try:
            yield
        finally:
            with suppress(*BUS_ERRORS):
                await subscription.unsubscribe()


class Feed:
    """Pulls from a consumer. Unlike nats-py's fetch, it never sits on a message to wait for a full batch."""

    def __init__(self, client: Client, subject: str) -> None:
        self.inbox = client.new_inbox()
        self._client, self._subject = client, subject
        self._messages: list[Msg] = []
        self._arrived = asyncio.Event()
        self._connections: dict[str, int] = {}  # On which each message came, by its reply subject.
        self._owed, self._deadline = 0, 0.0

    async def receive(self, message: Msg) -> None:
        if message.reply:
            self._messages.append(message)
            self._connections[message.reply] = self._client.stats["reconnects"]
            self._owed -= 1
        elif (message.headers or {}).get("Status") == "408":  # The request has expired.
            self._owed = 0
        else:
            return  # The consumer is gone or moving. Waiting out the deadline paces the next try.
        self._arrived.set()

    async def take(self, most: int) -> list[Msg]:
        """Return the messages that have arrived, or none after a second or two."""
        if not self._messages:
            if self._owed <= 0 or time.monotonic() > self._deadline:
                self._owed, self._deadline = most, time.monotonic() + _PULL_SECONDS + 1
                request = msgspec.json.encode({"batch": most, "expires": _PULL_SECONDS * 10**9})
                await self._client.publish(self._subject, request, reply=self.inbox)
            self._arrived.clear()
            await wait_for_event(self._arrived, self._deadline - time.monotonic())
        messages, self._messages = self._messages, []
        return messages

    async def ack(self, message: Msg) -> None:
        """Do so only on the connection that brought the message. Otherwise it comes again.

        NATS may have lost the stream meanwhile. An acknowledgement names only a sequence number, and one that
        the new stream has not reached makes a cluster reset that stream, which its consumer may not survive.
        """
        connection = self._connections.pop(message.reply, None)
        if self._client.is_connected and connection == self._client.stats["reconnects"]:
            await message.ack()


@asynccontextmanager
async def connected_bus(process: Process) -> AsyncIterator[Bus]:
    """Wait for NATS, however long it takes, and reconnect whenever it goes away."""
    settings, health, client = process.settings, process.health, Client()

    async def failed(error: Exception) -> None:
        if not client.is_connected:
            health.down("NATS", f"{settings.nats_url}: {str(error) or type(error).__name__}")

    async def reconnected() -> None:
        health.up("NATS")

    async def closed() -> None:
        # nats-py never reconnects after some of the server's errors, so the role ends, to be restarted.
        with suppress(RuntimeError):  # It is also called when we close the connection ourselves.
            lifetime.reschedule(0)

    options, lifetime = nats_options(settings), asyncio.timeout(None)
    health.starting("NATS")
    try:
        await client.connect(
            **options,
            name=process.name,
            error_cb=failed,
            reconnected_cb=reconnected,
            closed_cb=closed,
            max_reconnect_attempts=-1,
            reconnect_time_wait=1,
            ping_interval=5,
        )
    except (nats.errors.Error, ValueError) as error:
        raise InputError(f"nats_url cannot be used ({error}). Write it like nats://host:4222") from None
    health.up("NATS")
    try:
        async with lifetime:
            yield Bus(client, settings.nats_replicas)
    except TimeoutError:
        if lifetime.expired():
            raise InputError(f"NATS closed the connection ({client.last_error}). Start again") from None
        raise
    finally:
        with suppress(*BUS_ERRORS):
            await asyncio.wait_for(client.close(), 2)
