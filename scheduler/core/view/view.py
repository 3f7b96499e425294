"""A worker's disposable picture of the cluster, kept by following the ledger's journal."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, cast

import msgspec

from scheduler.core.view.claim_request import claim_requests, served_by_classes
from scheduler.core.view.claim_seats import SPANNING
from scheduler.core.view.claims import ClaimBook
from scheduler.core.view.interning import Interner
from scheduler.core.view.node import NodeState, Plane, Planes, add_amounts
from scheduler.core.view.request import PodRequest, read_request, request_fields, served_by_claim
from schemas.decisions import Verdict
from schemas.dra.claims import ResourceClaim
from schemas.dra.devices import DraFact
from schemas.fact import Fact
from schemas.ledger import Change, Entry, Table
from schemas.node import Node
from schemas.pause import Pause
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.resources import Amounts, total
from schemas.seat import Seat, Stage
from schemas.vendors import vendors_of

_F = TypeVar("_F", bound=Fact)
_I = TypeVar("_I", bound="Index")
_T = TypeVar("_T")

_CACHED_ITEMS = 1024
CLAIM_KEYS = f"{ResourceClaim.kind()}/"
_PLANES = [[Planes(now, upcoming) for upcoming in (False, True)] for now in (False, True)]
_decode_verdict = msgspec.json.Decoder(Verdict).decode


class Index:
    """Something derived from the view and kept up to date by it, drafts included. See `View.index`."""

    def __init__(self, view: "View") -> None:
        self.view = view

    def take_in(self) -> None:
        """Learn what the view holds already. Override it where that has a quicker way than one by one."""
        for facts in self.view.fact_tables():
            for fact in facts.values():
                self.fact_changed(None, fact)
        if type(self).seat_changed is not Index.seat_changed:
            for key, seat in self.view.seats.items():
                self.seat_changed(key, None, seat)
        for shape, verdict in self.view.verdicts.items():
            self.verdict_changed(shape, verdict)

    def take_in_facts(self, *kinds: type[Fact]) -> None:
        """It is all that `take_in` needs to do for an index of these kinds alone."""
        for facts in self.view.fact_tables():
            if isinstance(next(iter(facts.values()), None), kinds):
                for fact in facts.values():
                    self.fact_changed(None, fact)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        pass

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        """A pod's fact may come after its seat, or go before it."""

    def seat_committed(self, old: Seat | None, new: Seat | None) -> None:
        """Follows `seat_changed` if the change came from the journal, and not from a draft."""

    def verdict_changed(self, shape: str, new: Verdict | None) -> None:
        pass

    def devices_freed(self, node: str) -> None:
        """A ResourceClaim has given back devices there, which no seat may show."""

    def devices_changed(self, node: str) -> None:
        """What DRA offers there has changed. Without a node, it may have anywhere."""

    def requests_changed(self, keys: Iterable[str]) -> None:
        """These pods ask for more or less than before, since one of their ResourceClaims has changed."""


class RowLog:
    """Remembers which rows changed, so that caches recompute only those."""

    def __init__(self) -> None:
        self.clock = 0
        self._rows: list[int] = []

    def add(self, row: int) -> None:
        if len(self._rows) >= 20_000:
            del self._rows[:10_000]
        self._rows.append(row)
        self.clock += 1

    def add_all(self) -> None:
        self._rows.clear()
        self.clock += 1

    def since(self, clock: int) -> set[int] | None:
        """Return None if the log does not reach back that far."""
        start = len(self._rows) - (self.clock - clock)
        return set(self._rows[start:]) if start >= 0 else None


class View:
    def __init__(self, policy: Policy, epoch: str = "") -> None:
        self.policy, self.epoch = policy, epoch
        self.vendors = vendors_of(policy)
        self.position = 0
        self.seats: dict[str, Seat] = {}
        self.holds: dict[str, Seat] = {}
        self.placeholders: dict[str, Seat] = {}  # The holds that have no pod.
        self.borrowers: dict[str, Seat] = {}
        self.preemptors: dict[str, set[str]] = {}  # victim's key -> keys of the holds that name it
        self.verdicts: dict[str, Verdict] = {}
        self.nodes: dict[str, NodeState] = {}
        self.rows: list[NodeState | None] = [None] * 8
        self.most_cards = 1
        self.any_changes, self.node_changes, self.lock_changes = RowLog(), RowLog(), RowLog()
        self.node_set_version = 0  # Rises when a node comes or goes.
        self.revision = 0  # Rises when the journal changes a fact or a seat.
        self._facts: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self.pods, self.pauses = self.facts(Pod), self.facts(Pause)
        self.claims = ClaimBook(self)
        self._shared_now: dict[str, int] = {}
        self._shared_next: dict[str, int] = {}
        self._free_rows = list(reversed(range(len(self.rows))))
        self._interner, self._is_loading = Interner(), False
        self._indexes: dict[type[Index], Index] = {}
        self._cache: OrderedDict[Hashable, Any] = OrderedDict()

    def facts(self, kind: type[_F]) -> Mapping[str, _F]:
        """Return the facts of a kind by key. Their order is arbitrary, and must not sway a decision."""
        return self._facts[kind.kind()]

    def fact_tables(self) -> list[Mapping[str, Fact]]:
        """Return the facts of every kind."""
        return list(self._facts.values())

    def shared(self, counter: str, plane: Plane) -> int:
        """Return the value of a counter that spans nodes."""
        upcoming = self._shared_next.get(counter, 0)
        return upcoming if plane is Plane.NEXT else max(upcoming, self._shared_now.get(counter, 0))

    def shared_counters(self, *, upcoming: bool) -> Mapping[str, int]:
        """Return those that span nodes, in *next* or in *now*."""
        return self._shared_next if upcoming else self._shared_now

    def holds_room(self, key: str) -> bool:
        """A hold without a node only sets its pod aside, or carries victims."""
        return key in self.holds and bool(self.holds[key].node)

    def planes_of(self, key: str) -> Planes:
        """Say where a pod's seat counts. A victim leaves *next* as soon as a hold names it."""
        seat = self.seats[key]
        return _PLANES[seat.in_now][seat.in_next and key not in self.preemptors]

    def index(self, kind: type[_I]) -> _I:
        """Return an index, building it on first use so that clusters without a feature pay nothing for it."""
        if kind not in self._indexes:
            self._indexes[kind] = kind(self)
            self._indexes[kind].take_in()
        return cast(_I, self._indexes[kind])

    def cached(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Keep something that can be made again, for as long as it is in use."""
        if key in self._cache:
            self._cache.move_to_end(key)
        else:
            self._cache[key] = make()
            if len(self._cache) > _CACHED_ITEMS:
                self._cache.popitem(last=False)
        return cast(_T, self._cache[key])

    def request(self, pod: Pod) -> PodRequest:
        key = msgspec.msgpack.encode(request_fields(pod))
        if pod.claims or self.claims.classes:
            return self._request_with_claims(pod, key)
        return self.cached(key, lambda: read_request(pod, self.policy, self.vendors))

    def _request_with_claims(self, pod: Pod, fields: bytes) -> PodRequest:
        claims, served = claim_requests(self.claims, pod), served_by_classes(self.claims, pod)
        request = self.cached((fields, claims), lambda: read_request(pod, self.policy, self.vendors, claims))
        if not served or pod.scheduler in self.policy.extender_scheduler_name:
            return request
        has_plugins = any(self._is_listed(resource) for resource, _ in served)

        def with_extended_claim() -> PodRequest:
            other = served_by_claim(pod, request, dict(served), self.policy, self.vendors)
            return replace(request, otherwise=other) if has_plugins or other is None else other

        return self.cached((request, served, has_plugins), with_extended_claim)

    def _is_listed(self, resource: str) -> bool:
        nodes = self.facts(Node).values()
        key = ("listed", resource, self.node_changes.clock)
        return self.cached(key, lambda: any(node.allocatable.get(resource) for node in nodes))

    @contextmanager
    def loading(self) -> Iterator[None]:
        """For a new view, which nobody reads meanwhile. Seats are added up at the end, node by node."""
        self._is_loading = True
        with self._interner.sharing_seats():
            yield
        self._is_loading = False
        for state in self.nodes.values():
            staying = []
            for key, seat in state.seats.items():
                if seat.stage is Stage.BOUND and key not in self.preemptors:
                    staying.append(seat)
                else:
                    self._count(key, seat, 1)
            amounts, shared = total(*(s.amounts for s in staying)), total(*(s.shared for s in staying))
            together = Seat(stage=Stage.BOUND, node=state.name, amounts=amounts, shared=shared)
            self._count_in(Planes(now=True, next=True), together, 1)

    def follow(self, entry: Entry) -> None:
        for change in entry.changes:
            self.apply(change)
        self.position = entry.position

    def apply(self, change: Change) -> None:
        table, key, body = change.table, change.key, None if change.removes else change.body
        if table is Table.FACT:
            self.revision += 1
            self.set_fact(key, self._interner.fact(key, body) if body else None)
        elif table is Table.BOOKING:
            self.revision += 1
            old = self.seats.get(key)
            self.set_seat(key, self._interner.seat(body, self.pods.get(key)) if body else None)
            for index in self._indexes.values():
                index.seat_committed(old, self.seats.get(key))
        elif table is Table.VERDICT:
            verdict = _decode_verdict(body) if body else None
            _put(self.verdicts, key, verdict)
            for index in self._indexes.values():
                index.verdict_changed(key, verdict)

    def set_fact(self, key: str, fact: Fact | None) -> None:
        old = _put(self._facts[key.partition("/")[0]], key, fact)
        if isinstance(node := fact or old, Node):
            state = self._node_state(node.name)
            self.lock_changes.add(state.row)
            if state.set_fact(node.uid, node if fact else None, self.vendors):
                self.cards_changed(state)
        for index in self._indexes.values():
            index.fact_changed(old, fact)
        if _bears_on(self.claims, fact) or _bears_on(self.claims, old):
            self.claims.fact_changed(old, fact)

    def cards_changed(self, state: NodeState) -> None:
        self.most_cards = max([self.most_cards, *(len(each.cards) for each in state.devices.values())])
        self.node_changes.add(state.row)
        self._changed(state)

    def change_all_nodes(self) -> None:
        self.node_changes.add_all()
        self.any_changes.add_all()

    def devices_freed(self, node: str) -> None:
        for index in self._indexes.values():
            index.devices_freed(node)

    def devices_changed(self, node: str) -> None:
        for index in self._indexes.values():
            index.devices_changed(node)

    def requests_changed(self, keys: Collection[str]) -> None:
        for index in self._indexes.values():
            index.requests_changed(keys)

    def count_without_seat(self, node: str, now: Amounts, upcoming: Amounts, sign: int) -> None:
        if node == SPANNING:
            add_amounts(self._shared_now, now, sign)
            add_amounts(self._shared_next, upcoming, sign)
        elif state := self.nodes.get(node):
            add_amounts(state.now, now, sign)
            add_amounts(state.next, upcoming, sign)
            self.any_changes.add(state.row)

    def set_seat(self, key: str, seat: Seat | None) -> None:
        if key.startswith(CLAIM_KEYS):
            self.claims.set_booking(key, seat)
            return
        old = self.seats.get(key)
        if seat and self.claims.states:
            seat = self.claims.completed(key, seat)
        if old:
            self._unseat(key, old)
        if seat:
            for victim in seat.victims:
                self._set_preemptors(victim, self.preemptors.get(victim, set()) | {key})
            state = self._node_state(seat.node)
            self.seats[key] = state.seats[key] = seat
            if seat.stage is Stage.HELD:
                self.holds[key] = seat
                if seat.expires:
                    self.placeholders[key] = seat
            if seat.lender:
                self.borrowers[key] = seat
            self._count(key, seat, 1)
            self._changed(state)
        if old and not (seat and seat.node == old.node):
            self._changed(self.nodes[old.node])
        if self.claims.states or (seat and seat.claims):
            self.claims.seat_changed(key, old, seat)
        for index in self._indexes.values():
            index.seat_changed(key, old, seat)

    def _unseat(self, key: str, old: Seat) -> None:
        self._count(key, old, -1)
        del self.seats[key], self.nodes[old.node].seats[key]
        self.holds.pop(key, None)
        if old.expires:
            del self.placeholders[key]
        if old.lender:
            del self.borrowers[key]
        for victim in old.victims:
            self._set_preemptors(victim, self.preemptors.get(victim, set()) - {key})

    def _set_preemptors(self, victim: str, holds: set[str]) -> None:
        if seat := self.seats.get(victim):
            self._count(victim, seat, -1)
        _put(self.preemptors, victim, holds or None)
        if seat:
            self._count(victim, seat, 1)
            self._changed(self.nodes[seat.node])

    def _count(self, key: str, seat: Seat, sign: int) -> None:
        if not self._is_loading:
            self._count_in(self.planes_of(key), seat, sign)

    def _count_in(self, planes: Planes, seat: Seat, sign: int) -> None:
        self.nodes[seat.node].count(seat, sign, planes)
        if seat.shared and planes.now:
            add_amounts(self._shared_now, seat.shared, sign)
        if seat.shared and planes.next:
            add_amounts(self._shared_next, seat.shared, sign)

    def _node_state(self, name: str) -> NodeState:
        if name not in self.nodes:
            if not self._free_rows:
                size = len(self.rows)
                self.rows += [None] * (size // 4 + 8)
                self._free_rows = list(reversed(range(size, len(self.rows))))
            row = self._free_rows.pop()
            self.nodes[name] = self.rows[row] = NodeState(name, row)
            self.claims.furnish(self.nodes[name])
            self.node_set_version += 1
        return self.nodes[name]

    def _changed(self, state: NodeState) -> None:
        self.any_changes.add(state.row)
        if state.node is None and not state.seats:
            del self.nodes[state.name]
            self.rows[state.row] = None
            self._free_rows.append(state.row)
            self.node_set_version += 1


def _bears_on(book: ClaimBook, fact: Fact | None) -> bool:
    return (
        bool(fact.claims or fact.uid in book.by_user) if isinstance(fact, Pod) else isinstance(fact, DraFact)
    )


def _put(table: dict[str, _T], key: str, value: _T | None) -> _T | None:
    """Set or remove an entry, and return the old one."""
    old = table.pop(key, None)
    if value is not None:
        table[key] = value
    return old
