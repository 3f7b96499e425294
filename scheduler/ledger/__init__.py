"""The ledger: facts, bookings, counters, the queue and the journal, changed only in atomic steps."""

from collections.abc import AsyncIterator
from typing import Protocol

from schemas.ledger import NO_WAKEUP, Claim, Commit, Delivery, Entry, Status, Wakeup

CLAIM_SECONDS = 5.0  # After this, another worker may take over a shape.
PRECEDENCE_SECONDS = 1.0  # How long the shapes behind a claim wait for it.
INSIST_AFTER = 3  # After this many fruitless rounds in a row, a shape's own tier waits for it too.
JOURNAL_LENGTH = 100_000  # Changes kept. A worker that falls further behind loads a snapshot.
JOURNAL_BYTES = 128 << 20  # And no more than this, nor than Redis has left beside it.
SWEEP_STEP = 500
TENANCY_SECONDS = 10  # After this long without its workers, those with other settings may start a new life.


class LedgerLostError(Exception):
    """The life of the ledger that this client was attached to has ended."""


class LedgerTakenError(Exception):
    """Workers with other settings, or of another release, are at work on the ledger."""


class JournalGapError(Exception):
    """The journal no longer reaches back to the position asked for."""


class Ledger(Protocol):
    async def status(self) -> Status: ...

    async def adopt(self, epoch: str, kinds: list[str], sequence: int) -> None:
        """Take an epoch, unless one is taken. Stream messages after `sequence` are still to be applied."""

    async def apply(self, delivery: Delivery) -> bool:
        """Apply updates, in any order and any number of times. True means: call again to go on sweeping."""

    async def claim(self, owner: str, limit: int, now: float, wake: Wakeup = NO_WAKEUP) -> Claim | None:
        """Lease the best ready one, with its first keys."""

    async def commit(self, commit: Commit) -> int:
        """Return how many of the transactions were accepted."""

    async def read(self, after: int, wait_seconds: float = 0) -> list[Entry]:
        """Return the next entries of the journal."""

    async def snapshot(self) -> Entry:
        """Return every record. Some may be newer than the position; following the journal settles that."""

    def snapshot_pages(self) -> AsyncIterator[Entry]:
        """Yield the same in parts, so that a large ledger is never in memory twice."""

    async def counters(self) -> dict[str, int]:
        """Return the counters that are not zero, as "now:<name>" and "next:<name>"."""
