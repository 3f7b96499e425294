"""What indexes are made of: values grouped by a key, facts by name, and the places of seated pods."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np

from scheduler.core.view.columns import Ints
from scheduler.core.view.node import Plane
from scheduler.core.view.view import Index, View
from schemas.fact import Fact, sortable
from schemas.node import Node
from schemas.pod import Pod
from schemas.seat import Seat

_F = TypeVar("_F", bound=Fact)
_G = TypeVar("_G", bound=Hashable)
_V = TypeVar("_V")


def drained(items: set[_V]) -> Iterator[_V]:
    """Take out every item, also those that are added meanwhile."""
    while items:
        yield items.pop()
    items.clear()  # Or a set that was once large keeps its table, which each later `pop` searches.


class Grouped(Generic[_G, _V]):
    """Values by a group, and within it by the key of the fact that they come from."""

    def __init__(self) -> None:
        self._groups: dict[_G, dict[str, _V]] = {}

    def __iter__(self) -> Iterator[_G]:
        return iter(self._groups)

    def of(self, group: _G) -> Mapping[str, _V]:
        return self._groups.get(group, {})

    def put(self, group: _G, key: str, value: _V | None) -> None:
        """None removes the entry, and its group with the last."""
        if value is not None:
            self._groups.setdefault(group, {})[key] = value
        elif group in self._groups:
            self._groups[group].pop(key, None)
            if not self._groups[group]:
                del self._groups[group]


class FactIndex(Index):
    """Follows facts as if each change were a removal and an addition."""

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if old:
            self.file(old, present=False)
        if new:
            self.file(new, present=True)

    def file(self, fact: Fact, *, present: bool) -> None:
        raise NotImplementedError


class _Names(FactIndex):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.namesakes = Grouped[tuple[type[Fact], str], Fact]()

    def file(self, fact: Fact, *, present: bool) -> None:
        if not isinstance(fact, (Pod, Node)):
            self.namesakes.put((type(fact), fact.path), fact.key, fact if present else None)


def find(view: View, kind: type[_F], path: str) -> _F | None:
    """Return the fact at NAME or NAMESPACE/NAME, of any kind but pods and nodes."""
    namesakes = view.index(_Names).namesakes.of((kind, path)).values()
    # A recreated object can be seen before its namesake's deletion.
    return cast("_F | None", max(namesakes, key=lambda fact: sortable(fact.version), default=None))


class Place(NamedTuple):
    row: int
    now: bool
    next: bool


def place_of(view: View, key: str) -> Place:
    return Place(view.nodes[view.seats[key].node].row, *view.planes_of(key))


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
        for key in drained(self._stale):
            self._drop(key)
            if seat := self.view.seats.get(key):
                self.seated[key] = entry = self.view.pods[key], seat
                self.enter(key, *entry)

    def _drop(self, key: str) -> None:
        if key in self.seated:
            self.leave(key, *self.seated.pop(key))
