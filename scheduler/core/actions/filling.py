"""Fills a domain one narrow domain after another, so that few are used and neighbouring indexes share one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.core.actions.sites import Site, cards_of
from scheduler.core.view.columns import Mask

_MOST_MISSES = 8  # Of one member, before it may go anywhere in the site.


class _Leaf(NamedTuple):
    nodes: Mask
    room: int


class Filling:
    """It counts in cards, or in pods if the members have none."""

    def __init__(self, site: Site) -> None:
        search = site.search
        self._search, self._demand = search, search.demand
        self._levels = search.group.tree.levels[: site.height + 1]
        self._main_cards = cards_of(self._demand.main.request) if self._demand.main else 0
        each = self._main_cards or 1
        self._room = [level.sums(search.free_copies) * each for level in self._levels]
        later = self._demand.wanted - len(self._demand.pods)
        self._unplaced = sum(map(self._size, self._demand.kinds)) + later * each
        self._leaves = self._walk(site.height, site.number)
        self._leaf: _Leaf | None = None
        self._taken = 0  # Of that leaf.

    def places_for(self, key: str) -> Iterator[Mask]:
        """Yield where the member had best go. Asking for more says that it did not fit there."""
        for _ in range(_MOST_MISSES):
            if self._leaf is None or self._taken >= self._leaf.room:
                self._leaf, self._taken = next(self._leaves, None), 0
            if self._leaf is None:
                return
            yield self._leaf.nodes
            if not self._size(key):
                return  # That a launcher does not fit says nothing about the workers.
            self._leaf = None

    def note_placed(self, key: str) -> None:
        self._taken += self._size(key)
        self._unplaced -= self._size(key)

    def _size(self, key: str) -> int:
        kind = self._demand.kinds.get(key)
        return cards_of(kind.request) if kind and self._main_cards else 1

    def _walk(self, height: int, number: int) -> Iterator[_Leaf]:
        """Take the roomiest child while none holds the rest, and then the tightest that does."""
        level = self._levels[height]
        if not height:
            yield _Leaf((level.of_row == number) & self._search.allowed, int(self._room[0][number]))
            return
        rooms = self._room[height - 1]
        children = np.flatnonzero((self._levels[height - 1].numbers_in(level) == number) & (rooms > 0))
        rooms = rooms[children]
        for _ in children:
            holds_the_rest = rooms >= max(self._unplaced, 1)
            chosen = (
                np.where(holds_the_rest, rooms, rooms.max() + 1).argmin()
                if holds_the_rest.any()
                else rooms.argmax()
            )
            rooms[chosen] = 0
            yield from self._walk(height - 1, int(children[chosen]))
