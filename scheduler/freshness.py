"""Works out up to when the ledger has all of Kubernetes' changes. A quiet cluster sends none to tell by."""

from typing import NamedTuple

from schemas.events import EpochReply
from schemas.ledger import Freshness


class _Milestone(NamedTuple):
    at: float
    sequence: int  # What the watcher had seen by then is in the stream up to here.


class FreshnessMeter:
    def __init__(self) -> None:
        self._current_at = self._heard_at = 0.0
        self._watchers_problem = ""
        self._milestone: _Milestone | None = None

    def hear(self, reply: EpochReply | None, asked_at: float) -> None:
        """A watcher answers only if it holds the Lease and reaches Kubernetes."""
        if reply is None:
            self._watchers_problem = "no watcher answers. Check that `allot watcher` runs and is ready"
        elif reply.problem:
            self._watchers_problem = f"the watcher waits for {reply.problem}"
        else:
            self._watchers_problem, self._heard_at = "", asked_at

    def advance(self, published: int, applied: int) -> None:
        """Take the stream's last sequence, and the ledger's."""
        self._milestone = self._milestone or _Milestone(self._heard_at, published)
        if applied >= self._milestone.sequence:
            self._current_at, self._milestone = self._milestone.at, None

    def reading(self) -> Freshness:
        backlog = "the workers are behind with the watcher's events" if self._milestone else ""
        return Freshness(current_at=self._current_at, obstacle=self._watchers_problem or backlog)
