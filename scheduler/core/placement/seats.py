"""The seat that follows from a pod's fact alone, whoever placed the pod."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from scheduler.core.constraints import CONSTRAINTS
from scheduler.core.constraints.base import Constraint
from scheduler.core.constraints.unrecorded import UNDERSTATED
from scheduler.core.fit.floor import at_least_the_spec
from scheduler.core.view import counters, signals
from scheduler.core.view.view import View
from schemas import keys
from schemas.errors import InputError
from schemas.fact import Fact
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.seat import Grant, Seat, Stage, read_mark
from schemas.vendors import Vendors
from schemas.vendors.cards import ANONYMOUS
from schemas.vendors.nvidia import is_reserved
from schemas.vendors.vendor import Vendor

_CHANGED = "its annotations differ from the assignment in its status"
_SHARING = [each for each in CONSTRAINTS if each.shared_amounts is not Constraint.shared_amounts]
_SIGNALLING = [each for each in CONSTRAINTS if each.seat_signals is not Constraint.seat_signals]


def new_seat(pod: Pod, stage: Stage, node: str, grants: Sequence[Grant], vendors: Vendors) -> Seat:
    shared: dict[str, int] = {}
    for constraint in _SHARING:
        shared |= constraint.shared_amounts(pod, grants, vendors)
    amounts = counters.node_charge(pod, grants)
    return Seat(stage=stage, node=node, amounts=amounts, grants=tuple(grants), shared=shared)


def seat_of(pod: Pod, vendors: Vendors) -> Seat | None:
    seat, charge = _bound_seat(pod, vendors) if pod.node else _marked_seat(pod, vendors), pod.recorded_charge
    if seat and charge:
        return msgspec.structs.replace(seat, charge=charge, shared=seat.shared | charge.counters)
    return seat


def _marked_seat(pod: Pod, vendors: Vendors) -> Seat | None:
    mark = pod.assigned or read_mark(pod.uid, pod.annotations)
    if mark is None or pod.deleted is not None:
        return None
    # Anyone can write an annotation. Impossible grants book nothing, and the mark is voided as usual.
    seat = new_seat(pod, Stage.MARKED, mark.node, _possible(pod, mark.grants, vendors), vendors)
    return msgspec.structs.replace(seat, order=mark.order, version=pod.version)


def view_of(policy: Policy, facts: Iterable[Fact], epoch: str = "") -> View:
    """Return the view that follows from facts alone. It has no reservations and no holds."""
    view = View(policy, epoch)
    for fact in facts:
        view.set_fact(fact.key, fact)
        if isinstance(fact, Pod):
            view.set_seat(fact.key, seat_of(fact, view.vendors))
    return view


def seat_signals(pod: Pod, seat: Seat) -> tuple[str, ...]:
    """Name the signals that are touched when the seat comes, goes or changes in size."""
    named = [signal for constraint in _SIGNALLING for signal in constraint.seat_signals(pod, seat)]
    of_gang = (member.gang.seats_signal,) if (member := membership(pod)) else ()
    return (signals.seats_signal(seat.node), *named, *of_gang)


def freed_signals(seat: Seat) -> tuple[str, ...]:
    """Name the signals that are touched when the seat goes or shrinks."""
    uses_devices = (
        seat.grants or seat.claims or any(name.startswith(counters.UNREADABLE) for name in seat.amounts)
    )
    return (signals.ROOM, *((signals.CARD_ROOM,) if uses_devices else ()), *seat.shared)


def _possible(pod: Pod, grants: Sequence[Grant], vendors: Vendors) -> list[Grant]:
    return [
        g for g in grants if 0 <= g.container < len(pod.containers) and g.vendor in vendors and g.is_sound
    ]


def _bound_seat(pod: Pod, vendors: Vendors) -> Seat:
    grants: list[Grant] = []
    unknown = {counters.UNREADABLE: 1} if pod.problem else {}
    recorded, edited = _possible(pod, pod.recorded_grants, vendors), ""
    for vendor in vendors.asked_by(*pod.containers):
        try:
            charged = _charged(vendor, pod, [grant for grant in recorded if grant.vendor == vendor.name])
        except InputError:
            unknown[counters.blind(vendor.name)] = 1
        else:
            grants += charged.grants
            edited = edited or charged.edited
    # Should the node's plugin change, nobody knows which cards the kubelet picked from the pool.
    unknown |= {counters.blind(grant.vendor): 1 for grant in grants if ANONYMOUS in grant.tags}
    seat = new_seat(pod, Stage.BOUND if pod.deleted is None else Stage.TERMINATING, pod.node, grants, vendors)
    lender = pod.annotations.get(keys.LENDER, "")
    if unknown or edited or lender:
        return msgspec.structs.replace(seat, amounts=seat.amounts | unknown, edited=edited, lender=lender)
    return seat


class _Charged(NamedTuple):
    grants: Sequence[Grant] = ()
    edited: str = ""


def _charged(vendor: Vendor, pod: Pod, recorded: Sequence[Grant]) -> _Charged:
    """Go by the record. Without one, go by the annotations, but never below the spec."""
    if recorded:
        return _Charged(recorded, "" if _annotations_state(vendor, pod, recorded) else _CHANGED)
    if not any(vendor.wants_cards(container) for container in pod.containers):
        return _Charged()
    stated = vendor.read_grants(pod)
    due = list(at_least_the_spec(vendor, pod, stated))
    return _Charged(due, "" if _are_alike(stated, due) else UNDERSTATED)


def _annotations_state(vendor: Vendor, pod: Pod, grants: Sequence[Grant]) -> bool:
    try:
        return is_reserved(grants) or _are_alike(vendor.read_grants(pod), grants)
    except InputError:
        return False


def _are_alike(stated: Sequence[Grant], charged: Sequence[Grant]) -> bool:
    """Compare amounts, since plugins rewrite the text. Older HAMi left out init containers."""
    if list(stated) == list(charged):
        return True
    containers = {grant.container for grant in stated}
    comparable = [grant for grant in charged if grant.container in containers]
    return counters.grant_amounts(stated) == counters.grant_amounts(comparable)
