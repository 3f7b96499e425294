"""What each bound pod uses, from when to when. It needs no queues, so the tools measure any cluster by it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from typing import NamedTuple

from scheduler.core.queues.accounts import accounts_of, queue_of
from scheduler.core.queues.prices import PriceList
from scheduler.core.view.view import View
from schemas.dra.claims import ResourceClaim
from schemas.dra.devices import ResourceSlice
from schemas.node import Node
from schemas.pod import Pod
from schemas.queues.queue import ONE
from schemas.resources import Amounts

UNKNOWN_MODEL = ""


class Account(NamedTuple):
    queue: str
    namespace: str
    model: str


class Use(NamedTuple):
    queue: str  # Its id, or nothing.
    namespace: str
    amounts: Amounts  # As its queue counts them.
    cards: Amounts  # In thousandths, by model.
    start: float
    end: float = inf

    def within(self, since: float, until: float) -> tuple[float, float]:
        """Return its start and end, cut to a period. The start is the later if it lies outside."""
        return max(self.start, since), min(self.end, until)


def gpu_seconds(uses: Iterable[Use], since: float, until: float) -> dict[Account, float]:
    sums = defaultdict[Account, float](float)
    for use in uses:
        start, end = use.within(since, until)
        for model, part in use.cards.items() if start < end else ():
            sums[Account(use.queue, use.namespace, model)] += (end - start) * part / ONE
    return sums


class Uses:
    """Follows the pods that have a card or a queue, from their binding until they are gone."""

    def __init__(self) -> None:
        self.open: dict[str, Use] = {}  # By the pod's key.
        self._view: View | None = None
        self._edition = 0  # Of its accounts.
        self._noted_at = 0.0

    def note(self, view: View, keys: Iterable[str], now: float) -> list[Use]:
        """Take in the records that have changed, and return the uses that have ended with that.

        A view may take the place of another. Its new pods count from their start, since nobody saw it.
        """
        accounts, is_new_view = accounts_of(view), view is not self._view
        edition = accounts.editions if accounts else 0
        prices = accounts.prices if accounts else PriceList(view, ())
        is_all_stale = is_new_view or edition != self._edition
        ended = []
        for key in sorted({*self.open, *view.seats} if is_all_stale else set(self._pods_in(view, keys))):
            pod, old = view.pods.get(key), self.open.pop(key, None)
            new = _use_of(view, pod, prices, old.start if old else now) if pod else None
            if old and new != old:
                ended.append(old._replace(end=now))
                new = new._replace(start=now) if new else None
            elif pod and pod.started and new and not old and is_new_view:
                new = new._replace(start=min(max(pod.started, self._noted_at), now))
            if new:
                self.open[key] = new
        self._view, self._edition, self._noted_at = view, edition, now
        return ended

    def _pods_in(self, view: View, keys: Iterable[str]) -> Iterator[str]:
        for key in keys:
            if key in view.pods or key in self.open:
                yield key
            elif node := view.facts(Node).get(key):  # Its cards may be known only after its pods.
                uses = ((each, self.open.get(each)) for each in view.nodes[node.name].seats)
                yield from (each for each, use in uses if use and UNKNOWN_MODEL in use.cards)
            else:
                yield from pods_resting_on(view, key)


def pods_resting_on(view: View, key: str) -> Iterable[str]:
    """Return the pods whose cards follow from the claim or the slice with this key, which may come late."""
    if claim := view.facts(ResourceClaim).get(key):
        return list(view.claims.states[claim.path].pods)
    published = view.facts(ResourceSlice).get(key)
    state = view.nodes.get(published.node) if published and published.node else None
    return [each for each, seat in state.seats.items() if seat.claims] if state else ()


def _use_of(view: View, pod: Pod, prices: PriceList, start: float) -> Use | None:
    seat = view.seats.get(pod.key)
    if not (pod.node and seat and seat.node):
        return None
    queue, cards = queue_of(view, pod), prices.cards_by_model(pod, seat)
    if not (queue or cards):
        return None
    return Use(queue, pod.namespace, prices.of_seat(pod, seat) if queue else {}, cards, start)
