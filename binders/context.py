"""What every order is carried out with."""

from dataclasses import dataclass, field
from functools import cached_property

from binders.event_recorder import EventWriter
from binders.pauses import Pauses
from binders.reading import SharedRead
from runtime.clock import LedgerClock
from runtime.epochs import Epochs
from runtime.kube import Kube
from runtime.settings import Settings


class EpochChecker:
    """Confirms epochs by a read that starts after the question. Concurrent questions share one read."""

    def __init__(self, epochs: Epochs) -> None:
        self._epoch = SharedRead(epochs.read)

    async def confirm(self, epoch: str) -> bool:
        return await self._epoch.fresh() == epoch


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
