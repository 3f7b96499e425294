"""Counts the pods that come and go, and says when the ledger's mix is to be replaced, and by what."""

from collections import Counter
from heapq import nlargest

import msgspec
import numpy as np

from scheduler.core.fit.dra.as_cards import card_requests
from scheduler.core.scoring.least_waste.cost import WasteIndex
from scheduler.core.scoring.least_waste.free_room import (
    CPU,
    MEMORY,
    MOST_HOST,
    Cards,
    cards_in,
    extent,
    is_wide,
    want_on,
    wide_needs,
    wide_room,
)
from scheduler.core.scoring.least_waste.value import SIDE, STEPS
from scheduler.core.view.claim_request import ClaimRequest, all_claims, check_size
from scheduler.core.view.columns import Mask
from scheduler.core.view.request import LEAST_WASTE, read_device_requests, request_fields
from scheduler.core.view.view import Index, View
from schemas.errors import InputError
from schemas.fact import Fact
from schemas.mix import MIX_UID, ONE_POD, CardKind, Fleet, Mix, Tally, Want
from schemas.pod import Pod
from schemas.resources import Role
from schemas.vendors.cards import CardFilter

# A mix is replaced when the arrivals have doubled, and at the latest after one for every twelve cards: by
# then the cluster's room has changed. Every node is then scored anew, so that cost per pod stays the same.
_SHORTEST_PERIOD, _CARDS_PER_ARRIVAL = 16, 12
_MEMORY = 8192  # An arrival's weight falls to about a third over this many later ones.
# These bound the work of one rebuild and the size of a mix.
_MOST_READ, _MOST_TALLIES, _MOST_WIDE = 1024, 256, 16
_MOST_REMAINDERS = 128


class Arrivals(Index):
    """The pods that may want cards and that the view's mix does not count yet."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.pods: list[Pod] = []
        self.departures = 0
        self._counted_until = view.index(WasteIndex).mix.newest
        self.following = False  # Until then it is shown what the view already holds.

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if isinstance(pod := new or old, Pod):
            if (old and new) or not (pod.claims or any(container.resources for container in pod.containers)):
                return
            if old:
                self.departures += 1 if pod.key in self.view.seats else 0
            elif self.following or pod.created > self._counted_until:
                self.pods.append(pod)
        elif self.following and isinstance(new, Mix):
            self.pods, self.departures = [], 0


def next_mix(view: View) -> Mix | None:
    """Return a mix to write to the ledger, once enough pods have arrived since the last."""
    if LEAST_WASTE not in (view.policy.node_policy, view.policy.card_policy):
        return None
    arrivals, old = view.index(Arrivals), view.index(WasteIndex).mix
    arrivals.following = True
    if len(arrivals.pods) < _SHORTEST_PERIOD or len(arrivals.pods) < _period(view, old):
        return None
    count, departures = len(arrivals.pods), arrivals.departures
    pods = nlargest(_MOST_READ, arrivals.pods, key=lambda pod: (pod.created, pod.uid))
    arrivals.pods, arrivals.departures = [], 0

    def faded(weight: int) -> int:
        return weight * _MEMORY // (_MEMORY + len(pods))

    weights = Counter({tally.want: faded(tally.weight) for tally in old.tallies})
    weights.update(_count_wants(view, pods))
    heaviest = sorted(+weights, key=lambda w: (-weights[w] * w.share.count, msgspec.msgpack.encode(w)))
    fleet, room = _take_stock(view, heaviest[:_MOST_TALLIES])
    return Mix(
        uid=MIX_UID,
        name=MIX_UID,
        version=str(view.position),  # Of two workers' mixes, the ledger keeps the better informed.
        tallies=tuple(Tally(want=w, weight=weights[w], room=room.get(w)) for w in heaviest[:_MOST_TALLIES]),
        fleet=fleet,
        arrived=faded(old.arrived) + ONE_POD * len(pods),
        departed=faded(old.departed) + ONE_POD * len(pods) * departures // count,
        newest=max(old.newest, pods[0].created),
    )


def _period(view: View, mix: Mix) -> int:
    # The cluster may have shrunk since its cards were counted.
    cards = min(sum(fleet.cards for fleet in mix.fleet), len(view.nodes) * view.most_cards)
    return min(mix.arrived // ONE_POD, cards // _CARDS_PER_ARRIVAL)


def _count_wants(view: View, pods: list[Pod]) -> Counter[Want]:
    alike: dict[tuple[bytes, tuple[ClaimRequest, ...]], list[Pod]] = {}
    for pod in pods:
        claims = all_claims(view.claims, view.pods.get(pod.key, pod)) if pod.claims else ()
        alike.setdefault((msgspec.msgpack.encode(request_fields(pod)), claims), []).append(pod)
    weights: Counter[Want] = Counter()
    for (_, claims), (pod, *others) in alike.items():
        try:
            check_size(claims)
            asks = [ask for ask in read_device_requests(pod, view.vendors) if ask.role is not Role.INIT]
        except InputError:
            continue  # The pod is told so when it is decided.
        asks += card_requests(view, claims)
        for ask in asks:
            want = Want(
                vendor=ask.vendor.name,
                share=ask.share,
                card_filter=CardFilter(models=ask.card_filter.models, not_models=ask.card_filter.not_models),
                cpu_milli=min(pod.requests.get("cpu", 0) // len(asks), MOST_HOST),
                memory_mib=min((pod.requests.get("memory", 0) >> 20) // len(asks), MOST_HOST),
            )
            weights[want] += ONE_POD * (1 + len(others))
    return weights


def _take_stock(view: View, wants: list[Want]) -> tuple[tuple[Fleet, ...], dict[Want, int]]:
    """Return the cluster's cards, and how many more pods of each wide want it could hold."""
    free_room = view.index(WasteIndex).free_room
    rows = free_room.rows()
    cards, kinds = cards_in(rows), free_room.kinds
    unused = cards.slots == np.array([kind.slots for kind in kinds])[cards.kind]
    fleet = [_fleet(kind, number, cards, unused) for number, kind in enumerate(kinds) if number]
    fleet = [each for each in fleet if each.cards]
    wide = [want for want in wants if any(is_wide(want, want_on(each.kind, want)) for each in fleet)]
    del wide[_MOST_WIDE:]
    suited = np.array([[is_wide(want, want_on(kind, want)) for want in wide] for kind in kinds], np.int64)
    room = wide_room(wide_needs(wide), unused.sum(axis=1), rows[:, CPU] + 1, rows[:, MEMORY] + 1)
    totals = (room * suited[cards.kind[:, 0]]).sum(axis=0).tolist()
    return tuple(sorted(fleet, key=lambda each: each.kind)), dict(zip(wide, totals, strict=True))


def _fleet(kind: CardKind, number: int, cards: Cards, unused: Mask) -> Fleet:
    own, (all_memory, all_cores) = cards.kind == number, extent(kind)
    begun = own & ~unused & (cards.slots > 0)
    counts = np.bincount(
        STEPS * cards.memory[begun] // all_memory * SIDE + STEPS * cards.cores[begun] // all_cores
    )
    cells = counts.nonzero()[0]
    commonest = cells[np.argsort(-counts[cells], kind="stable")[:_MOST_REMAINDERS]].tolist()
    return Fleet(
        kind=kind,
        cards=int(own.sum()),
        most_on_a_node=int(np.count_nonzero(cards.kind[own.any(axis=1)], axis=1).max(initial=0)),
        remainders=tuple((cell // SIDE, cell % SIDE, int(counts[cell])) for cell in commonest),
    )
