"""The lines of a recording. docs/reference/recording-format.md is their public description."""

from typing import TYPE_CHECKING, Generic, TypeVar

from schemas.decisions import Round, Verdict
from schemas.fact import Fact, Record
from schemas.kinds import ANY_FACT
from schemas.policy import Policy
from schemas.seat import Seat

FORMAT = 1

if TYPE_CHECKING:
    AnyFact = Fact
else:
    AnyFact = ANY_FACT


class FactChange(Record, frozen=True, kw_only=True, tag_field="table", tag="fact"):
    key: str
    value: AnyFact | None


class SeatChange(Record, frozen=True, kw_only=True, tag_field="table", tag="seat"):
    key: str
    value: Seat | None


class VerdictChange(Record, frozen=True, kw_only=True, tag_field="table", tag="verdict"):
    key: str
    value: Verdict | None


AnyChange = FactChange | SeatChange | VerdictChange

# The recorder passes bodies on undecoded, so that it keeps the fields of workers newer than itself.
_Change = TypeVar("_Change")
_Round = TypeVar("_Round")


class Line(Record, frozen=True, kw_only=True, tag_field="type"):
    pass


class Header(Line, frozen=True, kw_only=True, tag="allot-recording"):
    format: int
    release: str = ""


class Checkpoint(Line, frozen=True, kw_only=True, tag="checkpoint"):
    """Replaces all that came before. The whole state follows, as `records` lines."""

    at: float
    epoch: str
    position: int
    policy: Policy
    records: int


class State(Line, Generic[_Change], frozen=True, kw_only=True, tag="state"):
    record: _Change


class Step(Line, Generic[_Change, _Round], frozen=True, kw_only=True, tag="step"):
    """One atomic change of the ledger."""

    at: float
    after: int
    position: int
    changes: tuple[_Change, ...]
    round: _Round | None = None
    accepted: int = 0  # How many of the round's plans the ledger took.


class End(Line, frozen=True, kw_only=True, tag="end"):
    at: float


ReadStep = Step[AnyChange, Round]
