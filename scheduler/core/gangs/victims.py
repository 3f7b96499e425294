"""A gang as a victim: it loses its elastic members first, and otherwise goes whole."""

from collections.abc import Set

from scheduler.core.gangs.gang import read_gang
from scheduler.core.gangs.muster import Muster
from scheduler.core.preemption.groups import VictimGroup
from scheduler.core.view import View
from schemas.gangs.membership import membership
from schemas.pod import Pod

_ABOVE_ALL = 2**31


def victim_group(view: View, pod: Pod) -> VictimGroup | None:
    if (member := membership(pod)) is None:
        return None
    gang = read_gang(view, member.gang)
    preemptible = gang.group is None or gang.group.preemptible
    if gang.is_nominal or (preemptible and gang.minimum == 1 and gang.priority_class is None):
        return None
    rule, present = gang.rule, gang.present
    spare = len(present) - gang.minimum

    def survives(lost: Set[str]) -> bool:
        if len(lost) > spare or not (rule.parts or rule.splits):
            return len(lost) <= spare
        return not Muster(rule, (each for each in present if each.key not in lost)).shortfall()

    return VictimGroup(
        members=frozenset(each.key for each in gang.seated),
        survives=survives,
        guards=(gang.name.topic, gang.name.seats_topic),
        priority=gang.priority if preemptible else _ABOVE_ALL,
    )
