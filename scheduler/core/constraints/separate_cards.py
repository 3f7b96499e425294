"""Volcano's `vgpu-podgroup-policy: spread`: a pod shares no card with another member of its group."""

from collections.abc import Iterable
from typing import Self

from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.gangs.index import GangIndex
from scheduler.core.reasons import Cause, crowded_cards
from scheduler.core.view import signals
from scheduler.core.view.node import NodeState, Plane
from schemas import keys
from schemas.gangs.membership import GangName, membership, membership_by_owner
from schemas.seat import Seat

_TAKEN = crowded_cards(f"node(s) had room only on cards of the pod's own group ({keys.VOLCANO_CARD_SPREAD})")


class SeparateCards(Constraint):
    def __init__(self, situation: Situation, gang: GangName) -> None:
        self._view, self._pod, self._plane, self._gang = situation.view, situation.pod, situation.plane, gang

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        if situation.pod.annotations.get(keys.VOLCANO_CARD_SPREAD) != "spread":
            return None
        member = membership(situation.pod)
        return cls(situation, member.gang) if member and situation.request.devices else None

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        cards = {grant.card for grant in seat.grants}
        for key, other in state.seats.items():
            stays = self._plane is Plane.BOTH or self._view.planes_of(key).next
            if stays and any(grant.card in cards for grant in other.grants) and self._is_mate(key):
                return _TAKEN
        return None

    def guards(self, seat: Seat) -> Iterable[str]:
        return (signals.seats_signal(seat.node),)

    def _is_mate(self, key: str) -> bool:
        """While a controller marks a workload's pods, some are in its PodGroup and some not yet."""
        index = self._view.index(GangIndex)
        if key in index.roles.of(self._gang) or key in index.regrouped.of(self._gang):
            return key != self._pod.key
        implied = membership_by_owner(self._pod)
        return implied is not None and key in index.roles.of(implied.gang)
