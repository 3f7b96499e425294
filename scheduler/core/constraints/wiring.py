"""Prefers the nodes whose wiring suits the pod, for the vendors that care."""

from itertools import groupby
from typing import Self

import numpy as np

from scheduler.core.columns import Ints, Mask, column
from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.demand import Ask
from scheduler.core.fit import Usage, assignments
from scheduler.core.nodes import NodeState
from schemas.node import Node
from schemas.vendors.vendor import Seating


class Wiring(Constraint):
    has_preferences = True

    def __init__(self, situation: Situation, asks: list[Ask]) -> None:
        self._situation, self._asks = situation, asks

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        firsts: dict[str, Ask] = {}
        for ask in situation.demand.asks:
            if ask.vendor.ranks_nodes(ask.share, situation.pod.annotations):
                firsts.setdefault(ask.vendor.name, ask)
        return cls(situation, list(firsts.values())) if firsts else None

    def penalties(self, candidates: Mask) -> Ints:
        view, demand, plane = self._situation.view, self._situation.demand, self._situation.plane
        bonuses = column(view, ("wiring", demand, plane), view.any_changes, self._bonus)
        # Places and not points, so that what the pod itself prefers weighs more.
        return np.searchsorted(np.unique(-bonuses[candidates]), -bonuses)

    def _bonus(self, state: NodeState, node: Node) -> int:
        demand, plane = self._situation.demand, self._situation.plane
        if not (grants := next(assignments(state, demand, plane), None)):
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
                spread=demand.node_policy == "spread",
            )
            bonus += ask.vendor.node_bonus(seating)
        return bonus
