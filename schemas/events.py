"""What watchers publish on the EVENTS stream, and what workers ask of them."""

import msgspec

from schemas.fact import Record

FORMAT = 1


class Gone(Record, frozen=True, kw_only=True):
    key: str
    version: str


class ListEnd(Record, frozen=True, kw_only=True):
    """Follows the last batch of a list in the stream."""

    kind: str
    version: str
    epoch: str  # The epoch that was in force before the list began.


class Batch(Record, frozen=True, kw_only=True):
    format: int
    facts: tuple[msgspec.Raw, ...] = ()  # Decoded one by one, so that a bad one spoils no other.
    gone: tuple[Gone, ...] = ()
    listed_at: str = ""  # The version of the list that the facts come from, if they do.
    end: ListEnd | None = None


class EpochRequest(Record, frozen=True, kw_only=True):
    """Asks for the epoch in force. With `life`, first advances it for that life of the ledger."""

    life: str = ""


class EpochReply(Record, frozen=True, kw_only=True):
    epoch: str
    problem: str = ""  # What keeps the watcher from publishing every change.
