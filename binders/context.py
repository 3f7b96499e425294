"""What every order is carried out with."""

import asyncio
from dataclasses import dataclass

from binders.events import EventWriter
from runtime.epochs import Epochs
from runtime.kube import Kube
from runtime.settings import Settings


class EpochChecker:
    """Confirms epochs by a read that starts after the question. Concurrent questions share one read."""

    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs
        self._turn = asyncio.Lock()
        self._reads_started = self._answered_by = 0
        self._epoch = ""

    async def confirm(self, epoch: str) -> bool:
        earlier_reads = self._reads_started
        async with self._turn:
            if self._answered_by <= earlier_reads:
                self._reads_started += 1
                self._epoch = await self._epochs.read()
                self._answered_by = self._reads_started
            return self._epoch == epoch


@dataclass(frozen=True)
class Context:
    settings: Settings
    kube: Kube
    epochs: EpochChecker
    events: EventWriter
