"""A fact is one Kubernetes object, reduced to the fields that scheduling reads."""

from collections.abc import Container
from typing import Annotated, Any, ClassVar, Self

import msgspec

from schemas.text import LONGEST_TEXT, shortened

Json = dict[str, Any]

# For the notes that Allot leaves on pods, which their owners can rewrite. A note out of range is ignored.
_LAST_MOMENT = 2**37  # A later time has no date.
Moment = Annotated[float, msgspec.Meta(ge=0, lt=_LAST_MOMENT)]
WholeMoment = Annotated[int, msgspec.Meta(ge=0, lt=_LAST_MOMENT)]


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The base of all that is sent or stored. A new field needs a default, so that old data still opens."""


class Fact(Record, frozen=True, kw_only=True, tag_field="kind"):
    vital: ClassVar[tuple[str, ...]] = ()  # The fields that go last, if it is too large to send.

    uid: str
    name: str
    version: str  # The object's resourceVersion.
    namespace: str = ""
    problem: str = ""  # Why the object could not be read whole.

    @classmethod
    def kind(cls) -> str:
        return str(cls.__struct_config__.tag)

    @property
    def key(self) -> str:
        return f"{self.__struct_config__.tag}/{self.uid}"

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def is_named_by_version(self) -> bool:
        """Say whether orders name its version, so that each new one is news."""
        return False

    def essence(self) -> Self:
        """Return the fact without the fields whose change cannot alter a decision."""
        return msgspec.structs.replace(self, version="")

    def signals(self) -> tuple[str, ...]:
        """Name the ledger signals that a change of the essence touches."""
        return (self.kind(),)

    def stub(self, problem: str) -> Self:
        """Return the fact without its collections, for one that Allot fails on."""
        fields = msgspec.structs.asdict(self) | {"problem": problem}
        return type(self)(**{k: v for k, v in fields.items() if not isinstance(v, tuple | dict | Record)})


def shorten_texts(record: Record) -> None:
    """For the `__post_init__` of what Allot writes and reads back, so that both are bounded alike."""
    for name in record.__struct_fields__:
        value = getattr(record, name)
        if isinstance(value, str) and len(value) > LONGEST_TEXT:
            msgspec.structs.force_setattr(record, name, shortened(value))


def identity(raw: Json) -> Json:
    """Return the fields that every fact takes from its object's metadata."""
    meta = raw["metadata"]
    return {
        "uid": meta["uid"],
        "name": meta["name"],
        "version": meta["resourceVersion"],
        "namespace": meta.get("namespace", ""),
    }


def annotations_of(raw: Json, wanted: Container[str] | None = None) -> dict[str, str]:
    annotations: dict[str, str] = raw["metadata"].get("annotations") or {}
    return annotations if wanted is None else {k: v for k, v in annotations.items() if k in wanted}


def labels_of(raw: Json) -> dict[str, str]:
    labels: dict[str, str] = raw["metadata"].get("labels") or {}
    return labels


def sortable(version: str) -> str:
    """Return a resourceVersion in a form that orders as text, whatever its length."""
    return f"{len(version):02}{version}"
