"""Which pods may be moved: evicted, while a place is held for the pod that their controller makes next."""

from collections.abc import Container, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler.core.fit.screen import screen
from scheduler.core.gangs.index import groups_of
from scheduler.core.gangs.placement_groups import topology_of
from scheduler.core.pending import is_pending
from scheduler.core.victims.candidates import weight_of
from scheduler.core.victims.policy import Eligible, VictimPolicy, longest_runtimes
from scheduler.core.victims.whole_gangs import VictimGroup
from scheduler.core.view.columns import Mask
from scheduler.core.view.indexes import FactIndex, Grouped, SeatIndex, Tally, place_of
from scheduler.core.view.node import Plane
from scheduler.core.view.request import request_fields
from scheduler.core.view.view import View
from schemas import keys
from schemas.errors import InputError
from schemas.fact import Fact
from schemas.gangs.controllers import ReplicaSet, StatefulSet
from schemas.gangs.group import Rule
from schemas.pod import Pod
from schemas.seat import Seat
from schemas.text import digest, go_bool

# A Job also replaces its pod, but counts the eviction as a failure, and may end for it.
_REPLACING = frozenset(
    {
        (ReplicaSet.api, ReplicaSet.family),
        (StatefulSet.api, StatefulSet.family),
        ("v1", "ReplicationController"),
    }
)
_MOST_REQUESTS = 256  # Each is held against all nodes. Pods that make rarer ones stay.


def move_key(pod: Pod) -> str:
    """Name the placeholder that holds room for the pod's replacement."""
    return f"move/{pod.uid}"


def why_unmovable(view: View, pod: Pod) -> str:
    """Say what in the pod itself forbids a move. All that protects a victim does so too."""
    stated = pod.annotations.get(keys.MOVABLE)
    if pod.owner is None:
        return "it has no controller"
    if stated is not None and not go_bool(stated):
        return f"its {keys.MOVABLE} is not true"
    if stated is None and (pod.owner.api_version, pod.owner.kind) not in _REPLACING:
        return f"its {pod.owner.kind} may not replace it (if it does, set {keys.MOVABLE})"
    if not view.policy.serves(pod.scheduler):
        return f"{pod.scheduler} would place its replacement"
    if pod.claims:
        return "no devices can be held for a ResourceClaim that does not exist yet"
    if pod.rules.affinity or pod.rules.anti_affinity or pod.rules.spread:
        return "no place can be held for its required affinity or spread"
    return ""


def asks_for_topology(view: View, pod: Pod) -> bool:
    """Its replacement would have to stay near its workload's other pods, wherever room is held."""
    return topology_of(view, groups_of(view, pod), [pod], Rule()) is not None


def replacement_of(view: View, pod: Pod) -> Pod:
    """Return the pod that its controller would make. It packs, whatever it prefers, to leave room whole."""
    vendors = view.vendors.asked_by(*pod.containers)
    written = keys.WRITTEN_BY_ALLOT.union(*((each.allocated_key, each.to_allocate_key) for each in vendors))
    notes = {key: value for key, value in pod.annotations.items() if key not in written}
    notes[keys.NODE_POLICY] = "binpack"
    if notes.get(keys.CARD_POLICY) in (None, "spread", "least-waste"):
        notes[keys.CARD_POLICY] = "binpack"
    return replace(pod, node="", started=None, initialized=False, assigned=None, annotations=notes)


def lineage_of(pod: Pod) -> str:
    """Return a value that a pod shares with those that can replace it."""
    assert pod.owner
    name = pod.name if pod.owner.kind == StatefulSet.family else ""
    return digest((pod.namespace, pod.owner.uid, name, pod.containers))


class Replacements(FactIndex):
    """The keys of the pending pods that have a controller, by their lineage."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.pending = Grouped[str, Pod]()

    def file(self, fact: Fact, *, present: bool) -> None:
        if isinstance(fact, Pod) and fact.owner and is_pending(fact, self.view.policy):
            self.pending.put(lineage_of(fact), fact.key, fact if present else None)

    def without_seat(self, lineage: str) -> list[Pod]:
        """Return the oldest first."""
        pods = (pod for key, pod in self.pending.of(lineage).items() if key not in self.view.seats)
        return sorted(pods, key=lambda pod: (pod.created, pod.name))


class MovableIndex(SeatIndex):
    """The bound pods that nothing in themselves keeps from moving, by what their replacements request."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.request_of: dict[str, bytes] = {}
        self.tallies: dict[bytes, Tally] = {}

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.node) and pod.deleted is None and not why_unmovable(self.view, pod)

    def enter(self, key: str, pod: Pod, seat: Seat) -> None:
        request = self.request_of[key] = msgspec.msgpack.encode(
            request_fields(replacement_of(self.view, pod))
        )
        if request not in self.tallies:
            self.tallies[request] = Tally()
        self.tallies[request].add(key, place_of(self.view, key))

    def leave(self, key: str, pod: Pod, seat: Seat) -> None:
        request = self.request_of.pop(key)
        self.tallies[request].discard(key)
        if not self.tallies[request].members:
            del self.tallies[request]


class Staying(Container[str]):
    """The pods that one decision does not move. Make it while no pod is out of the draft."""

    def __init__(self, view: View) -> None:
        self._view, self._index = view, view.index(MovableIndex)
        self._index.catch_up()
        self._with_room: set[bytes] = set()
        self.rows_with_others: Mask = np.zeros(len(view.rows), np.bool_)
        self.also: set[str] = set()
        tallies = self._index.tallies
        for request in sorted(tallies, key=lambda each: (-len(tallies[each].members), each))[:_MOST_REQUESTS]:
            if self._fits_somewhere(view.pods[str(next(iter(tallies[request].members)))]):
                self._with_room.add(request)
                self.rows_with_others[tallies[request].next] = True

    def __contains__(self, key: object) -> bool:
        if key in self.also or self._index.request_of.get(str(key)) not in self._with_room:
            return True
        view, pod = self._view, self._view.pods[str(key)]
        if move_key(pod) in view.seats or asks_for_topology(view, pod):
            return True
        # A replica that waits already would take the place that is held.
        return bool(view.index(Replacements).pending.of(lineage_of(pod)))

    def _fits_somewhere(self, pod: Pod) -> bool:
        view = self._view
        try:
            request = view.request(replacement_of(view, pod))
        except InputError:
            return False
        return bool(screen(view, request, Plane.NEXT).any())


class Movable(VictimPolicy):
    """Pods of no higher priority may go, unless they are in a gang."""

    def __init__(self, view: View, priority: int, staying: Staying) -> None:
        self._tiers = [Eligible(weight_of(priority), staying, runtimes=longest_runtimes(view))]

    def tiers(self) -> Sequence[Eligible]:
        return self._tiers

    def protects(self, gang: VictimGroup) -> bool:
        return True
