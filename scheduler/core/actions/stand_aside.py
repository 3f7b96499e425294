"""Moves a pod out of its shape, where what keeps it waiting is not true of its replicas."""

from collections import Counter
from collections.abc import Mapping
from typing import Self

from scheduler.core.actions.trial import Action, Failure, Outcome
from scheduler.core.actions.unit import Unit
from scheduler.core.constraints.unbindable import Withdrawals, withdrawal_of
from scheduler.core.pending import PendingIndex, shape_of, solo_shape
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import Wait
from scheduler.core.view.claim_request import claims_fate
from scheduler.core.view.claims import claim_paths
from scheduler.core.view.columns import Mask
from scheduler.core.view.view import View
from schemas.dra.allocation import claim_signal
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.seat import Seat, Stage

_MOST_AT_ONCE = 64


class StandAside(Action):
    """For a pod on which nothing can be written, not even that its order is void."""

    @classmethod
    def of(cls, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> Self | None:
        pod = draft.view.pods[unit.waiting[0].key]
        stands_aside = unit.is_single and withdrawal_of(draft.view, pod) and not membership(pod)
        return cls(draft, unit, old_holds, now) if stands_aside else None

    def place(self, pod: Pod, within: Mask | None) -> Plan | Wait:
        plan = Plan(seats={pod.key: _aside(pod)})
        self.draft.adopt(plan)
        return plan

    def conclude(self, outcome: Outcome, unfit: list[Failure]) -> list[Failure]:
        return unfit


class StayAside(StandAside):
    """For one of the `odd_replicas`, when no other action has found it room."""

    @classmethod
    def of(cls, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> Self | None:
        pod = draft.view.pods[unit.waiting[0].key]
        is_aside = pod.claims and pod.key in old_holds and not old_holds[pod.key].node
        return cls(draft, unit, old_holds, now) if is_aside and not membership(pod) else None


def _aside(pod: Pod) -> Seat:
    """A hold without room gives its pod a shape of its own."""
    return Seat(stage=Stage.HELD, node="", amounts={}, shape=solo_shape(pod))


def odd_replicas(view: View, failed: Pod) -> Plan | Wait:
    """Set aside those whose claims differ from most others', as they do once a template is replaced.

    If there are none, return what wakes the shape when a claim that is not known yet comes.
    """
    replicas = sorted(
        view.index(PendingIndex).without_seat(shape_of(failed, view.policy)), key=lambda p: p.key
    )
    fates = {pod.key: claims_fate(view.claims, pod) for pod in replicas}
    known = Counter(fate for fate in fates.values() if None not in fate)
    usual = max(known, key=known.__getitem__, default=None)
    odd = [pod for pod in replicas if fates[pod.key] != usual and (fates[pod.key] in known or pod is failed)]
    if known and odd:
        return Plan(seats={pod.key: _aside(pod) for pod in odd[:_MOST_AT_ONCE]})
    unknown = (path for pod in replicas if fates[pod.key] not in known for path in claim_paths(pod))
    return Wait(wakes=frozenset(map(claim_signal, unknown)))


def withdrawn_reservations(view: View) -> Plan | None:
    """Drop the reservations that no new fact of their pods will end. Without a lock, an order could land."""
    voids, plan = view.index(Withdrawals).voids, Plan()
    for uid in voids:
        key = f"{Pod.kind()}/{uid}"
        seat = view.seats.get(key)
        if seat is None or seat.stage is not Stage.RESERVED:
            continue
        void = voids.of(uid).get(seat.node)
        takes_lock = any(view.vendors[grant.vendor].lock_for(grant) for grant in seat.grants)
        if void and void.ticket.version == seat.version and takes_lock:
            plan += Plan(seats={key: None})
    return plan if plan.seats else None
