"""Gets the victims of every hold evicted."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from scheduler.core.pauses import is_called_off
from scheduler.core.victims.candidates import runs_in_pool
from scheduler.core.victims.grounds import eviction_message, place_for_replacement
from scheduler.core.victims.pdb import Budgets
from scheduler.core.view.view import View
from scheduler.dispatch.binding import bind_order
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas.evictions import GANG_INCOMPLETE, MOVED, RECLAIMED, Victim
from schemas.ledger import Table
from schemas.orders import Bind, Evict, ticket_for
from schemas.pause import editions_of
from schemas.seat import Stage

_VICTIMS_IN_ONE_ORDER = 256
_MOST_DRY_RUNS = 32


class Evictions(Reconciler):
    """Its subjects are the keys of preemptors."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._evicting: set[str] = set()  # An order must not outlast its hold, even for a moment.

    def on_change(self, table: Table, key: str) -> None:
        if table is Table.BOOKING:
            hold = self.view.holds.get(key)
            if key in self._evicting or (hold and hold.victims):
                self.enqueue(key)
            for preemptor in self.view.preemptors.get(key, ()):
                self.enqueue(preemptor)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        view, hold = self.view, self.view.holds.get(subject)
        self._evicting.discard(subject)
        if hold is None or not (hold.expires or subject in view.pods) or is_called_off(view, hold):
            return
        seated = (key for key in hold.victims if key in view.seats and key in view.pods)
        running = [key for key in seated if view.seats[key].stage is Stage.BOUND]
        # The core is about to drop a hold whose victim has left the pool.
        if running and all(runs_in_pool(view, key) for key in running):
            start = hold.victims.index(running[0]) // _VICTIMS_IN_ONE_ORDER * _VICTIMS_IN_ONE_ORDER
            part = hold.victims[start : start + _VICTIMS_IN_ONE_ORDER]
            victims = [key for key in running if key in part]
            self._evicting.add(subject)
            yield DesiredOrder(f"evict {hold.at} {part}", lambda: _order(view, subject, victims))


def _order(view: View, holder: str, running: Sequence[str]) -> Evict:
    budgets, message = Budgets(view), eviction_message(view, holder, running[0])
    victims = []
    for key in running:
        pod, own = view.pods[key], eviction_message(view, holder, key)
        budget = next((each.name for each in budgets.covering(pod)), "")
        victims.append(Victim(ticket=ticket_for(pod), budget=budget, message="" if own == message else own))
    order = Evict(
        epoch=view.epoch, victims=tuple(victims), message=message, pauses=editions_of(view.pauses.values())
    )
    hold = view.holds[holder]
    if place_for_replacement(view, hold, running[0]):
        order = replace(order, reason=MOVED)
    elif hold.reclaims:
        order = replace(order, reason=RECLAIMED)
    if hold.expires:
        return order  # `allot defrag` frees cards, and no pod waits for them.
    if not hold.node:
        return replace(order, reason=GANG_INCOMPLETE)
    return replace(order, preemptor=ticket_for(view.pods[holder]), binds=tuple(_binds(view, holder)))


def _binds(view: View, holder: str) -> Iterable[Bind]:
    """Yield the orders that would follow the evictions: the holder's, and those of its gang."""
    shape = view.holds[holder].shape
    others = sorted(key for key, hold in view.holds.items() if hold.shape == shape and key != holder)
    for key in (holder, *others)[:_MOST_DRY_RUNS]:
        pod, hold = view.pods.get(key), view.holds[key]
        node = view.nodes[hold.node].node
        if pod and node:
            yield bind_order(view, pod, replace(hold, order=f"{view.epoch}.{pod.version}"), node)
