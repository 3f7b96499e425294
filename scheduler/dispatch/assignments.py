"""Has the cards and the queue of a pod that is bound without a record of them written into its status."""

from collections.abc import Iterable

from scheduler.core.constraints.unrecorded import UnrecordedPods, assess
from scheduler.core.fit.filters import in_pool
from scheduler.core.queues.accounts import accounts_of
from scheduler.core.view.view import View
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas.ledger import Table
from schemas.node import Node
from schemas.orders import RecordAssignment, ticket_for
from schemas.queues.dialects import QUEUE_KINDS
from schemas.seat import FIRST_SEEN, Mark, QueueCharge

_ALL_PODS = "all"
_SETTLE_SECONDS = 2  # The queues of one file come one by one, and a pod may be seen before its PodGroup.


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


class Charges(Reconciler):
    """Records the queue of a pod that ran before it had one, so that no edit moves its charge afterwards."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._edition = 0  # That of the accounts at the last look at all pods, or 0 without queues.
        self._next_look = 0.0

    def on_change(self, table: Table, key: str) -> None:
        if table is not Table.FACT:
            return
        if key.partition("/")[0] in QUEUE_KINDS:
            self.enqueue(_ALL_PODS, self._next_look)
        elif self._edition and (pod := self.view.pods.get(key)) and pod.node and not pod.recorded_charge:
            self.enqueue(key)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        view, accounts = self.view, accounts_of(self.view)
        if subject == _ALL_PODS:
            earlier, self._edition = self._edition, accounts.editions if accounts else 0
            if accounts and self._edition != earlier:
                self._next_look = now + _SETTLE_SECONDS / 2 + len(view.pods) / 10_000
                for key in accounts.seated_below(accounts.tree.root):
                    self.on_change(Table.FACT, key)
            return
        pod = view.pods.get(subject)
        if not (accounts and pod and pod.node in view.nodes) or pod.recorded_charge or pod.deleted:
            return
        queue, node = accounts.members.of(pod).queue, view.nodes[pod.node].node
        if queue and not (queue.children or queue.problem) and node and in_pool(node, view.policy):
            mark = Mark(order=FIRST_SEEN, uid=pod.uid, node=pod.node, charge=QueueCharge(queue=queue.id))
            order = RecordAssignment(ticket=ticket_for(pod), mark=mark)
            yield DesiredOrder(f"charge {queue.id}", lambda: order, _SETTLE_SECONDS, urgent=False)
