"""What an operator has paused."""

from scheduler.core.view.view import View
from schemas.pause import Activity, Pause
from schemas.seat import Seat, Stage


def pauses_in(view: View) -> list[Pause]:
    """Return those that are in force, the one that stops most first."""
    return sorted(
        (each for each in view.pauses.values() if each.paused), key=lambda each: (each.name, each.uid)
    )


def binds_pause(view: View) -> Pause | None:
    return (
        next((each for each in pauses_in(view) if each.name == Activity.BINDS), None) if view.pauses else None
    )


def may_evict(view: View) -> bool:
    return view.policy.preemption and not (view.pauses and pauses_in(view))


def is_called_off(view: View, hold: Seat) -> bool:
    """Say whether the hold would evict during a pause, or was planned before the last one ended."""
    if not any(each.paused or hold.at < each.first_seen for each in view.pauses.values()):
        return False
    return any(key in view.seats and view.seats[key].stage is Stage.BOUND for key in hold.victims)
