"""How long a pod would wait behind each node's device plugin, which serves one pod at a time."""

from functools import cached_property
from typing import Self

import numpy as np

from scheduler.core.view.columns import Ints, column
from scheduler.core.view.node import NodeState
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View
from schemas.node import Node
from schemas.plugin_speed import PROMPT_SECONDS, USUAL_SECONDS, plugin_seconds
from schemas.seat import Stage

# The guess that plugins are slow is dropped once more nodes than this have too many pods waiting.
# If it is wrong, it has then opened few nodes, which the rest of a large burst fills.
MOST_NODES_ON_A_GUESS = 8

_NO_LOCK, _UNMEASURED = 0, -1
_RESERVED = Stage.RESERVED  # A member of an enum is slow to look up.


class PluginSpeeds:
    """The milliseconds that one vendor's plugin takes for a pod, by row. They are 0 where it has no lock."""

    def __init__(self) -> None:
        self.milliseconds: Ints = np.zeros(0, np.int64)
        self.is_guess = True  # No node has been measured.
        self.lines = _Lines()
        self._clock = -1

    @classmethod
    def of(cls, view: View, vendor: str) -> Self:
        speeds = view.cached(("plugin speeds", vendor), cls)
        if speeds._clock != view.node_changes.clock or len(speeds.milliseconds) != len(view.rows):
            speeds._update(view, vendor)
        return speeds

    def _update(self, view: View, vendor: str) -> None:
        """A node that has not been measured is taken to be like the median of those that have."""

        def noted(state: NodeState, node: Node) -> int:
            if all(card.anonymous for card in state.cards(vendor)):
                return _NO_LOCK
            seconds = plugin_seconds(node)
            return _UNMEASURED if seconds is None else max(1, round(1000 * seconds))

        notes = column(view, ("plugin", vendor), view.node_changes, noted, blank=_NO_LOCK)
        measured = notes[notes > 0]
        self.is_guess, self._clock = not len(measured), view.node_changes.clock
        assumed = 1000 * USUAL_SECONDS if self.is_guess else np.median(measured)
        self.milliseconds = np.where(notes == _UNMEASURED, int(assumed), notes)


class _Lines:
    """Each row's wait in milliseconds. Only the rows that have changed are worked out again."""

    def __init__(self) -> None:
        self.waits: Ints = np.zeros(0, np.int64)
        self.overlong: set[int] = set()
        self._speeds: Ints = np.zeros(0, np.int64)
        self._clocks = (0, 0)

    def catch_up(self, view: View, speeds: Ints, limit: int) -> Self:
        clocks = view.any_changes.clock, view.lock_changes.clock
        if clocks == self._clocks and speeds is self._speeds:
            return self
        seated, locked = view.any_changes.since(self._clocks[0]), view.lock_changes.since(self._clocks[1])
        if seated is None or locked is None or len(speeds) != len(self._speeds):
            self.waits, self.overlong, rows = np.zeros_like(speeds), set(), set(range(len(speeds)))
        else:
            rows = seated | locked
            if speeds is not self._speeds:
                rows.update((speeds != self._speeds).nonzero()[0].tolist())
        self._clocks, self._speeds = clocks, speeds
        for row in rows:
            state = view.rows[row]
            wait = self.waits[row] = (
                _ahead(state, state.node) * int(speeds[row]) if state and state.node else 0
            )
            (self.overlong.add if wait > limit else self.overlong.discard)(row)
        return self


class PluginWaits:
    """For one request, at one moment."""

    def __init__(self, view: View, speeds: PluginSpeeds) -> None:
        self._view, self._speeds = view, speeds
        self._limit = round(1000 * view.policy.plugin_wait_seconds)

    @classmethod
    def of(cls, view: View, request: PodRequest) -> Self | None:
        """Return None if the pod takes no lock."""
        vendor = next((vendor for vendor in request.vendors if vendor.locks), None)
        return cls(view, PluginSpeeds.of(view, vendor.name)) if vendor else None

    def is_too_long(self, state: NodeState) -> bool:
        at_most_ahead = state.awaiting_lock + 1  # This spares most decisions the lines.
        if at_most_ahead * self._each(state) <= self._limit:
            return False
        return state.row in self._lines().overlong and not self._is_guess_dropped

    @cached_property
    def overlong(self) -> Ints:
        """Each row's wait in milliseconds, or 0 if the setting allows it."""
        waits = self._lines().waits
        return np.zeros_like(waits) if self._is_guess_dropped else np.where(waits > self._limit, waits, 0)

    def is_contested(self, state: NodeState) -> bool:
        """Say whether the pods that other workers add meanwhile could make the wait too long."""
        is_slow = self._each(state) >= 1000 * PROMPT_SECONDS
        return is_slow and state.awaiting_lock > 0 and not self._is_guess_dropped

    def in_words(self, state: NodeState) -> str:
        """Say why a better node was passed over."""
        assert state.node
        ahead, seconds = self._lines().waits[state.row] // self._each(state), self._each(state) / 1000
        basis = "assumed" if plugin_seconds(state.node) is None else "measured"
        return (
            f"{state.name} was better, but its device plugin had {ahead} pod(s) to serve first, "
            f"at {seconds:g} s each ({basis}), and plugin_wait_seconds is {self._limit / 1000:g}."
        )

    def _each(self, state: NodeState) -> int:
        return int(self._speeds.milliseconds[state.row])

    def _lines(self) -> _Lines:
        return self._speeds.lines.catch_up(self._view, self._speeds.milliseconds, self._limit)

    @property
    def _is_guess_dropped(self) -> bool:
        return self._speeds.is_guess and len(self._lines().overlong) > MOST_NODES_ON_A_GUESS


def _ahead(state: NodeState, node: Node) -> int:
    """Count the pod in service and those in line. One that waits for volumes holds up no other."""
    seats = state.seats.values() if state.awaiting_lock else ()
    waiting = [seat for seat in seats if seat.stage is _RESERVED and seat.grants and not seat.volumes]
    return len(waiting) + bool(node.lock.value)
