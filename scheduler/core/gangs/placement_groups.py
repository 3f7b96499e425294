"""Which members of a gang are to share a domain, in whichever dialect and on whichever object it is said."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.core.trees.tree import Tree, tree_named
from scheduler.core.view.columns import Ints
from scheduler.core.view.view import View
from schemas import keys
from schemas.errors import InputError
from schemas.gangs.group import Group, Rule
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.seat import Stage
from schemas.text import go_int, quoted
from schemas.topology.constraints import (
    GroupTopology,
    Segments,
    SubGroupTopology,
    TopologyConstraint,
    pod_constraints,
    stated_segments,
)

MOST_TREES = 16  # Of one gang. Each costs a pass over all nodes.

_LWS_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
_LWS_SEGMENT = "leaderworkerset.sigs.k8s.io/subgroup-index"
_JOB_INDEX = "jobset.sigs.k8s.io/job-index"
_INDEXES = (
    _LWS_INDEX,
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "apps.kubernetes.io/pod-index",
    "kueue.x-k8s.io/pod-group-pod-index",
    "volcano.sh/task-index",
)
_FINAL_NUMBER = re.compile(r"-([0-9]{1,9})$")


class MemberIndex(NamedTuple):
    """Sorts a gang's members as their framework numbers them."""

    role: str
    job: int  # Within a JobSet.
    number: int  # -1 if it has none.
    name: str


@dataclass(frozen=True, eq=False)
class PlacementGroup:
    """Members that are to share one domain."""

    title: str  # Such as "segment 2". It is empty for the gang itself.
    tree: Tree
    highest: int  # The height of the widest level that they may spread over.
    members: frozenset[str]  # Their keys, whether or not they have room.
    expected: int = 0  # How many there will be, if that is known.

    @property
    def is_hard(self) -> bool:
        return self.highest < self.tree.top


class _Wish(NamedTuple):
    title: str
    constraint: TopologyConstraint
    pods: Sequence[Pod]


class GangTopology:
    def __init__(self, view: View, groups: Sequence[Group], pods: Sequence[Pod], rule: Rule) -> None:
        self._view, self._pods = view, pods
        self.groups: list[PlacementGroup] = []  # Each precedes those that lie in it.
        self.obstacle = ""  # Why a requirement cannot be understood.
        self.remarks: list[str] = []  # Why a preference cannot.
        above = [group.network for group in groups if group.network]
        expected = max([0, *(each.replicas for each in above), *(each.rule.minimum for each in groups)])
        wishes = sorted(self._wishes(above, rule), key=lambda wish: -len(wish.pods))
        if len({wish.constraint.tree for wish in wishes}) > MOST_TREES:
            problem = f"its pods and sub-groups name more than {MOST_TREES} trees. Let them name the same"
            self._complain(problem, is_hard=any(wish.constraint.is_hard for wish in wishes))
            return
        seen: set[Hashable] = set()
        for title, constraint, members in wishes:
            member_keys = frozenset(pod.key for pod in members)
            if members and (constraint, member_keys) not in seen:
                seen.add((constraint, member_keys))
                self._add(title, constraint, member_keys, 0 if title else expected)

    @cached_property
    def indexes(self) -> dict[str, MemberIndex]:
        return {pod.key: member_index(pod) for pod in self._pods}

    @cached_property
    def _groups_by_member(self) -> dict[str, list[PlacementGroup]]:
        by_member = defaultdict(list)
        for group in self.groups:
            for key in group.members:
                by_member[key].append(group)
        return by_member

    def groups_of(self, key: str) -> Sequence[PlacementGroup]:
        """Return a member's groups, the outermost first."""
        return self._groups_by_member.get(key, ())

    def seated(self, group: PlacementGroup) -> list[str]:
        """Return the members, in order, that others must join. Holds count only while none has room."""
        seats = self._view.seats
        seated = sorted((key for key in group.members if key in seats), key=self.indexes.__getitem__)
        with_room = [key for key in seated if seats[key].stage is not Stage.HELD]
        return with_room or [key for key in seated if seats[key].node]

    def rows_of(self, members: Iterable[str]) -> Ints:
        view = self._view
        return np.array([view.nodes[view.seats[key].node].row for key in members], np.int64)

    def whereabouts(self) -> str:
        """Say how near to each other the members that have room are."""
        group = self.groups[0] if self.groups else None
        if group is None or group.title or not len(rows := self.rows_of(self.seated(group))):
            return ""
        height = group.tree.lowest_shared(rows)
        if height == group.tree.top:
            return f"Its gang is spread over more than one {group.tree.levels[-2].name.noun}."
        level = group.tree.levels[height]
        return f"It was placed in {level.title(level.of_row[rows[0]])}."

    def _add(
        self, title: str, constraint: TopologyConstraint, members: frozenset[str], expected: int
    ) -> None:
        try:
            tree = tree_named(self._view, constraint.tree)
            highest = tree.highest_allowed(constraint)
        except InputError as error:
            self._complain(str(error), is_hard=constraint.is_hard)
            return
        self.groups.append(PlacementGroup(title, tree, highest, members, expected))
        try:
            if constraint.preferred:
                tree.height_of(constraint.preferred)
        except InputError as error:
            self._complain(str(error), is_hard=False)

    def _complain(self, problem: str, *, is_hard: bool) -> None:
        if is_hard:
            self.obstacle = self.obstacle or problem
        elif (remark := f"Its preferred topology is ignored: {problem}.") not in self.remarks:
            self.remarks.append(remark)

    def _wishes(self, above: Sequence[GroupTopology], rule: Rule) -> Iterator[_Wish]:
        for stated in above:
            yield from (_Wish("", constraint, self._pods) for constraint in stated.constraints)
            yield from self._sub_groups(stated.sub_groups, rule) if stated.sub_groups else ()
        by_constraint = defaultdict(list)
        for pod in self._pods:
            for constraint in pod_constraints(pod.annotations, has_owner=pod.owner is not None):
                by_constraint[constraint].append(pod)
        yield from (_Wish("", constraint, pods) for constraint, pods in by_constraint.items())
        yield from self._segments(above)

    def _sub_groups(self, sub_groups: Sequence[SubGroupTopology], rule: Rule) -> Iterator[_Wish]:
        by_role: defaultdict[str, list[Pod]] = defaultdict(list)
        by_split: defaultdict[int, defaultdict[str, list[Pod]]] = defaultdict(lambda: defaultdict(list))
        for pod in self._pods:
            by_role[self.indexes[pod.key].role].append(pod)
            if found := rule.sub_group_of(pod.labels):
                by_split[found.split]["/".join(found.values)].append(pod)
        for each in sub_groups:
            if each.split is None:
                members = [pod for role in each.roles for pod in by_role[role]]
                yield _Wish(f"sub-group {quoted(each.name)}", each.constraint, members)
                continue
            for values, members in sorted(by_split[each.split].items()):
                yield _Wish(f"sub-group {quoted(f'{each.name}/{values}')}", each.constraint, members)

    def _segments(self, above: Sequence[GroupTopology]) -> Iterator[_Wish]:
        by_segment: defaultdict[tuple[str, int, TopologyConstraint], list[Pod]] = defaultdict(list)
        kai_topology = next((each.kai_topology for each in above if each.kai_topology), "")
        inherited = next((each.segments for each in above if each.segments), None)
        for pod in self._pods:
            segments = stated_segments(pod.annotations, kai_topology) or inherited
            if segments is None:
                continue
            try:
                by_segment[*_segment_of(pod, segments), segments.constraint].append(pod)
            except InputError as error:
                self._complain(str(error), is_hard=segments.constraint.is_hard)
        for (_, number, constraint), pods in by_segment.items():
            yield _Wish(f"segment {number}", constraint, pods)


def topology_of(view: View, groups: Sequence[Group], pods: Sequence[Pod], rule: Rule) -> GangTopology | None:
    """Return None, and quickly, for a gang that asks for none."""
    asks = any(group.network for group in groups) or any(
        not keys.TOPOLOGY_KEYS.isdisjoint(pod.annotations) for pod in pods
    )
    topology = GangTopology(view, groups, pods, rule) if asks else None
    return topology if topology and (topology.groups or topology.obstacle or topology.remarks) else None


def requires_topology(pod: Pod) -> bool:
    """Say whether the pod's own annotations do."""
    if keys.TOPOLOGY_KEYS.isdisjoint(pod.annotations):
        return False
    stated = pod_constraints(pod.annotations, has_owner=pod.owner is not None)
    return keys.KAI_SEGMENT_REQUIRED in pod.annotations or any(each.is_hard for each in stated)


def member_index(pod: Pod) -> MemberIndex:
    member = membership(pod)
    index = _index_of(pod)
    job = go_int(pod.labels.get(_JOB_INDEX, "")) or 0
    return MemberIndex(member.role if member else "", job, -1 if index is None else index, pod.name)


def _index_of(pod: Pod) -> int | None:
    if label := next((label for label in _INDEXES if label in pod.labels), None):
        return go_int(pod.labels[label])
    match = _FINAL_NUMBER.search(pod.name)
    return int(match[1]) if match else None


def _segment_of(pod: Pod, segments: Segments) -> tuple[str, int]:
    """Return the run of indexes that the pod is in, and its segment's number there."""
    if (own := go_int(pod.labels.get(_LWS_SEGMENT, ""))) is not None:
        return "", own
    if not segments.size:
        raise InputError(
            f"its segments have no size. Set {keys.KAI_SEGMENT_SIZE} to a whole number above zero"
        )
    role, job, index, _ = member_index(pod)
    if index < 0:
        raise InputError(f"pod {pod.name} has no index to find its segment by. Use an Indexed Job")
    # A LeaderWorkerSet counts its leader and its workers together.
    return "" if _LWS_INDEX in pod.labels else f"{role}/{job}", index // segments.size
