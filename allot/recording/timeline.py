"""The cluster as it was at any point of a recording."""

import math
from collections import deque
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from allot.recording.reader import Opening, Recording
from scheduler.core.view.view import View
from schemas.policy import Policy
from schemas.recording import AnyChange, FactChange, ReadStep, SeatChange

_REMEMBERED_CHANGES = 4096
_POLICIES_AT_ONCE = 3  # Workers differ in their settings during a rolling update.


def apply_changes(view: View, changes: Iterable[AnyChange]) -> None:
    for change in changes:
        if isinstance(change, FactChange):
            view.set_fact(change.key, change.value)
        elif isinstance(change, SeatChange):
            view.set_seat(change.key, change.value)
        elif change.value:
            view.verdicts[change.key] = change.value
        else:
            view.verdicts.pop(change.key, None)


class Records:
    """The ledger's content at one position, without all that a view derives from it."""

    def __init__(self, opening: Opening) -> None:
        checkpoint = opening.checkpoint
        self.epoch, self.position, self.policy = checkpoint.epoch, checkpoint.position, checkpoint.policy
        self._latest: dict[tuple[Any, str], AnyChange] = {(type(r), r.key): r for r in opening.records}

    def follow(self, step: ReadStep) -> list[AnyChange]:
        """Apply the step, and return the changes that would undo it."""
        undo = []
        for change in step.changes:
            table = type(change)
            old = self._latest.pop((table, change.key), None)
            undo.append(old or table(key=change.key, value=None))
            if change.value is not None:
                self._latest[table, change.key] = change
        self.position = step.position
        if step.round:
            self.policy = step.round.policy
        return undo[::-1]

    def view(self, policy: Policy | None = None) -> View:
        view = View(policy or self.policy, self.epoch)
        apply_changes(view, self._latest.values())
        view.position = self.position
        return view


def view_at(recording: Recording | Path, at: float = math.inf) -> View:
    """Return the view after the last step at or before this time, or the first view if there is none."""
    records = None
    for item in Recording(recording) if isinstance(recording, Path) else recording:
        if records and item.at > at:
            break
        if isinstance(item, Opening):
            records = Records(item)
        elif records:
            records.follow(item)
    assert records
    return records.view()


class _Followed(NamedTuple):
    step: ReadStep
    undo: list[AnyChange]


class Timeline:
    """Follows the steps after one checkpoint, and gives the view of any position that they have passed.

    A round stands in the journal where it was committed, but was decided on an earlier view. So the views
    here move back and forth over the latest steps, and consecutive rounds cost only the steps between them.
    """

    def __init__(self, path: Path, opening: Opening) -> None:
        self._path, self._checkpoint = path, opening.checkpoint
        self._records = Records(opening)
        self._recent: deque[_Followed] = deque()
        self._views: list[View] = []  # One for each policy, the most recently used at the end.

    def follow(self, step: ReadStep) -> None:
        self._recent.append(_Followed(step, self._records.follow(step)))
        while step.position - self._recent[0].step.position > _REMEMBERED_CHANGES:
            oldest = self._recent.popleft().step
            for view in self._views:
                if view.position == oldest.after:
                    apply_changes(view, oldest.changes)
                    view.position = oldest.position

    def view(self, position: int, policy: Policy) -> View | None:
        """Return None for a position before the checkpoint."""
        if position < self._checkpoint.position:
            return None
        if self._recent and position < self._recent[0].step.after:
            return self._read_again(position).view(policy)
        view = next((view for view in self._views if view.policy == policy), None)
        view = view or self._records.view(policy)
        self._views = [*(other for other in self._views if other is not view), view][-_POLICIES_AT_ONCE:]
        earliest = min(position, view.position)
        passed = list(takewhile(lambda each: each.step.position > earliest, reversed(self._recent)))
        for step, undo in passed:
            if position < step.position <= view.position:
                apply_changes(view, undo)
        for step, _ in reversed(passed):
            if view.position < step.position <= position:
                apply_changes(view, step.changes)
        view.position = position
        return view

    def _read_again(self, position: int) -> Records:
        """Read the file again, for the rare round of a stalled worker whose view is older than `_recent`."""
        records = None
        for item in Recording(self._path):
            if records and (isinstance(item, Opening) or item.position > position):
                break
            if isinstance(item, Opening):
                records = Records(item) if item.checkpoint == self._checkpoint else None
            elif records:
                records.follow(item)
        assert records
        return records
