"""How a PodGroup, a workload or a pod asks that its members share a domain, in each dialect."""

from enum import StrEnum
from typing import Annotated, Literal

import msgspec

from schemas import keys
from schemas.fact import Json, Record
from schemas.gangs.precedence import Texts
from schemas.selectors import Spec
from schemas.text import comma_list, go_int
from schemas.topology.trees import Tier

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Source(StrEnum):
    LABELS = "labels"
    TOPOLOGY = "topology"
    HYPERNODES = "hypernodes"


class TreeName(Record, frozen=True, kw_only=True):
    source: Source
    topology: str = ""
    labels: tuple[str, ...] = ()  # The widest first.

    @property
    def title(self) -> str:
        if self.source is Source.TOPOLOGY:
            return f"Topology {self.topology}"
        return "HyperNodes" if self.source is Source.HYPERNODES else "node labels"


HYPERNODES = TreeName(source=Source.HYPERNODES)


class TopologyConstraint(Record, frozen=True, kw_only=True):
    tree: TreeName
    required: str = ""  # A level's label, alias or tierName, as is the next.
    preferred: str = ""
    highest_tier: int | None = None  # Volcano's other way to name the required level.

    @property
    def is_hard(self) -> bool:
        return bool(self.required) or self.highest_tier is not None


class SubGroupTopology(Record, frozen=True, kw_only=True):
    """The constraint of one of KAI's sub-groups, or of each that one of Volcano's policies makes."""

    name: str
    constraint: TopologyConstraint
    roles: tuple[str, ...] = ()  # KAI's: the sub-groups without children that lie in it.
    split: int | None = None  # Volcano's: the policy's position.


class Segments(Record, frozen=True, kw_only=True):
    """Divides members by their index into runs of one size, each with a domain of its own."""

    size: int
    constraint: TopologyConstraint


class GroupTopology(Record, frozen=True, kw_only=True):
    """All that one PodGroup or workload says about topology."""

    constraints: tuple[TopologyConstraint, ...] = ()
    sub_groups: tuple[SubGroupTopology, ...] = ()  # Parents precede their children.
    segments: Segments | None = None
    kai_topology: str = ""  # For the segments of pods that name none.
    replicas: int = 0  # How many pods a controller will make. It makes them a few at a time.

    @property
    def all_constraints(self) -> list[TopologyConstraint]:
        of_segments = [self.segments.constraint] if self.segments else []
        return [*self.constraints, *(each.constraint for each in self.sub_groups), *of_segments]


class _Size(Spec, frozen=True):
    replicas: _Count = 0
    parallelism: _Count = 0
    completions: _Count = 0


class _KaiConstraint(Spec, frozen=True):
    topology: str = ""
    required_topology_level: str = ""
    preferred_topology_level: str = ""


class _KaiSubGroup(Spec, frozen=True):
    name: str
    parent: str | None = None
    topology_constraint: _KaiConstraint = _KaiConstraint()


class _KaiSpec(Spec, frozen=True):
    topology_constraint: _KaiConstraint = _KaiConstraint()
    sub_groups: tuple[_KaiSubGroup, ...] = ()


class _NetworkTopology(Spec, frozen=True):
    mode: Literal["hard", "soft"] = "hard"
    highest_tier_allowed: Tier | None = None
    highest_tier_name: str = ""

    def constraint(self) -> TopologyConstraint:
        if self.mode == "soft":
            return TopologyConstraint(tree=HYPERNODES)
        return TopologyConstraint(
            tree=HYPERNODES, required=self.highest_tier_name, highest_tier=self.highest_tier_allowed
        )


class _VolcanoPolicy(Spec, frozen=True):
    name: str = ""
    network_topology: _NetworkTopology | None = None


class _VolcanoSpec(Spec, frozen=True):
    network_topology: _NetworkTopology | None = None
    sub_group_policy: tuple[_VolcanoPolicy, ...] = ()


def pod_constraints(annotations: Texts, *, has_owner: bool) -> list[TopologyConstraint]:
    """KAI reads its annotations on the topmost owner alone."""
    kais = None if has_owner else kai_constraint(annotations)
    return list(filter(None, (own_constraint(annotations), volcano_constraint(annotations), kais)))


def workload_topology(spec: Json, annotations: Texts) -> GroupTopology | None:
    of_pods = ((spec.get("template") or {}).get("metadata") or {}).get("annotations") or ()
    if keys.TOPOLOGY_KEYS.isdisjoint((*annotations, *of_pods)):
        return None
    stated = (own_constraint(annotations), kai_constraint(annotations), volcano_constraint(annotations))
    size = msgspec.convert(spec, _Size)
    replicas = size.replicas or min(size.parallelism, size.completions or size.parallelism)
    return GroupTopology(
        constraints=tuple(filter(None, stated)),
        segments=stated_segments(annotations),
        kai_topology=annotations.get(keys.KAI_TOPOLOGY, ""),
        replicas=replicas,
    )


def kai_group_topology(spec: Json, annotations: Texts) -> GroupTopology | None:
    """The sub-groups must be known to form a tree."""
    read = msgspec.convert(spec, _KaiSpec)
    by_name = {each.name.lower(): each for each in read.sub_groups}
    parents = {(each.parent or "").lower() for each in read.sub_groups}
    roles_in: dict[str, list[str]] = {}
    for leaf in (each for name, each in by_name.items() if name not in parents):
        ancestry = [leaf]
        while ancestry[-1].parent:
            ancestry.append(by_name[ancestry[-1].parent.lower()])
        for each in reversed(ancestry):
            roles_in.setdefault(each.name.lower(), []).append(leaf.name)
    sub_groups = []
    for name, roles in roles_in.items():
        if constraint := _kai(by_name[name].topology_constraint, read.topology_constraint.topology):
            sub_groups.append(SubGroupTopology(name=name, constraint=constraint, roles=tuple(roles)))
    return pod_group_topology(annotations, _kai(read.topology_constraint), tuple(sub_groups))


def volcano_group_topology(spec: Json, annotations: Texts) -> GroupTopology | None:
    read = msgspec.convert(spec, _VolcanoSpec)
    sub_groups = (
        SubGroupTopology(name=policy.name, constraint=policy.network_topology.constraint(), split=position)
        for position, policy in enumerate(read.sub_group_policy)
        if policy.network_topology
    )
    own = read.network_topology.constraint() if read.network_topology else None
    return pod_group_topology(annotations, own, tuple(sub_groups))


def pod_group_topology(
    annotations: Texts,
    in_spec: TopologyConstraint | None = None,
    sub_groups: tuple[SubGroupTopology, ...] = (),
) -> GroupTopology | None:
    constraints = tuple(filter(None, (in_spec, own_constraint(annotations))))
    return (
        GroupTopology(constraints=constraints, sub_groups=sub_groups) if constraints or sub_groups else None
    )


def own_constraint(annotations: Texts) -> TopologyConstraint | None:
    required = comma_list(annotations.get(keys.TOPOLOGY_REQUIRED, ""))
    return by_labels(required, comma_list(annotations.get(keys.TOPOLOGY_PREFERRED, "")))


def kai_constraint(annotations: Texts) -> TopologyConstraint | None:
    names = (keys.KAI_TOPOLOGY, keys.KAI_REQUIRED, keys.KAI_PREFERRED)
    return _kai(_KaiConstraint(*(annotations.get(name, "") for name in names)))


def volcano_constraint(annotations: Texts) -> TopologyConstraint | None:
    mode, tier = (annotations.get(key, "") for key in (keys.VOLCANO_TOPOLOGY_MODE, keys.VOLCANO_TIER))
    if not (mode or tier):
        return None
    if mode.lower() == "soft":
        return TopologyConstraint(tree=HYPERNODES)
    number = go_int(tier)
    # What is no number is looked up as a tier's name, and so is named if no HyperNode has it.
    return TopologyConstraint(tree=HYPERNODES, required=tier if number is None else "", highest_tier=number)


def stated_segments(annotations: Texts, kai_topology: str = "") -> Segments | None:
    """A size that is no number above zero reads as 0."""
    names = (keys.KAI_TOPOLOGY, keys.KAI_SEGMENT_REQUIRED, keys.KAI_SEGMENT_PREFERRED)
    constraint = _kai(_KaiConstraint(*(annotations.get(name, "") for name in names)), kai_topology)
    size = go_int(annotations.get(keys.KAI_SEGMENT_SIZE, "")) or 0
    return Segments(size=max(size, 0), constraint=constraint) if constraint else None


def _kai(stated: _KaiConstraint, inherited_topology: str = "") -> TopologyConstraint | None:
    required, preferred = stated.required_topology_level, stated.preferred_topology_level
    topology = stated.topology or inherited_topology
    if not topology:  # KAI would drop the constraint. But a level is a node label, which is enough.
        return by_labels(comma_list(required), comma_list(preferred))
    tree = TreeName(source=Source.TOPOLOGY, topology=topology)
    return (
        TopologyConstraint(tree=tree, required=required, preferred=preferred)
        if required or preferred
        else None
    )


def by_labels(required: tuple[str, ...], preferred: tuple[str, ...]) -> TopologyConstraint | None:
    labels = tuple(dict.fromkeys(required + preferred))
    if not labels:
        return None
    return TopologyConstraint(
        tree=TreeName(source=Source.LABELS, labels=labels),
        required=labels[len(set(required)) - 1] if required else "",
        preferred=labels[-1] if preferred else "",
    )
