"""Creates the queues that Volcano's scheduler would. Without them its Jobs get no pods."""

from collections.abc import Iterable

from scheduler.core.view.indexes import find
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas.ledger import Table
from schemas.orders import CreateQueue
from schemas.queues.dialects import VolcanoDefinition, VolcanoQueue

_ORDERS = {
    order.name: order
    for order in (CreateQueue(name="root", reclaimable=False), CreateQueue(name="default", reclaimable=True))
}
_KINDS = (f"{VolcanoDefinition.kind()}/", f"{VolcanoQueue.kind()}/")
_DELAY_SECONDS = 3  # Whoever installs the CRD may bring these along.


class VolcanoQueues(Reconciler):
    """Its subjects are the queues' names."""

    def on_change(self, table: Table, key: str) -> None:
        if table is Table.FACT and key.startswith(_KINDS):
            for name in _ORDERS:
                self.enqueue(name)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        view = self.view
        is_wanted = view.policy.volcano_queues and view.facts(VolcanoDefinition)
        if is_wanted and not find(view, VolcanoQueue, subject):
            yield DesiredOrder(f"create queue {subject}", lambda: _ORDERS[subject], _DELAY_SECONDS)
