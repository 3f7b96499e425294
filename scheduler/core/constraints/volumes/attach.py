"""What pods cannot share, how many volumes a node attaches, and whether it has their drivers."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

from scheduler.core.constraints.base import Blocks, Constraint, RowRule, Situation
from scheduler.core.constraints.domains import mask_of
from scheduler.core.constraints.volumes.index import VolumeUsers
from scheduler.core.reasons import Cause, crowded
from scheduler.core.view import signals
from scheduler.core.view.columns import UNLIMITED, Ints, Mask, column
from scheduler.core.view.indexes import FactIndex, Grouped, find, place_of
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.view import RowLog, View
from schemas.fact import Fact
from schemas.node import Node
from schemas.pod import Pod
from schemas.seat import Seat
from schemas.storage import (
    Attachment,
    Disk,
    Driver,
    Handle,
    Mounts,
    NodeDrivers,
    StorageClass,
    Volume,
    VolumeClaim,
    claim_signal,
    volume_signal,
)
from schemas.text import quoted

_F = TypeVar("_F", bound=Fact)
_Finder = Callable[[type[Any], str], Any]


def _mounts_signal(node: str) -> str:
    return f"mounts-on/{node}"


class ExclusiveMounts(RowRule):
    """Inline disks that pods of one node cannot share, and claims that no two pods can."""

    def __init__(self, situation: Situation, disks: tuple[Disk, ...], claims: list[VolumeClaim]) -> None:
        super().__init__(situation)
        self._disks, self._claims = disks, claims

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        if (mounts := situation.pod.rules.mounts) is None:
            return None
        claims = (find(situation.view, VolumeClaim, path) for path in mounts.claims)
        single = [claim for claim in claims if claim and "ReadWriteOncePod" in claim.access_modes]
        return cls(situation, mounts.disks, single) if single or mounts.disks else None

    @staticmethod
    def seat_signals(pod: Pod, seat: Seat) -> Iterable[str]:
        return (_mounts_signal(seat.node),) if pod.rules.mounts else ()

    def judge(self) -> Blocks:
        view, users = self.view, self.view.index(VolumeUsers)
        for claim in self._claims:
            if (tally := users.of(claim.path)) and len(tally.rows(view, self.plane)):
                text = (
                    f"node(s) could not mount a ReadWriteOncePod claim that another pod uses ({claim.name})"
                )
                yield Cause(text, evictable=True, wakes=(claim_signal(claim.path),)), ~mask_of(view, ())
        for disk in self._disks:
            cause = crowded(f"node(s) had no available disk (another pod there uses {quoted(disk.name)})")
            for shareable in (False,) if disk.shareable else (False, True):
                if tally := users.of(Disk(name=disk.name, shareable=shareable)):
                    yield cause, mask_of(view, tally.rows(view, self.plane))

    def guards(self, seat: Seat) -> Iterable[str]:
        on_node = (_mounts_signal(seat.node),) if self._disks else ()
        return (*on_node, *(claim_signal(claim.path) for claim in self._claims))


def _handles(mounts: Mounts, look_up: _Finder) -> Iterator[Handle]:
    yield from mounts.handles
    for path in mounts.claims:
        if claim := look_up(VolumeClaim, path):
            if volume := claim.volume and look_up(Volume, claim.volume):
                yield from filter(None, [volume.handle])
            elif kind := look_up(StorageClass, claim.storage_class):
                yield kind.driver, f"to come for {path}"


class _Volumes(NamedTuple):
    now: set[Handle]  # Those of a node's pods, in each plane.
    next: set[Handle]
    attached: set[Handle]


class _Attached(FactIndex):
    """The volumes of each node, worked out on demand and again when a fact they came from changes."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._changes = RowLog()
        self._volumes: dict[str, _Volumes] = {}
        self._readers: dict[tuple[type[Fact], str], set[str]] = {}  # fact -> names of nodes
        self._attachments = Grouped[str, Attachment]()  # By node.

    def volumes(self, state: NodeState) -> _Volumes:
        if state.name not in self._volumes:
            self._volumes[state.name] = self._work_out(state)
        return self._volumes[state.name]

    def free(self, driver: str, *, upcoming: bool) -> Ints:
        """Return how many more volumes the driver can attach to each row."""

        def fill(state: NodeState, node: Node) -> int:
            limit = _limits_of(self.view, node.name).get(driver)
            if limit is None:
                return UNLIMITED
            volumes = self.volumes(state)
            # An attachment that no pod uses is on its way out. In `next` it would call for more victims.
            counted = volumes.next if upcoming else volumes.now | volumes.attached
            return limit - _count(counted, driver)

        return column(self.view, (self, driver, upcoming), self._changes, fill, blank=UNLIMITED)

    def lacking(self, driver: str) -> Mask:
        """Return the rows on which the driver is not installed."""

        def fill(state: NodeState, node: Node) -> int:
            drivers = find(self.view, NodeDrivers, node.name)
            return drivers.installed.count(driver) if drivers else 0

        missing: Mask = column(self.view, (self, driver), self._changes, fill, blank=0) == 0
        return missing

    def file(self, fact: Fact, *, present: bool) -> None:
        if isinstance(fact, Pod):
            if fact.rules.mounts and (seat := self.view.seats.get(fact.key)):
                self._outdate(seat.node)
        elif isinstance(fact, (Node, NodeDrivers)):
            self._outdate(fact.name)
        elif isinstance(fact, Attachment):
            self._attachments.put(fact.node, fact.key, fact if present else None)
            self._outdate(fact.node)
        else:
            for name in self._readers.pop((type(fact), fact.path), ()):
                self._outdate(name)

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        pod = self.view.pods.get(key)
        for seat in filter(None, (old, new)):
            if pod and pod.rules.mounts:
                self._outdate(seat.node)
            for victim in filter(None, map(self.view.seats.get, seat.victims)):
                self._outdate(victim.node)

    def _outdate(self, name: str) -> None:
        self._volumes.pop(name, None)
        if state := self.view.nodes.get(name):
            self._changes.add(state.row)

    def _work_out(self, state: NodeState) -> _Volumes:
        view = self.view

        def look_up(kind: type[_F], path: str) -> _F | None:
            self._readers.setdefault((kind, path), set()).add(state.name)
            return find(view, kind, path)

        volumes = _Volumes(set(), set(), set())
        for key in state.seats:
            if (pod := view.pods.get(key)) and pod.rules.mounts:
                handles, place = list(_handles(pod.rules.mounts, look_up)), place_of(view, key)
                volumes.now.update(handles if place.now else ())
                volumes.next.update(handles if place.next else ())
        for attachment in self._attachments.of(state.name).values():
            if (volume := look_up(Volume, attachment.volume)) and volume.handle:
                volumes.attached.add((attachment.driver, volume.handle[1]))
        return volumes


def _count(handles: Iterable[Handle], driver: str) -> int:
    return len([name for name, _ in handles if name == driver])


def _limits_of(view: View, node: str) -> dict[str, int]:
    drivers = find(view, NodeDrivers, node)
    return drivers.limits if drivers else {}


class InstalledDrivers(RowRule):
    """A CSIDriver with `preventPodSchedulingIfMissing` keeps its volumes' pods off nodes that lack it."""

    def __init__(self, situation: Situation, drivers: list[str]) -> None:
        super().__init__(situation)
        self._drivers = drivers

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        view, mounts = situation.view, situation.pod.rules.mounts
        if mounts is None:
            return None
        needed = {driver.name for driver in view.facts(Driver).values() if driver.must_be_on_node}
        if needed:
            needed &= {driver for driver, _ in _handles(mounts, partial(find, view))}
        return cls(situation, sorted(needed)) if needed else None

    def judge(self) -> Blocks:
        wakes = (NodeDrivers.kind(), Driver.kind())
        for driver in self._drivers:
            cause = Cause(f"node(s) did not have the CSI driver {driver} installed", wakes=wakes)
            yield cause, self.view.index(_Attached).lacking(driver)


class AttachLimits(Constraint):
    def __init__(self, situation: Situation, mounts: Mounts, handles: set[Handle]) -> None:
        view = self._view = situation.view
        self._handles, self._attached = handles, view.index(_Attached)
        self._counts = Counter(driver for driver, _ in sorted(handles))
        self._plane = situation.plane
        volumes = (claim.volume for path in mounts.claims if (claim := find(view, VolumeClaim, path)))
        kinds = (kind.kind() for kind in (NodeDrivers, Attachment, StorageClass))
        self._wakes = (signals.ROOM, *kinds, *map(claim_signal, mounts.claims), *map(volume_signal, volumes))

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        view, mounts = situation.view, situation.pod.rules.mounts
        if mounts is None or not view.facts(NodeDrivers):
            return None
        handles = set(_handles(mounts, partial(find, view)))
        return cls(situation, mounts, handles) if handles else None

    def blocks(self) -> Blocks:
        view = self._view
        for driver, count in self._counts.items():
            # Only where room is short does it matter that some of the pod's volumes may be there already.
            short = (self._attached.free(driver, upcoming=upcoming) < count for upcoming in self._planes)
            states = (view.rows[row] for row in {row for rows in short for row in rows.nonzero()[0].tolist()})
            full = [state.row for state in states if state and state.node and self._exceeds(state, driver)]
            yield self._cause(driver), mask_of(view, full)

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        return next((self._cause(driver) for driver in self._counts if self._exceeds(state, driver)), None)

    def guards(self, seat: Seat) -> Iterable[str]:
        limited = _limits_of(self._view, seat.node).keys() & self._counts.keys()
        return (_mounts_signal(seat.node),) if limited else ()

    @property
    def _planes(self) -> tuple[bool, ...]:
        """For each plane that can keep the pod out, whether it is `next`."""
        if self._plane is Plane.NEXT:
            return (True,)
        return (False, True) if self._view.holds else (False,)

    def _exceeds(self, state: NodeState, driver: str) -> bool:
        volumes = self._attached.volumes(state)
        for upcoming in self._planes:
            # As with kube-scheduler, a leftover attachment of the pod's own volume does not stand for it.
            missing = self._handles - (volumes.next if upcoming else volumes.now)
            new = _count(missing, driver)
            if new and new > self._attached.free(driver, upcoming=upcoming)[state.row]:
                return True
        return False

    def _cause(self, driver: str) -> Cause:
        return Cause(f"node(s) exceed max volume count ({driver})", evictable=True, wakes=self._wakes)
