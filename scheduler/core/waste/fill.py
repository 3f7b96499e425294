"""How much of a card's remainder a mix of requests is expected to fill."""

from functools import cache, lru_cache

import numpy as np

from scheduler.core.columns import Ints
from scheduler.core.waste.stock import CARD

# Remainders and requests are both rounded down to this grid, so that three thirds still fit one card.
STEPS = 100
SIDE = STEPS + 1
SHARES = 1 << 16  # What the shares of all requests add up to.
_STEP = CARD // STEPS
_FINE = 64

# A request's steps of memory, its steps of cores, and its share of all requests.
Request = tuple[int, int, int]


@lru_cache(maxsize=64)
def expected_fill(requests: tuple[Request, ...], impatience: int) -> Ints:
    """Return thousandths of a card, indexed by free steps of memory and of cores.

    A remainder takes the first request that fits it, and then goes on with what is left. `impatience`, in
    parts of `SHARES`, is the chance that nothing comes in time: it devalues what few requests fit.
    """
    memory, cores, share = np.array(requests, np.int64).T
    free_cores = np.arange(SIDE)
    # A request for no cores still needs some to be left.
    shares = share[:, None] * (free_cores >= np.maximum(cores, 1)[:, None])
    cores_left = np.maximum(free_cores - cores[:, None], 0)
    gains = np.cumsum(shares * np.maximum(memory, cores)[:, None] * _STEP * _FINE, axis=0)
    chances = np.cumsum(shares, axis=0) + impatience
    cells = cores_left - memory[:, None] * SIDE
    fitting = np.searchsorted(memory, np.arange(SIDE), side="right").tolist()
    fill = np.zeros((SIDE, SIDE), np.int64)
    for free, count in enumerate(fitting):
        if count:
            later = (shares[:count] * fill.take(cells[:count] + free * SIDE)).sum(axis=0)
            expected = (gains[count - 1] + later) // chances[count - 1]
            fill[free] = np.maximum(np.maximum.accumulate(expected), fill[free - 1])
    return fill // _FINE


@cache
def tightest_fit() -> Ints:
    """Stand in for `expected_fill` where nothing is known: a request costs less on a smaller remainder."""
    steps = np.arange(SIDE)
    fill: Ints = np.outer(steps, steps) * _STEP // STEPS
    return fill
