"""Gets a reservation bound, or takes it back when it must not land."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from scheduler.core.constraints.rejections import Rejections, rejections_on
from scheduler.core.fit.filters import affinity_cause, cordon_cause, taint_cause
from scheduler.core.gangs.remarks import remarks_for
from scheduler.core.pauses import binds_pause
from scheduler.core.pending import shape_of
from scheduler.core.sla import lone_sla
from scheduler.core.view.node import NodeState
from scheduler.core.view.view import View
from scheduler.dispatch.reconciler import DesiredOrder, GangTurn, Reconciler
from scheduler.dispatch.resource_claims import (
    Readiness,
    claim_writes,
    devices_without_grants,
    failed_preparation,
    readiness,
    unusable_claim,
)
from scheduler.dispatch.volumes import awaits_volumes
from schemas import keys
from schemas.evictions import show_names
from schemas.gangs.quorum import start_annotation
from schemas.ledger import Table
from schemas.lock import Ticket
from schemas.node import Node
from schemas.orders import Bind, Void, ticket_for
from schemas.pause import Pause
from schemas.pod import Pod
from schemas.rejections import Rejection
from schemas.seat import Seat, Stage, mark_for, plugin_grants

_MOST_CARDS_NAMED = 2
_PAUSE_KEYS, _REJECTION_KEYS = f"{Pause.kind()}/", f"{Rejection.kind()}/"


def locks_by_vendor(view: View, seat: Seat) -> dict[str, str]:
    return {g.vendor: key for g in seat.grants if (key := view.vendors[g.vendor].lock_for(g))}


def needs_lock(view: View, seat: Seat) -> bool:
    return any(view.vendors[grant.vendor].lock_for(grant) for grant in seat.grants)


def bind_order(view: View, pod: Pod, seat: Seat, node: Node) -> Bind:
    annotations = start_annotation(seat.quorum, seat.at)
    if seat.lender:
        annotations[keys.LENDER] = seat.lender
    for name in dict.fromkeys(grant.vendor for grant in seat.grants):
        grants = [grant for grant in seat.grants if grant.vendor == name]
        annotations |= view.vendors[name].write_grants(pod, grants, node, seat.at)
    mark = mark_for(pod.uid, seat)
    return Bind(
        ticket=ticket_for(pod, seat.order, seat.version),
        epoch=view.epoch,
        node=seat.node,
        why=seat.why,
        note=_in_brief(view, pod, seat),
        locks=tuple(sorted(set(locks_by_vendor(view, seat).values()))),
        mark=mark if mark.grants or mark.charge or mark.claims else None,
        annotations=annotations,
        quorum=seat.quorum,
        claims=tuple(claim_writes(view, pod, seat)) if seat.claims else (),
    )


def _in_brief(view: View, pod: Pod, seat: Seat) -> str:
    """Tell the owner what the pod got, and which of its lines had no effect. The reasoning is for `why`."""
    shown = [f"{grant.card} ({grant.memory_mib} MiB)" for grant in seat.grants[:_MOST_CARDS_NAMED]]
    more = f" and {len(seat.grants) - len(shown)} more" if len(seat.grants) > len(shown) else ""
    cards = f", card{'s' if len(shown) > 1 else ''} {', '.join(shown)}{more}" if shown else ""
    others = devices_without_grants(view, seat)
    devices = f", device{'s' if len(others) > 1 else ''} {show_names(others)}" if others else ""
    remarks = (*remarks_for(view, pod), lone_sla(pod, view.policy).complaint)
    return " ".join((f"{seat.node}{cards}{devices}.", *filter(None, remarks)))


def bind_pod(view: View, key: str, node: Node, occasion: str = "", delay: float = 0) -> DesiredOrder:
    pod, seat = view.pods[key], view.seats[key]
    turn = GangTurn(seat.at, shape_of(pod, view.policy)) if seat.quorum and seat.quorum.minimum > 1 else None
    return DesiredOrder(
        f"bind {seat.order} {occasion}", lambda: bind_order(view, pod, seat, node), delay, turn=turn
    )


def void_order(
    ticket: Ticket, node: str, message: str, *, avoid_node: bool = False, delay: float = 0
) -> DesiredOrder:
    order = Void(ticket=ticket, node=node, message=message, avoid_node=avoid_node)
    return DesiredOrder(f"void {ticket.order}", lambda: order, delay)


def void_seat(view: View, key: str, message: str, *, avoid_node: bool = False) -> DesiredOrder:
    seat = view.seats[key]
    return void_order(
        ticket_for(view.pods[key], seat.order, seat.version), seat.node, message, avoid_node=avoid_node
    )


def harmful_change(view: View, key: str, node: Node, now: float) -> str:
    """Say why the node no longer takes a pod that has waited for its turn, if it does not."""
    if binds_pause(view):
        return "binds were paused before the pod was bound"
    rules = view.pods[key].rules.node
    if cordon_cause(node, rules) or taint_cause(node, rules) or affinity_cause(node, rules):
        return f"node {node.name} was cordoned, tainted or relabelled before the pod was bound"
    if node.name in view.index(Rejections).suspects(now) and now < rejections_on(view, node.name, now).until:
        return f"the kubelet of node {node.name} rejected other pods before this one was bound"
    if 0 < view.seats[key].bind_by < now:
        return f"it would no longer end before {view.seats[key].lender} needs the room that it had borrowed"
    for grant in plugin_grants(view.seats[key].grants):
        devices = view.nodes[node.name].devices.get(grant.vendor)
        cards = devices.cards if devices and not devices.problem else ()
        if not any(card.id == grant.card and card.healthy and not card.cordoned for card in cards):
            return f"card {grant.card} of node {node.name} became unusable before the pod was bound"
    return unusable_claim(view, view.pods[key], view.seats[key])


class Reservations(Reconciler):
    """For each pod: binds it if it needs no lock, and voids an order that must not land."""

    review_seconds = 8  # A burst waits in the outbox for seconds, and what could harm it is followed.

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._nodes_seen = view.node_changes.clock

    def on_change(self, table: Table, key: str) -> None:
        view = self.view
        if table is Table.BOOKING:
            self.enqueue(key)
        elif key.startswith(_PAUSE_KEYS):
            self._review(view.nodes.values())
        elif key.startswith(_REJECTION_KEYS) and (rejection := view.facts(Rejection).get(key)):
            self._review([view.nodes.get(rejection.node)])

    def due_subjects(self, now: float) -> Iterator[str]:
        view, seen = self.view, self._nodes_seen
        if seen != view.node_changes.clock:
            rows, self._nodes_seen = view.node_changes.since(seen), view.node_changes.clock
            self._review(view.rows if rows is None else (view.rows[row] for row in sorted(rows)))
        return super().due_subjects(now)

    def _review(self, nodes: Iterable[NodeState | None]) -> None:
        for state in filter(None, nodes):
            for key, seat in state.seats.items():
                if seat.order:
                    self.enqueue(key)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        view, seat = self.view, self.view.seats.get(subject)
        if seat is None or not seat.order or subject not in view.pods:
            return
        node = view.nodes[seat.node].node
        if seat.claims or seat.volumes or seat.bind_by:
            self.enqueue(subject, now + 1)  # These can fail by the clock, or by objects of other kinds.
        if seat.stage is Stage.MARKED:
            yield void_seat(
                view, subject, "an earlier attempt was withdrawn, and the pod is being placed again"
            )
        elif node is None:
            yield void_seat(view, subject, f"node {seat.node} went away before the pod was bound")
        elif change := harmful_change(view, subject, node, now):
            yield void_seat(view, subject, change)
        elif seat.claims and (progress := readiness(view, subject)) is not Readiness.READY:
            if failure := failed_preparation(view, seat, now):
                yield void_seat(view, subject, failure, avoid_node=True)
            elif progress is Readiness.UNWRITTEN:
                order = replace(
                    bind_order(view, view.pods[subject], seat, node), locks=(), only_allocates=True
                )
                yield DesiredOrder(f"allocate {seat.order}", lambda: order)
        elif not (needs_lock(view, seat) or awaits_volumes(view, subject)):
            yield bind_pod(view, subject, node)
