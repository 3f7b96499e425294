"""The real worker loop on the in-memory ledger, for the tools and tests that have no servers."""

from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar, cast

from scheduler.commits import update_for
from scheduler.core.view.view import View
from scheduler.ledger.memory import MemoryLedger
from scheduler.mirror import Mirror
from scheduler.worker import Outcome, Worker
from schemas.events import Gone
from schemas.fact import Fact
from schemas.ledger import Delivery
from schemas.policy import Policy

_T = TypeVar("_T")


def at_once(call: Coroutine[Any, Any, _T]) -> _T:
    """Run a coroutine that never waits, as none does on the in-memory ledger, without an event loop."""
    try:
        call.send(None)
    except StopIteration as end:
        return cast(_T, end.value)
    raise RuntimeError("the coroutine waited for something")


class Offline:
    def __init__(self, policy: Policy, epoch: str = "offline") -> None:
        self.ledger = MemoryLedger()
        at_once(self.ledger.adopt(epoch, [], 0))
        self.view = View(policy, epoch)
        self.mirror = Mirror(self.ledger, self.view)
        self._worker = Worker("offline", self.mirror)

    def observe(self, changes: Iterable[Fact | Gone]) -> None:
        updates = (update_for(change, self.view.policy, self.view.vendors) for change in changes)
        at_once(self.ledger.apply(Delivery(updates=tuple(updates))))
        at_once(self.mirror.advance())

    def step(self, now: float) -> Outcome | None:
        """Decide one shape, if one is ready."""
        outcome = at_once(self._worker.step(now))
        at_once(self.mirror.advance())
        return outcome
