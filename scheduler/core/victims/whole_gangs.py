"""Pods that are of no use without each other, and so lose only what they can spare, or go together."""

from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass

from scheduler.core.gangs.gang import is_placed_singly, read_gang
from scheduler.core.gangs.index import groups_of
from scheduler.core.gangs.minimum import Minimum
from scheduler.core.view.view import View
from schemas.gangs.group import Group
from schemas.gangs.membership import membership
from schemas.pod import Pod

_ABOVE_ALL = 2**31


@dataclass(frozen=True, eq=False)
class VictimGroup:
    members: frozenset[str]  # The keys of those that have room and are not leaving.
    # Whether the rest is still of use without these. It must not read the view, which the search changes.
    survives: Callable[[Set[str]], bool]
    priority: int  # Only a higher pod may evict a member, whatever the member's own priority.
    guards: tuple[str, ...] = ()  # Signals that the answer rests on, besides the members' keys.

    @property
    def is_preemptible(self) -> bool:
        return self.priority < _ABOVE_ALL


def victim_group(view: View, pod: Pod) -> VictimGroup | None:
    member = membership(pod)
    gang = read_gang(view, member.gang) if member and not is_placed_singly(member.gang, view) else None
    goes_whole = gang and gang.group and gang.group.goes_whole
    if gang is None or gang.is_nominal or (gang.minimum == 1 and not goes_whole):
        refusals = _refusals(groups_of(view, pod))
        return VictimGroup(frozenset({pod.key}), lambda _: True, _ABOVE_ALL, refusals) if refusals else None
    refusals = _refusals(gang.groups)
    rule, present = gang.rule, gang.present
    spare = 0 if goes_whole else len(present) - gang.minimum

    def survives(lost: Set[str]) -> bool:
        if len(lost) > spare or not (rule.parts or rule.splits):
            return len(lost) <= spare
        return not Minimum(rule, (each for each in present if each.key not in lost)).shortfall()

    return VictimGroup(
        members=frozenset(each.key for each in gang.seated),
        survives=survives,
        guards=(gang.name.signal, gang.name.seats_signal, *refusals),
        priority=_ABOVE_ALL if refusals else gang.priority,
    )


def _refusals(groups: Iterable[Group]) -> tuple[str, ...]:
    """Name the signals of the PodGroups and workloads that say that their pods are not preemptible."""
    return tuple(group.signals()[0] for group in groups if group.preemptible is False)
