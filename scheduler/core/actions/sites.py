"""The domains of a tree in which a placement group is tried, the best first.

Counts only order the domains and leave out the hopeless ones. Placing the members is what judges one.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.core.constraints.pods.index import selects
from scheduler.core.fit.room import Room
from scheduler.core.gangs.placement_groups import GangTopology, PlacementGroup
from scheduler.core.scoring.least_waste.cost import lasting_requests
from scheduler.core.trees.tree import HOSTNAME, Level
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.seat import Seat

_MOST_KINDS = 8  # Members with rarer requests are taken to fit anywhere.


class Kind(NamedTuple):
    """Members that make the same request."""

    request: PodRequest
    one_per_node: bool


class Demand:
    """What the waiting members of one group ask for."""

    def __init__(self, view: View, pods: Sequence[Pod], needed: int, wanted: int, together: int) -> None:
        self.pods, self.needed = pods, needed
        self.wanted = max(wanted, len(pods))  # With those that will want to join later.
        self.together = together  # How many the first member's innermost group has yet to place.
        self.kinds: dict[str, Kind] = {}
        for pod in pods:
            with suppress(InputError):
                self.kinds[pod.key] = Kind(view.request(pod), _is_one_per_node(view, pod))
        counts = Counter(self.kinds.values())
        by_weight = sorted(counts, key=lambda kind: (-counts[kind] * cards_of(kind.request), -counts[kind]))
        self.counted = {kind: counts[kind] for kind in by_weight[:_MOST_KINDS]}
        self.uncounted = len(self.kinds) - sum(self.counted.values())
        self.main = by_weight[0] if by_weight else None
        if self.main:
            self.counted[self.main] += self.wanted - len(pods)


class _Supply:
    """One room, as the members of one demand could use it."""

    def __init__(self, room: Room, demand: Demand, allowed: Mask) -> None:
        self._demand, self._copies = demand, {}
        for kind in demand.counted:
            copies = room.copies_everywhere(kind.request) * allowed
            self._copies[kind] = np.minimum(copies, 1) if kind.one_per_node else copies
        self.of_main: Ints = self._copies[demand.main] if demand.main else allowed.astype(np.int64)

    def members(self, level: Level) -> Ints:
        """Return how many members each of the level's domains could take."""
        members = np.full(len(level.domains), self._demand.uncounted)
        for kind, count in self._demand.counted.items():
            members += np.minimum(level.sums(self._copies[kind]), count)
        return members


@dataclass(frozen=True, eq=False)
class Site:
    """One domain, for one group. With the number 0 it has no nodes."""

    search: "SiteSearch"
    height: int
    number: int
    stage: int = 0  # Which of the action's rooms is the first to suffice.
    is_held: bool = False  # Victims have been chosen there already.

    @cached_property
    def nodes(self) -> Mask:
        level = self.search.group.tree.levels[self.height]
        nodes: Mask = (level.of_row == self.number) & self.search.allowed
        return nodes if self.number else np.zeros_like(nodes)

    @property
    def is_told(self) -> bool:
        """Say whether it is the widest and roomiest, which is what users hear about."""
        return self.nodes.tobytes() == self.search.best.nodes.tobytes()


class Surroundings(NamedTuple):
    """What a search depends on besides the group."""

    topology: GangTopology
    rooms: Callable[[], Iterator[Room]]  # The free room, and then ever more that the action could make.
    old_holds: Mapping[str, Seat]
    is_spent: Callable[[], bool]  # Once it says so, only the roomiest domain of each level is left to try.
    entrances: Mask | None  # A domain without any of these nodes cannot take a first member.
    within: Mask | None = None
    beside: int | None = None  # The row of the member that was placed last.
    members_left: int = 0  # Of the whole unit, which had best stay near.


class _Option(NamedTuple):
    height: int
    number: int


class _Demerits(NamedTuple):
    """By domain. The fields are in the order in which they count, and the least wins."""

    left_out: Ints  # Members for which it has no free room.
    span: Ints  # The height of the lowest domain that has both it and the seated neighbour.
    height: Ints
    holds_elsewhere: Ints
    distance: Ints
    left_out_nearby: Ints  # The unit's other members, for which its parent has no room.
    room: Ints
    number: Ints


class SiteSearch:
    """It reads the draft whenever it is resumed, so that must be as it was at the start."""

    def __init__(self, view: View, group: PlacementGroup, demand: Demand, around: Surroundings) -> None:
        self.group, self.demand = group, demand
        self._view, self._around = view, around
        self._levels = group.tree.levels[: group.highest + 1]
        self.allowed = np.ones(len(view.rows), np.bool_) if around.within is None else around.within
        self._beside = around.beside
        self._holds = [around.old_holds[pod.key] for pod in demand.pods if pod.key in around.old_holds]
        self.joined: int | None = None  # The required domain, if members are in it already.
        self._anchors = self._join(around.topology.seated(group))
        self._free = _Supply(next(around.rooms()), demand, self.allowed)
        self.free_copies = self._free.of_main

    def __iter__(self) -> Iterator[Site]:
        tried: set[bytes] = set()  # A domain with a single child is the same nodes twice.
        for site in self._sites():
            if (nodes := site.nodes.tobytes()) not in tried:
                tried.add(nodes)
                yield site

    @cached_property
    def best(self) -> Site:
        if self.joined is not None:
            return Site(self, self.group.highest, self.joined)
        level = self._levels[-1]
        rooms = list(self._around.rooms())
        most = _Supply(rooms[-1], self.demand, self.allowed) if len(rooms) > 1 else self._free
        size = level.sums(self.allowed.astype(np.int64))
        members = np.where(size, most.members(level), -1)
        order = np.lexsort((-size, -level.sums(self.free_copies), -members))
        return Site(self, self.group.highest, int(order[0]))

    @property
    def is_short(self) -> bool:
        """Say whether, by the counts, no domain has enough free room."""
        return bool(self._free.members(self._levels[-1]).max() < self.demand.needed)

    def _sites(self) -> Iterator[Site]:
        best = self.best  # While the draft is as it was.
        yield from self._held()
        stage = 0
        for stage, room in enumerate(self._around.rooms()):
            supply = _Supply(room, self.demand, self.allowed) if stage else self._free
            members = [supply.members(level) for level in self._levels]
            for height, number in self._ordered(members, is_free=not stage):
                if self._around.is_spent():
                    break
                yield Site(self, height, number, stage)
        if self._around.is_spent():
            for height, level in enumerate(self._levels):
                number = int(level.sums(supply.of_main).argmax())
                if number and members[height][number] >= self.demand.needed:
                    yield Site(self, height, number, stage)
        yield Site(self, best.height, best.number, stage)

    def _join(self, seated: Sequence[str]) -> Ints:
        """Keep to the required domain that has most of the seated members, and return their rows there."""
        topology, level = self._around.topology, self._levels[-1]
        rows = topology.rows_of(seated)
        if not seated:
            return rows
        self.joined = int(level.counts(rows).argmax()) if self.group.is_hard else 1
        inside: Mask = (level.of_row == self.joined) & (level.of_row != 0)
        self.allowed = self.allowed & inside
        # The member with the next lower index, or else the first.
        first = topology.indexes[self.demand.pods[0].key]
        neighbours = [(key, row) for key, row in zip(seated, rows.tolist(), strict=True) if inside[row]]
        lower = [row for key, row in neighbours if topology.indexes[key] < first]
        self._beside = lower[-1] if lower else next((row for _, row in neighbours), None)
        return rows[inside[rows]]

    def _rows_of(self, nodes: Iterable[str]) -> Ints:
        known = self._view.nodes
        rows = np.array([known[node].row for node in nodes if node and node in known], np.int64)
        return rows[self.allowed[rows]]

    def _held(self) -> Iterator[Site]:
        """Victims would go in vain if their unit did not stay where it has chosen them."""
        # After a loss of the ledger, only the pods' nominated nodes tell where that is.
        nominated = [hold.node for hold in self._holds if hold.nominates]
        rows = self._rows_of(nominated or (pod.nominated for pod in self.demand.pods))
        height = self.group.tree.lowest_shared(rows) if len(rows) else len(self._levels)
        if height < len(self._levels):
            yield Site(self, height, int(self._levels[height].of_row[rows[0]]), is_held=True)

    def _ordered(self, members: Sequence[Ints], *, is_free: bool) -> Iterator[_Option]:
        """Yield the domains that could take enough members."""
        demand, held = self.demand, self._rows_of(hold.node for hold in self._holds)
        # Where room must be made, the least counts. Otherwise it had best suffice for later members too.
        enough = demand.needed
        if is_free:
            enough = demand.wanted if self.joined is None else max(enough, demand.together)
        entrances = self.allowed if self._around.entrances is None else self.allowed & self._around.entrances
        by_level = []
        for height, level in enumerate(self._levels):
            fits = (members[height] >= demand.needed) & (level.counts(np.flatnonzero(entrances)) > 0)
            if len(self._anchors):
                fits &= level.counts(self._anchors) > 0
            heights, distances = np.full(len(fits), height), self._distances(height)
            demerits = _Demerits(
                left_out=enough - np.minimum(self._free.members(level), enough),
                span=heights + distances if len(self._anchors) else heights,
                height=heights,
                holds_elsewhere=len(held) - level.counts(held),
                distance=distances,
                left_out_nearby=self._around.members_left - self._room_around(height),
                room=level.sums(self.free_copies),
                number=np.arange(len(fits)),
            )
            by_level.append(np.array(demerits)[:, fits])
        table = np.concatenate(by_level, axis=1)
        ordered = _Demerits(*table[:, np.lexsort(table[::-1])])
        return map(_Option, ordered.height.tolist(), ordered.number.tolist())

    def _distances(self, height: int) -> Ints:
        """Return how many levels lie between each domain and the one that it shares with the neighbour."""
        level = self._levels[height]
        distances = np.zeros(len(level.domains), np.int64)
        for wider in self.group.tree.levels[height:] if self._beside is not None else ():
            distances += level.numbers_in(wider) != wider.of_row[self._beside]
        return distances

    def _room_around(self, height: int) -> Ints:
        """Return how many of the unit's other members could be in each domain's parent."""
        level, parent = self._levels[height], self.group.tree.levels[min(height + 1, self.group.tree.top)]
        return np.minimum(parent.sums(self.free_copies), self._around.members_left)[level.numbers_in(parent)]


def cards_of(request: PodRequest) -> int:
    return sum(ask.share.count for ask in lasting_requests(request))


def _is_one_per_node(view: View, pod: Pod) -> bool:
    apart = (term.pods for term in pod.rules.anti_affinity if term.topology_key == HOSTNAME)
    return bool(pod.ports) or any(selects(view, pods, pod) for pods in apart)
