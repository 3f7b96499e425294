"""Says on each node of the pool which of its labels and annotations Allot does not act on."""

from collections.abc import Iterable

from scheduler.core.fit.filters import in_pool
from scheduler.core.gangs.remarks import remarks_on_node
from scheduler.dispatch.notes import annotate
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas import keys
from schemas.ledger import Table
from schemas.node import Node


class NodeNotices(Reconciler):
    def on_change(self, table: Table, key: str) -> None:
        node = self.view.facts(Node).get(key) if table is Table.FACT else None
        if node and (
            node.differences or keys.CARD_CORDON in node.annotations or keys.NOTICE in node.annotations
        ):
            self.enqueue(key)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        node = self.view.facts(Node).get(subject)
        if node and in_pool(node, self.view.policy):
            notice = " ".join(remarks_on_node(self.view, node))
            if notice != node.annotations.get(keys.NOTICE, ""):
                yield annotate(node, keys.NOTICE, notice, "NotEnforced" if notice else "", notice)
