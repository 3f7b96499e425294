"""The one type that a Queue of any dialect is reduced to."""

from collections.abc import Container
from typing import ClassVar, Self

from msgspec.structs import replace

from schemas.compatibility.differences import Difference, differences_in
from schemas.compatibility.entry import On
from schemas.errors import InputError
from schemas.fact import Fact, Json, Record, identity
from schemas.queues.status import StatusFormat, Told
from schemas.text import read_time

# CPU counts in millicores, memory in bytes, and every other resource in thousandths.
CPU, MEMORY = "cpu", "memory"
GPU = "gpu"  # The cards of every vendor.
MODEL = "model:"  # In front of a part of a card model's name, in upper case.
ONE = 1000

UNLIMITED = 2**62  # As a quota: all that there is to divide.
MOST_RESOURCES = 32

QUEUES_SIGNAL = "queues"


class Terms(Record, frozen=True, kw_only=True):
    """What a queue is entitled to of one resource."""

    quota: int | None = None  # It is lent while idle, and taken back.
    guarantee: int = 0  # It is kept idle.
    limit: int | None = None
    weight: int | None = None  # For the surplus, in thousandths. Without one, the queue's counts.


class Queue(Fact, frozen=True, kw_only=True):
    api: ClassVar[str]
    dialect: ClassVar[str]
    plural: ClassVar[str] = "queues"
    status_format: ClassVar[StatusFormat]

    created: int = 0
    display_name: str = ""
    parent: str = ""
    terms: dict[str, Terms] = {}
    weight: int = ONE
    priority: int = 0
    reclaimable: bool = True
    closed: bool = False
    namespaces: tuple[str, ...] = ()  # If there are any, no other may use it.
    preempt_min_runtime: int | None = None  # In seconds, as is the next. None inherits the parent's.
    reclaim_min_runtime: int | None = None
    differences: tuple[Difference, ...] = ()
    generation: int = 0
    told: Told = Told()

    @classmethod
    def read(cls, raw: Json, wanted: Container[str] = ()) -> Self:
        common: Json = identity(raw) | {
            "created": read_time(raw["metadata"].get("creationTimestamp")) or 0,
            "differences": differences_in(raw, On.QUEUE),
            "generation": raw["metadata"].get("generation") or 0,
            "told": cls.status_format.read(raw),
        }
        try:
            common |= cls.read_place(raw.get("spec") or {})
            queue = cls(**common, **cls.read_spec(raw))
            if len(queue.terms) > MOST_RESOURCES:
                raise InputError(f"it lists {len(queue.terms)} resources, and the limit is {MOST_RESOURCES}")
        except ValueError as error:
            return cls(**common, problem=str(error).replace("`$", "`spec")[:200])
        return queue

    @classmethod
    def read_place(cls, spec: Json) -> Json:
        """Return the fields that say whose queue it is. They are kept even if the rest cannot be read."""
        raise NotImplementedError

    @classmethod
    def read_spec(cls, raw: Json) -> Json:
        raise NotImplementedError

    @classmethod
    def crd_name(cls) -> str:
        return f"{cls.plural}.{cls.api.partition('/')[0]}"

    @property
    def title(self) -> str:
        return f"Queue {self.id}"

    @property
    def id(self) -> str:
        return queue_id(self.dialect, self.name)

    def essence(self) -> Self:
        return replace(self, version="", generation=0, told=Told())

    def signals(self) -> tuple[str, ...]:
        return (QUEUES_SIGNAL,)


class QueueDefinition(Fact, frozen=True, kw_only=True):
    """A dialect's Queue CRD. Where it is absent, a queue that a pod names means nothing."""

    defines: ClassVar[type[Queue]]

    @classmethod
    def collection(cls) -> str:
        name = cls.defines.crd_name()
        return f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions?fieldSelector=metadata.name={name}"

    @classmethod
    def read(cls, raw: Json, wanted: Container[str] = ()) -> Self:
        return cls(**identity(raw))

    def signals(self) -> tuple[str, ...]:
        return (QUEUES_SIGNAL,)


def queue_id(dialect: str, name: str) -> str:
    """Two dialects may each have a queue of one name."""
    return f"{dialect}/{name}"


def name_in(queue: str) -> str:
    return queue.partition("/")[2]
