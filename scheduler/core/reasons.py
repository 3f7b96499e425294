"""Why a card or a node cannot take a pod, and why a pod waits."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from typing import Self

from scheduler.core.view import signals
from schemas.decisions import UNSCHEDULABLE, Probe, QueueNeed
from schemas.pod import Condition

_RESTS_FROM, _REST_SECONDS_EACH, _LONGEST_REST_SECONDS = 64, 0.004, 10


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


@dataclass(frozen=True, kw_only=True)
class Wait:
    """Why a shape waits, and what should wake it."""

    condition: Condition = field(default_factory=Condition)
    wakes: frozenset[str] = frozenset()
    alarm: float = 0  # When time alone could help, or 0.
    rank: str = ""  # Replaces the rank of the shape's first pod.
    rest: float = 0  # Until then it is not decided again, whatever wakes it.
    probes: frozenset[Probe] = frozenset()  # A node helps only if one of these pods could fit it.
    needs: frozenset[QueueNeed] = frozenset()

    @classmethod
    def saying(cls, message: str, reason: str = "") -> Self:
        return cls(condition=Condition(reason=reason, message=message))

    @classmethod
    def for_cures(cls, causes: Collection[Cause]) -> Self:
        """Return a wait that says nothing, and is woken by whatever could cure one of the causes."""
        wakes = frozenset(signal for cause in causes for signal in cause.wakes)
        return cls(wakes=wakes, alarm=earliest(*(cause.alarm for cause in causes)))

    @classmethod
    def resting(cls, attempts: int, now: float) -> Self:
        """Return a pause in proportion to attempts that were made in vain, if they were many."""
        seconds = min(attempts * _REST_SECONDS_EACH, _LONGEST_REST_SECONDS)
        return cls(rest=now + seconds if attempts >= _RESTS_FROM else 0)

    def plus(self, *others: "Wait") -> "Wait":
        """Join the messages, keep the first reason, and wake for any of them."""
        waits = (self, *others)
        reason = next((each.condition.reason for each in waits if each.condition.reason), "")
        message = " ".join(each.condition.message for each in waits if each.condition.message)
        return Wait(
            condition=Condition(reason=reason, message=message),
            wakes=self.wakes.union(*(each.wakes for each in others)),
            alarm=earliest(*(each.alarm for each in waits)),
            rank=next((each.rank for each in waits if each.rank), ""),
            rest=max(each.rest for each in waits),
            probes=self.probes.union(*(each.probes for each in others)),
            needs=self.needs.union(*(each.needs for each in others)),
        )

    def without_words(self) -> "Wait":
        return replace(self, condition=Condition())


NO_WAIT = Wait()


def earliest(*alarms: float) -> float:
    return min(filter(None, alarms), default=0)


def list_causes(nodes: Mapping[str, int], most: int, *, alphabetical: bool = False) -> str:
    """Word the commonest causes, given the count of nodes for each."""
    commonest = Counter(dict(sorted(nodes.items()))).most_common(most)
    parts = [f"{count} {text}" for text, count in commonest]
    if alphabetical:
        parts.sort()
    if len(nodes) > most:
        parts.append(f"and {len(nodes) - most} rarer causes")
    return ", ".join(parts)
