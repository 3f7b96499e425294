"""The PodGroups of Volcano, KAI and the coscheduling plugin: reading them, and wording their status."""

from collections import Counter
from typing import Any, ClassVar

import msgspec

from schemas import keys
from schemas.compatibility.entry import On
from schemas.fact import Json, annotations_of, labels_of
from schemas.gangs.duration import positive_seconds, signed_seconds
from schemas.gangs.group import Branch, Count, Group, Part, Progress, Rule, Split
from schemas.gangs.precedence import stated_preemptible, stated_preemption_delay
from schemas.pod import read_owner
from schemas.queues.dialects import read_amounts
from schemas.selectors import LabelSelector, Spec
from schemas.text import go_int, quoted
from schemas.topology.constraints import GroupTopology, kai_group_topology, volcano_group_topology

_DEEPEST_SUB_GROUP = 32
_OURS = "allot"  # As a condition's transitionID, which Volcano fills with the id of a cycle.


class PodGroup(Group, frozen=True, kw_only=True):
    on, plural = On.POD_GROUP, "podgroups"
    status_path: ClassVar[str] = "/status"

    @classmethod
    def read_progress(cls, raw: Json) -> Progress:
        notice = annotations_of(raw).get(keys.NOTICE, "")
        try:
            return msgspec.convert(cls.read_status(raw.get("status") or {}) | {"notice": notice}, Progress)
        except (ValueError, TypeError, AttributeError):  # A status that is not ours is no fault of the gang.
            return Progress(notice=notice)

    @classmethod
    def read_status(cls, status: Json) -> Json:
        return {name: status[name] for name in ("phase", "running", "succeeded", "failed") if name in status}

    @classmethod
    def status_patch(cls, progress: Progress, status: Json, time: str) -> Json:
        """Return a merge patch that brings `status` to `progress`, and keeps what others wrote."""
        counts = {"running": progress.running, "succeeded": progress.succeeded, "failed": progress.failed}
        return {"phase": progress.phase, **counts}


class _SubGroupPolicy(Spec, frozen=True):
    name: str = ""
    label_selector: LabelSelector = LabelSelector()
    match_label_keys: tuple[str, ...] = ()
    sub_group_size: Count = 1
    min_sub_groups: Count = 0


class _VolcanoSpec(Spec, frozen=True):
    min_member: Count = 0
    min_task_member: dict[str, Count] = {}
    min_resources: dict[str, str | int | float] = {}
    queue: str = ""
    priority_class_name: str = ""
    sub_group_policy: tuple[_SubGroupPolicy, ...] = ()


class VolcanoGroup(PodGroup, frozen=True, kw_only=True, tag="volcano-podgroup"):
    api = "scheduling.volcano.sh/v1beta1"
    family = "volcano"
    status_path = ""  # It has no such subresource.

    @classmethod
    def read_spec(cls, raw: Json) -> Json:
        spec = msgspec.convert(raw.get("spec") or {}, _VolcanoSpec)
        minimum, of_all_roles = spec.min_member, sum(spec.min_task_member.values())
        owner = read_owner(raw["metadata"])
        if not minimum and owner and owner.api_version.startswith("batch.volcano.sh/"):
            minimum = of_all_roles  # Volcano's webhook would have made this the Job's minAvailable.
        # Volcano's own jobs rely on this: their task minimums default to all replicas.
        roles = spec.min_task_member if of_all_roles <= minimum else {}
        splits = (
            Split(
                name=policy.name,
                selector=policy.label_selector,
                labels=policy.match_label_keys,
                size=max(1, policy.sub_group_size),
                minimum=policy.min_sub_groups,
            )
            for policy in spec.sub_group_policy
        )
        return {
            "rule": Rule(
                minimum=minimum,
                parts=tuple(Part(role=role, minimum=count) for role, count in sorted(roles.items()) if count),
                splits=tuple(splits),
            ),
            "min_resources": read_amounts("minResources", spec.min_resources),
            "queue": spec.queue,
            "priority_class": spec.priority_class_name,
        }

    @classmethod
    def read_network(cls, spec: Json, annotations: dict[str, str]) -> GroupTopology | None:
        return volcano_group_topology(spec, annotations)

    @classmethod
    def read_status(cls, status: Json) -> Json:
        conditions = status.get("conditions") or ()
        ours = (each for each in conditions if each.get("transitionID") == _OURS)
        theirs = {each.get("type") for each in conditions if each.get("transitionID") != _OURS}
        others = [kind for kind in ("Scheduled", "Unschedulable") if kind in theirs]
        return super().read_status(status) | _read_condition(next(ours, {})) | {"others": others}

    @classmethod
    def status_patch(cls, progress: Progress, status: Json, time: str) -> Json:
        conditions = status.get("conditions") or []
        others = [each for each in conditions if each.get("transitionID") != _OURS]
        ours = (
            [_condition(progress, conditions, time) | {"transitionID": _OURS}] if progress.condition else []
        )
        return super().status_patch(progress, status, time) | {"conditions": others + ours or None}


class _SubGroup(Spec, frozen=True):
    name: str
    min_member: Count = 1
    min_sub_group: Count | None = None
    parent: str | None = None


class _KaiSpec(Spec, frozen=True):
    min_member: Count = 1
    min_sub_group: Count | None = None
    sub_groups: tuple[_SubGroup, ...] = ()
    queue: str = ""
    priority_class_name: str = ""
    preemptibility: str = ""
    preemption_delay: str = ""
    staleness_grace_period: str = ""


class KaiGroup(PodGroup, frozen=True, kw_only=True, tag="kai-podgroup"):
    api = "scheduling.run.ai/v2alpha2"
    family = "kai"

    @classmethod
    def read_spec(cls, raw: Json) -> Json:
        spec = msgspec.convert(raw.get("spec") or {}, _KaiSpec)
        annotations = annotations_of(raw)
        labels = labels_of(raw) | ({keys.PREEMPTIBILITY: spec.preemptibility} if spec.preemptibility else {})
        return {
            "rule": _kai_rule(spec),
            "queue": spec.queue,
            "priority_class": spec.priority_class_name,
            "preemptible": stated_preemptible(labels, annotations),
            "preemption_delay": positive_seconds(spec.preemption_delay)
            or stated_preemption_delay(annotations),
            "staleness_grace": signed_seconds(
                spec.staleness_grace_period or annotations.get(keys.KAI_STALENESS, "")
            ),
        }

    @classmethod
    def read_network(cls, spec: Json, annotations: dict[str, str]) -> GroupTopology | None:
        return kai_group_topology(spec, annotations)

    @classmethod
    def read_status(cls, status: Json) -> Json:
        ours = (each for each in status.get("schedulingConditions") or () if each.get("nodePool") == _OURS)
        return _read_condition(next(ours, {}))

    @classmethod
    def status_patch(cls, progress: Progress, status: Json, time: str) -> Json:
        conditions = status.get("schedulingConditions") or []
        kept = [each for each in conditions if each.get("nodePool") != _OURS]
        if progress.condition:
            numbers = (go_int(each.get("transitionID", "")) or 0 for each in conditions)
            details = {
                "nodePool": _OURS,
                "transitionID": str(max(numbers, default=0) + 1),
                "reasons": [{"reason": progress.reason, "message": progress.message}],
            }
            kept.append(_condition(progress, conditions, time) | details)
        return {"schedulingConditions": kept or None}


class _CoschedulingSpec(Spec, frozen=True):
    min_member: Count = 1


class CoschedulingGroup(PodGroup, frozen=True, kw_only=True, tag="coscheduling-podgroup"):
    api = "scheduling.x-k8s.io/v1alpha1"
    family = "coscheduling"

    @classmethod
    def read_spec(cls, raw: Json) -> Json:
        return {"rule": Rule(minimum=msgspec.convert(raw.get("spec") or {}, _CoschedulingSpec).min_member)}


POD_GROUPS: tuple[type[PodGroup], ...] = (VolcanoGroup, KaiGroup, CoschedulingGroup)


def _kai_rule(spec: _KaiSpec) -> Rule:
    if not spec.sub_groups:
        return Rule(minimum=spec.min_member)
    depths = _depths(spec.sub_groups)
    children = Counter(_parent_of(each) for each in spec.sub_groups)
    leaves = [each for each in spec.sub_groups if each.name.lower() not in children]
    inner = [each for each in spec.sub_groups if each.name.lower() in children]
    if spec.min_sub_group is None and all(each.min_sub_group is None for each in inner):
        return Rule(minimum=0, parts=tuple(Part(role=leaf.name, minimum=leaf.min_member) for leaf in leaves))

    def branch(name: str, minimum: int | None, parent: str | None) -> Branch:
        if minimum is not None and minimum > children[name]:
            raise ValueError(f"a minSubGroup of {minimum} exceeds the {children[name]} sub-group(s) below it")
        return Branch(name=name, minimum=children[name] if minimum is None else minimum, parent=parent)

    inner.sort(key=lambda each: depths[each.name.lower()])
    below = (branch(each.name.lower(), each.min_sub_group, _parent_of(each)) for each in inner)
    parts = (Part(role=leaf.name, minimum=leaf.min_member, parent=_parent_of(leaf)) for leaf in leaves)
    return Rule(minimum=0, parts=tuple(parts), branches=(branch("", spec.min_sub_group, None), *below))


def _parent_of(sub_group: _SubGroup) -> str:
    return (sub_group.parent or "").lower()


def _depths(sub_groups: tuple[_SubGroup, ...]) -> dict[str, int]:
    """Raise ValueError unless they form a tree."""
    parents = {each.name.lower(): _parent_of(each) for each in sub_groups}
    if len(parents) < len(sub_groups):
        raise ValueError("two of its subGroups have the same name")
    if "" in parents:
        raise ValueError("one of its subGroups has no name")
    depths = {}
    for start in parents:
        name, trail = start, set[str]()
        while name:
            if name not in parents:
                raise ValueError(f"the parent {quoted(name)} is not among its subGroups")
            if name in trail:
                raise ValueError(f"the sub-group {quoted(name)} is its own ancestor")
            if len(trail) == _DEEPEST_SUB_GROUP:
                raise ValueError(f"its subGroups are nested more than {_DEEPEST_SUB_GROUP} deep")
            trail.add(name)
            name = parents[name]
        depths[start] = len(trail)
    return depths


def _read_condition(condition: Json) -> Json:
    fields = {"condition": "type", "reason": "reason", "message": "message"}
    return {ours: condition.get(theirs, "") for ours, theirs in fields.items()}


def _condition(progress: Progress, earlier: list[Any], time: str) -> Json:
    same = (each.get("lastTransitionTime") for each in earlier if each.get("type") == progress.condition)
    return {
        "type": progress.condition,
        "status": "True",
        "reason": progress.reason,
        "message": progress.message,
        "lastTransitionTime": next(same, None) or time,
    }
