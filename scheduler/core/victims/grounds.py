"""Why each of a hold's victims goes."""

from collections.abc import Set

from scheduler.core.constraints.quota.rule import Quotas, charges_signal
from scheduler.core.constraints.quota.usage import QuotaLimit, covering, traits_of
from scheduler.core.gangs.precedence import precedence_of
from scheduler.core.placement.attempt import Attempt
from scheduler.core.plan import Draft
from scheduler.core.reasons import Cause
from scheduler.core.victims.movable import move_key
from scheduler.core.view.view import View
from schemas.queues.queue import name_in
from schemas.seat import Seat


def quota_grounds(draft: Draft, attempt: Attempt, seat: Seat, victims: Set[str]) -> dict[str, str]:
    """Name the quota for each victim whose room the seat does not need. Call it with all in the draft."""
    view = draft.view
    state, limits = view.nodes[seat.node], covering(view, attempt.pod)
    rule = Quotas.of(attempt.situation) if limits else None
    if rule is None or rule.refuses(state, seat) is None:
        return {}
    exceeded = [
        limit
        for limit in limits
        if limit.used(view, attempt.plane) + seat.shared.get(limit.counter, 0) > limit.limit
    ]
    quotas = {key: _charged_to(view, key, exceeded or limits) for key in sorted(victims)}
    for key in victims & state.seats.keys():
        with draft.without() as absence:
            absence.only(victims - {key})
            outcome = attempt.seat_on(state)
        if not (isinstance(outcome, Cause) and charges_signal(attempt.pod.namespace) in outcome.wakes):
            del quotas[key]
    return {key: quota for key, quota in quotas.items() if quota}


def _charged_to(view: View, key: str, limits: list[QuotaLimit]) -> str:
    pod = view.pods[key]
    own = (each for each in limits if each.quota.namespace == pod.namespace and each.covers(traits_of(pod)))
    return next((each.quota.path for each in own), "")


def place_for_replacement(view: View, hold: Seat, victim: str) -> Seat | None:
    """Return the placeholder of one of a hold's victims, if the hold moves it."""
    place = view.placeholders.get(move_key(view.pods[victim])) if victim in view.pods else None
    return place if place and place.at == hold.at else None


def eviction_message(view: View, holder: str, victim: str) -> str:
    """Say why the hold of the pod with the key `holder` evicts one of its victims."""
    hold = view.holds[holder]
    place = place_for_replacement(view, hold, victim)
    if place and place.move:
        return f"Moved {place.move.purpose}. Room is held for its replacement on node {place.node}."
    if not hold.node:
        return hold.why
    pod = view.pods[holder]
    if hold.is_urgent and victim in view.borrowers:
        return f"Evicted for {pod.path}, which needs the held room that it had borrowed on node {hold.node}."
    if hold.reclaims and hold.charge:
        queue = name_in(hold.charge.queue)
        return f"Reclaimed by queue {queue}, which took its share back for {pod.path} on node {hold.node}."
    quota = hold.quotas.get(victim)
    purpose = f"to free quota {quota} for it" if quota else f"to make room on node {hold.node}"
    return f"Preempted by {pod.path} (priority {precedence_of(view, pod).priority}), {purpose}."
