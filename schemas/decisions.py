"""The stored traces of decisions."""

from schemas.fact import Record
from schemas.ledger import WHOLE_ROAD, Lane
from schemas.pod import Condition
from schemas.policy import Policy

# A node autoscaler acts on the first reason alone, so it is given only where another node could help.
UNSCHEDULABLE = "Unschedulable"
WAITING = "Waiting"
REFUSED = "Refused"
SCHEDULER_ERROR = "SchedulerError"


class Verdict(Record, frozen=True, kw_only=True):
    """Why the pods that were in a shape at `position` wait."""

    condition: Condition
    position: int
    at: float = 0  # When it was reached. Each pod's SLA is worded for that moment.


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
