"""The ledger in Redis. The Lua scripts make every change."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from redis.asyncio import Redis
from redis.exceptions import OutOfMemoryError, ResponseError

from runtime.clock import LedgerClock
from scheduler import ledger
from scheduler.ledger import JournalGapError, LedgerLostError, LedgerTakenError
from scheduler.ledger.script import Script, under_way
from schemas.ledger import (
    FORMAT,
    NO_WAKEUP,
    Change,
    Claim,
    Commit,
    Delivery,
    Entry,
    Freshness,
    Status,
    Table,
    Wakeup,
)

_TABLES = (
    *("meta", "facts", "heads", "ages", "lists", "unlisted", "arrived", "bookings", "flags", "counters"),
    *("stamps", "journal", "places", "members", "shapes", "ready", "claims", "sleepers", "alarms"),
    *("verdicts", "leader", "busy", "tenancy"),
)
# Each script, and the shared pieces that go before it.
_SCRIPTS = {
    "open": ("store", "tenancy"),
    "adopt": ("store",),
    "status": ("store",),
    "lead": ("store",),
    "stay": ("store", "tenancy"),
    "trim": ("store",),
    "claim": ("store", "queue"),
    "apply": ("store", "queue", "bookings"),
    "commit": ("store", "queue", "bookings"),
}
_TRIES_WHEN_FULL = 4
_PAGE_RECORDS = 1000

log = logging.getLogger(__name__)


class _Booked(msgspec.Struct, gc=False):
    body: str


class RawEntry(NamedTuple):
    position: int
    at: float  # By Redis's clock.
    json: bytes


_decode_entry = msgspec.json.Decoder(Entry).decode
_decode_booked = msgspec.json.Decoder(_Booked).decode


def _source_of(script: str) -> str:
    *shared, own = (
        (files(ledger) / "lua" / f"{name}.lua").read_text() for name in (*_SCRIPTS[script], script)
    )
    return "\n".join([*shared, "return run(function()", own, "end)"])


def _is_full(error: ResponseError) -> bool:
    """Before version 7, Redis wraps a script's error in one of its own."""
    return isinstance(error, OutOfMemoryError) or "OOM command not allowed" in str(error)


class RedisLedger:
    """A client that is attached to one life of the ledger, and refuses to act on any other."""

    def __init__(
        self,
        redis: Redis,
        journal_length: int = ledger.JOURNAL_LENGTH,
        config_hash: str = "",
        tenant: str = "",
        policy_hash: str = "",
    ) -> None:
        """`policy_hash` also covers the settings in which workers may differ. It only serves to warn."""
        self.life, self._config_hash, self._tenant = "", config_hash, tenant
        self._policy_hash = policy_hash
        self.clock = LedgerClock()
        self._redis: Any = redis  # Its annotations cover the blocking and the async client at once.
        self._keys = {table: f"{{allot}}:{table}" for table in _TABLES}
        self._limits = msgspec.json.encode(
            {
                "format": FORMAT,
                "journal_length": journal_length,
                "journal_bytes": ledger.JOURNAL_BYTES,
                "tenancy_seconds": ledger.TENANCY_SECONDS,
                "sweep_step": ledger.SWEEP_STEP,
                "claim_seconds": ledger.CLAIM_SECONDS,
                "precedence_seconds": ledger.PRECEDENCE_SECONDS,
                "insist_after": ledger.INSIST_AFTER,
            }
        )
        self._scripts = {name: Script(redis, _source_of(name), [*self._keys.values()]) for name in _SCRIPTS}

    async def open(self, ending: str = "", reading: str = "") -> None:
        """Attach to the present life. A new one starts if there is none, or if `ending` names it.

        Give the caller's `reading` if it is the watcher's too: workers with another then give way.
        """
        await self.read_clock()
        request = {"fresh": secrets.token_hex(4), "ending": ending, "reading": reading}
        reply = await self._run("open", request | {"config_hash": self._config_hash, "tenant": self._tenant})
        if reply == b"taken":
            raise LedgerTakenError
        self.life, _, lost_keys = reply.decode().partition(" ")
        if lost_keys:
            log.warning("rebuilding the ledger: some of its keys were deleted, or evicted by Redis")

    async def stay(
        self, *, leaving: bool = False, deciding: str = "", freshness: Freshness | None = None
    ) -> None:
        """Renew the tenancy, and the claim of the worker that is `deciding`."""
        request = {"leaving": leaving, "deciding": deciding, "freshness": freshness or False}
        who = {"tenant": self._tenant, "policy_hash": self._policy_hash}
        await self._run("stay", request | who | {"now": self.clock.now()})

    async def freshness(self) -> Freshness:
        current_at, obstacle = await self._redis.hmget(self._keys["meta"], "current_at", "obstacle")
        if not await self._redis.exists(self._keys["tenancy"]):
            obstacle = b"no worker is at work. Check that `allot scheduler` runs and is ready"
        return Freshness(current_at=float(current_at or 0), obstacle=(obstacle or b"").decode())

    async def visit(self) -> None:
        """Attach to the present life without ever starting one, as tools that only read do."""
        await self.read_clock()
        self.life = (await self._redis.hget(self._keys["meta"], "life") or b"").decode()

    async def read_clock(self) -> None:
        asked = time.monotonic()
        seconds, microseconds = await self._redis.time()
        self.clock.correct(seconds + microseconds / 1e6, at_most_seconds_old=time.monotonic() - asked)

    async def has_other_config(self) -> bool:
        config, policy = await self._redis.hmget(self._keys["meta"], "terms", "policy")
        pairs = (config, self._config_hash), (policy, self._policy_hash)
        return any(theirs and theirs.decode() != ours for theirs, ours in pairs)

    async def lead(self, owner: str, seconds: float) -> bool:
        return await self._run("lead", {"owner": owner, "milliseconds": int(seconds * 1000)}) == b"leading"

    async def status(self) -> Status:
        return msgspec.json.decode(await self._run("status", {}), type=Status)

    async def ready_shapes(self) -> int:
        return int(await self._redis.zcard(self._keys["ready"]))

    async def adopt(self, epoch: str, kinds: list[str], sequence: int) -> None:
        await self._run("adopt", {"epoch": epoch, "kinds": kinds, "sequence": sequence})

    async def apply(self, delivery: Delivery) -> bool:
        texts = [text.encode() for each in delivery.updates for text in (each.body, each.booking)]
        updates = tuple([replace(each, body="", booking="") for each in delivery.updates])
        return await self._run("apply", replace(delivery, updates=updates), *texts) == b"more"

    async def claim(self, owner: str, limit: int, now: float, wake: Wakeup = NO_WAKEUP) -> Claim | None:
        reply = await self._run("claim", {"owner": owner, "limit": limit, "now": now, "wake": wake})
        return None if reply == b"none" else msgspec.json.decode(reply, type=Claim)

    async def commit(self, commit: Commit) -> int:
        return int(await self._run("commit", commit))

    async def read(self, after: int, wait_seconds: float = 0) -> list[Entry]:
        journal = self._keys["journal"]
        reply = await self._redis.xread({journal: f"{after}-0"}, 64, int(wait_seconds * 1000) or None)
        entries = [_decode_entry(fields[b"entry"]) for _, fields in reply[0][1]] if reply else []
        if entries and entries[0].life != self.life:
            raise LedgerLostError
        if entries and entries[0].position - len(entries[0].changes) != after:
            raise JournalGapError
        return entries

    async def read_raw(self, after: int, until: int, most: int) -> list[RawEntry]:
        reply = await self._redis.xrange(self._keys["journal"], f"{after}-1", f"{until}-0", most)
        life, horizon = await self._redis.hmget(self._keys["meta"], "life", "horizon")
        if life != self.life.encode():
            raise LedgerLostError
        if after < int(horizon):
            raise JournalGapError
        return [RawEntry(int(name[:-2]), float(fields[b"at"]), fields[b"entry"]) for name, fields in reply]

    async def listed_at(self) -> int:
        """Return the position at which this life's first lists were complete."""
        return int(await self._redis.hget(self._keys["meta"], "listed_at") or 0)

    async def snapshot(self) -> Entry:
        pages = [page async for page in self.snapshot_pages()]
        return replace(pages[-1], changes=tuple(change for page in pages for change in page.changes))

    async def snapshot_pages(self) -> AsyncIterator[Entry]:
        position = (await self.status()).position
        for table in (Table.FACT, Table.BOOKING, Table.VERDICT):
            async for records in self._scan(f"{table}s"):
                bodies: Iterable[bytes | str] = records.values()
                if table is Table.BOOKING:
                    bodies = [_decode_booked(booking).body for booking in bodies]
                changes = map(partial(Change, table), map(bytes.decode, records), map(msgspec.Raw, bodies))
                yield Entry(life=self.life, position=position, changes=tuple(changes), work=True)

    async def counters(self) -> dict[str, int]:
        stored = {name.decode(): int(n) async for page in self._scan("counters") for name, n in page.items()}
        amounts: Counter[str] = Counter()
        for field, amount in stored.items():
            part, _, name = field.partition(":")
            amounts[f"now:{name}"] += amount
            if part == "next":
                amounts[field] = amount
        return {name: amount for name, amount in amounts.items() if amount}

    async def _scan(self, table: str) -> AsyncIterator[dict[bytes, Any]]:
        """Yield at least one page. A record may be on several. Redis gathers the next while one is read."""
        cursor, records = await self._page(table, 0)
        while cursor:
            fetching = await under_way(self._page(table, cursor))
            try:
                yield records
                cursor, records = await fetching
            finally:
                fetching.cancel()
        yield records

    async def _page(self, table: str, cursor: int) -> tuple[int, dict[bytes, Any]]:
        cursor, records = await self._redis.hscan(self._keys[table], cursor, count=_PAGE_RECORDS)
        await self.status()  # Refuses records that came from a later life.
        return cursor, records

    async def _run(self, script: str, request: object, *texts: bytes) -> bytes:
        """Raise OutOfMemoryError if Redis is full even without the journal. Nothing has changed then."""
        for tries in range(_TRIES_WHEN_FULL):
            try:
                return await self._call(script, request, *texts)
            except ResponseError as error:
                if not _is_full(error):
                    raise
            await self._call("trim", {})
            await asyncio.sleep(0.05 * tries)  # Other clients' buffers count too, and soon go.
        raise OutOfMemoryError("Redis has reached its maxmemory")

    async def _call(self, script: str, request: object, *texts: bytes) -> bytes:
        reply = await self._scripts[script](
            self.life.encode(), msgspec.json.encode(request), self._limits, *texts
        )
        if reply == b"lost":
            raise LedgerLostError
        return reply
