"""Lets changes gather while there are many, since a message costs every role more than the facts in it."""

import math

_BUSY_CHANGES_A_SECOND = 100
_GATHER_SECONDS = 0.1
_MEMORY_SECONDS = 0.5


class Pace:
    """The watches of all kinds share one, so that their changes reach a worker at the same moment."""

    def __init__(self) -> None:
        self._rate = self._at = 0.0

    def count(self, changes: int, now: float) -> None:
        self._rate, self._at = self._rate_at(now) + changes / _MEMORY_SECONDS, now

    def pause(self, now: float) -> float:
        """Return the seconds for which a change that arrives now waits for others."""
        return _GATHER_SECONDS - now % _GATHER_SECONDS if self._rate_at(now) > _BUSY_CHANGES_A_SECOND else 0

    def _rate_at(self, now: float) -> float:
        """It is a moving average of the changes a second."""
        return self._rate * math.exp((self._at - now) / _MEMORY_SECONDS)
