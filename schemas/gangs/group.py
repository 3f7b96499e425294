"""The one type that every PodGroup, and every workload that implies a gang, is reduced to."""

from collections import defaultdict
from collections.abc import Container, Mapping
from typing import Annotated, ClassVar, NamedTuple, Self

import msgspec

from schemas import keys
from schemas.compatibility.differences import Difference, differences_in
from schemas.compatibility.entry import On
from schemas.errors import InputError
from schemas.fact import Fact, Json, Record, annotations_of, identity, labels_of, shorten_texts
from schemas.gangs.duration import signed_seconds
from schemas.gangs.precedence import stated_min_runtime, stated_preemptible, stated_preemption_delay
from schemas.pod import Owner, read_owner
from schemas.selectors import LabelSelector
from schemas.text import digest, go_int, quoted, read_time
from schemas.topology.constraints import GroupTopology, pod_group_topology

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Part(Record, frozen=True, kw_only=True):
    """The minimum for the members that have one role."""

    role: str
    minimum: int
    late: bool = False  # Its pods are created once the others run, so it counts only when it has one.
    parent: str = ""  # The name of its branch.


class Branch(Record, frozen=True, kw_only=True):
    """Needs only some of the parts and branches that have it as their parent. The root has no name."""

    name: str
    minimum: int
    parent: str | None = None


class Split(Record, frozen=True, kw_only=True):
    """Divides the members that it selects into sub-groups, by the values of some labels."""

    name: str
    selector: LabelSelector
    labels: tuple[str, ...]
    size: int  # A sub-group starts with this many members, or not at all.
    minimum: int  # Of sub-groups.


class SubGroup(NamedTuple):
    split: int  # Its position in the rule.
    values: tuple[str, ...]  # Of the split's labels.


class Rule(Record, frozen=True, kw_only=True):
    """What a gang needs before any member may start."""

    minimum: int = 1
    parts: tuple[Part, ...] = ()
    splits: tuple[Split, ...] = ()
    branches: tuple[Branch, ...] = ()  # Without any, every part is needed. Parents precede their children.

    def sub_group_of(self, labels: Mapping[str, str]) -> SubGroup | None:
        for position, split in enumerate(self.splits):
            values = tuple(labels.get(label, "") for label in split.labels)
            if values and all(values) and split.selector.matches(labels):
                return SubGroup(position, values)
        return None

    @property
    def fewest(self) -> int:
        """Return the fewest members that could satisfy it."""
        return max(1, self.minimum, self.fewest_in_parts, sum(s.size * s.minimum for s in self.splits))

    @property
    def fewest_in_parts(self) -> int:
        if not self.branches:
            return sum(part.minimum for part in self.parts)
        needs: defaultdict[str | None, list[int]] = defaultdict(list)
        for part in self.parts:
            needs[part.parent].append(part.minimum)
        for branch in reversed(self.branches):
            needs[branch.parent].append(sum(sorted(needs[branch.name])[: branch.minimum]))
        return sum(needs[None])

    @property
    def structure(self) -> str:
        if self.branches:
            return digest((self.parts, self.branches))
        return digest((self.parts, self.splits)) if self.parts or self.splits else ""


class Progress(Record, frozen=True, kw_only=True):
    """The part of a PodGroup's status that Allot writes, in any dialect."""

    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    condition: str = ""  # The type of the condition that Allot has set.
    others: tuple[str, ...] = ()  # The types of those that another scheduler has set.
    reason: str = ""
    message: str = ""
    notice: str = ""  # What Allot does not honour in the group. It is kept in an annotation.

    def __post_init__(self) -> None:
        shorten_texts(self)


class Group(Fact, frozen=True, kw_only=True):
    api: ClassVar[str]
    plural: ClassVar[str]
    family: ClassVar[str]  # What its members name it by.
    on: ClassVar[On]

    created: int = 0
    rule: Rule = Rule()
    annotations: dict[str, str] = {}
    queue: str = ""  # Volcano's on its PodGroup, and otherwise KAI's.
    own_queue: str = ""  # Allot's.
    min_resources: dict[str, int] = {}  # What its queue must have room for, in the units of queues.
    priority_class: str = ""
    preemptible: bool | None = None
    goes_whole: bool = False  # No member is evicted unless all are, whatever the minimum.
    min_runtime: float = 0  # In seconds, as is the next.
    preemption_delay: float = 0
    staleness_grace: float | None = None  # How many seconds it may stay partly bound. Negative: for ever.
    node_pool: str = ""  # One of KAI's.
    owner: Owner | None = None
    differences: tuple[Difference, ...] = ()
    topology: str = ""  # A refused field, as release 0.1.0 recorded it.
    network: GroupTopology | None = None
    progress: Progress = Progress()

    @classmethod
    def read(cls, raw: Json, wanted: Container[str] = ()) -> Self:
        labels, annotations = labels_of(raw), annotations_of(raw)
        common: Json = identity(raw) | {
            "created": read_time(raw["metadata"].get("creationTimestamp")) or 0,
            "annotations": annotations_of(
                raw, (*keys.SLA_KEYS, keys.PRIORITY_CLASS, keys.KAI_SKIP_GROUPER, keys.VOLCANO_QUEUE)
            ),
            "own_queue": labels.get(keys.QUEUE) or annotations.get(keys.QUEUE, ""),
            "preemptible": stated_preemptible(labels, annotations),
            "min_runtime": stated_min_runtime(labels, annotations),
            "preemption_delay": stated_preemption_delay(annotations),
            "staleness_grace": signed_seconds(annotations.get(keys.KAI_STALENESS, "")),
            "node_pool": labels.get(keys.KAI_NODE_POOL, ""),
            "differences": differences_in(raw, cls.on),
            "owner": read_owner(raw["metadata"]),
            "progress": cls.read_progress(raw),
        }
        try:
            spec = cls.read_spec(raw)
            return cls(**common | spec, network=cls.read_network(raw.get("spec") or {}, annotations))
        except ValueError as error:
            return cls(**common, problem=str(error).replace("`$", "`spec")[:200])

    @classmethod
    def read_spec(cls, raw: Json) -> Json:
        """Return the fields that differ between kinds."""
        raise NotImplementedError

    @classmethod
    def read_network(cls, spec: Json, annotations: dict[str, str]) -> GroupTopology | None:
        return pod_group_topology(annotations)

    @classmethod
    def read_progress(cls, raw: Json) -> Progress:
        return Progress()

    @classmethod
    def api_path(cls, namespace: str, name: str) -> str:
        return f"/apis/{cls.api}/namespaces/{namespace}/{cls.plural}/{name}"

    @property
    def title(self) -> str:
        return f"{'PodGroup' if self.on is On.POD_GROUP else self.family} {self.path}"

    @property
    def refused_keys(self) -> list[str]:
        return [self.topology] if self.topology else [each.key for each in self.differences if each.refused]

    def essence(self) -> Self:
        return msgspec.structs.replace(self, version="", progress=Progress())

    def signals(self) -> tuple[str, ...]:
        return (group_signal(self.family, self.namespace, self.name),)


def read_count(text: str) -> int | None:
    number = go_int(text)
    return number if number is not None and 0 <= number < 2**31 else None


def stated_count(annotations: Mapping[str, str], key: str) -> int:
    """Return 0 if it is not stated. KAI makes no group of a workload with a value that it cannot read."""
    text = annotations.get(key, "0")
    count = read_count(text)
    if count is None:
        raise InputError(f"{key} is {quoted(text)}, which is no whole number from 0")
    return count


def group_signal(family: str, namespace: str, name: str) -> str:
    # An annotation may hold any text, and a signal may not.
    return f"gang/{family}/{namespace}/{digest(name)}"
