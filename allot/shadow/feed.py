"""Follows the cluster with the watcher's reflectors, but without a bus or a Lease."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from contextlib import suppress

from allot.shadow.evictions import RealEvictions
from runtime.health import Backoff, Health
from runtime.kube import Kube
from runtime.service import together
from schemas.events import Gone, ListEnd
from schemas.fact import Fact, Json
from schemas.kinds import KINDS, WATCHED_KINDS
from schemas.pod import Pod, read_pod
from watchers.discovery import Discovery
from watchers.reflector import Reflector, StaleLedgerError


class Feed:
    """It passes on nothing until every kind is listed, and then each change as it comes."""

    def __init__(self, deliver: Callable[[Sequence[Fact | Gone]], None]) -> None:
        self.health = Health()
        self.evictions = RealEvictions()
        self._deliver = deliver
        self._unlisted = {kind.name for kind in KINDS}
        self._waiting: dict[str, Fact | Gone] = {}
        self._listed_at: defaultdict[str, dict[str, str]] = defaultdict(dict)  # By kind, then by key.

    async def run(self, kube: Kube, wanted: Container[str], *, with_events: bool) -> None:
        discovery = Discovery(kube)
        events = [self.evictions.follow_kai(kube, discovery, self.health)] if with_events else []
        await together(self._reflect(kube, wanted, discovery), *events)

    async def _reflect(self, kube: Kube, wanted: Container[str], discovery: Discovery) -> None:
        kinds = [dataclasses.replace(k, read=self._read_pod) if k.fact is Pod else k for k in WATCHED_KINDS]
        backoff = Backoff()
        while True:
            # A pod that is bound and evicted in one moment must still count as both.
            reflectors = (
                Reflector(kind, kube, self, self.health, wanted, "", discovery, self, every_version=True)
                for kind in kinds
            )
            with suppress(StaleLedgerError):  # New reflectors list everything again.
                await together(*(reflector.run() for reflector in reflectors))
            await backoff.wait()

    async def publish(self, changes: Sequence[Fact | Gone], listed_at: str = "") -> None:
        for change in changes:
            known = self._listed_at[change.key.partition("/")[0]]
            if isinstance(change, Gone):
                known.pop(change.key, None)
                self.evictions.forget(change.key)
            else:
                known[change.key] = listed_at
        if self._unlisted:
            self._waiting.update({change.key: change for change in changes})
        elif changes:
            self._deliver(changes)

    async def end_list(self, end: ListEnd) -> None:
        """What the list lacks was deleted while no watch was open."""
        missed = [key for key, version in self._listed_at[end.kind].items() if version != end.version]
        await self.publish([Gone(key=key, version="") for key in missed])
        is_last = self._unlisted == {end.kind}
        self._unlisted.discard(end.kind)
        if is_last:
            first, self._waiting = self._waiting, {}
            self._deliver(list(first.values()))

    async def note_served(self, kind: str, epoch: str) -> None:
        """No later watcher needs to know."""

    async def was_served(self, kind: str, epoch: str) -> bool:
        return False  # Here the end of any list sweeps, whatever its version.

    def _read_pod(self, raw: Json, wanted: Container[str]) -> Pod | None:
        """A fact does not say why its pod is deleted."""
        pod = read_pod(raw, wanted)
        if pod:
            self.evictions.note_pod(pod.key, raw, has_begun=not self._unlisted)
        return pod
