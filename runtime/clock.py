"""The ledger's clock, by which every process times what another began. Machines' own clocks differ."""

import time


class LedgerClock:
    """Runs on between two readings. Before the first, it shows this machine's time."""

    def __init__(self) -> None:
        self._offset: float | None = None  # From the monotonic clock.

    def now(self) -> float:
        return time.time() if self._offset is None else time.monotonic() + self._offset

    def correct(self, reading: float, *, at_most_seconds_old: float) -> None:
        """Move only as far as the reading demands, so that a late one does not set the clock back."""
        earliest = reading - time.monotonic()
        if self._offset is None:
            self._offset = earliest
        self._offset = min(max(self._offset, earliest), earliest + at_most_seconds_old)
