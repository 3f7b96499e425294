"""The least that a pod would be charged on each node: a percentage, or a profile, depends on the card.

Nodes with the same kinds of cards cost the same, so a pod over quota is not tried on each in turn.
"""

from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from scheduler.core import charges
from scheduler.core.columns import Mask, column
from scheduler.core.demand import Ask, Demand
from scheduler.core.filters import admitted
from scheduler.core.fit import card_misfit, cores_needed, memory_needed
from scheduler.core.nodes import NodeState
from scheduler.core.view import View
from schemas.node import Node
from schemas.pod import Pod
from schemas.resources import Amounts
from schemas.seat import Grant
from schemas.vendors.cards import Card, Cut
from schemas.vendors.vendor import Vendor

_KIND_FIELDS = ("model", "memory_mib", "cores", "slots", "mode", "profiles", "anonymous")
_kind_of = attrgetter(*_KIND_FIELDS)


class Prices(NamedTuple):
    least: Amounts  # On any node.
    by_nodes: list[tuple[Amounts, Mask]]  # Of one vendor's resources each.


def prices(view: View, pod: Pod, demand: Demand) -> Prices:
    kept: dict[object, Prices] = view.cached(("prices", demand), dict)
    if (era := (view.node_changes.clock, len(view.rows))) not in kept:
        kept.clear()
        kept[era] = _prices(view, pod, demand)
    return kept[era]


def _prices(view: View, pod: Pod, demand: Demand) -> Prices:
    least, by_nodes = charges.least_charge(demand.asks), []
    allowed = admitted(view, demand, np.arange(len(view.rows)))
    for vendor in demand.vendors:
        asks = [ask for ask in demand.asks if ask.vendor is vendor]
        kinds = view.cached(("card kinds", vendor.name), partial(_Kinds, vendor))
        codes, found = column(view, kinds, view.node_changes, kinds.code, blank=-1), []
        for code in np.unique(codes[allowed]).tolist():
            uses = {ask: _lowest(_uses(pod, ask, kinds.cards[code])) for ask in asks}
            if all(uses.values()):
                found.append((charges.charge_for(uses), codes == code))
        least |= _lowest([cost for cost, _ in found])
        by_nodes += found
    return Prices(least, by_nodes)


class _Kinds:
    """Numbers the sets of card kinds that nodes have, so that a column can hold them."""

    def __init__(self, vendor: Vendor) -> None:
        self.cards: list[list[Card]] = []  # By code, one nameless card of each kind.
        self._vendor = vendor
        self._codes: dict[frozenset[tuple[Any, ...]], int] = {}

    def code(self, state: NodeState, node: Node) -> int:
        kinds = frozenset(_kind_of(card) for card in state.cards(self._vendor.name) if card.healthy)
        if kinds not in self._codes:
            self._codes[kinds] = len(self.cards)
            self.cards.append(
                [Card(id="", index=0, **dict(zip(_KIND_FIELDS, k, strict=True))) for k in kinds]
            )
        return self._codes[kinds]


def _uses(pod: Pod, ask: Ask, cards: list[Card]) -> list[Amounts]:
    """Return what the ask counts for, in each way in which an idle one of the cards could serve it."""
    share, vendor, uses = ask.share, ask.vendor, []
    allowed = structs.replace(ask.card_filter, ids=(), not_ids=())
    for card in cards:
        asked = Cut(memory_needed(share, card.memory_mib), cores_needed(share, card.cores), share.tags)
        if asked.memory_mib <= card.memory_mib and not card_misfit(card, allowed):
            for cut in vendor.cuts(card, share, asked, lambda card, tag="": 0):
                grant = Grant(container=ask.container, vendor=vendor.name, card=card.id, **cut._asdict())
                uses.append(vendor.quota_use(pod, grant))
    return uses


def _lowest(costs: list[Amounts]) -> Amounts:
    return {
        name: min(cost.get(name, 0) for cost in costs) for name in {name for cost in costs for name in cost}
    }
