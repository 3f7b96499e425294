"""Prefers the nodes whose wiring suits the pod, for the vendors that care."""

from itertools import groupby
from typing import Self

import numpy as np

from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.fit.assignments import CardSearch
from scheduler.core.fit.cards import Usage
from scheduler.core.view.columns import Ints, Mask, column
from scheduler.core.view.node import NodeState
from scheduler.core.view.request import DeviceRequest
from schemas.node import Node
from schemas.vendors.vendor import Seating


class Interconnect(Constraint):
    has_preferences = True

    def __init__(self, situation: Situation, asks: list[DeviceRequest]) -> None:
        self._situation, self._asks = situation, asks

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        firsts: dict[str, DeviceRequest] = {}
        for ask in situation.request.devices:
            if ask.vendor.ranks_nodes(ask.share, situation.pod.annotations):
                firsts.setdefault(ask.vendor.name, ask)
        return cls(situation, list(firsts.values())) if firsts else None

    def penalties(self, candidates: Mask) -> Ints:
        view, request, plane = self._situation.view, self._situation.request, self._situation.plane
        bonuses = column(view, ("wiring", request, plane), view.any_changes, self._bonus)
        # Places and not points, so that what the pod itself prefers weighs more.
        return np.searchsorted(np.unique(-bonuses[candidates]), -bonuses)

    def _bonus(self, state: NodeState, node: Node) -> int:
        request, plane = self._situation.request, self._situation.plane
        grants = next(CardSearch(request, plane).assignments(state), None)
        if not grants:
            return 0
        bonus = 0
        for ask in self._asks:
            cards = {card.id: card for card in state.cards(ask.vendor.name)}
            own = groupby((g for g in grants if g.vendor == ask.vendor.name), lambda grant: grant.container)
            seating = Seating(
                node=node,
                cards=list(cards.values()),
                taken=[[cards[grant.card] for grant in each] for _, each in own],
                held=Usage(state, plane),
                share=ask.share,
                spread=request.node_policy == "spread",
            )
            bonus += ask.vendor.node_bonus(seating)
        return bonus
