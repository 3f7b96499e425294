"""Keeps the status of Queues in step with the view, at a bounded rate, unless another controller does."""

from collections.abc import Iterable, Iterator

from scheduler.core.queues.accounts import accounts_of
from scheduler.core.queues.status import Statuses, notice_of
from scheduler.core.view.view import View
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas.ledger import Table
from schemas.orders import TellQueue
from schemas.queues.dialects import QUEUE_KINDS
from schemas.queues.queue import Queue
from schemas.text import digest

_ALL = "queues"
_PAUSE_SECONDS, _QUEUES_A_SECOND = 2, 200  # Between two passes, so that their cost does not grow with queues.
_WRITES_A_SECOND = 5
_YIELD_SECONDS = 1800  # After another controller's write on any Queue of a dialect.


class QueueStatuses(Reconciler):
    """Its one subject is a pass over all queues, since any change can move any share."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._queues: dict[str, Queue] = {}
        self._is_stale = False
        self._next_pass = 0.0
        self._orders: dict[str, TellQueue] = {}  # Those of the last pass, by the queue's key.
        self._ordered_at: dict[str, float] = {}
        self._overwritten: set[str] = set()  # Dialects, since the last pass.
        self._yields_until: dict[str, float] = {}  # By dialect.

    def on_change(self, table: Table, key: str) -> None:
        if table is Table.FACT and (kind := QUEUE_KINDS.get(key.partition("/")[0])):
            self._follow(key, self.view.facts(kind).get(key))
        if self._queues and not self._is_stale and table is not Table.VERDICT:
            self._is_stale = True
            self.enqueue(_ALL, self._next_pass)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        if self._is_stale and now >= self._next_pass:
            self._make_pass(now)
        if self._is_stale:
            self.enqueue(_ALL, self._next_pass)
        for key, order in self._orders.items():
            if key in self._queues and self._queues[key].told == order.seen:
                yield _desired(order)

    def _follow(self, key: str, new: Queue | None) -> None:
        old = self._queues.pop(key, None)
        if new is None:
            self._ordered_at.pop(key, None)
            return
        self._queues[key] = new
        if old and new.status_format.has_other_writers and self._is_anothers_write(old, new):
            self._overwritten.add(new.dialect)

    def _is_anothers_write(self, old: Queue, new: Queue) -> bool:
        """The time shows the write of any leader, but only to the second."""
        if new.told.status == old.told.status or new.told.written_at > old.told.written_at:
            return False
        order = self._orders.get(new.key)
        return not (order and order.status and new.status_format.digest(order.status) == new.told.status)

    def _make_pass(self, now: float) -> None:
        pause = _PAUSE_SECONDS + len(self._queues) / _QUEUES_A_SECOND
        self._next_pass = now + pause
        while self._overwritten:
            self._yields_until[self._overwritten.pop()] = now + _YIELD_SECONDS
        needed = dict(self._needed_orders(now))

        def turn(key: str) -> tuple[bool, float, str]:
            """What is wrong with a queue goes before figures, and then the figures that are oldest."""
            return needed[key].notice == needed[key].seen.notice, self._ordered_at.get(key, 0), key

        chosen = sorted(needed, key=turn)[: int(pause * _WRITES_A_SECOND)]
        self._orders = {key: needed[key] for key in chosen}
        self._ordered_at |= dict.fromkeys(chosen, now)
        is_yielding = any(until > now for until in self._yields_until.values())
        self._is_stale = is_yielding or len(chosen) < len(needed)

    def _needed_orders(self, now: float) -> Iterator[tuple[str, TellQueue]]:
        accounts = accounts_of(self.view)
        if accounts is None:
            return
        statuses = Statuses(accounts)
        for node in accounts.tree.queues.values():
            # The tree outlives a change of a status, and has a root for Volcano even if that is no object.
            queue = self._queues.get(node.fact.key)
            if queue is None:
                continue
            status, notice = None, notice_of(node)
            if self._yields_until.get(queue.dialect, 0) <= now:
                wanted = statuses.of(node, queue.generation)
                status = None if queue.status_format.digest(wanted) == queue.told.status else wanted
            if status or notice != queue.told.notice:
                order = TellQueue(
                    kind=queue.kind(),
                    name=queue.name,
                    uid=queue.uid,
                    seen=queue.told,
                    status=status,
                    notice=notice,
                    is_broken=bool(node.problem),
                )
                yield queue.key, order


def _desired(order: TellQueue) -> DesiredOrder:
    return DesiredOrder(digest(order), lambda: order, urgent=False)
