"""Keeps what pods and quotas are told in step with the view."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from scheduler.core.actions.line import beyond_limits, held_back, in_line, is_limited
from scheduler.core.actions.messages import condition_for
from scheduler.core.constraints.quota.usage import warning_on
from scheduler.core.pending import shape_of, waiting_pods
from scheduler.core.queues.accounts import accounts_of
from scheduler.core.sla import own_turn
from scheduler.core.view.view import View
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from scheduler.rate_limit import RateLimit
from schemas.decisions import UNSCHEDULABLE, Verdict
from schemas.ledger import Table
from schemas.orders import ClearNomination, Report, WarnQuota, ticket_for
from schemas.pod import Condition, Pod
from schemas.queues.dialects import QUEUE_KINDS
from schemas.quota import Quota

_PAUSE_SECONDS = 1.0  # Between two passes over a shape whose verdict keeps changing.
# A new reason is written at once. New numbers are not worth a burst of writes to the API server.
_REWORDINGS_A_SECOND, _REWORDINGS_AT_ONCE = 20, 64
_LINES = "lines"
_LINES_PAUSE_SECONDS, _PODS_IN_LINE_A_SECOND = 0.25, 2000


@dataclass
class _Shape:
    joined: dict[str, int] = field(default_factory=dict)  # key -> position
    untold: set[str] = field(default_factory=set)  # They joined after the last verdict.
    condition: Condition | None = None
    next_pass: float = 0


class Reports(Reconciler):
    """Its subjects are pods' keys, shapes, and a pass over the pods that wait below a queue's limit."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._shapes: dict[str, _Shape] = {}
        self._shape_of: dict[str, str] = {}
        self._started_at = view.position
        self._pace = RateLimit(_REWORDINGS_A_SECOND, _REWORDINGS_AT_ONCE)
        self._rewordings: dict[str, float] = {}  # key -> when its turn comes, or came
        self._in_line: dict[str, str] = {}  # key -> why its queue's limits leave it no room, or nothing
        self._next_lines = 0.0

    def on_change(self, table: Table, key: str) -> None:
        if self._in_line or (self._shapes and self._may_form_a_line(table, key)):
            self.enqueue(_LINES, self._next_lines)
        if table is Table.VERDICT and key in self._shapes and key in self.view.verdicts:
            shape = self._shapes[key]
            while shape.untold:
                self.enqueue(shape.untold.pop())
            if shape.condition != self.view.verdicts[key].condition:
                self.enqueue(key, shape.next_pass)
        elif table in (Table.FACT, Table.BOOKING):
            self._track(key)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        if subject == _LINES:
            self._walk_lines(now)
        elif subject in self._shapes and subject in self.view.verdicts:
            shape = self._shapes[subject]
            told, shape.condition = shape.condition, self.view.verdicts[subject].condition
            shape.next_pass = now + _PAUSE_SECONDS + len(shape.joined) / 1000
            only_reworded = told is not None and told.reason == shape.condition.reason
            for key in shape.joined:
                self._tell_again(key, now, only_reworded=only_reworded)
        elif name := self._shape_of.get(subject):
            verdict = self.view.verdicts.get(name)
            # A pod that came later may well fit, and "Unschedulable" on it could buy a node.
            if verdict is None or verdict.position < self._shapes[name].joined[subject]:
                self._shapes[name].untold.add(subject)
            elif verdict.condition.reason:  # A round that only ranks a gang gives none.
                yield from self._report(subject, verdict, now)

    def _may_form_a_line(self, table: Table, key: str) -> bool:
        """Pods can come below a limit while their verdict's words stay the same."""
        if table is Table.VERDICT:
            return key in self.view.verdicts and self.view.verdicts[key].in_queue is not None
        return key.partition("/")[0] in QUEUE_KINDS

    def _tell_again(self, key: str, now: float, *, only_reworded: bool) -> None:
        if not only_reworded:
            self.enqueue(key)
        elif self._rewordings.get(key, 0) <= now:
            self._rewordings[key] = self._pace.take(now)
            self.enqueue(key, self._rewordings[key])

    def _asks_for_a_node_below_a_limit(self, pod: Pod, verdict: Verdict) -> bool:
        """A pod that holds room is charged to its queue already."""
        if verdict.condition.reason != UNSCHEDULABLE or self.view.holds_room(pod.key):
            return False
        accounts = accounts_of(self.view)
        return accounts is not None and is_limited(accounts.members.of(pod))

    def _walk_lines(self, now: float) -> None:
        view, accounts, shapes = self.view, accounts_of(self.view), []
        for name, shape in self._shapes.items():
            if verdict := view.verdicts.get(name):
                pods = (view.pods[key] for key in shape.joined)
                shapes.append([pod for pod in pods if self._asks_for_a_node_below_a_limit(pod, verdict)])
        earlier = self._in_line
        self._in_line = beyond_limits(accounts, in_line(accounts, shapes)) if accounts else {}
        self._next_lines = now + _LINES_PAUSE_SECONDS + len(self._shape_of) / _PODS_IN_LINE_A_SECOND
        for key in (*self._in_line, *(key for key in earlier if key not in self._in_line)):
            old, new = earlier.get(key), self._in_line.get(key)
            if old != new and key in self._shape_of:
                self._tell_again(key, now, only_reworded=bool(old and new))

    def _report(self, key: str, verdict: Verdict, now: float) -> Iterable[DesiredOrder]:
        view = self.view
        pod, hold = view.pods[key], view.holds.get(key)
        condition = condition_for(view, pod, verdict.condition, verdict.at)
        if self._asks_for_a_node_below_a_limit(pod, verdict):
            if key not in self._in_line:
                self.enqueue(_LINES, self._next_lines)
                return
            condition = held_back(condition, self._in_line[key])
        if turn_ends := own_turn(pod, verdict.at, view.policy).ends:
            # Its words change with its turn, also where the verdict's do not.
            self.enqueue(key, max(turn_ends, now + _PAUSE_SECONDS))
        nominated = hold.node if hold and hold.nominates else ""
        if (pod.condition, pod.nominated) != (condition, nominated):
            order = Report(
                ticket=ticket_for(pod),
                condition=condition,
                first=not pod.condition.reason,
                nominated=nominated,
            )
            yield DesiredOrder(pod.version, lambda: order, urgent=False)

    def _track(self, key: str) -> None:
        view, old, new = self.view, self._shape_of.get(key), None
        for pod in waiting_pods(view, [key]):
            new = view.holds[key].shape if key in view.holds else shape_of(pod, view.policy)
        if old and old != new:
            shape = self._shapes[old]
            del self._shape_of[key], shape.joined[key]
            shape.untold.discard(key)
            self._rewordings.pop(key, None)
            if not shape.joined:
                del self._shapes[old]
        if new and new != old:
            self._shape_of[key] = new
            joined = 0 if view.position == self._started_at else view.position
            self._shapes.setdefault(new, _Shape()).joined[key] = joined
        if old or new:
            self.enqueue(key)


class QuotaWarnings(Reconciler):
    def on_change(self, table: Table, key: str) -> None:
        if table is Table.FACT and key in self.view.facts(Quota):
            self.enqueue(key)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        quota = self.view.facts(Quota).get(subject)
        if quota and (warning := warning_on(quota, self.view.vendors)) != quota.warning:
            order = WarnQuota(namespace=quota.namespace, name=quota.name, uid=quota.uid, warning=warning)
            yield DesiredOrder(warning, lambda: order, urgent=False)


class Nominations(Reconciler):
    """Clears the nomination of a pod that is bound. That of a waiting pod goes with its report."""

    def on_change(self, table: Table, key: str) -> None:
        if table is Table.FACT and (pod := self.view.pods.get(key)) and pod.nominated:
            self.enqueue(key)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        pod = self.view.pods.get(subject)
        if pod and pod.node and pod.nominated and self.view.policy.serves(pod.scheduler):
            yield DesiredOrder("clear", lambda: ClearNomination(ticket=ticket_for(pod)), urgent=False)
