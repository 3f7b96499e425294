"""Keeps a view's appraisal in step with its mix and its kinds of card."""

from functools import partial

import numpy as np

from scheduler.core.card_order import LEAST_WASTE, CardCost
from scheduler.core.columns import Ints
from scheduler.core.demand import Demand
from scheduler.core.nodes import NodeState
from scheduler.core.view import Index, View
from scheduler.core.waste.appraisal import Appraisal
from scheduler.core.waste.stock import FINGERPRINT, Stock
from schemas.fact import Fact
from schemas.mix import MIX_UID, Mix

_NO_MIX = Mix(uid=MIX_UID, name=MIX_UID, version="", newest=-1)


class Appraiser(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.mix, self.stock = _NO_MIX, Stock(view)
        self._appraisal: Appraisal | None = None

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if isinstance(mix := new or old, Mix):
            self.mix, self._appraisal = mix if new else _NO_MIX, None

    def scores(self, demand: Demand, rows: Ints) -> list[int]:
        stock = self.stock.rows()
        return self.appraisal().scores(demand, stock, rows)

    def score(self, demand: Demand, state: NodeState) -> int:
        """Replicas bring one node after another into the same states, so this seldom needs arrays."""
        assert state.node
        fingerprint = self.stock.row(state, state.node)[FINGERPRINT]
        known = self.appraisal().recall(demand, fingerprint)
        return self.scores(demand, np.array([state.row]))[0] if known is None else known

    def appraisal(self) -> Appraisal:
        """It covers the kinds of the nodes that the stock has been asked about."""
        if self._appraisal is None or len(self._appraisal.kinds) < len(self.stock.kinds):
            self._appraisal = Appraisal(self.mix, self.stock.kinds[:])
        return self._appraisal


def card_cost(view: View, demand: Demand, state: NodeState) -> CardCost | None:
    """Return the costs of a node's cards, if the pod's card policy goes by them."""
    if not demand.asks or demand.card_policy.name != LEAST_WASTE:
        return None
    appraiser = view.index(Appraiser)
    kind_of = appraiser.stock.layout(state).kind_of
    return partial(appraiser.appraisal().card_cost, kind_of)
