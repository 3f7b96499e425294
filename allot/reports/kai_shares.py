"""The fractions that KAI has placed. Each is shown, and its card is booked for the reservation pod."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from scheduler.core.view.node import NodeState
from scheduler.core.view.view import View
from schemas import keys
from schemas.node import Node
from schemas.pod import Pod
from schemas.text import go_int
from schemas.vendors.nvidia import MEMORY_LABEL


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
    if not (reservations and state.node):
        return []
    shares = [
        KaiShare(
            card=reservations[group].annotations.get(keys.KAI_RESERVED_CARD, "an unknown card"),
            pod=pod.path,
            memory_mib=_memory_mib(pod, state.node),
            reservation=reservations[group].path,
        )
        for pod in pods
        for group in _card_groups(pod)
        if group in reservations and not pod.is_kai_reservation
    ]
    return sorted(shares, key=lambda share: (share.card, share.pod))


def _card_groups(pod: Pod) -> Iterator[str]:
    """A pod with several cards has a label for each."""
    for key, group in pod.labels.items():
        if key.partition("/")[0] == keys.KAI_CARD_GROUP:
            yield group


def _memory_mib(pod: Pod, node: Node) -> int | None:
    if keys.KAI_MEMORY in pod.annotations:
        return go_int(pod.annotations[keys.KAI_MEMORY])
    card_mib = go_int(node.labels.get(MEMORY_LABEL, ""))
    with suppress(ValueError):
        fraction = float(pod.annotations.get(keys.KAI_FRACTION, ""))
        if card_mib and 0 < fraction <= 1:
            return int(fraction * (card_mib - card_mib % 100))  # KAI rounds a card's memory so.
    return None
