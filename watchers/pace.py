"""Lets the changes of a busy watch gather, since a message costs every role more than the facts in it."""

import math

_BUSY_CHANGES_A_SECOND = 100
_GATHER_SECONDS = 0.1
_MEMORY_SECONDS = 0.5


class Pace:
    def __init__(self) -> None:
        self._rate = self._at = 0.0

    def pause_after(self, changes: int, now: float) -> float:
        """Return the seconds to wait, by a moving average of the changes a second."""
        decay = math.exp((self._at - now) / _MEMORY_SECONDS)
        self._rate = self._rate * decay + changes / _MEMORY_SECONDS
        self._at = now
        return _GATHER_SECONDS if self._rate > _BUSY_CHANGES_A_SECOND else 0
