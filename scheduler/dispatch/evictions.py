"""Gets the victims of every hold evicted."""

from collections.abc import Iterable

from scheduler.core.victims.pdb import Budgets
from scheduler.core.view.view import View
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas.evictions import Victim
from schemas.ledger import Table
from schemas.orders import Evict, ticket_for
from schemas.pod import Pod
from schemas.seat import Seat, Stage


class Evictions(Reconciler):
    """Its subjects are the keys of preemptors."""

    def on_change(self, table: Table, key: str) -> None:
        if table is Table.BOOKING:
            hold = self.view.holds.get(key)
            if hold and hold.victims:
                self.enqueue(key)
            for preemptor in self.view.preemptors.get(key, ()):
                self.enqueue(preemptor)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        view, hold = self.view, self.view.holds.get(subject)
        if hold and subject in view.pods:
            seated = (key for key in hold.victims if key in view.seats and key in view.pods)
            if running := [view.pods[key] for key in seated if view.seats[key].stage is Stage.BOUND]:
                pod = view.pods[subject]
                yield DesiredOrder(
                    f"evict {hold.at} {hold.victims}", lambda: _order(view, pod, hold, running)
                )


def preempted_by(pod: Pod, hold: Seat) -> str:
    return f"Preempted by {pod.path} (priority {pod.priority}), to make room on node {hold.node}."


def _order(view: View, pod: Pod, hold: Seat, running: Iterable[Pod]) -> Evict:
    budgets = Budgets(view)
    victims = (
        Victim(ticket=ticket_for(each), budget=next((b.name for b in budgets.covering(each)), ""))
        for each in running
    )
    return Evict(
        epoch=view.epoch, victims=tuple(victims), message=preempted_by(pod, hold), preemptor=ticket_for(pod)
    )
