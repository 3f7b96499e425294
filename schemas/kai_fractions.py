"""The parts of cards that KAI has given to a running pod. Only its reservation pods ask for the cards."""

from contextlib import suppress
from typing import NamedTuple

from schemas import keys
from schemas.node import Node
from schemas.pod import Pod
from schemas.text import go_int
from schemas.vendors.nvidia import MEMORY_LABEL


class Fractions(NamedTuple):
    """What a pod has of each of its cards. A figure is None where it cannot be known."""

    groups: list[str]  # KAI's names for the cards.
    memory_mib: int | None = None
    part: float | None = None


def kai_fractions(pod: Pod, node: Node | None) -> Fractions | None:
    notes = pod.annotations
    if not (keys.KAI_FRACTION in notes or keys.KAI_MEMORY in notes):
        return None
    # A pod with several cards has a label for each.
    groups = [group for key, group in pod.labels.items() if key.partition("/")[0] == keys.KAI_CARD_GROUP]
    if not groups:
        return None
    card_mib = max(0, go_int(node.labels.get(MEMORY_LABEL, "")) or 0) if node else 0
    card_mib -= card_mib % 100  # As KAI rounds it.
    memory_mib = go_int(notes.get(keys.KAI_MEMORY, "")) or 0
    if memory_mib > 0:
        return Fractions(groups, memory_mib, min(1, memory_mib / card_mib) if card_mib else None)
    with suppress(ValueError):
        part = float(notes.get(keys.KAI_FRACTION, ""))
        if 0 < part <= 1:
            return Fractions(groups, int(part * card_mib) or None, part)
    return Fractions(groups)
