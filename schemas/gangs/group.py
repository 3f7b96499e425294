"""The one type that every PodGroup, and every workload that implies a gang, is reduced to."""

from collections.abc import Container
from typing import Annotated, ClassVar, Self

import msgspec

from schemas import keys
from schemas.fact import Fact, Json, Record, annotations_of, identity, shorten_texts
from schemas.selectors import LabelSelector
from schemas.text import digest, read_time

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Part(Record, frozen=True, kw_only=True):
    """The minimum for the members that have one role."""

    role: str
    minimum: int
    late: bool = False  # Its pods are created once the others run, so it counts only when it has one.


class Split(Record, frozen=True, kw_only=True):
    """Divides the members that it selects into sub-groups, by the values of some labels."""

    name: str
    selector: LabelSelector
    labels: tuple[str, ...]
    size: int  # A sub-group starts with this many members, or not at all.
    minimum: int  # Of sub-groups.


class Rule(Record, frozen=True, kw_only=True):
    """What a gang needs before any member may start."""

    minimum: int = 1
    parts: tuple[Part, ...] = ()
    splits: tuple[Split, ...] = ()

    @property
    def structure(self) -> str:
        return digest((self.parts, self.splits)) if self.parts or self.splits else ""


class Progress(Record, frozen=True, kw_only=True):
    """The part of a PodGroup's status that Allot writes, in any dialect."""

    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    condition: str = ""  # The type of the condition that Allot has set.
    reason: str = ""
    message: str = ""
    notice: str = ""  # What Allot does not honour in the group. It is kept in an annotation.

    def __post_init__(self) -> None:
        shorten_texts(self)


class Group(Fact, frozen=True, kw_only=True):
    api: ClassVar[str]
    plural: ClassVar[str]
    family: ClassVar[str]  # What its members name it by.

    created: int = 0
    rule: Rule = Rule()
    annotations: dict[str, str] = {}
    queue: str = ""
    priority_class: str = ""
    preemptible: bool = True
    topology: str = ""  # The field that states a hard constraint on the network, if one does.
    progress: Progress = Progress()

    @classmethod
    def read(cls, raw: Json, wanted: Container[str] = ()) -> Self:
        common: Json = identity(raw) | {
            "created": read_time(raw["metadata"].get("creationTimestamp")) or 0,
            "annotations": annotations_of(raw, keys.SLA_KEYS),
            "progress": cls.read_progress(raw),
        }
        try:
            return cls(**common, **cls.read_spec(raw))
        except ValueError as error:
            return cls(**common, problem=str(error).replace("`$", "`spec")[:200])

    @classmethod
    def read_spec(cls, raw: Json) -> Json:
        """Return the fields that differ between kinds."""
        raise NotImplementedError

    @classmethod
    def read_progress(cls, raw: Json) -> Progress:
        return Progress()

    @classmethod
    def api_path(cls, namespace: str, name: str) -> str:
        return f"/apis/{cls.api}/namespaces/{namespace}/{cls.plural}/{name}"

    def essence(self) -> Self:
        return msgspec.structs.replace(self, version="", progress=Progress())

    def signals(self) -> tuple[str, ...]:
        return (group_signal(self.family, self.namespace, self.name),)


def group_signal(family: str, namespace: str, name: str) -> str:
    # An annotation may hold any text, and a signal may not.
    return f"gang/{family}/{namespace}/{digest(name)}"
