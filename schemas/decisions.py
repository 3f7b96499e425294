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
    borrows: Borrowing | None = None  # How it might use room that is held.


class Screen(Record, frozen=True, kw_only=True):
    """The ledger lets the shape sleep through changes of nodes. Workers wake it if one could be of use."""

    probes: tuple[Probe, ...]
    rank: str
    signals: tuple[str, ...]  # The kinds of change that count.
    rest: float = 0  # Until then it is not woken.


class Verdict(Record, frozen=True, kw_only=True):
    """Why the pods that were in a shape at `position` wait."""

    condition: Condition
    position: int
    at: float = 0  # When it was reached. Each pod's SLA is worded for that moment.
    screen: Screen | None = None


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
