"""What the HISTORY stream holds: the ledger's journal, with checkpoints between its entries."""

from schemas.fact import Record
from schemas.ledger import Change
from schemas.policy import Policy

FORMAT = 1


class Cursor(Record, frozen=True, kw_only=True):
    """How far the history reaches. That of the last message tells a new leader where to go on."""

    life: str = ""
    position: int = 0
    at: float = 0
    checkpoint: int = 0  # The stream sequence at which the latest checkpoint begins.
    checkpoint_at: float = 0
    journal_bytes: int = 0  # Stored since that checkpoint.


class Label(Record, frozen=True, kw_only=True):
    """The header of one numbered chunk of a parcel. A parcel is lines of JSON, compressed with zlib."""

    format: int
    checkpoint: bool = False  # A Baseline and then one Change a line. Otherwise one TimedEntry a line.
    chunk: int = 0
    chunks: int = 1
    cursor: Cursor  # It moves with a parcel's last chunk, so a parcel that was left unfinished is sent anew.


class Baseline(Record, frozen=True, kw_only=True):
    at: float
    epoch: str
    position: int
    policy: Policy
    listed_at: int = 0  # A new ledger starts empty, and is the whole cluster only from this position.


class TimedEntry(Record, frozen=True, kw_only=True):
    at: float
    position: int
    changes: tuple[Change, ...]
