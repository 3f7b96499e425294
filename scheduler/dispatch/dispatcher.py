"""Runs every errand over one view."""

from scheduler.core.view import View
from scheduler.dispatch.errand import Errand, Want
from scheduler.dispatch.evictions import Evictions, Nominations
from scheduler.dispatch.gangs import Gangs
from scheduler.dispatch.handover import NodeLocks, Reservations
from scheduler.dispatch.outbox import Outbox
from scheduler.dispatch.quotas import QuotaWarnings
from scheduler.dispatch.reports import Reports
from scheduler.dispatch.volumes import Volumes, pods_awaiting
from scheduler.set_aside import SetAside
from schemas.kinds import KINDS
from schemas.ledger import Entry, Table
from schemas.orders import Order

ERRANDS: tuple[type[Errand], ...] = (
    Reservations,
    NodeLocks,
    Volumes,
    Evictions,
    Nominations,
    Reports,
    Gangs,
    QuotaWarnings,
)


class Dispatcher:
    def __init__(self, view: View) -> None:
        self._view = view
        self._errands = [errand(view) for errand in ERRANDS]
        self._outbox = Outbox()
        facts = [key for kind in KINDS for key in view.facts(kind.fact)]
        for table, keys in ((Table.FACT, facts), (Table.BOOKING, view.seats), (Table.VERDICT, view.verdicts)):
            for key in keys:
                self._notice(table, key)

    def follow(self, entry: Entry) -> None:
        """Call it after the view has followed the entry."""
        for change in entry.changes:
            self._notice(change.table, change.key)
            if change.table is Table.FACT:
                for key in pods_awaiting(self._view, change.key):
                    self._notice(Table.BOOKING, key)

    def orders(self, now: float) -> list[Order]:
        """Return the orders that are to be sent now."""
        for errand in self._errands:
            for subject in errand.due_subjects(now):
                wants: list[Want] | None = None
                with SetAside(subject):
                    wants = list(errand.wants(subject, now))
                self._outbox.set_wants((errand, subject), wants or (), now)
                if wants != []:
                    errand.review(subject, now + 1)
        orders = []
        for want in self._outbox.take(now):
            with SetAside(want.key):
                orders.append(want.make())
        return orders

    def _notice(self, table: Table, key: str) -> None:
        with SetAside(key):
            for errand in self._errands:
                errand.noticed(table, key)
