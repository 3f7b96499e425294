"""Finds the facts that others refer to by name."""

from collections.abc import Hashable
from typing import NamedTuple, TypeVar, cast

import numpy as np

from scheduler.core.view.columns import Ints
from scheduler.core.view.node import Plane
from scheduler.core.view.view import Index, View
from schemas.fact import Fact, sortable
from schemas.node import Node
from schemas.pod import Pod
from schemas.seat import Seat

_F = TypeVar("_F", bound=Fact)


class _Names(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        # A recreated object can be seen before its namesake's deletion, so the newest comes first.
        self.namesakes: dict[tuple[type[Fact], str], list[Fact]] = {}

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if (fact := new or old) is None or isinstance(fact, (Pod, Node)):
            return
        name = (type(fact), fact.path)
        facts = [each for each in self.namesakes.pop(name, ()) if each.uid != fact.uid] + (
            [new] if new else []
        )
        if facts:
            self.namesakes[name] = sorted(facts, key=lambda each: sortable(each.version), reverse=True)


def find(view: View, kind: type[_F], path: str) -> _F | None:
    """Return the fact at NAME or NAMESPACE/NAME, of any kind but pods and nodes."""
    facts = view.index(_Names).namesakes.get((kind, path))
    return cast(_F, facts[0]) if facts else None


class Place(NamedTuple):
    row: int
    now: bool
    next: bool


def place_of(view: View, key: str) -> Place:
    seat = view.seats[key]
    return Place(view.nodes[seat.node].row, seat.in_now, seat.in_next and key not in view.preemptors)


class _Rows:
    """An array with one row number for each member, in no order."""

    def __init__(self) -> None:
        self._array: Ints = np.zeros(4, np.int64)
        self._members: list[Hashable] = []
        self._slots: dict[Hashable, int] = {}

    def add(self, member: Hashable, row: int) -> None:
        slot = self._slots[member] = len(self._members)
        if slot == len(self._array):
            self._array = np.resize(self._array, 2 * slot)
        self._array[slot] = row
        self._members.append(member)

    def discard(self, member: Hashable) -> None:
        if (slot := self._slots.pop(member, None)) is not None:
            last = self._members.pop()
            if last != member:
                self._members[slot], self._slots[last] = last, slot
                self._array[slot] = self._array[len(self._members)]

    def get(self) -> Ints:
        return self._array[: len(self._members)]


class Tally:
    def __init__(self) -> None:
        self.members: set[Hashable] = set()
        self._now, self._next = _Rows(), _Rows()

    def add(self, member: Hashable, place: Place) -> None:
        self.members.add(member)
        if place.now:
            self._now.add(member, place.row)
        if place.next:
            self._next.add(member, place.row)

    def discard(self, member: Hashable) -> None:
        self.members.discard(member)
        self._now.discard(member)
        self._next.discard(member)

    @property
    def now(self) -> Ints:
        return self._now.get()

    @property
    def next(self) -> Ints:
        return self._next.get()

    def planes(self, view: View, plane: Plane) -> tuple[Ints, ...]:
        """Return the members' rows in each plane that can keep a pod out."""
        if plane is Plane.NEXT:
            return (self.next,)
        return (self.now, self.next) if view.holds else (self.now,)  # Only holds are in `next` alone.

    def rows(self, view: View, plane: Plane) -> Ints:
        """Return the rows that have a member in any of those planes."""
        planes = self.planes(view, plane)
        return planes[0] if len(planes) == 1 else np.concatenate(planes)


class SeatIndex(Index):
    """Follows seated pods. It catches up only when asked, so pods that never ask pay next to nothing."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.concerned: set[str] = set()  # The keys of all the pods that it is about, seated or not.
        self.seated: dict[str, tuple[Pod, Seat]] = {}
        self._stale: set[str] = set()

    def concerns(self, pod: Pod) -> bool:
        return True

    def enter(self, key: str, pod: Pod, seat: Seat) -> None:
        raise NotImplementedError

    def leave(self, key: str, pod: Pod, seat: Seat) -> None:
        raise NotImplementedError

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if not isinstance(pod := new or old, Pod):
            return
        if new and self.concerns(pod):
            self.concerned.add(pod.key)
            self._stale.add(pod.key)
        elif self.concerned and pod.key in self.concerned:
            self.concerned.remove(pod.key)
            self._stale.discard(pod.key)  # At once, or the keys of pods that are gone would pile up.
            self._drop(pod.key)

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        if self.concerned:
            keys = (key, *(old.victims if old else ()), *(new.victims if new else ()))
            self._stale.update(self.concerned.intersection(keys))

    def catch_up(self) -> None:
        while self._stale:
            self._drop(key := self._stale.pop())
            if seat := self.view.seats.get(key):
                self.seated[key] = entry = self.view.pods[key], seat
                self.enter(key, *entry)

    def _drop(self, key: str) -> None:
        if key in self.seated:
            self.leave(key, *self.seated.pop(key))
