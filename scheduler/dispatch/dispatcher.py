"""Runs every reconciler over one view."""

from scheduler.core.view.view import View
from scheduler.dispatch.assignments import Assignments, Charges
from scheduler.dispatch.binding import Reservations
from scheduler.dispatch.conditions import Nominations, QuotaWarnings, Reports
from scheduler.dispatch.evictions import Evictions
from scheduler.dispatch.gangs import Gangs
from scheduler.dispatch.node_locks import NodeLocks
from scheduler.dispatch.node_notices import NodeNotices
from scheduler.dispatch.notes import WaitingVoids
from scheduler.dispatch.outbox import Outbox
from scheduler.dispatch.plugin_speeds import PluginTimer
from scheduler.dispatch.queues import QueueStatuses
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from scheduler.dispatch.rejections import RejectionNotes
from scheduler.dispatch.resource_claims import AbandonedClaims, pods_using
from scheduler.dispatch.usage import UsageSaves
from scheduler.dispatch.volcano_queues import VolcanoQueues
from scheduler.dispatch.volumes import Volumes, pods_awaiting
from scheduler.set_aside import SetAside
from schemas.kinds import KINDS
from schemas.ledger import Entry, Table
from schemas.orders import Order
from schemas.seat import Stage

_BOUND_PODS_AT_ONCE = 500

RECONCILERS: tuple[type[Reconciler], ...] = (
    Reservations,
    NodeLocks,
    Volumes,
    AbandonedClaims,
    Evictions,
    WaitingVoids,
    RejectionNotes,
    PluginTimer,
    Nominations,
    Reports,
    UsageSaves,
    Gangs,
    VolcanoQueues,
    QueueStatuses,
    QuotaWarnings,
    NodeNotices,
    Assignments,
    Charges,
)


class Dispatcher:
    def __init__(self, view: View) -> None:
        self._view = view
        self._reconcilers = [reconciler(view) for reconciler in RECONCILERS]
        self._outbox = Outbox()
        # A new leader binds nothing until it has looked, so the pods that are bound already come later.
        self._unseen = [key for key, seat in view.seats.items() if seat.stage is Stage.BOUND]
        bound = set(self._unseen)
        facts = [key for kind in KINDS for key in view.facts(kind.fact)]
        for table, keys in ((Table.FACT, facts), (Table.BOOKING, view.seats), (Table.VERDICT, view.verdicts)):
            for key in keys:
                if key not in bound:
                    self._on_change(table, key)

    def follow(self, entry: Entry) -> None:
        """Call it after the view has followed the entry."""
        for change in entry.changes:
            self._on_change(change.table, change.key)
            if change.table is Table.FACT:
                for key in (*pods_awaiting(self._view, change.key), *pods_using(self._view, change.key)):
                    self._on_change(Table.BOOKING, key)

    def orders(self, now: float) -> list[Order]:
        """Return the orders that are to be sent now."""
        if self._unseen:
            self._look_at_bound_pods()
        for reconciler in self._reconcilers:
            for subject in reconciler.due_subjects(now):
                wants: list[DesiredOrder] | None = None
                with SetAside(subject):
                    wants = list(reconciler.reconcile(subject, now))
                self._outbox.set_desired((reconciler, subject), wants or (), now)
                if wants != []:
                    reconciler.enqueue(subject, now + reconciler.review_seconds)
        orders = []
        for desired in self._outbox.take(now):
            with SetAside(desired.key):
                orders.append(desired.make())
        return orders

    def _look_at_bound_pods(self) -> None:
        for key in self._unseen[-_BOUND_PODS_AT_ONCE:]:
            self._on_change(Table.FACT, key)
            self._on_change(Table.BOOKING, key)
        del self._unseen[-_BOUND_PODS_AT_ONCE:]

    def _on_change(self, table: Table, key: str) -> None:
        with SetAside(key):
            for reconciler in self._reconcilers:
                reconciler.on_change(table, key)
