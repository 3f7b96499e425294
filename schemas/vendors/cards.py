"""Cards, and what containers ask of them, in terms that every vendor shares."""

from dataclasses import dataclass, field
from functools import cached_property

from schemas.fact import Record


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

    @cached_property
    def counters(self) -> tuple[str, str, str]:
        return card_counters(self.id)


def card_counters(card: str) -> tuple[str, str, str]:
    """Name a card's memory, cores and slots among its node's counters."""
    return f"memory:{card}", f"cores:{card}", f"slots:{card}"


class Share(Record, frozen=True, kw_only=True):
    """What one container asks of each of `count` distinct cards. Memory is in MiB or in percent."""

    count: int
    memory_mib: int = 0
    memory_percent: int = 0
    cores: int = 0


class CardFilter(Record, frozen=True, kw_only=True):
    """Which cards a pod's annotations allow. An empty list sets no limit."""

    models: tuple[str, ...] = ()  # In upper case, as are the next.
    not_models: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    not_ids: tuple[str, ...] = ()
    modes: str | None = None
    one_numa_node: bool = False
