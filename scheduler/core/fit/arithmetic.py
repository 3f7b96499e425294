"""What a share needs of a card. Fit, ceilings, deficits, distances and estimates all derive from it.

Only operators are used, so a card's fields may be numbers for one card or arrays for all.
"""

from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from scheduler.core.reasons import Misfit
from scheduler.core.view.node import Load
from schemas.vendors.cards import Share

_ALL_CORES = 100


class CardSize(Protocol):
    @property
    def memory_mib(self) -> Any: ...

    @property
    def cores(self) -> Any: ...


class Needs(NamedTuple):
    memory_mib: Any
    cores: Any
    free_cores: Any  # That must be left. A share that reserves none still needs one.
    alone: Any  # The card must have no other tenant.


class Deficits(NamedTuple):
    """By how much each of a card's counters is too high. 0 or less means that it is not."""

    memory_mib: Any
    cores: Any
    slots: Any


class Shortages(NamedTuple):
    """What keeps a share off a card, in the order of `SHORTAGES`."""

    too_small: Any
    slots_taken: Any
    shared: Any
    memory_taken: Any
    cores_taken: Any


SHORTAGES = (Misfit.TOO_SMALL, Misfit.SLOTS_TAKEN, Misfit.SHARED, Misfit.MEMORY_TAKEN, Misfit.CORES_TAKEN)


def needs(card: CardSize, share: Share, *, unused_only: bool = False) -> Needs:
    memory_mib = share.memory_mib or card.memory_mib * share.memory_percent // 100
    cores: Any = share.cores
    if share.cores_percent:
        cores = card.cores * share.cores_percent // 100
        cores += _one_if(cores == 0)
    states_cores = share.cores or share.cores_percent or share.overrides_cores
    free_cores = cores if states_cores else _one_if(card.cores > 0)
    return Needs(
        memory_mib, cores, free_cores, is_exclusive(share, cores, card.cores, unused_only=unused_only)
    )


def is_exclusive(share: Share, cores: Any, card_cores: Any, *, unused_only: bool) -> Any:
    """As in HAMi, whoever takes all of a card's cores has it alone."""
    return (unused_only or share.exclusive) | ((cores == _ALL_CORES) & (card_cores == _ALL_CORES))


def shortages(load: Load, share: Share, *, unused_only: bool) -> Shortages:
    needed = needs(load, share, unused_only=unused_only)
    too_small = (needed.memory_mib > load.memory_mib) | (needed.cores > load.cores) | (load.slots == 0)
    if share.memory_percent:
        too_small |= needed.memory_mib == 0
    return Shortages(too_small, *taken(load, needed))


def taken(load: Load, needed: Needs) -> tuple[Any, Any, Any, Any]:
    """Return the `Shortages` that eviction could cure. Either argument may hold the arrays."""
    return (
        load.used_slots >= load.slots,
        needed.alone & (load.used_slots > 0),
        load.used_memory_mib + needed.memory_mib > load.memory_mib,
        load.used_cores + needed.free_cores > load.cores,
    )


def deficits(load: Load, share: Share, *, unused_only: bool) -> Deficits:
    """Return what must be freed for the share to fit. That is necessary, and often not enough."""
    needed = needs(load, share, unused_only=unused_only)
    other_tenants = (load.slots - 1) * (1 - _one_if(needed.alone))
    return Deficits(
        memory_mib=load.used_memory_mib + needed.memory_mib - load.memory_mib,
        cores=load.used_cores + needed.free_cores - load.cores,
        slots=load.used_slots - other_tenants,
    )


@lru_cache(maxsize=4096)  # Cards are often loaded alike.
def deficits_of_card(load: Load, share: Share, unused_only: bool) -> Deficits:
    return deficits(load, share, unused_only=unused_only)


def _one_if(condition: Any) -> Any:
    return condition * 1
