"""Has the assignment of a pod that another scheduler placed written into its status, as it was first seen."""

from collections.abc import Iterable

from scheduler.core.constraints.unrecorded import UnrecordedPods, assess
from scheduler.core.fit.filters import in_pool
from scheduler.core.view.view import View
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas.ledger import Table
from schemas.node import Node
from schemas.orders import RecordAssignment, ticket_for
from schemas.seat import FIRST_SEEN, Mark


class Assignments(Reconciler):
    """Its subjects are the keys of bound pods."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._unrecorded = view.index(UnrecordedPods)
        self._first_seen: dict[str, DesiredOrder] = {}

    def on_change(self, table: Table, key: str) -> None:
        if key in self._unrecorded or key in self._first_seen:
            self.enqueue(key)
        elif node := self.view.facts(Node).get(key):
            for pod_key in self._unrecorded.on_node(node.name):
                self.enqueue(pod_key)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        pod = self.view.pods.get(subject)
        if pod is None or pod.recorded_grants:
            self._first_seen.pop(subject, None)
        elif desired := self._first_seen.get(subject) or self._order(subject):
            self._first_seen[subject] = desired
            yield desired

    def _order(self, key: str) -> DesiredOrder | None:
        if key not in self._unrecorded:
            return None
        view = self.view
        pod, seat = view.pods[key], view.seats[key]
        node, assessment = view.nodes[seat.node].node, assess(view, pod, seat)
        # Outside the pool only a quota is at stake, and a pod is left alone unless it would escape that.
        if not (node and assessment.grants and (assessment.doubt or in_pool(node, view.policy))):
            return None
        mark = Mark(order=FIRST_SEEN, uid=pod.uid, node=seat.node, grants=assessment.grants)
        order = RecordAssignment(ticket=ticket_for(pod), mark=mark)
        return DesiredOrder("record", lambda: order, urgent=bool(assessment.doubt))
