"""In which order a node's DRA devices are tried: by the card policy, for the cards that they are part of."""

from scheduler.core.fit.card_order import Offer, device_score
from scheduler.core.fit.dra.allocator import Preference
from scheduler.core.fit.dra.matching import Candidate
from scheduler.core.scoring.least_waste.cost import card_cost
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View
from schemas.dra.allocation import DRA


def device_preference(view: View, scored: PodRequest, state: NodeState, plane: Plane) -> Preference | None:
    """Return None where every card goes to one pod, and the slices' own order is as good as any."""
    if all(card.slots == 1 for card in state.cards(DRA)):
        return None
    cost, policy = card_cost(view, scored, state), scored.card_policy

    def rank(candidate: Candidate) -> int:
        device, consumed = candidate
        grant = device.grant(consumed)
        if not (grant and device.card and device.pool.node):
            return 0
        offer = Offer(device.card, state.load(device.card, plane), grant.memory_mib, grant.cores)
        if cost:
            return cost(offer)
        score = device_score(offer, policy.weights)
        return -score if "binpack" in policy.name else score

    return rank
