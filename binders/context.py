"""What every order is carried out with."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from binders.event_recorder import EventWriter
from binders.pauses import Pauses
from binders.reading import SharedRead
from runtime.clock import LedgerClock
from runtime.epochs import Epochs
from runtime.health import Backoff
from runtime.kube import ApiError, Kube
from runtime.settings import Settings


class EpochChecker:
    def __init__(self, epochs: Epochs) -> None:
        self._epochs, self._epoch = epochs, SharedRead(self.read)
        self._watched = ""  # Empty while no watch is known to be alive.

    async def confirm(self, epoch: str) -> bool:
        """Go by a read that starts after the question. Concurrent questions share one."""
        return await self._epoch.fresh() == epoch

    def seems_current(self, epoch: str) -> bool:
        """Go by the watch, which may lag."""
        return epoch == self._watched

    async def read(self) -> str:
        watched, epoch = self._watched, await self._epochs.read()
        if epoch != watched == self._watched:
            self._watched = ""
        return epoch

    async def follow(self) -> None:
        backoff = Backoff()
        while True:
            with suppress(ApiError):  # Without the watch, or the right to it, every order reads.
                async for epoch in self._epochs.watch():
                    self._watched = epoch
                backoff.reset()
            self._watched = ""
            await backoff.wait()


@dataclass(frozen=True)
class Context:
    settings: Settings
    kube: Kube
    epochs: EpochChecker
    events: EventWriter
    clock: LedgerClock = field(default_factory=LedgerClock)  # For every time that a worker will read.

    @cached_property
    def pauses(self) -> Pauses:
        return Pauses(self.kube)
