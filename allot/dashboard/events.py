"""What happens in a recording, for the marks on its timeline and the steps between them."""

from collections import deque
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from itertools import chain
from typing import NamedTuple

from allot.recording.reader import Opening, Recording
from allot.recording.timeline import Records
from scheduler.core.view.view import CLAIM_KEYS
from schemas.evictions import show_names
from schemas.fact import Json
from schemas.node import Node
from schemas.pod import Pod
from schemas.recording import AnyChange, FactChange, SeatChange
from schemas.seat import Seat

_MOST_OF_A_KIND = 100_000  # The latest are kept.
_MARKS_OF_A_KIND = 200  # More would not be told apart on the timeline.
_MOST_AT_ONE_MOMENT = 3


class EventKind(StrEnum):
    EVICTION = auto()
    LEDGER = auto()
    NODE = auto()
    POD = auto()


class Event(NamedTuple):
    at: float
    kind: EventKind
    text: str


def read_events(recording: Recording) -> list[Event]:
    kept = {kind: deque[Event](maxlen=_MOST_OF_A_KIND) for kind in EventKind}
    for event in _events(recording):
        kept[event.kind].append(event)
    return sorted(chain.from_iterable(kept.values()), key=lambda event: event.at)


def events_around(events: Sequence[Event], at: float, span_seconds: float) -> Json:
    """Give the marks of a timeline, what happened at this moment, and the moments before and after."""
    slot_seconds = span_seconds / _MARKS_OF_A_KIND or 1
    marks = {(event.kind, event.at // slot_seconds): event for event in reversed(events)}
    here = [event.text for event in events if event.at == at]
    return {
        "marks": [event._asdict() for event in marks.values()],
        "previous": max((event.at for event in events if event.at < at), default=None),
        "next": min((event.at for event in events if event.at > at), default=None),
        "here": here[:_MOST_AT_ONE_MOMENT],
        "more_here": len(here[_MOST_AT_ONE_MOMENT:]),
    }


def _events(recording: Recording) -> Iterator[Event]:
    records: Records | None = None
    paths: dict[str, str] = {}  # Of the pods, by key.
    for item in recording:
        if isinstance(item, Opening):
            if records and records.epoch != item.checkpoint.epoch:
                yield Event(item.at, EventKind.LEDGER, "The ledger is rebuilt.")
            records, paths = Records(item), _paths_in(item.records)
        elif records:
            paths |= _paths_in(item.changes)
            for new, old in zip(item.changes, reversed(records.follow(item)), strict=True):
                yield from _events_of(old.value, new, paths, item.at)
            for change in item.changes:
                if isinstance(change, FactChange) and change.value is None:
                    paths.pop(change.key, None)


def _paths_in(changes: Sequence[AnyChange]) -> dict[str, str]:
    return {change.key: change.value.path for change in changes if isinstance(change.value, Pod)}


def _events_of(old: object, change: AnyChange, paths: dict[str, str], at: float) -> Iterator[Event]:
    new = change.value
    if isinstance(change, SeatChange) and isinstance(new, Seat) and not change.key.startswith(CLAIM_KEYS):
        yield from _seat_events(old if isinstance(old, Seat) else None, new, change.key, paths, at)
    elif isinstance(new, Pod) and old is None:
        yield Event(at, EventKind.POD, f"{new.path} arrives.")
    elif isinstance(old, Pod) and new is None:
        yield Event(at, EventKind.POD, f"{old.path} is gone.")
    elif isinstance(new, Node) and old is None:
        yield Event(at, EventKind.NODE, f"Node {new.name} joins.")
    elif isinstance(old, Node) and new is None:
        yield Event(at, EventKind.NODE, f"Node {old.name} is gone.")
    elif isinstance(old, Node) and isinstance(new, Node) and old.unschedulable != new.unschedulable:
        verb = "cordoned" if new.unschedulable else "uncordoned"
        yield Event(at, EventKind.NODE, f"Node {new.name} is {verb}.")


def _seat_events(old: Seat | None, new: Seat, key: str, paths: dict[str, str], at: float) -> Iterator[Event]:
    pod = paths.get(key, key)
    victims = set(new.victims).difference(old.victims if old else ())
    if new.move and not old:
        yield Event(at, EventKind.EVICTION, f"{new.move.path} is to be moved {new.move.purpose}.")
    elif victims:
        names = show_names([paths.get(victim, victim) for victim in victims])
        yield Event(at, EventKind.EVICTION, f"To be evicted for {pod}: {names}.")
    if new.in_now and not (old and old.in_now):
        yield Event(at, EventKind.POD, f"{pod} gets room on {new.node}.")
