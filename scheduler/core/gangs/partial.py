"""A gang's Bindings are not atomic, and members can die. Those that are left then idle on their room."""

from scheduler.core.gangs.gang import Gang
from scheduler.core.gangs.minimum import Minimum
from schemas import keys
from schemas.evictions import GANG_INCOMPLETE, read_eviction_note
from schemas.text import go_int


def partly_bound_since(gang: Gang) -> float | None:
    """Return since when waiting members have kept a started gang from being whole, if they do.

    A gang that is below its minimum only because that was raised is left to run.
    """
    if not (gang.seated and gang.waiting) or gang.obstacle:
        return None
    promised, at = gang.last_start
    if promised < gang.minimum and len(gang.present) >= promised:
        return None
    if not Minimum(gang.rule, gang.present).shortfall():
        return None
    # An elastic member may have waited for days while the gang was whole, so the last sign of change counts.
    pods = gang.view.pods
    return max(
        int(at),
        *(pods[member.key].created for member in gang.waiting),
        *(pods[member.key].deleted or 0 for member in gang.leaving),
        *(each.ended for each in gang.finished),
    )


def noted_short_at(gang: Gang) -> int | None:
    """Return when the gang was first seen partly bound. A member that is gone leaves no other sign."""
    texts = (pod.annotations.get(keys.GANG_SHORT, "") for pod in gang.pods if pod.node)
    return min((at for at in map(go_int, texts) if at is not None and 0 <= at < 2**32), default=None)


def eviction_time(gang: Gang, partly_since: float) -> float | None:
    """Return when a partly bound gang is out of time, by facts alone. None until its members have a note."""
    notes = (read_eviction_note(gang.view.pods[member.key]) for member in gang.leaving)
    if any(note and note.reason == GANG_INCOMPLETE and not note.refusal for note in notes):
        return 0  # The first victims and their replacements buy the rest no time.
    noted = noted_short_at(gang)
    return None if noted is None else max(partly_since, noted) + gang.partial_seconds
