"""Turns the stored mix into the figures by which cards and nodes are valued.

All that is summed is an integer, so that every machine and every order of kinds gives the same figures.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from msgspec.structs import replace

from scheduler.core.scoring.least_waste.free_room import CARD, extent, is_wide, want_on, wide_needs
from scheduler.core.view.columns import Ints
from schemas.mix import CardKind, Fleet, Mix, Tally

UNIT = 1024  # Stands for 1 in a factor.
FEED_SHIFT = 16

# Each pair is for a cluster that only fills, and for one that pods leave as fast as they come. In the second
# a remainder has less time to meet its match, and nodes can be drained for wide pods.
_IMPATIENCE = (0.003, 0.09)
_DRAIN = (3, 9)

_WIDE_WORTH = 0.02  # Of a card that a wide pod could take, per unit of scarcity.
_LEAST_SUPPLY = 0.01
_HIGHEST_PRESSURE, _PRICE = 2, 0.8  # The price is per square of the pressure.
_MOST_SIZES, _MOST_FEEDS = 64, 32
_USUAL_MIB = 32768  # Stands in for the mean card of a vendor that the mix does not know.
_NO_LIMIT = 2**36

# Remainders and requests are both rounded down to this grid, so that three thirds still fit one card.
STEPS = 100
SIDE = STEPS + 1
SHARES = 1 << 16  # What the shares of all requests add up to.
_STEP = CARD // STEPS
_FINE = 64
_RIVALRY = 0.7  # What it would add to a remainder's impatience if all cards had one like it.

# A request's steps of memory, its steps of cores, and its share of all requests. They come sorted.
Request = tuple[int, int, int]
# A remainder's steps of memory, its steps of cores, and the share of all cards that have it.
Remainder = tuple[int, int, int]


@dataclass(frozen=True)
class _Line:
    """A tally, weighed against the fleet."""

    tally: Tally
    homes: tuple[Fleet, ...]  # Where it could run.
    milli: int  # Of each of its cards, on average.

    @property
    def demand(self) -> int:
        return self.tally.weight * self.tally.want.share.count * self.milli


class ValueTable:
    """Arrays are indexed by the place of a kind in `kinds`."""

    def __init__(self, mix: Mix, kinds: Sequence[CardKind]) -> None:
        self._mix = mix
        self._turnover = min(1, mix.departed / mix.arrived) if mix.arrived else 0
        self._lines = [line for tally in mix.tallies if (line := _weigh(tally, mix.fleet))]
        self._demand = sum(line.demand for line in self._lines)
        self._capacity = sum(fleet.cards for fleet in mix.fleet)

        self.memory, self.cores = np.array([extent(kind) for kind in kinds]).T.copy()
        self.slots = np.array([kind.slots for kind in kinds])
        self.worth = [self._worth(kind) for kind in kinds]
        self.price = [self._price(kind) for kind in kinds]
        fills, largest = zip(*map(cache(self._fill), map(_without_model, kinds)), strict=True)
        self.fill: Ints = np.array(fills) * np.array(self.worth)[:, None, None] // UNIT
        self.most_per_slot: Ints = np.array(largest) * np.array(self.worth) // UNIT
        self.feeds = self._feeds()

        wide = self._scarcities()
        self.wide_needs = wide_needs([tally.want for tally, _ in wide])
        worth = [round(_WIDE_WORTH * scarcity * CARD * t.want.share.count) for t, scarcity in wide]
        suited = [[is_wide(t.want, want_on(kind, t.want)) for t, _ in wide] for kind in kinds]
        self.wide_worth: Ints = np.array(suited, np.int64) * np.array(worth, np.int64)
        self.drain: Counter[str] = Counter()  # By vendor, in parts of `UNIT`.
        for tally, scarcity in wide:
            self.drain[tally.want.vendor] += round(self._blend(_DRAIN) * scarcity * UNIT)

    def _blend(self, ends: tuple[float, float]) -> float:
        return ends[0] + (ends[1] - ends[0]) * self._turnover

    def _worth(self, kind: CardKind) -> int:
        """Weigh a card by its memory. A MiB would otherwise be cheapest on the largest cards."""
        peers = [fleet for fleet in self._mix.fleet if fleet.kind.vendor == kind.vendor]
        cards = sum(fleet.cards for fleet in peers)
        mean = sum(fleet.cards * fleet.kind.memory_mib for fleet in peers) // cards if cards else _USUAL_MIB
        return (
            min(max(UNIT * kind.memory_mib // mean, UNIT // 16), UNIT * 16)
            if kind.memory_mib and mean
            else UNIT
        )

    def _price(self, kind: CardKind) -> int:
        """Return the surcharge on a kind that pods depend on which cannot use all of its vendor's."""
        choices = sum(fleet.kind.vendor == kind.vendor for fleet in self._mix.fleet)
        pressure = sum(
            SHARES * line.demand * self._capacity // (self._demand * sum(home.cards for home in line.homes))
            for line in self._lines
            if len(line.homes) < choices and any(home.kind == kind for home in line.homes)
        )
        return round(_PRICE * UNIT) * min(pressure, _HIGHEST_PRESSURE * SHARES) ** 2 // SHARES**2

    def _fill(self, kind: CardKind) -> tuple[Ints, int]:
        """Return the expected fill of the kind's remainders, and the most that one more tenant brings."""
        weights: Counter[tuple[int, int]] = Counter()
        total, rounding, (all_memory, all_cores) = 0, 0, extent(kind)
        for line in self._lines:
            want, weight = line.tally.want, line.tally.weight * line.tally.want.share.count
            total += weight if want.vendor == kind.vendor else 0
            if size := want_on(kind, want):
                memory = STEPS if size.alone else max(1, STEPS * size.memory // all_memory)
                weights[memory, STEPS * size.cores // all_cores] += weight
                rounding = max(rounding, size.milli % _STEP)
        if not weights:
            return tightest_fit(), CARD
        requests = sorted((*size, SHARES * n // total) for size, n in weights.most_common(_MOST_SIZES))
        largest = max(max(size) for size in weights) * CARD // STEPS
        impatience = round(self._blend(_IMPATIENCE) * SHARES)
        return expected_fill(requests, self._remainders(kind), impatience, rounding), largest

    def _remainders(self, kind: CardKind) -> list[Remainder]:
        peers = [fleet for fleet in self._mix.fleet if _without_model(fleet.kind) == kind]
        cards = sum(fleet.cards for fleet in peers)
        return [(m, c, SHARES * count // cards) for fleet in peers for m, c, count in fleet.remainders]

    def _feeds(self) -> Ints:
        """Return rows of common one-card wants' GPU per CPU milli, their GPU per MiB, and their shares."""
        weights: Counter[tuple[int, int]] = Counter()
        for line in self._lines:
            want, milli = line.tally.want, line.milli << FEED_SHIFT
            if want.share.count == 1:
                cpu, memory = (milli // n if n else _NO_LIMIT for n in (want.cpu_milli, want.memory_mib))
                weights[cpu, memory] += line.tally.weight
        commonest = weights.most_common(_MOST_FEEDS)
        total = sum(weight for _, weight in commonest)
        feeds = [(*ratios, UNIT * weight // total) for ratios, weight in commonest]
        return np.array(feeds, np.int64).reshape(-1, 3).T.copy()

    def _scarcities(self) -> list[tuple[Tally, float]]:
        """Return the wide wants, each with its share of the demand over its share of the supply."""
        scarcities = []
        for line in self._lines:
            if line.tally.room is not None:
                supply = line.tally.room * line.tally.want.share.count / self._capacity
                scarcities.append((line.tally, line.demand / self._demand / (supply + _LEAST_SUPPLY)))
        return scarcities


def _without_model(kind: CardKind) -> CardKind:
    """Cards that differ only in their model fill alike. The price stands for the difference."""
    return replace(kind, model="")


def _weigh(tally: Tally, fleets: Sequence[Fleet]) -> _Line | None:
    """Return None for a want that no node could ever hold, as no room is worth keeping for it."""
    homes = [
        (fleet, size.milli)
        for fleet in fleets
        if (size := want_on(fleet.kind, tally.want))
        and size.welcome
        and tally.want.share.count <= fleet.most_on_a_node
    ]
    if not homes:
        return None
    milli = sum(fleet.cards * milli for fleet, milli in homes) // sum(fleet.cards for fleet, _ in homes)
    return _Line(tally, tuple(fleet for fleet, _ in homes), milli)


def expected_fill(
    requests: Sequence[Request], remainders: Sequence[Remainder], impatience: int, rounding: int = 0
) -> Ints:
    """Return thousandths of a card, indexed by free steps of memory and of cores.

    A remainder takes the first request that fits it, and then goes on with what is left. `impatience`, in
    parts of `SHARES`, is the chance that nothing comes in time: it devalues what few requests fit.
    It grows with the cards that wait for the same requests. Without that, halves would be valued as sure
    to be filled however many there are, and no half would ever be filled.

    `rounding` is the most thousandths that the grid took off a request. An empty card is worth that much more
    than its two best parts, so that no pod opens one for a gain that may be the grid's error.
    """
    memory, cores, share = np.array(requests, np.int64).T
    free_cores = np.arange(SIDE)
    # A request for no cores still needs some to be left.
    shares = share[:, None] * (free_cores >= np.maximum(cores, 1)[:, None])
    cores_left = np.maximum(free_cores - cores[:, None], 0)
    gains = np.cumsum(shares * np.maximum(memory, cores)[:, None] * _STEP * _FINE, axis=0)
    chances = np.cumsum(shares, axis=0) + impatience
    rivalry = (_RIVALRY * _rivals(memory, cores, remainders)).astype(np.int64)
    cells = cores_left - memory[:, None] * SIDE
    fitting = np.searchsorted(memory, np.arange(SIDE), side="right").tolist()
    fill = np.zeros((SIDE, SIDE), np.int64)
    for free, count in enumerate(fitting):
        if count:
            later = (shares[:count] * fill.take(cells[:count] + free * SIDE)).sum(axis=0)
            expected = (gains[count - 1] + later) // (chances[count - 1] + rivalry[free])
            fill[free] = np.maximum(np.maximum.accumulate(expected), fill[free - 1])
    # An empty card can always be split in two. The first and the last of the splits leave it whole.
    splits = (fill + fill[::-1, ::-1]).ravel()[1:-1]
    fill[-1, -1] = max(fill[-1, -1], splits.max() + rounding * _FINE)
    return fill // _FINE


def _rivals(memory: Ints, cores: Ints, remainders: Sequence[Remainder]) -> Ints:
    """Return for each remainder the share of cards whose remainder fits the same sizes."""
    by_memory, by_cores = (np.unique(s).searchsorted(np.arange(SIDE), side="right") for s in (memory, cores))
    shares = np.zeros((SIDE + 1, SIDE + 1), np.int64)
    free_memory, free_cores, share = np.array(remainders, np.int64).reshape(-1, 3).T
    np.add.at(shares, (by_memory[free_memory], by_cores[free_cores]), share)
    rivals: Ints = shares[by_memory[:, None], by_cores]
    rivals[-1, -1] = 0
    return rivals


@cache
def tightest_fit() -> Ints:
    """Stand in for `expected_fill` where nothing is known: a request costs less on a smaller remainder."""
    squares = np.arange(SIDE) ** 2
    fill: Ints = np.add.outer(squares, squares) * _STEP // (2 * STEPS)
    return fill
