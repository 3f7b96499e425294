"""One pod's story, told from a recording."""

import math
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

import msgspec

from allot.recording.reader import Opening, Recording
from allot.recording.timeline import Records, apply_changes
from allot.recording.times import show_moment
from allot.reports.devices import claimed_device
from scheduler.core.victims.grounds import eviction_message, place_for_replacement
from scheduler.core.view.view import View
from schemas import keys
from schemas.decisions import Round
from schemas.pod import Pod
from schemas.recording import FactChange, ReadStep, SeatChange
from schemas.seat import Seat, Stage, plugin_grants, read_setback

_MOST_NAMED = 8


class Happening(msgspec.Struct, frozen=True, kw_only=True):
    at: str
    uid: str  # A name can belong to several pods, one after the other.
    event: str
    message: str


class Story(msgspec.Struct, frozen=True, kw_only=True):
    pod: str
    events: list[Happening]


class _News(NamedTuple):
    event: str
    message: str


def pod_path(name: str) -> str:
    return name if "/" in name else f"default/{name}"


def tell(recording: Recording, name: str, until: float = math.inf) -> Story:
    teller = _Teller(pod_path(name))
    recording.play(teller.open, teller.follow, until)
    if not teller.events:
        raise recording.lacks(teller.path, *teller.nearest)
    return Story(pod=teller.path, events=teller.events)


class _Teller:
    """Follows every pod that has had one name."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.events: list[Happening] = []
        self.nearest: list[str] = []
        self._threads: dict[str, _Thread] = {}

    def open(self, opening: Opening) -> None:
        self._view, checkpoint = Records(opening).view(), opening.checkpoint
        for thread in self._threads.values():
            told = f"The recording goes on from a checkpoint of epoch {checkpoint.epoch}."
            self._add(checkpoint.at, thread, "checkpoint", told)
        for pod in self._view.pods.values():
            self._meet(pod, "present")
        self._advance(checkpoint.at, None)

    def follow(self, step: ReadStep) -> None:
        for change in step.changes:
            is_new = isinstance(change, FactChange) and change.key not in self._view.pods
            if is_new and isinstance(change.value, Pod):
                self._meet(change.value, "created")
        apply_changes(self._view, step.changes)
        self._advance(step.at, step)

    def _meet(self, pod: Pod, how: str) -> None:
        if pod.path == self.path:
            self._threads.setdefault(pod.key, _Thread(pod, how))
        elif not self.events:
            self.nearest = get_close_matches(self.path[:320], [pod.path, *self.nearest], n=1)

    def _advance(self, at: float, step: ReadStep | None) -> None:
        for key, thread in list(self._threads.items()):
            for event, message in thread.news(self._view, step):
                self._add(at, thread, event, message)
            if key not in self._view.pods:
                del self._threads[key]

    def _add(self, at: float, thread: "_Thread", event: str, message: str) -> None:
        self.events.append(Happening(at=show_moment(at), uid=thread.pod.uid, event=event, message=message))


class _Thread:
    """Follows one pod, and tells only what has changed since the last step."""

    def __init__(self, pod: Pod, introduction: str) -> None:
        self.pod, self._introduction = pod, introduction
        self._seat: Seat | None = None
        self._preemptors: set[str] = set()
        self._reason = self._condition = self._setback = ""

    def news(self, view: View, step: ReadStep | None) -> Iterator[_News]:
        if self.pod.key not in view.pods:
            yield _News("gone", "It has finished, or was deleted.")
            return
        old, self.pod = self.pod, view.pods[self.pod.key]
        if self._introduction:
            yield _News(self._introduction, _describe(self.pod))
            self._introduction = ""
        if old.gated and not self.pod.gated:
            yield _News("ungated", "Its scheduling gates were removed.")
        if (setback := read_setback(old.uid, self.pod.annotations)) and setback.order != self._setback:
            self._setback = setback.order
            yield _News("voided", f"The order to bind it was withdrawn: {setback.message}.")
        yield from self._seat_news(view, step)
        if step and step.round:
            yield from self._round_news(step, step.round)
        # Pods behind the first of their kind get its reason without a round of their own.
        if self._condition != self.pod.condition.message:
            self._condition = self.pod.condition.message
            if not self._seat:
                yield from self._waits(self._condition)
        preemptors = view.preemptors.get(old.key, set())
        for key in sorted(preemptors - self._preemptors):
            yield _as_victim(view, key, old.key)
        if self._preemptors and not preemptors and self.pod.deleted is None:
            yield _News("spared", "It is no longer to be evicted, unless that order is under way.")
        self._preemptors = preemptors
        if old.deleted is None and self.pod.deleted is not None:
            yield _News("terminating", f"Its grace period ends at {show_moment(self.pod.deleted)}.")

    def _seat_news(self, view: View, step: ReadStep | None) -> Iterator[_News]:
        old, seat = self._seat, view.seats.get(self.pod.key)
        self._seat = seat
        if seat is None:
            if old and old.node:
                yield _News("released", f"It no longer has room on {old.node}.")
        elif old and _gist(old) == _gist(seat):
            return
        elif not seat.node and seat.victims:
            yield _News("given up", f"{seat.why} That evicts {_names(view, list(seat.victims))}.")
        elif not seat.node:
            yield _News("set aside", "It gets no room until admission lets Allot update it.")
        elif seat.stage is Stage.HELD:
            victims = f" It evicts {_names(view, list(seat.victims))}." if seat.victims else ""
            yield _News("held", f"Room is kept for it: {_place(seat)}.{victims}")
        elif seat.stage is Stage.RESERVED:
            self._reason = ""
            yield _News("reserved", f"{_place(seat)}{_company(view, step, self.pod.key)}. {seat.why}")
        elif seat.stage is Stage.MARKED:
            yield _News("marked", f"An order of an earlier epoch may still bind it to {_place(seat)}.")
        elif not old or old.stage in (Stage.HELD, Stage.RESERVED, Stage.MARKED):
            why = "" if old and old.why else self.pod.annotations.get(keys.WHY, "")
            yield _News("bound", f"{_place(seat)}. {why}".rstrip())

    def _round_news(self, step: ReadStep, answer: Round) -> Iterator[_News]:
        key = self.pod.key
        if lost := next((plan[key] for plan in answer.plans[step.accepted :] if plan.get(key)), None):
            yield _News(
                "conflict",
                f"{answer.worker} chose {lost}, but the ledger had changed. It is decided again.",
            )
        elif key in answer.keys and step.accepted == len(answer.plans) and answer.condition:
            is_placed = self._seat and self._seat.in_now
            # A gang's first round only ranks it, and gives no reason.
            if answer.condition.reason and not is_placed:
                yield from self._waits(answer.condition.message)

    def _waits(self, reason: str) -> Iterator[_News]:
        if reason and reason != self._reason:
            self._reason = reason
            yield _News("waiting", reason)


def _as_victim(view: View, holder: str, victim: str) -> _News:
    hold = view.holds[holder]
    if place_for_replacement(view, hold, victim):
        return _News("moved", eviction_message(view, holder, victim))
    if hold.reclaims:
        return _News("reclaimed", eviction_message(view, holder, victim))
    if not hold.node:
        return _News("given up", f"{hold.why} It is to be evicted.")
    gain = f"free quota {hold.quotas[victim]}" if victim in hold.quotas else "make room"
    return _News("preempted", f"It is to {gain} for {_names(view, [holder])}.")


def _gist(seat: Seat) -> object:
    return seat.stage, seat.node, seat.grants, seat.order, seat.victims


def _describe(pod: Pod) -> str:
    requests = [f"{name}={amount}" for each in pod.containers for name, amount in each.resources.items()]
    requests += (f"claim {each.name}" for each in pod.claims)
    gated = " It has scheduling gates." if pod.gated else ""
    asked = f" It asks for {', '.join(requests)}." if requests else ""
    return f"Scheduler {pod.scheduler}, priority {pod.priority}.{asked}{gated}"


def _place(seat: Seat) -> str:
    shares = (
        f"{grant.memory_mib} MiB and {grant.cores} cores of {grant.card}"
        for grant in plugin_grants(seat.grants)
    )
    devices = (claimed_device(use.claim, result) for use in seat.claims for result in use.allocation.results)
    return ", ".join([seat.node, *shares, *(f"{each.part} {each.device}" for each in devices)])


def _company(view: View, step: ReadStep | None, key: str) -> str:
    """Name the pods whose seats were committed with this one, as those of a gang are."""
    if not (step and step.round):
        return ""
    seated = {
        each.key
        for each in step.changes
        if isinstance(each, SeatChange) and each.value and not each.value.expires
    }
    others = [other for plan in step.round.plans if key in plan for other in plan if other in seated - {key}]
    return f", together with {_names(view, others)}" if others else ""


def _names(view: View, pods: list[str]) -> str:
    paths = sorted(view.pods[key].path if key in view.pods else key for key in pods)
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(paths[:_MOST_NAMED]) + more
