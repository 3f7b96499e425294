"""For a pod on which nothing can be written, not even that its order is void."""

from collections.abc import Mapping
from typing import Self

from scheduler.core.actions.trial import Action, Failure, Outcome
from scheduler.core.actions.unit import Unit
from scheduler.core.constraints.unbindable import Withdrawals, withdrawal_of
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import Wait
from scheduler.core.view.columns import Mask
from scheduler.core.view.view import View
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.seat import Seat, Stage


class StandAside(Action):
    """Gives it a hold without room. That moves it to a shape of its own, so that its replicas go on."""

    @classmethod
    def of(cls, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> Self | None:
        pod = draft.view.pods[unit.waiting[0].key]
        stands_aside = unit.is_single and withdrawal_of(draft.view, pod) and not membership(pod)
        return cls(draft, unit, old_holds, now) if stands_aside else None

    def place(self, pod: Pod, within: Mask | None) -> Plan | Wait:
        plan = Plan(seats={pod.key: Seat(stage=Stage.HELD, node="", amounts={}, shape=self.unit.shape)})
        self.draft.adopt(plan)
        return plan

    def conclude(self, outcome: Outcome, unfit: list[Failure]) -> list[Failure]:
        return unfit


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
