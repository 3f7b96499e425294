"""The seat that follows from a pod's fact alone, whoever placed the pod."""

from collections.abc import Sequence

import msgspec

from scheduler.core.constraints import CONSTRAINTS
from scheduler.core.view import counters, signals
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.seat import Grant, Seat, Stage, read_mark
from schemas.vendors import Vendors
from schemas.vendors.cards import ANONYMOUS


def new_seat(pod: Pod, stage: Stage, node: str, grants: Sequence[Grant], vendors: Vendors) -> Seat:
    shared: dict[str, int] = {}
    for constraint in CONSTRAINTS:
        shared |= constraint.shared_amounts(pod, grants, vendors)
    amounts = counters.node_charge(pod, grants)
    return Seat(stage=stage, node=node, amounts=amounts, grants=tuple(grants), shared=shared)


def seat_of(pod: Pod, vendors: Vendors) -> Seat | None:
    if pod.node:
        return _bound_seat(pod, vendors)
    mark = read_mark(pod.uid, pod.annotations)
    if mark is None or pod.deleted is not None:
        return None
    # Anyone can write an annotation. Impossible grants book nothing, and the mark is voided as usual.
    grants = [
        grant
        for grant in mark.grants
        if 0 <= grant.container < len(pod.containers) and grant.vendor in vendors and grant.is_sound
    ]
    seat = new_seat(pod, Stage.MARKED, mark.node, grants, vendors)
    return msgspec.structs.replace(seat, order=mark.order, version=pod.version)


def seat_signals(pod: Pod, seat: Seat) -> tuple[str, ...]:
    """Name the signals that are touched when the seat comes, goes or changes in size."""
    named = (signal for constraint in CONSTRAINTS for signal in constraint.seat_signals(pod, seat))
    return (signals.seats_signal(seat.node), *named)


def freed_signals(seat: Seat) -> tuple[str, ...]:
    """Name the signals that are touched when the seat goes or shrinks."""
    uses_cards = seat.grants or any(name.startswith(counters.UNREADABLE) for name in seat.amounts)
    return (signals.ROOM, *((signals.CARD_ROOM,) if uses_cards else ()), *seat.shared)


def _bound_seat(pod: Pod, vendors: Vendors) -> Seat:
    grants: list[Grant] = []
    unknown = {counters.UNREADABLE: 1} if pod.problem else {}
    for vendor in vendors.asked_by(*pod.containers):
        try:
            if any(vendor.wants_cards(container) for container in pod.containers):
                grants += vendor.read_grants(pod)
        except InputError:
            unknown[counters.blind(vendor.name)] = 1
    # Should the node's plugin change, nobody knows which cards the kubelet picked from the pool.
    unknown |= {counters.blind(grant.vendor): 1 for grant in grants if ANONYMOUS in grant.tags}
    seat = new_seat(pod, Stage.BOUND if pod.deleted is None else Stage.TERMINATING, pod.node, grants, vendors)
    return msgspec.structs.replace(seat, amounts=seat.amounts | unknown) if unknown else seat
