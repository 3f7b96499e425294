"""A gang as it stands in the view. All is resolved on reading, so the order of events never matters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

from scheduler.core.gangs.index import GangIndex, deployment_of, groups_of
from scheduler.core.gangs.placement_groups import GangTopology, topology_of
from scheduler.core.gangs.precedence import Precedence, precedence_of
from scheduler.core.pending import is_pending
from scheduler.core.sla import Sla, resolve_sla
from scheduler.core.trees.tree import TREE_SIGNALS
from scheduler.core.view.signals import ANY_NODE
from scheduler.core.view.view import View
from schemas import keys
from schemas.compatibility.differences import refusal
from schemas.decisions import REFUSED, WAITING
from schemas.gangs.controllers import CONTROLLERS
from schemas.gangs.duration import signed_seconds
from schemas.gangs.group import Group, Part, Rule, read_count
from schemas.gangs.membership import ANNOTATED, BARE, DIALECTS, UNREAD, FinishedMember, GangName
from schemas.gangs.owners import WORKER, LeaderWorkerSet
from schemas.gangs.precedence import KAI_SCHEDULERS, is_kais
from schemas.gangs.priority import PriorityClass
from schemas.gangs.quorum import Quorum, read_start
from schemas.pod import Condition, Pod
from schemas.seat import Stage
from schemas.text import go_int, quoted

_CONTROLLERS = {each.family: each for each in CONTROLLERS}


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
    # A controller moves a workload's pods to its PodGroup one by one. Those with room count on both sides.
    regrouped: list[Member] = field(default_factory=list)

    @cached_property
    def succeeded(self) -> list[Member]:
        return [
            Member(each.key, each.membership.role, each.labels)
            for each in self.finished
            if each.succeeded and each.membership
        ]

    @property
    def present(self) -> list[Member]:
        return self.seated + self.succeeded + self.regrouped

    @cached_property
    def is_nominal(self) -> bool:
        """Say whether its pods are placed singly. They are still ranked and decided together."""
        if self.name.is_of_lone_pods:
            return is_placed_singly(self.name, self.view)
        # An operator's pods are a gang only for KAI's users, who expect one.
        if not self.name.is_derived or (self.group and self.group.queue):
            return False
        return not any(is_kais(pod.scheduler, pod.labels, pod.annotations) for pod in self.pods)

    @property
    def may_be_regrouped(self) -> bool:
        """Say whether a workload or a mark that is not seen yet could still make a gang of lone pods."""
        if self.name.family == UNREAD:
            return any(pod.scheduler in KAI_SCHEDULERS for pod in self.pods)
        return self.is_nominal and self.group is None and self.name.family != BARE

    @cached_property
    def groups(self) -> list[Group]:
        """Return its group, and the workloads of its pods."""
        one_for_each_owner = {pod.owner: pod for pod in self.pods}.values()
        found = {group.key: group for pod in one_for_each_owner for group in groups_of(self.view, pod)}
        return list((({self.group.key: self.group} if self.group else {}) | found).values())

    @property
    def wakes(self) -> set[str]:
        """Name the signals of all that could change the gang, besides its own pods."""
        deployments = filter(None, map(deployment_of, self.groups))
        return {
            self.name.signal,
            self.name.seats_signal,
            PriorityClass.kind(),
            *(group.signals()[0] for group in self.groups),
            *(name.signal for name in deployments),
            *self.roles_across,
            *((*TREE_SIGNALS, ANY_NODE) if self.topology else ()),
        }

    @cached_property
    def roles_across(self) -> dict[str, str]:
        """Return the roles of a workload's pods in its PodGroup or, for the PodGroup, of those not yet."""
        index = self.view.index(GangIndex)
        if self.name.is_derived:
            return dict(index.regrouped.of(self.name))
        roles: dict[str, str] = {}
        if self.group and max(self.group.rule.minimum, self.group.rule.fewest_in_parts) > 1:
            for pod in {pod.owner: pod for pod in self.pods}.values():
                if workload := index.workload_behind(self.group, pod):
                    roles |= index.roles.of(workload)
        return roles

    @cached_property
    def rule(self) -> Rule:
        if self.is_nominal:
            return Rule()
        if self.group is None:
            return Rule(minimum=max((count or 1 for count in self._stated_minimums.values()), default=1))
        rule = self.group.rule
        roles = {member.role for member in (*self.present, *self.waiting)}
        parts = (self._as_created(part) for part in rule.parts if part.role in roles or not part.late)
        return msgspec.structs.replace(rule, parts=tuple(parts))

    def _as_created(self, part: Part) -> Part:
        """A LeaderWorkerSet's replica keeps its size until an update reaches it."""
        if self.name.family != LeaderWorkerSet.family or part.role != WORKER:
            return part
        sizes = (read_count(pod.annotations.get(keys.LWS_SIZE, "")) for pod in self.pods)
        size = max(filter(None, sizes), default=0)
        return msgspec.structs.replace(part, minimum=size - 1) if size else part

    @cached_property
    def minimum(self) -> int:
        """Return the fewest members that could satisfy the rule."""
        return self.rule.fewest

    @cached_property
    def topology(self) -> GangTopology | None:
        # A victim may yet be spared, and a pod that a controller has regrouped is still the workload's.
        others = (self.view.pods[member.key] for member in (*self.leaving, *self.regrouped))
        pods = [*self.pods, *(pod for pod in others if pod.deleted is None)]
        return topology_of(self.view, self.groups, pods, self.rule)

    @cached_property
    def obstacle(self) -> Condition | None:
        """Return what keeps the gang from being tried at all."""
        if self.name.is_derived and self._skips_kais_grouper():
            message = (
                f"{self.name.title} has {keys.KAI_SKIP_GROUPER}, so it waits until the annotation "
                f"{keys.KAI_GROUP} names its PodGroup."
            )
            return Condition(reason=WAITING, message=message)
        if self.group is None and not self.is_nominal:
            return self._without_group() or self._unknown_topology()
        for group in self.groups:
            if group.problem and (group.family in _CONTROLLERS or not self.is_nominal):
                message = f"{group.title} cannot be read: {group.problem}. Correct it."
                return Condition(reason=REFUSED, message=message)
            for what, cure in map(refusal, group.refused_keys):
                message = f"{group.title} has {what}, which Allot does not support. {cure}"
                return Condition(reason=REFUSED, message=message)
        return self._unknown_topology()

    def _unknown_topology(self) -> Condition | None:
        if self.topology and self.topology.obstacle:
            message = f"{self.name.title} requires a topology, but {self.topology.obstacle}."
            return Condition(reason=REFUSED, message=message)
        return None

    def _skips_kais_grouper(self) -> bool:
        stated = (*(pod.annotations for pod in self.pods), *(group.annotations for group in self.groups))
        return any(annotations.get(keys.KAI_SKIP_GROUPER) == "true" for annotations in stated)

    @cached_property
    def partial_seconds(self) -> float:
        """Return how long it may stay partly bound. A negative time has no end."""
        stated = (
            *(group.staleness_grace for group in self.groups),
            *(signed_seconds(pod.annotations.get(keys.KAI_STALENESS, "")) for pod in self.pods),
        )
        return next((each for each in stated if each is not None), self.view.policy.partial_gang_seconds)

    @property
    def presumption(self) -> Quorum | None:
        """Return what the binder must confirm of a controller that was not seen: that it states no gang."""
        if self.group or self.name.family not in _CONTROLLERS:
            return None
        return Quorum(minimum=1, members=1, kind=_CONTROLLERS[self.name.family].kind(), name=self.name.name)

    @cached_property
    def precedences(self) -> dict[str, Precedence]:
        return {pod.key: precedence_of(self.view, pod) for pod in self.pods}

    @cached_property
    def priority(self) -> int:
        """A gang has the lowest of its pods' priorities, so that none acts above its own."""
        priorities = [each.priority for each in self.precedences.values()] or [0]
        return max(priorities) if self.is_nominal else min(priorities)

    @cached_property
    def precedence(self) -> Precedence:
        """Return that with which its members act together."""
        own = self.precedences.values()
        return Precedence(
            priority=self.priority,
            may_preempt=all(each.may_preempt for each in own),
            preemption_delay=max((each.preemption_delay for each in own), default=0),
            is_member=True,
        )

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


def is_placed_singly(name: GangName, view: View) -> bool:
    """Say whether the gang is nominal whoever its members are, without reading them."""
    if not name.is_of_lone_pods:
        return False
    controller = view.index(GangIndex).group_of(name)
    return controller is None or controller.rule.minimum <= 1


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
    for key, role in sorted(gang.roles_across.items()):
        seat, pod = view.seats.get(key), view.pods[key]
        if seat and seat.stage in (Stage.RESERVED, Stage.BOUND) and key not in view.preemptors:
            gang.regrouped.append(Member(key, role, pod.labels))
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
