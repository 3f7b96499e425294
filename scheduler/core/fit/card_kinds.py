"""Kinds of cards: what a request would take of each, whichever one it gets and however full that is."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import structs

from scheduler.core.fit.cards import asked_of, card_misfit
from scheduler.core.view.columns import Mask, column
from scheduler.core.view.node import NodeState
from scheduler.core.view.request import DeviceRequest
from scheduler.core.view.view import View
from schemas.node import Node
from schemas.seat import Grant
from schemas.vendors.cards import Card
from schemas.vendors.vendor import Vendor

_FIELDS = ("model", "memory_mib", "cores", "slots", "mode", "profiles", "anonymous")
_kind_of = attrgetter(*_FIELDS)


class _KindSets:
    """Numbers the sets of card kinds that nodes have, so that a column can hold them."""

    def __init__(self, vendor: Vendor) -> None:
        self.cards: list[list[Card]] = []  # By code, one nameless card of each kind.
        self._vendor = vendor
        self._codes: dict[frozenset[tuple[Any, ...]], int] = {}

    def code(self, state: NodeState, node: Node) -> int:
        kinds = frozenset(_kind_of(card) for card in state.cards(self._vendor.name) if card.healthy)
        if kinds not in self._codes:
            self._codes[kinds] = len(self.cards)
            self.cards.append([Card(id="", index=0, **dict(zip(_FIELDS, k, strict=True))) for k in kinds])
        return self._codes[kinds]


def nodes_by_cards(view: View, vendor: Vendor, among: Mask) -> Iterator[tuple[list[Card], Mask]]:
    """Yield each set of the vendor's kinds that one of these nodes has, and all the rows that have it."""
    kinds = view.cached(("card kinds", vendor.name), partial(_KindSets, vendor))
    codes = column(view, kinds, view.node_changes, kinds.code, blank=-1)
    for code in np.unique(codes[among & (codes >= 0)]).tolist():
        yield kinds.cards[code], codes == code


def grants_on(card: Card, ask: DeviceRequest) -> Iterator[Grant]:
    """Yield each way in which an idle card of this kind could serve one share of the ask."""
    asked = asked_of(card, ask.share)
    allowed = structs.replace(ask.card_filter, ids=(), not_ids=())
    if asked.memory_mib <= card.memory_mib and not card_misfit(card, allowed):
        for cut in ask.vendor.cuts(card, ask.share, asked, lambda card, tag="": 0):
            yield Grant(container=ask.container, vendor=ask.vendor.name, card=card.id, **cut._asdict())
