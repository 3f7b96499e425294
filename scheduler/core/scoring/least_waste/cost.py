"""What a pod costs on each node and card: the usable GPU that is gone once it is there."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scheduler.core.fit.card_order import CardCost, Offer
from scheduler.core.scoring.least_waste.free_room import (
    CARD,
    CPU,
    FINGERPRINT,
    FREE,
    MEMORY,
    MOST_HOST,
    Cards,
    FreeRoom,
    cards_in,
    extent,
    size_on,
    taken_of,
    wide_room,
)
from scheduler.core.scoring.least_waste.value import FEED_SHIFT, SIDE, STEPS, UNIT, ValueTable
from scheduler.core.view.columns import Ints
from scheduler.core.view.node import Load, NodeState
from scheduler.core.view.request import LEAST_WASTE, DeviceRequest, PodRequest
from scheduler.core.view.view import Index, View
from schemas.fact import Fact
from schemas.mix import MIX_UID, CardKind, Mix
from schemas.resources import Role

# A score is the cost, then the node's free GPU in hundredths of a card.
_COST_SHIFT = 12
_HIGHEST_COST = 2**18 - 1
_CARD_WEIGHT = 2  # Of the expected fill itself, beside the part of it that CPU and memory can feed.
_NEVER = 2**60
_MOST_REMEMBERED, _REQUEST_SIZE = 200_000, 100  # In scores.

_NO_MIX = Mix(uid=MIX_UID, name=MIX_UID, version="", newest=-1)


class _Claim(NamedTuple):
    """A device request, in the terms of one table."""

    cards: int
    needs: Ints  # Rows by kind: the memory, cores and slots that must be free, and the surcharge.
    drain: int  # The cost of each free card of the node, in parts of `UNIT`.


class WasteCost:
    """Serves one mix. Nodes that have the same left cost the same, so each such state is scored once."""

    def __init__(self, mix: Mix, kinds: list[CardKind]) -> None:
        self.mix, self.kinds = mix, kinds
        self._table = ValueTable(mix, kinds)
        self._known: dict[PodRequest, tuple[list[_Claim], dict[int, int]]] = {}
        self._card_costs: dict[tuple[int, Load, int, int], int] = {}
        self._remembered = 0

    def recall(self, request: PodRequest, fingerprint: int) -> int | None:
        return self._known[request][1].get(fingerprint) if request in self._known else None

    def scores(self, request: PodRequest, free_room: Ints, rows: Ints) -> list[int]:
        if self._remembered > _MOST_REMEMBERED:
            self._known, self._card_costs, self._remembered = {}, {}, 0
        if request not in self._known:
            self._known[request] = [self._claim(ask) for ask in lasting_requests(request)], {}
            self._remembered += _REQUEST_SIZE
        claims, known = self._known[request]
        states = free_room[rows, FINGERPRINT].tolist()
        if new := {
            state: row for state, row in zip(states, rows.tolist(), strict=True) if state not in known
        }:
            scores = self._score(request, claims, free_room.take(list(new.values()), axis=0))
            known.update(zip(new, scores.tolist(), strict=True))
            self._remembered += len(new)
        return [known[state] for state in states]

    def card_cost(self, kind_of: Mapping[str, int], offer: Offer) -> int:
        """Rank a card that fits just as `_take` does."""
        card, load, memory_mib, cores = offer
        key = kind_of[card.id], load, memory_mib, cores
        if (cost := self._card_costs.get(key)) is None:
            kind, (all_memory, all_cores) = key[0], extent(card)
            memory, _, milli = taken_of(self.kinds[kind], memory_mib, cores)
            free_memory = all_memory - (load.used_memory_mib if card.memory_mib else load.used_slots)
            free_cores, free_slots = all_cores - load.used_cores, load.slots - load.used_slots
            before = self._usable(kind, free_memory, free_cores, free_slots)
            after = self._usable(kind, free_memory - memory, free_cores - cores, free_slots - 1)
            cost = int(_card_rank(before - after, self._surcharge(kind, milli), free_memory))
            self._card_costs[key] = cost
            self._remembered += 1
        return cost

    def _surcharge(self, kind: int, milli: int) -> int:
        return milli * self._table.price[kind] * self._table.worth[kind] // UNIT**2

    def _claim(self, ask: DeviceRequest) -> _Claim:
        needs = []
        for number, kind in enumerate(self.kinds):
            size = size_on(kind, ask.vendor.name, ask.share, ask.card_filter)
            if size and size.welcome:
                slots = kind.slots if size.alone else 1
                needs.append((size.memory, size.cores, slots, self._surcharge(number, size.milli)))
            else:
                needs.append((0, 0, _NEVER, 0))
        sizes = (size_on(each.kind, ask.vendor.name, ask.share, ask.card_filter) for each in self.mix.fleet)
        milli = ask.share.count * min((size.milli for size in sizes if size), default=0)
        return _Claim(
            ask.share.count, np.array(needs).T.copy(), self._table.drain[ask.vendor.name] * milli // CARD
        )

    def _usable(self, kind: Any, memory: Any, cores: Any, slots: Any) -> Any:
        """Return the GPU that cards are expected to give yet. It takes numbers or arrays."""
        table = self._table
        memory_steps, cores_steps = STEPS * memory // table.memory[kind], STEPS * cores // table.cores[kind]
        # Clipped, since cards that do not fit are computed along with the others.
        fill = table.fill.take((kind * SIDE + memory_steps) * SIDE + cores_steps, mode="clip")
        return np.minimum(fill, slots * table.most_per_slot[kind])

    def _take(self, cards: Cards, usable: Ints, count: int, needs: Ints) -> tuple[Cards, Ints, Ints]:
        """Take the cheapest cards. Return what is left, what of it is usable, and the surcharges."""
        memory, cores, slots, surcharge = needs.take(cards.kind, axis=1)
        left = cards.memory - memory, cards.cores - cores, cards.slots - 1
        after = self._usable(cards.kind, *left)
        fits = ((left[0] | left[1]) >= 0) & (cards.slots >= slots)
        width = fits.shape[1]
        ranks = _card_rank(usable - after, surcharge, cards.memory) * width + np.arange(width)
        ranks = np.where(fits, ranks, _NEVER)
        last = ranks.min(axis=1) if count == 1 else np.sort(ranks, axis=1)[:, min(count, width) - 1]
        taken = (ranks <= last[:, None]) & fits
        # The width differs between workers, so it must not show. A node that lacks the cards comes last.
        enough = (last < _NEVER) & (count <= width)
        surcharges = np.where(enough, (surcharge * taken).sum(axis=1), _HIGHEST_COST)
        rest = Cards(cards.kind, *np.where(taken, left, cards[1:]))
        return rest, np.where(taken, after, usable), surcharges

    def _score(self, request: PodRequest, claims: list[_Claim], rows: Ints) -> Ints:
        table, before = self._table, cards_in(rows)
        after, usable_before = before, self._usable(*before)
        usable, cost = usable_before, np.zeros(len(rows), np.int64)
        for count, needs, drain in claims:
            after, usable, surcharges = self._take(after, usable, count, needs)
            # While room for wide pods is short, pods keep off the nodes that are closest to offering it.
            cost += surcharges + rows[:, FREE] * drain // (UNIT * CARD)

        # From here on, the first axis is for the node before and after.
        gpu = np.array([usable_before, usable]).sum(axis=2)
        asked = request.resources.get("cpu", 0), request.resources.get("memory", 0) >> 20
        cpu, memory = (
            np.maximum(rows[:, field] - np.array([[0], [min(amount, MOST_HOST)]]), 0) + 1
            for field, amount in zip((CPU, MEMORY), asked, strict=True)
        )
        value = _CARD_WEIGHT * gpu
        if table.feeds.size:
            per_cpu, per_mib, shares = table.feeds
            fed = np.minimum(cpu[..., None] * per_cpu, memory[..., None] * per_mib)
            fed = np.minimum(fed, gpu[..., None] << FEED_SHIFT) @ shares
            # Rounded apart, equal losses would differ by one, and that would send pods to empty nodes.
            cost += (fed[0] - fed[1]) // (UNIT << FEED_SHIFT)
        if table.wide_needs.size:
            empty = (np.array([before.slots, after.slots]) == table.slots[before.kind]).sum(axis=2)
            room = wide_room(table.wide_needs, empty, cpu, memory)
            value += (room * table.wide_worth[before.kind[:, 0]]).sum(axis=2)
        cost = np.minimum(cost + value[0] - value[1], _HIGHEST_COST)
        scores: Ints = cost << _COST_SHIFT | np.minimum(rows[:, FREE] // 10, (1 << _COST_SHIFT) - 1)
        return scores


def _card_rank(lost: Any, surcharge: Any, free_memory: Any) -> Any:
    """Equal losses go to the smaller remainder."""
    return (((_CARD_WEIGHT + 1) * lost + surcharge) << 31) + free_memory


def lasting_requests(request: PodRequest) -> list[DeviceRequest]:
    """An ordinary init container gives its cards back."""
    return [ask for ask in request.devices if ask.role is not Role.INIT] or list(request.devices[:1])


def cost_of(score: int) -> float:
    """Return the cost within a score, in cards."""
    return (score >> _COST_SHIFT) / ((_CARD_WEIGHT + 1) * CARD)


class WasteIndex(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.mix, self.free_room = _NO_MIX, FreeRoom(view)
        self._waste_cost: WasteCost | None = None

    def take_in(self) -> None:
        self.take_in_facts(Mix)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if isinstance(mix := new or old, Mix):
            self.mix, self._waste_cost = mix if new else _NO_MIX, None

    def scores(self, request: PodRequest, rows: Ints) -> list[int]:
        free_room = self.free_room.rows()
        return self.waste_cost().scores(request, free_room, rows)

    def score(self, request: PodRequest, state: NodeState) -> int:
        """Replicas bring one node after another into the same states, so this seldom needs arrays."""
        assert state.node
        fingerprint = self.free_room.row(state, state.node)[FINGERPRINT]
        known = self.waste_cost().recall(request, fingerprint)
        return self.scores(request, np.array([state.row]))[0] if known is None else known

    def waste_cost(self) -> WasteCost:
        """It covers the kinds of the nodes that `free_room` has been asked about."""
        if self._waste_cost is None or len(self._waste_cost.kinds) < len(self.free_room.kinds):
            self._waste_cost = WasteCost(self.mix, self.free_room.kinds[:])
        return self._waste_cost


def card_cost(view: View, request: PodRequest, state: NodeState) -> CardCost | None:
    """Return the costs of a node's cards, if the pod's card policy goes by them."""
    if not request.devices or request.card_policy.name != LEAST_WASTE:
        return None
    index = view.index(WasteIndex)
    kind_of = index.free_room.layout(state).kind_of
    return partial(index.waste_cost().card_cost, kind_of)
