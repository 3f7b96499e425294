"""How much of a card's remainder a mix of requests is expected to fill."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from scheduler.core.columns import Ints
from scheduler.core.waste.stock import CARD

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


def expected_fill(requests: Sequence[Request], remainders: Sequence[Remainder], impatience: int) -> Ints:
    """Return thousandths of a card, indexed by free steps of memory and of cores.

    A remainder takes the first request that fits it, and then goes on with what is left. `impatience`, in
    parts of `SHARES`, is the chance that nothing comes in time: it devalues what few requests fit.
    It grows with the cards that wait for the same requests. Without that, halves would be valued as sure
    to be filled however many there are, and no half would ever be filled.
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
    # An empty card can always be split in two.
    fill[-1, -1] = (fill + fill[::-1, ::-1]).max()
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
