"""The fractions that KAI has placed. Each is shown, and its card is booked for the reservation pod."""

import msgspec

from scheduler.core.view.node import NodeState
from scheduler.core.view.view import View
from schemas import keys
from schemas.kai_fractions import kai_fractions


class KaiShare(msgspec.Struct, frozen=True, kw_only=True):
    card: str
    pod: str
    memory_mib: int | None  # None where neither the pod nor its node says enough.
    reservation: str  # The pod that keeps the card.

    @property
    def size(self) -> str:
        return "a share" if self.memory_mib is None else f"{self.memory_mib} MiB"


def kai_shares(view: View, state: NodeState) -> list[KaiShare]:
    pods = [view.pods[key] for key in state.seats if key in view.pods]
    reservations = {pod.labels[keys.KAI_CARD_GROUP]: pod for pod in pods if pod.is_kai_reservation}
    if not reservations:
        return []
    shares = [
        KaiShare(
            card=reservations[group].annotations.get(keys.KAI_RESERVED_CARD, "an unknown card"),
            pod=pod.path,
            memory_mib=fractions.memory_mib,
            reservation=reservations[group].path,
        )
        for pod in pods
        if (fractions := kai_fractions(pod, state.node))
        for group in fractions.groups
        if group in reservations
    ]
    return sorted(shares, key=lambda share: (share.card, share.pod))
