"""Gets reservations bound: at once where there is no lock, and one at a time through a node's lock."""

from collections.abc import Iterable, Iterator

from scheduler.core.filters import affinity_cause, cordon_cause, in_pool, taint_cause
from scheduler.core.view import View
from scheduler.dispatch.errand import Errand, Want
from scheduler.dispatch.volumes import awaits_volumes
from schemas.gangs.quorum import start_annotation
from schemas.ledger import Table
from schemas.lock import Lock, Ticket
from schemas.node import Node
from schemas.orders import Bind, Unlock, Void, ticket_for
from schemas.pod import Pod
from schemas.seat import Mark, Seat, Stage

# The longest that a node's next order waits for a pod that two plugins must serve.
_SECOND_PLUGIN_SECONDS = 5


def locks_by_vendor(view: View, seat: Seat) -> dict[str, str]:
    return {g.vendor: key for g in seat.grants if (key := view.vendors[g.vendor].lock_for(g))}


def needs_lock(view: View, seat: Seat) -> bool:
    return any(view.vendors[grant.vendor].lock_for(grant) for grant in seat.grants)


def bind_order(view: View, pod: Pod, seat: Seat, node: Node) -> Bind:
    annotations = start_annotation(seat.quorum, seat.at)
    for name in dict.fromkeys(grant.vendor for grant in seat.grants):
        grants = [grant for grant in seat.grants if grant.vendor == name]
        annotations |= view.vendors[name].write_grants(pod, grants, node, seat.at)
    return Bind(
        ticket=ticket_for(pod, seat.order, seat.version),
        epoch=view.epoch,
        node=seat.node,
        why=seat.why,
        locks=tuple(sorted(set(locks_by_vendor(view, seat).values()))),
        mark=Mark(order=seat.order, uid=pod.uid, node=seat.node, grants=seat.grants) if seat.grants else None,
        annotations=annotations,
        quorum=seat.quorum,
    )


def _bind(view: View, key: str, node: Node, occasion: str = "", delay: float = 0) -> Want:
    pod, seat = view.pods[key], view.seats[key]
    return Want(f"bind {seat.order} {occasion}", lambda: bind_order(view, pod, seat, node), delay)


def _void(ticket: Ticket, node: str, message: str, *, avoid_node: bool = False, delay: float = 0) -> Want:
    order = Void(ticket=ticket, node=node, message=message, avoid_node=avoid_node)
    return Want(f"void {ticket.order}", lambda: order, delay)


def _void_seat(view: View, key: str, message: str, *, avoid_node: bool = False) -> Want:
    seat = view.seats[key]
    return _void(
        ticket_for(view.pods[key], seat.order, seat.version), seat.node, message, avoid_node=avoid_node
    )


def _harmful_change(view: View, key: str, node: Node) -> str:
    """Say why the node no longer takes a pod that has waited for its turn, if it does not."""
    rules, racks = view.pods[key].rules.node, view.nodes[node.name].racks
    if cordon_cause(node, rules) or taint_cause(node, rules) or affinity_cause(node, rules):
        return f"node {node.name} was cordoned, tainted or relabelled before the pod was bound"
    for grant in view.seats[key].grants:
        rack = racks.get(grant.vendor)
        cards = rack.cards if rack and not rack.problem else ()
        if not any(card.id == grant.card and card.healthy and not card.cordoned for card in cards):
            return f"card {grant.card} of node {node.name} became unusable before the pod was bound"
    return ""


class Reservations(Errand):
    """For each pod: binds it if it needs no lock, and voids an order that must not land."""

    def noticed(self, table: Table, key: str) -> None:
        if table is Table.BOOKING:
            self.review(key)

    def wants(self, subject: str, now: float) -> Iterable[Want]:
        view, seat = self.view, self.view.seats.get(subject)
        if seat is None or not seat.order or subject not in view.pods:
            return
        node = view.nodes[seat.node].node
        if seat.stage is Stage.MARKED:
            yield _void_seat(
                view, subject, "an earlier attempt was withdrawn, and the pod is being placed again"
            )
        elif node is None:
            yield _void_seat(view, subject, f"node {seat.node} went away before the pod was bound")
        elif change := _harmful_change(view, subject, node):
            yield _void_seat(view, subject, change)
        elif needs_lock(view, seat) or awaits_volumes(view, seat):
            self.review(subject, now + 1)  # In case the node changes or goes away.
        else:
            yield _bind(view, subject, node)


class NodeLocks(Errand):
    """For each node: sends the next order when its lock is free, and sees to a lock that stays."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._node_of: dict[str, str] = {}  # For the reservations that wait for a lock.
        self._turns: dict[str, tuple[str, float]] = {}  # node -> the order that is next, and since when
        self._shared_turns: dict[str, str] = {}  # node -> its last pod, if that needs several plugins

    def noticed(self, table: Table, key: str) -> None:
        if table is Table.FACT and (node := self.view.facts(Node).get(key)):
            self.review(node.name)
        elif table is Table.BOOKING:
            if earlier := self._node_of.pop(key, None):
                self.review(earlier)
            if self._awaits_lock(key):
                self._node_of[key] = self.view.seats[key].node
                self.review(self._node_of[key])

    def wants(self, subject: str, now: float) -> Iterable[Want]:
        state = self.view.nodes.get(subject)
        turn = self._turns.pop(subject, ("", now))
        if state is None or (node := state.node) is None:
            return
        lock, holder = node.lock, node.lock.ticket.order if node.lock.ticket else None
        keys = filter(self._awaits_lock, state.seats) if state.awaiting_lock else ()
        line = sorted(keys, key=lambda key: (state.seats[key].order != holder, state.seats[key].at, key))
        first = state.seats[line[0]].order if line else ""
        # Outside the pool, a lock that Allot did not take is for the node's own scheduler to clear.
        if lock.value and first != holder and (holder or in_pool(node, self.view.policy)):
            yield self._see_to(node, lock)
        if line:
            self._turns[subject] = turn = turn if turn[0] == first else (first, now)
            yield from self._serve(node, line, now, waited=now - turn[1], holds_lock=first == holder)

    def _awaits_lock(self, key: str) -> bool:
        seat = self.view.seats.get(key)
        if seat is None or seat.stage is not Stage.RESERVED or key not in self.view.pods:
            return False
        return needs_lock(self.view, seat) and not awaits_volumes(self.view, seat)

    def _awaits_second_plugin(self, node: str, upcoming: str, waited: float) -> bool:
        """The first plugin to serve a pod frees the lock. The second must not find the next pod in it."""
        view, last = self.view, self._shared_turns.pop(node, "")
        seat, patience = (
            view.seats.get(last),
            min(_SECOND_PLUGIN_SECONDS, view.policy.bind_timeout_seconds / 2),
        )
        if (
            seat
            and seat.stage is Stage.BOUND
            and last in view.pods
            and not view.pods[last].started
            and waited < patience
        ):
            self._shared_turns[node] = last
            return True
        if len(locks_by_vendor(view, view.seats[upcoming])) > 1:
            self._shared_turns[node] = upcoming
        return False

    def _see_to(self, node: Node, lock: Lock) -> Want:
        """The binder judges the lock by the live pod, so acting on a view that lags does no harm."""
        if lock.ticket:
            message = "an earlier attempt was withdrawn, and the pod is being placed again"
            return _void(lock.ticket, node.name, message, delay=1)
        return Want(f"unlock {lock.value}", lambda: Unlock(node=node.name), delay=0.2)

    def _serve(
        self, node: Node, line: list[str], now: float, *, waited: float, holds_lock: bool
    ) -> Iterator[Want]:
        view, lock, patience = self.view, node.lock, self.view.policy.bind_timeout_seconds
        if change := _harmful_change(view, line[0], node):
            yield _void_seat(view, line[0], change)
        elif not lock.value and self._awaits_second_plugin(node.name, line[0], waited):
            self.review(node.name, now + 0.05)
        elif waited > patience:
            yield _void_seat(
                view, line[0], f"node {node.name} did not take the pod in {patience:g} s", avoid_node=True
            )
        elif not lock.value:
            # Each fact that shows the lock free is a new occasion: the last order may have found it taken.
            yield _bind(view, line[0], node, occasion=node.version)
        elif holds_lock:
            yield _bind(view, line[0], node, occasion="locked", delay=2)
        elif (lock.since or 0) < int(now - patience):
            yield from (
                _void_seat(view, key, f"the lock of node {node.name} is not being released") for key in line
            )
