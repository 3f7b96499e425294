"""Keeps pods away from a node whose kubelet has rejected several in a row."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Self

import numpy as np
from msgspec.structs import replace

from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.reasons import Cause
from scheduler.core.view.columns import Mask
from scheduler.core.view.indexes import FactIndex, Grouped
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.view import View
from schemas import keys
from schemas.fact import Fact
from schemas.node import Node, node_signal
from schemas.rejections import Rejection, RejectionNote, read_rejection_note
from schemas.seat import Seat
from schemas.text import write_time

MOST_REJECTIONS = 3
MEMORY_SECONDS = 600  # After the last rejection or pause, for which a row of them goes on.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 30, 600
_MOST_UIDS = 64


class Rejections(FactIndex):
    """Failed pods can stay for months, and must not slow the decisions of all that time."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.pods = Grouped[str, Rejection]()  # By node.
        self._expiries = Grouped[str, int]()  # By node: until when each fact can keep pods off it.
        self._latest: list[tuple[int, str]] | None = []  # Each node's last expiry, sorted. None if outdated.

    def take_in(self) -> None:
        self.take_in_facts(Rejection, Node)

    def file(self, fact: Fact, *, present: bool) -> None:
        if isinstance(fact, Rejection):
            self.pods.put(fact.node, fact.key, fact if present else None)
            self._expiries.put(fact.node, fact.key, fact.bound + MEMORY_SECONDS if present else None)
            self._latest = None
        elif isinstance(fact, Node) and keys.REJECTIONS in fact.annotations:
            expiry = forgotten_at(read_rejection_note(fact.annotations))
            self._expiries.put(fact.name, fact.key, expiry if present else None)
            self._latest = None

    def suspects(self, now: float) -> list[str]:
        """Name the nodes with rejections that are not forgotten yet."""
        if self._latest is None:
            self._latest = sorted((max(self._expiries.of(name).values()), name) for name in self._expiries)
        return [name for _, name in self._latest[bisect_left(self._latest, (int(now), "")) :]]


def forgotten_at(note: RejectionNote) -> int:
    return max(note.at, note.until) + MEMORY_SECONDS


def rejections_on(view: View, name: str, now: float, deleted: Iterable[Rejection] = ()) -> RejectionNote:
    """Bring a node's note up to date. A replacement is decided sooner than the note can be written."""
    state, index = view.nodes.get(name), view.index(Rejections)
    if state is None or state.node is None:
        return RejectionNote()
    note = read_rejection_note(state.node.annotations)
    rejected = {each.uid: each for each in (*index.pods.of(name).values(), *deleted)}
    news = sorted((each for each in rejected.values() if _is_new(each, note, now)), key=_in_order)
    if note.count and now >= forgotten_at(note):
        note = _without_row(note)
    if news:
        note = _counted(note, news, now)
    return _without_row(note) if note.count and _has_recovered(view, state, note) else note


def in_words(note: RejectionNote, now: float) -> str:
    """Say what a node's rejections mean for it, if anything."""
    if note.count < MOST_REJECTIONS:
        return ""
    prospect = (
        f"it gets none until {write_time(note.until)}" if now < note.until else "it is being tried again"
    )
    return f"its kubelet rejected {note.count} pods in a row ({note.cause}), and {prospect}"


def _in_order(rejection: Rejection) -> tuple[int, str]:
    return rejection.bound, rejection.uid


def _is_new(rejection: Rejection, note: RejectionNote, now: float) -> bool:
    if rejection.bound < max(note.bound, now - MEMORY_SECONDS):
        return False
    return rejection.bound > note.bound or (rejection.uid not in note.uids and len(note.uids) < _MOST_UIDS)


def _counted(note: RejectionNote, news: list[Rejection], now: float) -> RejectionNote:
    last = news[-1]
    uids = [*(note.uids if last.bound == note.bound else ()), *(n.uid for n in news if n.bound == last.bound)]
    note = replace(
        note,
        count=note.count + len(news),
        cause=last.cause,
        at=int(now),
        bound=last.bound,
        uids=tuple(uids[:_MOST_UIDS]),
    )
    # Pods that were on their way when a pause began do not prolong it.
    if note.count < MOST_REJECTIONS or now < note.until:
        return note
    pause = min(_FIRST_PAUSE_SECONDS << min(note.pauses, 10), _LONGEST_PAUSE_SECONDS)
    return replace(note, pauses=note.pauses + 1, until=int(now) + pause)


def _without_row(note: RejectionNote) -> RejectionNote:
    return RejectionNote(at=note.at, bound=note.bound, uids=note.uids)


def _has_recovered(view: View, state: NodeState, note: RejectionNote) -> bool:
    """A pod without cards says nothing of the device plugin, which is what fails most often."""
    pods = (view.pods.get(key) for key, seat in state.seats.items() if seat.grants or not state.devices)
    return any(pod and pod.started is not None and pod.created > note.bound for pod in pods)


class RejectingNodes(Constraint):
    """When its pause is over, a node takes pods again. But nobody is evicted for it until one has started."""

    def __init__(self, rows: int, causes: dict[int, Cause]) -> None:
        self._rows, self._causes = rows, causes

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        view, now = situation.view, situation.now
        causes = {}
        for name in view.index(Rejections).suspects(now):
            note = rejections_on(view, name, now)
            if note.count >= MOST_REJECTIONS and (now < note.until or situation.plane is Plane.NEXT):
                causes[view.nodes[name].row] = Cause(
                    f"node(s) had a kubelet that rejects pods ({name}: {note.cause})",
                    wakes=(node_signal(name),),
                    alarm=note.until if now < note.until else forgotten_at(note),
                )
        return cls(len(view.rows), causes) if causes else None

    def blocks(self) -> Iterable[tuple[Cause, Mask]]:
        return [(cause, np.arange(self._rows) == row) for row, cause in self._causes.items()]

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        return self._causes.get(state.row)
