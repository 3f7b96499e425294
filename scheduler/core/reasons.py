"""Why a node or a card cannot take a pod."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

from scheduler.core.view import signals
from schemas.decisions import UNSCHEDULABLE
from schemas.pod import Condition

_MOST_CAUSES = 4


@dataclass(frozen=True)
class Cause:
    text: str  # Follows a count of nodes.
    evictable: bool = False  # Removing pods from the node could cure it.
    wakes: tuple[str, ...] = ()  # Signals that could cure it, besides a change of a node.
    alarm: float = 0  # When time alone could.
    reason: str = UNSCHEDULABLE


def crowded(text: str) -> Cause:
    return Cause(text, evictable=True, wakes=(signals.ROOM,))


def crowded_cards(text: str) -> Cause:
    return Cause(text, evictable=True, wakes=(signals.CARD_ROOM,))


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


def earliest(*alarms: float) -> float:
    return min(filter(None, alarms), default=0)


@dataclass(frozen=True, kw_only=True)
class Wait:
    """Why the rest of a shape waits, and what should wake it."""

    condition: Condition
    wakes: tuple[str, ...] = ()
    alarm: float = 0
    rank: str = ""  # Replaces the rank of the shape's first pod.
    rest: float = 0  # Until then it is not decided again, whatever wakes it.


@dataclass
class Obstacles:
    reason: str = ""  # One that holds for all nodes.
    nodes: Counter[str] = field(default_factory=Counter)
    wakes: set[str] = field(default_factory=set)
    alarm: float = 0

    def count(self, cause: Cause, nodes: int = 1) -> None:
        if nodes:
            self.nodes[cause.text] += nodes
            self.wakes.update(cause.wakes)
            self.wake_at(cause.alarm)

    def wake_at(self, alarm: float) -> None:
        self.alarm = earliest(self.alarm, alarm)

    @property
    def text(self) -> str:
        common = Counter(dict(sorted(self.nodes.items()))).most_common(_MOST_CAUSES)
        parts = [f"{count} {text}" for text, count in common]
        if len(self.nodes) > _MOST_CAUSES:
            parts.append(f"and {len(self.nodes) - _MOST_CAUSES} rarer causes")
        detail = self.reason or ", ".join(parts)
        return f"Preemption cannot help: {detail}." if detail else ""

    def added_to(self, wait: Wait) -> Wait:
        message = f"{wait.condition.message} {self.text}".rstrip()
        return replace(
            wait,
            condition=Condition(reason=wait.condition.reason, message=message),
            wakes=tuple(sorted(self.wakes.union(wait.wakes))),
            alarm=earliest(wait.alarm, self.alarm),
        )
