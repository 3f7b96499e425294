"""The volumes that claims can get, and who uses which."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

from scheduler.core.view.indexes import SeatIndex, Tally, place_of
from scheduler.core.view.view import Index, View
from schemas.fact import Fact
from schemas.pod import Pod
from schemas.seat import Seat
from schemas.storage import StorageCapacity, Volume, volume_signal

_F = TypeVar("_F", bound=Fact)

Shelf = dict[str, dict[str, _F]]  # Facts by some name, then by UID.


def shelve(shelf: Shelf[_F], name: str, fact: _F, *, present: bool) -> None:
    if present:
        shelf.setdefault(name, {})[fact.uid] = fact
    else:
        del shelf[name][fact.uid]
        if not shelf[name]:
            del shelf[name]


class VolumeIndex(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.unclaimed: Shelf[Volume] = {}  # By class.
        self.claimed: Shelf[Volume] = {}  # By claim.
        self.capacities: Shelf[StorageCapacity] = {}  # By class.

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        for fact, present in ((old, False), (new, True)):
            if isinstance(fact, Volume):
                shelf = self.claimed if fact.claim else self.unclaimed
                shelve(shelf, fact.claim or fact.storage_class, fact, present=present)
            elif isinstance(fact, StorageCapacity):
                shelve(self.capacities, fact.storage_class, fact, present=present)


class VolumeUsers(SeatIndex):
    """The seated pods by the path of each claim, by each `Disk`, and by the signal of each chosen volume."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._tallies: dict[Hashable, Tally] = {}

    def of(self, used: Hashable) -> Tally | None:
        self.catch_up()
        return self._tallies.get(used)

    def concerns(self, pod: Pod) -> bool:
        return pod.rules.mounts is not None

    def enter(self, key: str, pod: Pod, seat: Seat) -> None:
        for used in _used(pod, seat):
            if used not in self._tallies:
                self._tallies[used] = Tally()
            self._tallies[used].add(key, place_of(self.view, key))

    def leave(self, key: str, pod: Pod, seat: Seat) -> None:
        for used in _used(pod, seat):
            self._tallies[used].discard(key)
            if not self._tallies[used].members:
                del self._tallies[used]


def chosen_signals(seat: Seat) -> list[str]:
    return [volume_signal(choice.volume) for choice in seat.volumes if choice.volume]


def _used(pod: Pod, seat: Seat) -> Iterable[Hashable]:
    assert pod.rules.mounts
    return {*pod.rules.mounts.claims, *pod.rules.mounts.disks, *chosen_signals(seat)}
