"""Runs the core again on each recorded round, and compares its answer with the recorded one."""

from typing import NamedTuple

import msgspec

from allot.recording.reader import Opening, Recording
from allot.recording.timeline import Records, Timeline, apply_changes
from allot.recording.times import show_moment
from allot.replay.promises import Promises
from runtime.release import release
from scheduler.commits import as_booked, claim_reservations, round_for
from scheduler.core.view.view import View
from scheduler.set_aside import decide_or_set_aside
from schemas.decisions import Round
from schemas.recording import Checkpoint, ReadStep, SeatChange
from schemas.seat import Seat

MOST_SHOWN = 20


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    at: str
    position: int
    worker: str
    recorded: str
    replayed: str


class Breach(msgspec.Struct, frozen=True, kw_only=True):
    at: str
    position: int
    problem: str


class Verification(msgspec.Struct, kw_only=True):
    start: str = ""
    end: str = ""
    epochs: int = 0
    workers: int = 0
    steps: int = 0
    decisions: int = 0
    same: int = 0
    different: int = 0
    conflicts: int = 0  # Decisions that the ledger refused, wholly or in part. They are replayed too.
    before_checkpoint: int = 0  # Decided on a view that the recording lacks, and not counted as decisions.
    broken_promises: int = 0
    differences: list[Difference] = []  # The first of them.
    breaches: list[Breach] = []
    notes: list[str] = []


class _Sides(NamedTuple):
    recorded: str
    replayed: str


def verify(recording: Recording) -> Verification:
    verifier = _Verifier(recording)
    recording.play(verifier.open, verifier.follow)
    return verifier.finish()


class _Verifier:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._result = recording, Verification()
        self._workers: set[str] = set()
        self._releases: set[str] = set()
        self._epoch, self._reached = "", 0.0

    def open(self, opening: Opening) -> None:
        self._note_checkpoint(opening.checkpoint)
        self._timeline = Timeline(self._recording.path, opening)
        self._latest = Records(opening).view()
        self._promises = Promises(self._latest, opening.checkpoint.at)

    def follow(self, step: ReadStep) -> None:
        result, self._reached = self._result, step.at
        result.steps += 1
        if step.round:
            self._replay(step, step.round)
        self._timeline.follow(step)
        apply_changes(self._latest, step.changes)
        for problem in self._promises.check(step):
            result.broken_promises += 1
            if len(result.breaches) < MOST_SHOWN:
                result.breaches.append(
                    Breach(at=show_moment(step.at), position=step.position, problem=problem)
                )

    def finish(self) -> Verification:
        result = self._result
        result.start, result.end = show_moment(self._recording.start), show_moment(self._recording.end)
        result.workers = len(self._workers)
        if others := sorted(self._releases - {release()}):
            result.notes.append(
                f"Allot {', '.join(others)} made these decisions, and {release()} replays them. "
                "Only the same release is sure to decide the same."
            )
        return result

    def _note_checkpoint(self, checkpoint: Checkpoint) -> None:
        span = f"between {show_moment(self._reached)} and {show_moment(checkpoint.at)}"
        if checkpoint.epoch == self._epoch:
            self._result.notes.append(f"The history has a gap {span}. The replay goes on after it.")
        elif self._epoch:
            self._result.notes.append(f"The ledger was rebuilt {span}, as epoch {checkpoint.epoch}.")
        if checkpoint.epoch != self._epoch:
            self._result.epochs += 1
        self._epoch, self._reached = checkpoint.epoch, checkpoint.at

    def _replay(self, step: ReadStep, recorded: Round) -> None:
        result, view = self._result, self._timeline.view(recorded.position, recorded.policy)
        if view is None:
            result.before_checkpoint += 1
            return
        self._workers.add(recorded.worker)
        self._releases.add(recorded.release)
        result.decisions += 1
        if step.accepted < len(recorded.plans):
            result.conflicts += 1
        if not (sides := _disagreement(view, step, recorded)):
            result.same += 1
            return
        result.different += 1
        if len(result.differences) < MOST_SHOWN:
            difference = Difference(
                at=show_moment(step.at),
                position=step.position,
                worker=recorded.worker,
                recorded=sides.recorded,
                replayed=sides.replayed,
            )
            result.differences.append(difference)


def _disagreement(view: View, step: ReadStep, recorded: Round) -> _Sides | None:
    """Return what was recorded and what the core says now, if they differ."""
    decision = decide_or_set_aside(view, recorded.keys, recorded.now, recorded.lane)
    replayed = round_for(view, recorded.keys, decision, recorded.worker, recorded.now)
    if (replayed.plans, replayed.condition) != (recorded.plans, recorded.condition):
        return _Sides(_summary(view, recorded), _summary(view, replayed))
    planned: dict[str, Seat | None] = {}
    for plan in decision.plans[: step.accepted]:
        planned |= {key: seat and as_booked(seat) for key, seat in plan.seats.items()} | claim_reservations(
            plan
        )
    booked = {change.key: change.value for change in step.changes if isinstance(change, SeatChange)}
    for key, seat in booked.items():
        ours = planned.get(key)
        if seat != ours:
            fields = seat.__struct_fields__ if seat else ()
            differing = [name for name in fields if getattr(seat, name) != getattr(ours, name, None)]
            return _Sides(_fields(view, key, seat, differing), _fields(view, key, ours, differing))
    if replayed.outcome != recorded.outcome:
        return _Sides(
            f"{_summary(view, recorded)} (digest {recorded.outcome})",
            f"the same (digest {replayed.outcome})",
        )
    return None


def _summary(view: View, answer: Round) -> str:
    seats = [
        f"{_name(view, key)} {f'on {node}' if node else 'gives up its hold'}"
        for plan in answer.plans
        for key, node in plan.items()
    ]
    if answer.condition:
        seats.append(f"waiting: {answer.condition.message}")
    return "; ".join(seats) or "nothing to decide"


def _fields(view: View, key: str, seat: Seat | None, names: list[str]) -> str:
    fields = {name: getattr(seat, name, None) for name in names}
    return f"{_name(view, key)} with {msgspec.json.encode(fields).decode()}"


def _name(view: View, key: str) -> str:
    return view.pods[key].path if key in view.pods else key
