"""The volumes that claims can get, and who uses which."""

from collections.abc import Hashable, Iterable

from scheduler.core.view.indexes import FactIndex, Grouped, SeatIndex, Tally, place_of
from scheduler.core.view.view import View
from schemas.fact import Fact
from schemas.pod import Pod
from schemas.seat import Seat
from schemas.storage import StorageCapacity, Volume, volume_signal


class VolumeIndex(FactIndex):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.unclaimed = Grouped[str, Volume]()  # By class.
        self.claimed = Grouped[str, Volume]()  # By claim.
        self.capacities = Grouped[str, StorageCapacity]()  # By class.

    def file(self, fact: Fact, *, present: bool) -> None:
        if isinstance(fact, Volume):
            volumes = self.claimed if fact.claim else self.unclaimed
            volumes.put(fact.claim or fact.storage_class, fact.key, fact if present else None)
        elif isinstance(fact, StorageCapacity):
            self.capacities.put(fact.storage_class, fact.key, fact if present else None)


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
