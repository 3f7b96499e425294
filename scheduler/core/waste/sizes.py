"""How large a request is on each kind of card."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scheduler.core.columns import Ints
from scheduler.core.fit import cores_needed, memory_needed
from scheduler.core.waste.stock import CARD, extent
from schemas.mix import CardKind, Want
from schemas.vendors.cards import CardFilter, Share


class Size(NamedTuple):
    memory: int  # In the measure of `extent`.
    cores: int
    milli: int  # The larger of its shares of the memory and of the cores.
    alone: bool  # It needs an unused card.
    welcome: bool  # The pod accepts the model.


@lru_cache(maxsize=16384)
def size_on(kind: CardKind, vendor: str, share: Share, allowed: CardFilter) -> Size | None:
    """Return None if even an empty card of the kind is too small, or is another vendor's."""
    memory, cores = memory_needed(share, kind.memory_mib), cores_needed(share, kind.cores)
    if vendor != kind.vendor or memory > kind.memory_mib or cores > kind.cores:
        return None
    model = kind.model.upper()
    wanted = not allowed.models or any(part in model for part in allowed.models)
    return Size(
        *taken_of(kind, memory, cores),
        alone=share.exclusive or cores == kind.cores == 100,
        welcome=wanted and not any(part in model for part in allowed.not_models),
    )


def taken_of(kind: CardKind, memory_mib: int, cores: int) -> tuple[int, int, int]:
    """Return the first three fields of a `Size`."""
    memory, (all_memory, all_cores) = memory_mib if kind.memory_mib else 1, extent(kind)
    return memory, cores, max(1, CARD * memory // all_memory, CARD * cores // all_cores)


def want_on(kind: CardKind, want: Want) -> Size | None:
    return size_on(kind, want.vendor, want.share, want.card_filter)


def is_wide(want: Want, size: Size | None) -> bool:
    """Say whether the want takes several empty cards of one node."""
    return size is not None and size.welcome and want.share.count > 1 and 2 * size.milli > CARD


def wide_needs(wants: Sequence[Want]) -> Ints:
    """Return rows of the wants' cards, CPU and memory, for `wide_room`."""
    needs = [(want.share.count, want.cpu_milli, want.memory_mib) for want in wants]
    return np.maximum(np.array(needs, np.int64).reshape(-1, 3).T, 1)


def wide_room(needs: Ints, empty_cards: Ints, cpu: Ints, memory: Ints) -> Ints:
    """Return how many pods of each wide want (the last axis) each node could still hold."""
    by_host = np.minimum(cpu[..., None] // needs[1], memory[..., None] // needs[2])
    room: Ints = np.minimum(empty_cards[..., None] // needs[0], by_host)
    return room
