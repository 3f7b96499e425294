"""The stored traces of decisions."""

from enum import StrEnum, auto

from schemas.fact import Record
from schemas.ledger import WHOLE_ROAD, Lane
from schemas.pod import Condition
from schemas.policy import Policy

# A node autoscaler acts on the first reason alone, so it is given only where another node could help.
UNSCHEDULABLE = "Unschedulable"
WAITING = "Waiting"
REFUSED = "Refused"
SCHEDULER_ERROR = "SchedulerError"


class Borrowing(StrEnum):
    UNTIL_DEADLINE = auto()
    UNTIL_EVICTED = auto()


class Probe(Record, frozen=True, kw_only=True):
    """A waiting pod that stands for all of its shape that make the same request."""

    pod: str  # Its key.
    priority: int  # Of its unit.
    may_preempt: bool = False
    preempts_in: str = ""  # Its queue, if there were pods of lower priority.
    borrows: Borrowing | None = None  # How it might use room that is held.


class Screen(Record, frozen=True, kw_only=True):
    """The ledger lets the shape sleep through changes of nodes. Workers wake it if one could be of use."""

    probes: tuple[Probe, ...]
    rank: str
    signals: tuple[str, ...]  # The kinds of change that count.
    rest: float = 0  # Until then it is not woken.
    queue: str = ""


class QueueNeed(Record, frozen=True, kw_only=True):
    """What a waiting unit needs of its queue. Workers wake its shape when the queue's state allows more."""

    kind: str  # Of two units of one kind in one queue, the second fails if the first does.
    ways: tuple[tuple[tuple[str, int], ...], ...]  # The least that it would be charged, for each card model.
    queue: str
    pod: str  # The key of one member.
    priority: int
    is_limited: bool = False  # A limit kept it back.
    may_evict: bool = False
    was_entitled: bool = False  # It could try to reclaim.


class InQueue(Record, frozen=True, kw_only=True):
    """A waiting shape's queue, and its place there."""

    queue: str
    rank: str
    needs: tuple[QueueNeed, ...] = ()
    is_deferred: bool = False  # It waits for nothing but its queue's turn.
    rest: float = 0  # Until then it is not woken.


class Verdict(Record, frozen=True, kw_only=True):
    """Why the pods that were in a shape at `position` wait."""

    condition: Condition
    position: int
    at: float = 0  # When it was reached. Each pod's SLA is worded for that moment.
    screen: Screen | None = None
    in_queue: InQueue | None = None


class Round(Record, frozen=True, kw_only=True):
    """All that one call of the core was given, and what it answered."""

    position: int
    keys: tuple[str, ...]
    now: float
    policy: Policy
    release: str
    worker: str
    lane: Lane = WHOLE_ROAD
    plans: tuple[dict[str, str], ...] = ()  # For each plan: pod key -> node, empty where a hold is dropped.
    condition: Condition | None = None
    outcome: str = ""  # A digest of the whole decision.
