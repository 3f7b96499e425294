"""A gang as it stands in the view. All is resolved on reading, so the order of events never matters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

from scheduler.core.pending import is_pending
from scheduler.core.sla import Sla, resolve_sla
from scheduler.core.view.indexes import FactIndex, Grouped
from scheduler.core.view.view import View
from schemas import keys
from schemas.decisions import REFUSED, WAITING
from schemas.fact import Fact, sortable
from schemas.gangs.group import Group, Rule
from schemas.gangs.membership import ANNOTATED, DIALECTS, FinishedMember, GangName, membership
from schemas.gangs.priority import PriorityClass
from schemas.gangs.quorum import read_start
from schemas.pod import Condition, Pod
from schemas.seat import Stage
from schemas.text import go_int, quoted

_DEFAULT_QUEUES = ("", "default", "default-queue")


class GangIndex(FactIndex):
    """The members and the group of every gang."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.roles = Grouped[GangName, str]()
        self.finished = Grouped[GangName, FinishedMember]()
        self._groups = Grouped[str, Group]()  # A recreated one can precede its namesake's deletion.

    def group_of(self, name: GangName) -> Group | None:
        namesakes = self._groups.of(name.signal).values()
        return max(namesakes, key=lambda group: (group.created, sortable(group.version)), default=None)

    def file(self, fact: Fact, *, present: bool) -> None:
        if isinstance(fact, Pod):
            if member := membership(fact):
                self.roles.put(member.gang, fact.key, member.role if present else None)
        elif isinstance(fact, Group):
            self._groups.put(fact.signals()[0], fact.key, fact if present else None)
        elif isinstance(fact, FinishedMember) and fact.membership:
            self.finished.put(fact.membership.gang, fact.key, fact if present else None)


class Member(NamedTuple):
    key: str
    role: str
    labels: Mapping[str, str]


@dataclass
class Gang:
    view: View
    name: GangName
    group: Group | None
    seated: list[Member] = field(default_factory=list)  # Reserved or bound, and not about to leave.
    waiting: list[Member] = field(default_factory=list)
    leaving: list[Member] = field(default_factory=list)
    finished: list[FinishedMember] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)  # All that are not leaving, gated ones too.

    @cached_property
    def succeeded(self) -> list[Member]:
        return [
            Member(each.key, each.membership.role, each.labels)
            for each in self.finished
            if each.succeeded and each.membership
        ]

    @property
    def present(self) -> list[Member]:
        return self.seated + self.succeeded

    @cached_property
    def is_nominal(self) -> bool:
        """A workload's pods are a gang only where KAI's queue label shows that its user expects one."""
        if not self.name.is_derived or (self.group and self.group.queue):
            return False
        return not any(keys.KAI_QUEUE in pod.labels for pod in self.pods)

    @cached_property
    def rule(self) -> Rule:
        if self.is_nominal:
            return Rule()
        if self.group is None:
            return Rule(minimum=max((count or 1 for count in self._stated_minimums.values()), default=1))
        rule = self.group.rule
        roles = {member.role for member in (*self.present, *self.waiting)}
        return msgspec.structs.replace(
            rule, parts=tuple(p for p in rule.parts if p.role in roles or not p.late)
        )

    @cached_property
    def minimum(self) -> int:
        """Return the fewest members that could satisfy the rule."""
        in_parts = sum(part.minimum for part in self.rule.parts)
        return max(1, self.rule.minimum, in_parts, sum(s.size * s.minimum for s in self.rule.splits))

    @cached_property
    def obstacle(self) -> Condition | None:
        """Return what keeps the gang from being tried at all."""
        title, group = self.name.title, self.group
        if self.is_nominal:
            return None
        if group is None:
            return self._without_group()
        if group.problem:
            return Condition(reason=REFUSED, message=f"{title} cannot be read: {group.problem}. Correct it.")
        if group.topology:
            message = (
                f"{title} has a hard topology constraint ({group.topology}), which Allot does not support. "
                "Remove it or make it a preference, or use another schedulerName."
            )
            return Condition(reason=REFUSED, message=message)
        return None

    @cached_property
    def priority_class(self) -> PriorityClass | None:
        name = self.group.priority_class if self.group and not self.is_nominal else ""
        classes = self.view.facts(PriorityClass).values() if name else ()
        return max((each for each in classes if each.name == name), key=lambda each: each.value, default=None)

    @cached_property
    def priority(self) -> int:
        """Without a class it is the lowest of the pods', so that none acts above its own."""
        if self.priority_class:
            return self.priority_class.value
        priorities = [pod.priority for pod in self.pods] or [0]
        return max(priorities) if self.is_nominal else min(priorities)

    @property
    def may_preempt(self) -> bool:
        return self.priority_class is None or self.priority_class.may_preempt

    @cached_property
    def created(self) -> int:
        if self.group and not self.name.is_derived:
            return self.group.created
        return min((pod.created for pod in self.pods), default=0)

    @cached_property
    def sla(self) -> Sla:
        group = (self.name.title, self.group.annotations) if self.group else None
        pods = ((f"pod {pod.name}", pod.annotations) for pod in self.pods)
        return resolve_sla(self.created, group, pods, self.view.policy)

    @cached_property
    def queue_notice(self) -> str:
        labelled = (pod.labels.get(keys.KAI_QUEUE, "") for pod in self.pods if self.name.is_derived)
        queue = (self.group.queue if self.group else "") or max(labelled, default="")
        if queue in _DEFAULT_QUEUES:
            return ""
        return f"Queue {quoted(queue)} is not enforced: Allot has no queue shares. Use a ResourceQuota."

    @cached_property
    def last_start(self) -> tuple[int, float]:
        """Return the largest minimum at which seated members were committed, and when the last one was."""
        minimum, at = 0, 0.0
        for member in self.seated:
            seat = self.view.seats[member.key]
            if seat.quorum:
                minimum, at = max(minimum, seat.quorum.minimum), max(at, seat.at)
            elif start := read_start(self.view.pods[member.key].annotations):
                minimum, at = max(minimum, start.minimum), max(at, start.at)
        return minimum, at

    @cached_property
    def _stated_minimums(self) -> dict[str, int | None]:
        """Map each minimum that the pods state to its value, or to None if it is no number above zero."""
        stated = (pod.annotations.get(keys.GANG_MINIMUM) for pod in self.pods)
        numbers = {text: go_int(text.strip()) or 0 for text in stated if text is not None}
        return {text: number if 0 < number < 2**31 else None for text, number in numbers.items()}

    def _without_group(self) -> Condition | None:
        title, stated = self.name.title, self._stated_minimums
        if bad := sorted(text for text, count in stated.items() if count is None):
            message = (
                f"{title}: {keys.GANG_MINIMUM} is {quoted(bad[0])}. Set it to a whole number above zero."
            )
            return Condition(reason=REFUSED, message=message)
        if stated:
            return None
        if self.name.family == ANNOTATED:
            message = f"{title} has no minimum. Add the annotation {keys.GANG_MINIMUM} to its pods."
            return Condition(reason=REFUSED, message=message)
        if api := DIALECTS.get(self.name.family):
            message = (
                f"{title} ({api}) was not found, or may not be listed. "
                f"Create it, or annotate its pods with {keys.GANG_MINIMUM}."
            )
        else:
            message = (
                f"{title} cannot be read, so its size is unknown. Check that Allot may list and watch it."
            )
        return Condition(reason=WAITING, message=message)


def read_gang(view: View, name: GangName) -> Gang:
    index = view.index(GangIndex)
    gang = Gang(view, name, index.group_of(name))
    for key, role in sorted(index.roles.of(name).items()):
        pod, seat = view.pods[key], view.seats.get(key)
        member = Member(key, role, pod.labels)
        if pod.deleted is not None or key in view.preemptors:
            gang.leaving.append(member)
            continue
        gang.pods.append(pod)
        if seat is None or seat.stage is Stage.HELD:
            if is_pending(pod, view.policy):
                gang.waiting.append(member)
        elif seat.stage is not Stage.MARKED:  # That one is being voided, and will wait again.
            gang.seated.append(member)
    if finished := index.finished.of(name):
        gang.finished = _of_this_run(gang, [each for _, each in sorted(finished.items())])
    return gang


def _of_this_run(gang: Gang, finished: list[FinishedMember]) -> list[FinishedMember]:
    """Leave out the pods of an earlier job of the same name, and those whose end is not yet seen twice."""
    began = gang.group.created if gang.group else gang.created
    owners = {pod.owner.uid for pod in gang.pods if pod.owner}
    return [
        each
        for each in finished
        if (each.ended >= began or each.owner in owners) and f"pod/{each.uid}" not in gang.view.pods
    ]
