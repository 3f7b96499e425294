"""Pods that are of no use without each other, and so lose only what they can spare, or go together."""

from collections.abc import Callable, Set
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class VictimGroup:
    members: frozenset[str]  # The keys of those that have room and are not leaving.
    # Whether the rest is still of use without these. It must not read the view, which the search changes.
    survives: Callable[[Set[str]], bool]
    priority: int  # Only a higher pod may evict a member, whatever the member's own priority.
    guards: tuple[str, ...] = ()  # Topics that the answer rests on, besides the members' keys.
