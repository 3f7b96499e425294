"""Evicts a gang that has stayed partly bound. The plan is a hold that has victims, and takes no room."""

from msgspec.structs import replace

from scheduler.core.gangs.gang import Gang
from scheduler.core.gangs.partial import eviction_time
from scheduler.core.pauses import pauses_in
from scheduler.core.plan import Decision, Plan
from scheduler.core.reasons import Wait
from scheduler.core.victims.candidates import pool_guards, runs_in_pool
from scheduler.core.view import signals
from scheduler.core.view.view import View
from schemas.decisions import WAITING
from schemas.evictions import read_eviction_note, spared_until
from schemas.pause import PAUSE_SIGNAL
from schemas.seat import Seat, Stage
from schemas.text import write_time

_RECHECK_SECONDS = 1  # No signal tells when a reserved member is bound.


def give_up(gang: Gang, partly_since: float, now: float) -> Plan | Wait:
    """Return the plan for a partly bound gang whose other members have just found no room, or why not."""
    view, seconds = gang.view, gang.partial_seconds
    if seconds < 0:
        return _waiting("Its staleness grace period is negative, so its members stay.", 0)
    end = eviction_time(gang, partly_since)
    if end is None or now < end:
        when = f"{seconds:g} s after it fell short" if end is None else f"by {write_time(end)}"
        return _waiting(f"Unless it is whole {when}, its members are evicted.", end or 0)
    if pauses := pauses_in(view):
        return _waiting(f"Its members stay for now. {pauses[0].sentence}", 0).plus(
            Wait(wakes=frozenset({PAUSE_SIGNAL}))
        )
    bound = [pod for pod in gang.pods if pod.node and pod.key in view.seats]
    if len(bound) < len(gang.seated):
        return _waiting(
            "Its members are evicted once those that have room are bound.", now + _RECHECK_SECONDS
        )
    ours = [pod for pod in bound if view.policy.serves(pod.scheduler) and runs_in_pool(view, pod.key)]
    if not ours:
        outside = _waiting("Its bound members are not Allot's to evict.", 0)
        return outside.plus(Wait(wakes=frozenset({signals.ANY_NODE})))
    spared = max(ours, key=spared_until)
    note = read_eviction_note(spared)
    if note and note.until > now:
        return _waiting(f"The eviction of {spared.name} was refused: {note.refusal}.", note.until)
    victims = tuple(pod.key for pod in ours)
    why = (
        f"{gang.name.title} has been below its minimum of {gang.minimum} "
        f"for {seconds:g} s, as its other members found no room."
    )
    hold = Seat(stage=Stage.HELD, node="", amounts={}, at=now, why=why, shape=gang.name.shape)
    seats: dict[str, Seat | None] = {each.key: None for each in gang.waiting if each.key in view.holds}
    seats[gang.waiting[0].key] = replace(hold, victims=victims)
    return Plan(seats=seats, guards=(*victims, *sorted(pool_guards(view, victims))))


def follow_up(gang: Gang) -> Decision | None:
    """Keep the plan of a gang that was given up, if it was, until its victims are going or one is spared."""
    view = gang.view
    for member in gang.waiting:
        hold = view.holds.get(member.key)
        if hold is None or hold.node:
            continue
        if not _goes_on(view, hold):
            return Decision((Plan(seats={member.key: None}),))
        wait = Wait.saying(f"{hold.why} Its bound members are being evicted.", WAITING)
        return Decision(wait=wait.plus(Wait(wakes=frozenset({signals.ANY_NODE, *hold.victims}))))
    return None


def _goes_on(view: View, hold: Seat) -> bool:
    running = [key for key in hold.victims if key in view.seats and view.seats[key].stage is Stage.BOUND]
    return bool(running) and all(
        runs_in_pool(view, key) and spared_until(view.pods[key]) <= hold.at for key in running
    )


def _waiting(prospect: str, alarm: float) -> Wait:
    return Wait.saying(f"It is partly bound. {prospect}").plus(Wait(alarm=alarm))
