"""What is said to binders, and written on pods, about evictions."""

from collections.abc import Collection, Mapping

import msgspec

from schemas import keys
from schemas.fact import Record, WholeMoment
from schemas.lock import Ticket
from schemas.pod import Pod

PREEMPTED, RECLAIMED, GANG_INCOMPLETE, MOVED = "Preempted", "Reclaimed", "GangIncomplete", "Moved"
_MOST_NAMES = 3


class Victim(Record, frozen=True, kw_only=True):
    ticket: Ticket
    budget: str = ""  # The name of the PodDisruptionBudget that its eviction is charged to.
    message: str = ""  # Why it goes, if not for what the order says.


class EvictionNote(Record, frozen=True, kw_only=True):
    """Written on a pod that was evicted, or whose eviction was refused. It outlives the ledger."""

    uid: str
    message: str  # Why it was to go.
    refusal: str = ""
    until: WholeMoment = 0  # After a refusal: when it may be a victim again.
    count: int = 0  # Of refusals.
    reason: str = ""  # That of its Event.


def read_eviction_note(pod: Pod) -> EvictionNote | None:
    return note_in(pod.annotations, pod.uid) if keys.EVICTION in pod.annotations else None


def spared_until(pod: Pod) -> int:
    """Return when a pod whose eviction was refused may be a victim again, or 0."""
    note = read_eviction_note(pod)
    return note.until if note else 0


def note_in(annotations: Mapping[str, str], uid: str) -> EvictionNote | None:
    try:
        note = msgspec.json.decode(annotations.get(keys.EVICTION, ""), type=EvictionNote)
    except (msgspec.DecodeError, RecursionError):
        return None
    return note if note.uid == uid else None


def show_names(names: Collection[str]) -> str:
    shown = ", ".join(sorted(names)[:_MOST_NAMES])
    return f"{shown} and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else shown
