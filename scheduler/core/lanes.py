"""Workers that collide in a burst deal the nodes out among themselves, and each tries its own first.

Under a packing policy they would otherwise all fill the same node, and all but one would lose their batch.
"""

import numpy as np

from scheduler.core.columns import Ints, column, name_order
from scheduler.core.demand import Demand
from scheduler.core.view import View
from schemas.ledger import WHOLE_ROAD, Lane

FEWEST_NODES = 32  # In a narrower lane, the loss of choice would show in the packing.
_ELSEWHERE = 2**61  # Above every score, and below UNFIT.


def lane_for(view: View, offered: Lane) -> Lane:
    return offered if len(view.nodes) >= FEWEST_NODES * offered.of else WHOLE_ROAD


def tie_keys(view: View, demand: Demand) -> Ints:
    """Return the bits of a ranking key that come from a node's name and lane."""
    order = name_order(view)
    if view.lane == WHOLE_ROAD:
        return order
    kept = view.cached(("lane", view.lane), dict[str, Ints])
    if kept.get("order") is not order:
        kept.update(
            order=order, keys=order | np.where(order % view.lane.of == view.lane.number, 0, _ELSEWHERE)
        )
    if demand.asks:
        return kept["keys"]
    # No lane is a reason to put a pod without GPUs on a node that has some.
    return kept["keys"] | column(
        view, "lane of cards", view.node_changes, lambda s, _: _ELSEWHERE * bool(s.racks)
    )
