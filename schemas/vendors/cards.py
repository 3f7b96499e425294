"""Cards, and what containers ask of them, in terms that every vendor shares."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

from schemas.fact import Record

ANONYMOUS = "anonymous"  # The tag of a grant whose card is one of a pool.


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A size of hardware partition that a card offers."""

    name: str
    memory_mib: int
    cores: int
    slices: int
    id: str = ""
    placements: tuple[range, ...] = ()  # The memory slices that an instance may occupy, the best first.


@dataclass(frozen=True, kw_only=True)
class Card:
    id: str
    index: int
    model: str
    memory_mib: int
    cores: int
    slots: int
    numa: int = 0
    mode: str = ""
    healthy: bool = True
    cordoned: bool = False
    links: dict[str, int] = field(default_factory=dict, hash=False)  # Other card's id -> link score.
    group: str = ""  # Cards of one group share a fast link.
    minor: str = ""  # Its device file's number, where the plugin wants that back.
    profiles: tuple[Profile, ...] = ()  # The smallest first.
    most_per_container: int = 1  # More where each share is a device of its own.
    anonymous: bool = False  # It stands for one of a pool, from which the kubelet picks.

    @cached_property
    def counters(self) -> tuple[str, str, str]:
        return card_counters(self.id)

    def is_named(self, name: str) -> bool:
        return not self.anonymous and name in (self.id, str(self.index))


def card_counters(card: str) -> tuple[str, str, str]:
    """Name a card's memory, cores and slots among its node's counters."""
    return f"memory:{card}", f"cores:{card}", f"slots:{card}"


def tag_counter(card: str, tag: str) -> str:
    return f"tag:{card}:{tag}"


class Held(Protocol):
    def __call__(self, card: Card, tag: str = "") -> int:
        """Count the grants on a card: all of them, or those that carry a tag."""


class Cut(NamedTuple):
    """One way to serve a share from one card. The fields are those of a `Grant`."""

    memory_mib: int
    cores: int
    tags: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    lasting: bool = False


class Share(Record, frozen=True, kw_only=True):
    """The least that one container needs of each of `count` cards, in amounts or in percent of a card."""

    count: int
    memory_mib: int = 0
    memory_percent: int = 0
    cores: int = 0
    cores_percent: int = 0
    exclusive: bool = False  # Only an unused card will do.
    overrides_cores: bool = False  # It may join a card whose cores are all taken.
    slices: int = 0  # Only a profile of this size will do.
    tags: tuple[str, ...] = ()


class CardFilter(Record, frozen=True, kw_only=True):
    """Which cards a pod's annotations allow. An empty list sets no limit."""

    models: tuple[str, ...] = ()  # In upper case, as are the next.
    not_models: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    not_ids: tuple[str, ...] = ()
    modes: tuple[str, ...] | None = None
    one_numa_node: bool = False
    any_whole_card: bool = False  # The container takes all of a card, and does not care which.


class Amendment(Record, frozen=True, kw_only=True):
    """What admission changes for one container."""

    uses_cards: bool = False
    limits: dict[str, str] = {}  # To be set in its requests too.
    env: dict[str, str] = {}
    annotations: dict[str, str] = {}  # Of the pod.
    runtime_class: str = ""  # For a pod that names none.
