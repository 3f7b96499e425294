"""Lists and watches one kind, and with it the kinds that are read from the same objects."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Container, Iterable, Sequence
from contextlib import aclosing
from typing import Protocol

from prometheus_client import Counter

from runtime.health import Backoff, Health
from runtime.kube import PAGE_SIZE, ApiError, Kube, ListPage
from runtime.service import together
from schemas.events import Gone, ListEnd
from schemas.fact import Fact, Json, sortable
from schemas.kinds import KINDS, Kind
from schemas.pod import Pod
from watchers.changes import Changes
from watchers.discovery import Discovery
from watchers.pace import Pace
from watchers.postponed import Postponed, awaits_binding

# Only a list lets the ledger drop tombstones. One for this many deletions, or more, costs little for each.
DELETIONS_PER_LIST = 10_000
FIRST_LIST_SECONDS = 30
# An absent kind has no version, and another kind's may come from another etcd. This one precedes them all.
_BEFORE_ALL_VERSIONS = "0"
_ITEMS_AT_ONCE = 125

LISTS = Counter("allot_lists_total", "Complete lists published.", ["kind"])
log = logging.getLogger(__name__)


class StaleLedgerError(Exception):
    """The ledger holds facts that no list can correct, so it must be rebuilt."""


class Outlet(Protocol):
    """Where the facts go: the bus, or the memory of `allot shadow`."""

    async def publish(self, changes: Sequence[Fact | Gone], listed_at: str = "") -> None: ...

    async def end_list(self, end: ListEnd) -> None: ...


class ServedKinds(Protocol):
    """Remembers which custom kinds were listed in an epoch."""

    async def note_served(self, kind: str, epoch: str) -> None: ...

    async def was_served(self, kind: str, epoch: str) -> bool: ...


class Reflector:
    def __init__(
        self,
        kind: Kind,
        kube: Kube,
        publisher: Outlet,
        health: Health,
        wanted: Container[str],
        epoch: str,
        discovery: Discovery,
        epochs: ServedKinds,
        pace: Pace | None = None,
        *,
        every_version: bool = False,
    ) -> None:
        self._every_version = every_version
        self._kind, self._kube, self._publisher, self._health = kind, kube, publisher, health
        self._epoch, self._discovery = epoch, discovery
        self._epochs, self._pace = epochs, pace or Pace()
        self._own = Changes(kind, wanted)
        self._all = (self._own, *(Changes(other, wanted) for other in KINDS if other.among is kind.fact))
        self._postponed = Postponed()
        self._unfinished_list = ""  # The version of a list of which only some pages are published.
        self._version = ""  # Everything up to this is on the bus, or postponed.
        self._must_list, self._absent = True, False
        self._page_size = PAGE_SIZE
        self._started = time.monotonic()

    async def run(self) -> None:
        await together(self._reflect(), self._publish_postponed())

    async def _publish_postponed(self) -> None:
        async for pods in self._postponed.overdue():
            await self._publisher.publish([change for change in map(self._own.of, pods) if change])

    async def _reflect(self) -> None:
        part, backoff = f"Kubernetes ({self._kind.name} watch)", Backoff()
        self._health.starting(part)
        try:
            while True:
                before = self._version
                try:
                    if self._must_list:
                        await self._list()
                    # A quiet watch gives no sign of success, so it counts as up until it fails again.
                    grace = asyncio.get_running_loop().call_later(0.1, self._health.up, part)
                    try:
                        await self._follow()
                    finally:
                        grace.cancel()
                except ApiError as error:
                    if not self._needs_list(error):
                        self._health.down(part, error)
                    await backoff.wait(error.retry_after)
                else:
                    await backoff.wait()
                if self._version != before:
                    backoff.reset()
        finally:
            self._health.problems.pop(part, None)

    async def _follow(self) -> None:
        if self._absent:
            await self._discovery.until_served(self._kind.path)
        else:
            await self._watch()

    def _needs_list(self, error: ApiError) -> bool:
        if error.status == 410 and self._must_list:
            self._page_size = 0  # Its continue token expired, and would again. List in one page.
        expired = error.status == 410 or "too large resource version" in error.message.lower()
        lost = expired or (error.status == 404 and self._kind.optional)
        if lost:
            self._must_list = True
        return lost

    def _keeps_failing(self, error: ApiError) -> bool:
        """A dead conversion webhook fails every list of its kind, and nothing is placed before the first."""
        never_listed = not self._version and time.monotonic() - self._started > FIRST_LIST_SECONDS
        return never_listed and error.status >= 500

    async def _list(self) -> None:
        try:
            version = await self._publish_pages()
        except ApiError as error:
            # Only the gangs that need this kind then wait, and not every pod.
            if not (self._kind.optional and (error.status in (403, 404) or self._keeps_failing(error))):
                raise
            if not self._absent:
                await self._count_as_empty(error)
            self._absent = True
            return
        for changes in self._all:
            name = changes.kind.name
            await self._publisher.end_list(ListEnd(kind=name, version=version, epoch=self._epoch))
            LISTS.labels(name).inc()
            log.debug("listed", extra={"kind": name, "objects": len(changes.published), "version": version})
        self._version = version
        self._must_list = self._absent = False
        self._page_size = PAGE_SIZE

    async def _count_as_empty(self, error: ApiError) -> None:
        if self._unfinished_list and error.status >= 500:
            version = self._unfinished_list  # After a rebuild, the list would fail at the same page.
        elif await self._may_have_facts():  # No list end can sweep them without a version.
            raise StaleLedgerError(f"{self._kind.name} objects can no longer be listed")
        else:
            version = _BEFORE_ALL_VERSIONS
        if error.status != 404 and await self._discovery.serves(self._kind.path):
            log.warning("counting a kind as empty: %s", error, extra={"kind": self._kind.name})
        await self._publisher.end_list(ListEnd(kind=self._kind.name, version=version, epoch=self._epoch))

    async def _may_have_facts(self) -> bool:
        if self._version and not self._unfinished_list:
            return bool(self._own.published)
        return await self._epochs.was_served(self._kind.name, self._epoch)

    async def _publish_pages(self) -> str:
        is_first_page = True
        async with aclosing(_read_ahead(self._kube.pages(self._kind.path, limit=self._page_size))) as pages:
            async for version, items in pages:
                if sortable(version) < sortable(self._version):  # As after a restore of etcd.
                    raise StaleLedgerError("resource versions moved backwards")
                if is_first_page:
                    await self._begin_list(version)
                    is_first_page = False
                # In parts, since the request for the next page goes out only while this task waits.
                for start in range(0, len(items), _ITEMS_AT_ONCE):
                    part = items[start : start + _ITEMS_AT_ONCE]
                    facts = [fact for changes in self._all for fact in map(changes.of, part) if fact]
                    await self._publisher.publish(facts, listed_at=version)
        self._unfinished_list = ""
        return version

    async def _begin_list(self, version: str) -> None:
        if self._kind.optional:
            try:
                await self._epochs.note_served(self._kind.name, self._epoch)
            except ApiError as error:
                # Its status is the Lease's, and must not be taken for the kind's own.
                raise ApiError(0, f"the epoch's Lease: {error}") from None
        for changes in self._all:
            changes.begin_list()
        self._postponed.clear()
        self._unfinished_list = version

    async def _watch(self) -> None:
        async with aclosing(self._kube.watch(self._kind.path, self._version, self._pace.gather)) as stream:
            async for events in stream:
                news = [
                    change
                    for changes in self._all
                    for event in self._worth_reading(events, changes.kind)
                    if (change := changes.of(event["object"], deleted=event["type"] == "DELETED"))
                ]
                await self._publisher.publish(news)
                self._pace.count(len(news), time.monotonic())
                self._version = events[-1]["object"]["metadata"]["resourceVersion"]
                if any(each.deletions > max(DELETIONS_PER_LIST, len(each.published)) for each in self._all):
                    self._must_list = True
                    return

    def _worth_reading(self, events: list[Json], kind: Kind) -> Iterable[Json]:
        """Of a pod only the last version counts. A node's lock is news even if it is free again at once."""
        changes = [event for event in events if event["type"] != "BOOKMARK"]
        if self._every_version or kind.fact is not Pod:
            return changes
        latest = {event["object"]["metadata"]["uid"]: event for event in changes}
        is_busy = self._pace.is_busy(time.monotonic())
        for uid, event in list(latest.items()):
            if is_busy and event["type"] == "MODIFIED" and awaits_binding(event["object"]):
                self._postponed.add(latest.pop(uid)["object"])
            else:
                self._postponed.discard(uid)
        return latest.values()


async def _read_ahead(pages: AsyncIterator[ListPage]) -> AsyncGenerator[ListPage]:
    """Let the API server work on the next page while the caller works on this one."""
    upcoming = asyncio.ensure_future(anext(pages, None))
    try:
        while page := await upcoming:
            upcoming = asyncio.ensure_future(anext(pages, None))
            yield page
    finally:
        upcoming.cancel()
        await asyncio.gather(upcoming, return_exceptions=True)
