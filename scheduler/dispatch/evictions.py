"""Gets the victims of every hold evicted, and tidies up after the preemptor is bound."""

from collections.abc import Iterable

from scheduler.core.preemption.budgets import Budgets
from scheduler.core.view import View
from scheduler.dispatch.errand import Errand, Want
from schemas.evictions import Victim
from schemas.ledger import Table
from schemas.orders import ClearNomination, Evict, ticket_for
from schemas.pod import Pod
from schemas.seat import Seat, Stage


class Evictions(Errand):
    """Its subjects are the keys of preemptors."""

    def noticed(self, table: Table, key: str) -> None:
        if table is Table.BOOKING:
            hold = self.view.holds.get(key)
            if hold and hold.victims:
                self.review(key)
            for preemptor in self.view.preemptors.get(key, ()):
                self.review(preemptor)

    def wants(self, subject: str, now: float) -> Iterable[Want]:
        view, hold = self.view, self.view.holds.get(subject)
        if hold and subject in view.pods:
            seated = (key for key in hold.victims if key in view.seats and key in view.pods)
            if running := [view.pods[key] for key in seated if view.seats[key].stage is Stage.BOUND]:
                pod = view.pods[subject]
                yield Want(f"evict {hold.at} {hold.victims}", lambda: _order(view, pod, hold, running))


class Nominations(Errand):
    """Clears the nomination of a pod that is bound. That of a waiting pod goes with its report."""

    def noticed(self, table: Table, key: str) -> None:
        if table is Table.FACT and (pod := self.view.pods.get(key)) and pod.nominated:
            self.review(key)

    def wants(self, subject: str, now: float) -> Iterable[Want]:
        pod = self.view.pods.get(subject)
        if pod and pod.node and pod.nominated and self.view.policy.serves(pod.scheduler):
            yield Want("clear", lambda: ClearNomination(ticket=ticket_for(pod)), urgent=False)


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
