"""A reconciler brings Kubernetes to agree with the ledger on one kind of thing."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from scheduler.core.view.view import View
from schemas.ledger import Table
from schemas.orders import Order


class GangTurn(NamedTuple):
    at: float  # When the gang was given its room. The earliest goes first.
    gang: str


@dataclass(frozen=True)
class DesiredOrder:
    """An order that is needed. A new key is sent anew; one that stays is sent again with back-off."""

    key: str
    make: Callable[[], Order]
    delay: float = 0  # Before the first sending: most of these resolve themselves sooner.
    urgent: bool = True  # Others only inform, and yield to these.
    turn: GangTurn | None = None  # For a gang's member.


class Reconciler:
    review_seconds = 1  # Between two looks at a subject that needs something, if nothing changes.

    def __init__(self, view: View) -> None:
        self.view = view
        self._due: dict[str, float] = {}
        self._agenda: list[tuple[float, str]] = []

    def on_change(self, table: Table, key: str) -> None:
        """Call `enqueue` for the subjects that a changed record concerns."""
        raise NotImplementedError

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        """Yield all that the subject needs."""
        raise NotImplementedError

    def enqueue(self, subject: str, at: float = 0) -> None:
        if subject not in self._due or at < self._due[subject]:
            self._due[subject] = at
            heapq.heappush(self._agenda, (at, subject))

    def due_subjects(self, now: float) -> Iterator[str]:
        while self._agenda and self._agenda[0][0] <= now:
            at, subject = heapq.heappop(self._agenda)
            if self._due.get(subject) == at:
                del self._due[subject]
                yield subject
