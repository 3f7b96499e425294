"""Keeps each waiting pod's condition in step with the verdict on its shape."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from scheduler.core.decide import waiting_pods
from scheduler.core.gangs.wording import condition_for
from scheduler.core.queueing import shape_of
from scheduler.core.sla import lone_sla, turn_at
from scheduler.core.view import View
from scheduler.dispatch.errand import Errand, Want
from schemas.decisions import Verdict
from schemas.gangs.membership import membership
from schemas.ledger import Table
from schemas.orders import Report, ticket_for
from schemas.pod import Condition

_PAUSE_SECONDS = 1.0  # Between two passes over a shape whose verdict keeps changing.


@dataclass
class _Shape:
    joined: dict[str, int] = field(default_factory=dict)  # key -> position
    untold: set[str] = field(default_factory=set)  # They joined after the last verdict.
    condition: Condition | None = None
    next_pass: float = 0


class Reports(Errand):
    """Its subjects are pods' keys, and shapes."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._shapes: dict[str, _Shape] = {}
        self._shape_of: dict[str, str] = {}
        self._started_at = view.position

    def noticed(self, table: Table, key: str) -> None:
        if table is Table.VERDICT and key in self._shapes and key in self.view.verdicts:
            shape = self._shapes[key]
            while shape.untold:
                self.review(shape.untold.pop())
            if shape.condition != self.view.verdicts[key].condition:
                self.review(key, shape.next_pass)
        elif table in (Table.FACT, Table.BOOKING):
            self._track(key)

    def wants(self, subject: str, now: float) -> Iterable[Want]:
        if subject in self._shapes and subject in self.view.verdicts:
            shape = self._shapes[subject]
            shape.condition = self.view.verdicts[subject].condition
            shape.next_pass = now + _PAUSE_SECONDS + len(shape.joined) / 1000
            for key in shape.joined:
                self.review(key)
        elif name := self._shape_of.get(subject):
            verdict = self.view.verdicts.get(name)
            # A pod that came later may well fit, and "Unschedulable" on it could buy a node.
            if verdict is None or verdict.position < self._shapes[name].joined[subject]:
                self._shapes[name].untold.add(subject)
            elif verdict.condition.reason:  # A round that only ranks a gang gives none.
                yield from self._report(subject, verdict, now)

    def _report(self, key: str, verdict: Verdict, now: float) -> Iterable[Want]:
        view = self.view
        pod, hold = view.pods[key], view.holds.get(key)
        condition = condition_for(view, pod, verdict.condition, verdict.at)
        if not membership(pod) and (deadline := lone_sla(pod, view.policy).deadline):
            # Its words change with its turn, also where the verdict's do not.
            self.review(key, max(turn_at(deadline, verdict.at, view.policy).ends, now + _PAUSE_SECONDS))
        nominated = hold.node if hold and hold.nominates else ""
        if (pod.condition, pod.nominated) != (condition, nominated):
            order = Report(
                ticket=ticket_for(pod),
                condition=condition,
                first=not pod.condition.reason,
                nominated=nominated,
            )
            yield Want(pod.version, lambda: order, urgent=False)

    def _track(self, key: str) -> None:
        view, old, new = self.view, self._shape_of.get(key), None
        for pod in waiting_pods(view, [key]):
            new = view.holds[key].shape if key in view.holds else shape_of(pod, view.policy)
        if old and old != new:
            shape = self._shapes[old]
            del self._shape_of[key], shape.joined[key]
            shape.untold.discard(key)
            if not shape.joined:
                del self._shapes[old]
        if new and new != old:
            self._shape_of[key] = new
            joined = 0 if view.position == self._started_at else view.position
            self._shapes.setdefault(new, _Shape()).joined[key] = joined
        if old or new:
            self.review(key)
