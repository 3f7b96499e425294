"""What `lacks` and `bounds` say of one row, without the overhead of arrays."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, repeat
from math import ceil
from operator import gt, le
from typing import NamedTuple

from scheduler.core.fit.arithmetic import deficits
from scheduler.core.fit.cards import card_misfit
from scheduler.core.fit.dra.supply import HOPELESS, supplies
from scheduler.core.fit.filters import fixed_causes
from scheduler.core.victims.bounds import Counted
from scheduler.core.victims.candidates import LATEST, Candidate, Harm
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.pdb import Coverage
from scheduler.core.victims.stacks import CardLayout, CounterLayout, Layout
from scheduler.core.view import counters
from scheduler.core.view.columns import allocatable
from scheduler.core.view.node import Load, NodeState, Plane
from scheduler.core.view.request import DeviceRequest, PodRequest
from scheduler.core.view.view import View
from schemas.vendors.cards import Share

_ZEROS = repeat(0)


class NodeNeed(NamedTuple):
    """`parts` of the usable ones must each be rid of their deficits."""

    layout: Layout
    deficits: dict[int, Sequence[int]]  # By usable part.
    parts: int

    def is_met(self) -> bool:
        return sum([not any(each) for each in self.deficits.values()]) >= self.parts


def node_needs(view: View, request: PodRequest, row: int) -> list[NodeNeed] | None:
    """Return what the pod lacks there, or None if the row would not take it even if it were empty."""
    state, needs = view.rows[row], []
    if not (state and state.node) or fixed_causes(view, request).codes[row]:
        return None
    for counter, amount in request.of_node():
        spare = 0 if amount is None else allocatable(view, state.node, counter) - amount
        if spare < 0:
            return None
        if (deficit := state.next.get(counter, 0) - spare) > 0:
            needs.append(NodeNeed(CounterLayout(counter), {0: (deficit,)}, 1))
    needs += [_card_need(request, ask, state) for ask in request.devices]
    if request.claims and (to_free := int(supplies(view, request.claims, Plane.NEXT).to_free[row])):
        if to_free >= HOPELESS:
            return None
        needs.append(NodeNeed(CounterLayout(counters.DEVICES), {0: (to_free,)}, 1))
    if any(len(need.deficits) < need.parts for need in needs):
        return None
    return [need for need in needs if not need.is_met()]


def _card_need(request: PodRequest, ask: DeviceRequest, state: NodeState) -> NodeNeed:
    layout, cards = CardLayout(ask.vendor.name), state.cards(ask.vendor.name)
    is_pool, lacking = any(card.anonymous for card in cards), {}
    for part, card in enumerate(cards):
        own = _card_deficits(state.load(card, Plane.NEXT), ask.share, request.card_policy.unused_only)
        if own and not card_misfit(card, ask.card_filter):
            lacking[part] = (0, 0, 0) if is_pool else own
    each = max([1, *(card.most_per_container for card in cards)]) if ask.at_once > 1 else 1
    return NodeNeed(layout, lacking, -(-ask.share.count // each))


@lru_cache(maxsize=4096)  # Cards are often loaded alike.
def _card_deficits(load: Load, share: Share, unused_only: bool) -> Sequence[int]:
    """Return none for a card that is too small."""
    lacking = deficits(load, share, unused_only=unused_only)
    is_curable = all(map(le, lacking, (load.used_memory_mib, load.used_cores, load.used_slots)))
    return tuple(min(max(each, 0), CardLayout.largest) for each in lacking) if is_curable else ()


def least_harm(
    view: View, state: NodeState, needs: Sequence[NodeNeed], counted: Counted, lowest_weight: int
) -> Harm | None:
    """Return None if the counted pods could not make room."""
    top, coverage = counted.tier.top_weight, view.index(Coverage)
    pods = [pod for pod in view.index(VictimIndex).candidates(state, top) if pod.weight <= top]
    eligible = {pod.key for pod in pods if counted.admits(pod, coverage)}
    curable = [(need.parts, _curable_parts(state, need, pods, eligible)) for need in needs]
    if any(len(parts) < count for count, parts in curable):
        return None
    victims = max([1, *(_cheapest(count, parts, [p.fewest for p in parts]) for count, parts in curable)])
    total, start = top + (victims - 1) * lowest_weight, LATEST
    for count, parts in curable:
        start = min(start, sorted([part.latest_start(victims, top) for part in parts])[-count])
        if top > lowest_weight:
            total = max(total, _cheapest(count, parts, [part.weight for part in parts]))
    return Harm(top, total, victims, -start)


class _Tenant(NamedTuple):
    pod: Candidate
    sizes: list[int]  # By the part's counters.
    span: int


class _Part:
    """One whose eligible tenants could free enough."""

    def __init__(
        self, lacking: Sequence[int], spare: Sequence[int], tenants: list[_Tenant], stack: list[_Tenant]
    ) -> None:
        self._lacking, self._tenants = lacking, tenants
        self._largest = [max(sizes) for sizes in zip(*(each.sizes for each in tenants), strict=True)]
        by_size = [-(-lack // size) for lack, size in zip(lacking, self._largest, strict=False) if lack]
        self.fewest = max([sum([any(map(gt, each.sizes, spare)) for each in tenants]), *by_size])
        self.weight = sum([each.pod.weight for each in stack[: self.fewest]])
        self.span = max([1, *(each.span for each in tenants)])

    def latest_start(self, victims: int, top_weight: int) -> int:
        lacking, start = self._lacking, LATEST
        least = [lack - (victims - 1) * size for lack, size in zip(lacking, self._largest, strict=False)]
        for pod, sizes, _ in self._tenants:
            if max(lacking) > 0 and all(map(le, least, sizes)):
                start = -pod.youth if pod.weight == top_weight else start
                lacking = [lack - size for lack, size in zip(lacking, sizes, strict=True)]
        return 0 if max(lacking) > 0 else start


def _curable_parts(
    state: NodeState, need: NodeNeed, pods: list[Candidate], eligible: set[str]
) -> list[_Part]:
    names, largest = need.layout.parts(state), need.layout.largest
    part_of = {counter: part for part, own in enumerate(names) for counter in own}
    stacks: dict[int, list[_Tenant]] = {
        part: [] for part, lacking in need.deficits.items() if not any(lacking)
    }
    for pod in pods:
        used = {part_of[counter] for counter in part_of.keys() & pod.amounts}
        for part in used:
            sizes = list(map(min, map(pod.amounts.get, names[part], _ZEROS), repeat(largest)))
            stacks.setdefault(part, []).append(_Tenant(pod, sizes, len(used)))
    parts = []
    for part in stacks.keys() & need.deficits:
        lacking, tenants = need.deficits[part], [each for each in stacks[part] if each.pod.key in eligible]
        spare = [sum([each.sizes[i] for each in tenants]) - lack for i, lack in enumerate(lacking)]
        if min(spare) >= 0:
            parts.append(_Part(lacking, spare, tenants, stacks[part]))
    return parts


def _cheapest(count: int, parts: Sequence[_Part], costs: Sequence[int]) -> int:
    """Add up the cheapest parts. A pod on several of them is paid for in shares."""
    if count == 1:
        return min(costs)
    shares = sorted(cost / min(part.span, count) for part, cost in zip(parts, costs, strict=True))
    return ceil(list(accumulate(shares))[count - 1] - 0.01)
