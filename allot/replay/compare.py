"""What other settings would have made of a recording's arrivals and departures."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from allot.offline.meter import Fate, Figures, Meter
from allot.recording.reader import Opening, Recording
from allot.recording.timeline import Records, apply_changes
from allot.replay.verify import MOST_SHOWN
from allot.replay.what_if import Rerun
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.queues.queue import Queue
from schemas.recording import FactChange, ReadStep


class Fates(msgspec.Struct, frozen=True, kw_only=True):
    pod: str
    recorded: Fate
    rerun: Fate
    other: Fate


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    """The rerun has the recorded settings, so it shows how much of a difference is the simulation's own."""

    changed_settings: dict[str, tuple[Any, Any]]
    other_queues: list[str]  # Those that replace the recorded ones, if any do.
    recorded: Figures
    rerun: Figures
    other: Figures
    pods: list[Fates]  # The one that was asked for, or the first that fare otherwise.


def compare(
    recording: Recording,
    settings: Mapping[str, Any],
    pod: str = "",
    until: float = math.inf,
    queues: Sequence[Queue] = (),
) -> Comparison:
    """Run the recording with its own settings, and with `settings` over them.

    If there are `queues`, that run has them in place of the recorded ones. `pod` is NAMESPACE/NAME.
    """
    policy = recording.policy
    changed = {
        name: (getattr(policy, name), value)
        for name, value in settings.items()
        if name in Policy.__struct_fields__ and value != getattr(policy, name)
    }
    other = msgspec.structs.replace(policy, **{name: new for name, (_, new) in changed.items()})
    runs = _Runs(Rerun(policy, recording.start), Rerun(other, recording.start, queues), recording.start, pod)
    recording.play(runs.open, runs.follow, until)
    recorded, rerun, figures = runs.finish(min(until, recording.end))
    if pod and not runs.pods:
        raise recording.lacks(pod)
    return Comparison(
        changed_settings=changed,
        other_queues=sorted(each.id for each in queues),
        recorded=recorded,
        rerun=rerun,
        other=figures,
        pods=runs.pods,
    )


class _Runs:
    """The recorded run and the two reruns, fed side by side."""

    def __init__(self, same: Rerun, other: Rerun, start: float, asked: str) -> None:
        self.pods: list[Fates] = []
        self._asked = asked
        self._reruns = [same, other]
        self._recorded = Meter(start)
        self._meters = [self._recorded, *(rerun.meter for rerun in self._reruns)]
        self._paths: dict[str, str] = {}  # Of every fact that there is, by key; empty unless it is a pod.

    def open(self, opening: Opening) -> None:
        self._view = Records(opening).view()
        facts = [record for record in opening.records if isinstance(record, FactChange)]
        gone = [
            FactChange(key=key, value=None) for key in sorted(self._paths.keys() - {f.key for f in facts})
        ]
        changes = [*gone, *facts]
        self._recorded.note(self._view, [change.key for change in changes], opening.checkpoint.at)
        self._give(changes, opening.checkpoint.at)

    def follow(self, step: ReadStep) -> None:
        apply_changes(self._view, step.changes)
        self._recorded.note(self._view, {change.key for change in step.changes}, step.at)
        self._give([change for change in step.changes if isinstance(change, FactChange)], step.at)

    def finish(self, end: float) -> list[Figures]:
        for rerun in self._reruns:
            rerun.wait_until(end)
        for key in sorted(self._paths, key=self._paths.__getitem__):
            self._close(key)
        return [meter.finish(end) for meter in self._meters]

    def _give(self, changes: list[FactChange], now: float) -> None:
        fates = self._recorded.fates
        victims = {change.key for change in changes if change.key in fates and fates[change.key].evicted}
        for rerun in self._reruns:
            rerun.give(changes, now, victims)
        for change in changes:
            if change.value:
                self._paths[change.key] = change.value.path if isinstance(change.value, Pod) else ""
            elif not any(rerun.has(change.key) for rerun in self._reruns):
                self._close(change.key)

    def _close(self, key: str) -> None:
        path = self._paths.pop(key, "")
        fates = [meter.forget(key) or Fate() for meter in self._meters]
        recorded, rerun, other = fates
        for meter, fate in zip(self._meters, fates, strict=True):
            if not fate.has_place_of(recorded):
                meter.placed_otherwise += 1
        differs = not other.has_place_of(recorded) or other.evicted != recorded.evicted
        is_wanted = path == self._asked if self._asked else differs
        if is_wanted and len(self.pods) < MOST_SHOWN:
            self.pods.append(Fates(pod=path, recorded=recorded, rerun=rerun, other=other))
