"""What the ledger takes and gives. It understands keys, counters and signals; bodies are opaque JSON.

A *signal* is a name that changes touch. A commit can demand that a signal is untouched since the view it was
decided on, and a sleeping shape is woken by the signals it names. Every key is also a signal.
"""

from enum import StrEnum, auto

import msgspec

from schemas.fact import Record

FORMAT = 1


class Booking(Record, frozen=True, kw_only=True):
    amounts: dict[str, int]
    now: bool  # The planes that it counts in. One that is only in `next` is a hold.
    next: bool
    token: str = ""  # It outlives newer facts that carry the same token.
    shape: str = ""  # A hold's key stays in the queue, under this shape.
    victims: tuple[str, ...] = ()  # Keys that leave the `next` plane while this booking stands.
    body: str  # apply.lua may stop reading here, so all that bears on counters or the queue goes before.
    signals: tuple[str, ...] = ()  # Touched when its amounts or these signals change.
    frees: tuple[str, ...] = ()  # Touched when one of its amounts falls.


class Update(Record, frozen=True, kw_only=True):
    """One version of one object, and all that follows from it."""

    key: str  # "<kind>/<uid>"
    version: str  # Ordered as text.
    seen: str  # The latest version of its collection at which it is known to look like this.
    body: str = ""  # Empty when it is gone.
    digest: str = ""
    signals: tuple[str, ...] = ()  # Touched when the digest changes.
    booking: str = ""  # An encoded Booking.
    token: str = ""
    shape: str = ""  # Where it waits in the queue while it has no booking.
    rank: str = ""  # "<tier>:<rest>", lowest first. A tier waits while a lower one is being decided.
    timed: str = ""  # While this stays the same, the ledger adds to the body when it was `first_seen`.


class Listed(Record, frozen=True, kw_only=True):
    """A list of one kind, which is complete once every message up to `sequence` is applied."""

    kind: str
    version: str
    sequence: int


class Delivery(Record, frozen=True, kw_only=True):
    updates: tuple[Update, ...] = ()
    sequences: tuple[int, ...] = ()  # The stream messages that this applies.
    lists: tuple[Listed, ...] = ()
    now: int = 0  # By the ledger's clock. Without it nothing is timed.


class Ceiling(Record, frozen=True, kw_only=True):
    """Afterwards the counter is at most `limit`: in the `next` plane, and unless `next_only` in `now` too."""

    counter: str
    limit: int
    next_only: bool = False


class Edit(Record, frozen=True, kw_only=True):
    key: str
    booking: str = ""  # An encoded Booking, or empty to drop it.


class Transaction(Record, frozen=True, kw_only=True):
    edits: tuple[Edit, ...]
    ceilings: tuple[Ceiling, ...] = ()
    guards: tuple[str, ...] = ()  # Signals that must be untouched, besides the edited keys.


class Sleep(Record, frozen=True, kw_only=True):
    verdict: str
    signals: tuple[str, ...] = ()
    alarm: float = 0  # When to wake regardless, or 0.
    rank: str = ""  # Replaces the rank of the shape's first key.
    rest: float = 0  # Until then the shape is not claimed, even if it is woken.


class Commit(Record, frozen=True, kw_only=True):
    """One round's results. Each transaction builds on those before it, so the first conflict ends it."""

    position: int  # Of the view that they were decided on.
    transactions: tuple[Transaction, ...] = ()
    owner: str = ""
    shape: str = ""  # The claim to give back, if any.
    sleep: Sleep | None = None
    note: str = ""  # For the journal.


class Lane(Record, frozen=True, kw_only=True):
    """A worker's place, by name, among those that have claimed lately."""

    number: int = 0
    of: int = 1


WHOLE_ROAD = Lane()


class Wakeup(Record, frozen=True, kw_only=True):
    """Shapes that a worker wants woken, unless they were last tried on as new a view as its own."""

    shapes: tuple[str, ...] = ()
    position: int = 0


NO_WAKEUP = Wakeup()


class Claim(Record, frozen=True, kw_only=True):
    shape: str
    keys: tuple[str, ...]
    position: int
    rank: str = ""
    next_rank: str = ""  # That of the next ready shape, if either of the two has had to wait.
    lane: Lane = WHOLE_ROAD


class Status(Record, frozen=True, kw_only=True):
    life: str
    epoch: str  # Empty until one is adopted.
    position: int
    applied: int  # Every stream message up to this one is applied.
    unlisted: int  # Kinds whose first list is not complete.
    queued: int

    @property
    def ready(self) -> bool:
        return bool(self.epoch) and not self.unlisted


class Freshness(Record, frozen=True, kw_only=True):
    current_at: float = (
        0  # Every change that the watcher saw before this is applied. 0 if none is known to be.
    )
    obstacle: str = ""  # What keeps that moment from moving on.


class Table(StrEnum):
    FACT = auto()
    BOOKING = auto()
    VERDICT = auto()
    NOTE = auto()  # Its key is the number of transactions that the commit accepted.


class Change(msgspec.Struct, frozen=True, array_like=True, gc=False):
    table: Table
    key: str
    body: msgspec.Raw  # The whole new record, or null.

    @property
    def removes(self) -> bool:
        return len(self.body) == 4 and bytes(self.body) == b"null"


class Entry(Record, frozen=True, kw_only=True):
    """The changes of one atomic step. A position is the number of changes so far."""

    life: str
    position: int
    changes: tuple[Change, ...]
    work: bool = False  # A shape is ready to be claimed.
