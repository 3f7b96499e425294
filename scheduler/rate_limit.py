"""Spreads work that can wait over time."""


class RateLimit:
    def __init__(self, a_second: float, at_once: int) -> None:
        self._interval, self._at_once = 1 / a_second, at_once
        self._last = 0.0

    def next_turn(self, now: float) -> float:
        """Return when the next piece of work may be done. A time that has passed means at once."""
        return max(self._last, now - self._at_once * self._interval) + self._interval

    def take(self, now: float) -> float:
        self._last = self.next_turn(now)
        return self._last
