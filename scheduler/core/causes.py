"""Why a node or a card cannot take a pod."""

from dataclasses import dataclass
from enum import IntEnum, auto

from scheduler.core import topics
from schemas.decisions import UNSCHEDULABLE


@dataclass(frozen=True)
class Cause:
    text: str  # Follows a count of nodes.
    evictable: bool = False  # Removing pods from the node could cure it.
    wakes: tuple[str, ...] = ()  # Topics that could cure it, besides a change of a node.
    alarm: float = 0  # When time alone could.
    reason: str = UNSCHEDULABLE


def crowded(text: str) -> Cause:
    return Cause(text, evictable=True, wakes=(topics.ROOM,))


def crowded_cards(text: str) -> Cause:
    return Cause(text, evictable=True, wakes=(topics.CARD_ROOM,))


class Misfit(IntEnum):
    """Why one card cannot hold one share, in the order of the checks."""

    NO_CARD = auto()  # Padding in the columns.
    UNHEALTHY = auto()
    CORDONED = auto()
    WRONG_MODEL = auto()
    WRONG_MODE = auto()
    WHOLE_ONLY = auto()
    WRONG_ID = auto()
    TOO_SMALL = auto()
    # Eviction can cure those from here on.
    SLOTS_TAKEN = auto()
    SHARED = auto()
    MEMORY_TAKEN = auto()
    CORES_TAKEN = auto()

    @property
    def evictable(self) -> bool:
        return self >= Misfit.SLOTS_TAKEN
