"""Keeps up the annotations that hold what must outlive the ledger."""

from collections.abc import Iterable

from msgspec.structs import replace

from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas import keys
from schemas.ledger import Table
from schemas.node import Node
from schemas.orders import Annotate, Void
from schemas.pod import Pod
from schemas.withdrawals import read_withdrawals


def annotate(subject: Pod | Node, key: str, text: str, reason: str = "", message: str = "") -> DesiredOrder:
    order = Annotate(
        namespace=subject.namespace,
        name=subject.name,
        uid=subject.uid,
        key=key,
        seen=subject.annotations.get(key, ""),
        text=text,
        reason=reason,
        message=message,
    )
    return DesiredOrder(f"annotate {order.uid} {key} {order.seen} {bool(text)} {reason}", lambda: order)


class WaitingVoids(Reconciler):
    """Repeats the voids that wait on a node. The binder unlists one that has landed, or whose pod is gone."""

    def on_change(self, table: Table, key: str) -> None:
        node = self.view.facts(Node).get(key) if table is Table.FACT else None
        if node and keys.WITHDRAWN in node.annotations:
            self.enqueue(key)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        if node := self.view.facts(Node).get(subject):
            for void in read_withdrawals(node.annotations):
                yield _repeat(replace(void, node=node.name))


def _repeat(void: Void) -> DesiredOrder:
    return DesiredOrder(f"void {void.ticket.uid} {void.ticket.version}", lambda: void, delay=1)
