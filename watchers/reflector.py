"""Lists and watches one kind."""

import asyncio
import logging
import time
from collections.abc import Container
from contextlib import aclosing

import msgspec
from prometheus_client import Counter

from runtime.health import Backoff, Health
from runtime.kube import PAGE_SIZE, ApiError, Kube
from schemas.events import Gone, ListEnd
from schemas.fact import Fact, Json, sortable
from schemas.kinds import Kind
from schemas.pod import Pod
from watchers.discovery import Discovery
from watchers.pace import Pace
from watchers.publisher import Publisher

# Only a list lets the ledger drop tombstones. One for this many deletions, or more, costs little for each.
DELETIONS_PER_LIST = 10_000
FIRST_LIST_SECONDS = 30

LISTS = Counter("allot_lists_total", "Complete lists published.", ["kind"])
log = logging.getLogger(__name__)


class RewoundError(Exception):
    """Versions have moved backwards, as after a restore of etcd, so no known fact can be trusted."""


class Reflector:
    def __init__(
        self,
        kind: Kind,
        kube: Kube,
        publisher: Publisher,
        health: Health,
        wanted: Container[str],
        epoch: str,
        discovery: Discovery,
    ) -> None:
        self._kind, self._kube, self._publisher, self._health = kind, kube, publisher, health
        self._wanted, self._epoch, self._discovery = wanted, epoch, discovery
        self._published: dict[str, int] = {}  # UID -> hash of what was last published.
        self._version = ""  # Everything up to this is on the bus.
        self._must_list, self._absent = True, False
        self._page_size = PAGE_SIZE
        self._deletions = 0
        self._started = time.monotonic()

    async def run(self) -> None:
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
                        await (
                            self._discovery.until_served(self._kind.path) if self._absent else self._watch()
                        )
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

    def _needs_list(self, error: ApiError) -> bool:
        if error.status == 410 and self._must_list:
            self._page_size = 0  # The list outlived its token, and would again.
        expired = error.status == 410 or "too large resource version" in error.message.lower()
        lost = expired or (error.status == 404 and self._kind.optional)
        self._must_list |= lost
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
                if error.status != 404 and await self._discovery.serves(self._kind.path):
                    log.warning("counting a kind as empty: %s", error, extra={"kind": self._kind.name})
                # An absent collection has no version of its own; every kind draws from one sequence.
                version = (await self._kube.get("/api/v1/nodes", limit=1))["metadata"]["resourceVersion"]
                await self._publisher.end_list(
                    ListEnd(kind=self._kind.name, version=version, epoch=self._epoch)
                )
            self._absent = True
            return
        await self._publisher.end_list(ListEnd(kind=self._kind.name, version=version, epoch=self._epoch))
        self._version, self._must_list, self._absent, self._deletions = version, False, False, 0
        self._page_size = PAGE_SIZE
        LISTS.labels(self._kind.name).inc()
        log.debug(
            "listed", extra={"kind": self._kind.name, "objects": len(self._published), "version": version}
        )

    async def _publish_pages(self) -> str:
        self._published.clear()
        async for version, items in self._kube.pages(self._kind.path, limit=self._page_size):
            if sortable(version) < sortable(self._version):
                raise RewoundError
            facts = [fact for raw in items if isinstance(fact := self._change(raw, deleted=False), Fact)]
            await self._publisher.publish(facts, listed_at=version)
        return version

    async def _watch(self) -> None:
        async with aclosing(self._kube.watch(self._kind.path, self._version)) as stream:
            pace = Pace()
            async for events in stream:
                changes = (
                    self._change(event["object"], deleted=event["type"] == "DELETED")
                    for event in events
                    if event["type"] != "BOOKMARK"
                )
                news = [change for change in changes if change]
                await self._publisher.publish(news)
                self._version = events[-1]["object"]["metadata"]["resourceVersion"]
                if self._deletions > max(DELETIONS_PER_LIST, len(self._published)):
                    self._must_list = True
                    return
                if pause := pace.pause_after(len(news), time.monotonic()):
                    await asyncio.sleep(pause)

    def _change(self, raw: Json, *, deleted: bool) -> Fact | Gone | None:
        """Return what to publish for this version of an object, if anything."""
        uid = raw["metadata"]["uid"]
        fact = None if deleted else self._kind.reduce(raw, self._wanted)
        if fact is None:
            if self._published.pop(uid, None) is None:
                return None
            self._deletions += 1
            return Gone(key=f"{self._kind.name}/{uid}", version=raw["metadata"]["resourceVersion"])
        # Orders name the version of an unbound pod, so each of its versions is news.
        unbound = isinstance(fact, Pod) and not fact.node
        fingerprint = hash(
            msgspec.json.encode(fact if unbound else msgspec.structs.replace(fact, version=""))
        )
        if self._published.get(uid) == fingerprint:
            return None
        self._published[uid] = fingerprint
        return fact
