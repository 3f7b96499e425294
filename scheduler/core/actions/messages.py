"""What a unit that waits is told, besides each member's own cause."""

from collections.abc import Sequence
from math import ceil

import msgspec

from scheduler.core.actions.allocate import kind_of_request
from scheduler.core.actions.holds import holder_of
from scheduler.core.actions.pipeline import Result
from scheduler.core.actions.trial import Failure
from scheduler.core.fit.filters import fixed_causes
from scheduler.core.plan import Plan
from scheduler.core.reasons import NO_WAIT, Wait
from scheduler.core.sla import Turn, own_turn
from scheduler.core.view.view import View
from schemas.decisions import UNSCHEDULABLE, WAITING
from schemas.errors import InputError
from schemas.pod import Condition, Pod
from schemas.text import write_time

_MOST_FAILURES = 2


def failures_in_words(view: View, results: Sequence[Result], *, named: bool) -> Wait:
    """Sum up the members that found no room. They all get one condition, so `named` has each cause's pod."""
    by_kind = {
        kind_of_request(view, each.pod): each for result in reversed(results) for each in result.failures
    }
    if not by_kind:
        return Wait.saying(f"A further sub-group has {results[0].shortfall}.", WAITING)

    def goes_last(failure: Failure) -> bool:
        # The first gives the reason, and only Unschedulable buys a node. That is no use to a unit that is
        # also kept back by something else, but of several units it helps the one that lacks only room.
        lacks_a_node = failure.wait.condition.reason == UNSCHEDULABLE
        return lacks_a_node if len(results) == 1 else not lacks_a_node

    failures = sorted(by_kind.values(), key=lambda each: (goes_last(each), each.pod.name))
    told = (
        Wait.saying(f"Pod {pod.name}:" if named else "").plus(wait) for pod, wait in failures[:_MOST_FAILURES]
    )
    # Members that ask alike may hold room on different nodes, so what would help any of them wakes.
    cures = (each.wait.without_words() for result in results for each in result.failures)
    return NO_WAIT.plus(*told, *cures)


def turn_in_words(turn: Turn, *, holds_room: bool) -> str:
    if turn.deadline is None or not turn.is_overdue:
        return ""
    overdue, end = f"It is overdue since {write_time(ceil(turn.deadline))}", write_time(ceil(turn.ends))
    if not turn.holds:
        return f"{overdue}, has held room for as long as it may, and tries again at {end}."
    if not holds_room:
        return f"{overdue}, but holds no room."
    return f"{overdue}, and holds room as it frees up, until {end}."


def condition_for(view: View, pod: Pod, shared: Condition, now: float) -> Condition:
    """Add a lone pod's own deadline to what its whole shape is told. Replicas differ in their age."""
    remark = turn_in_words(own_turn(pod, now, view.policy), holds_room=view.holds_room(pod.key))
    return Wait(condition=shared).plus(Wait.saying(remark)).condition if remark else shared


def held_from(view: View, pod: Pod, standing: str) -> Wait:
    """Explain why cards that look free are not, if the pod's nodes have room that others collect."""
    ahead = [
        (hold.standing, key)
        for key, hold in view.holds.items()
        if hold.standing < standing and hold.is_urgent
    ]
    if not ahead:
        return NO_WAIT
    try:
        refusals = fixed_causes(view, view.request(pod)).codes
    except InputError:
        return NO_WAIT
    for _, key in sorted(ahead):
        hold = view.holds[key]
        if refusals[view.nodes[hold.node].row] == 0 and key in view.pods:
            return Wait.saying(f"Room is held for {holder_of(view.pods[key])}, which is {hold.hold_kind}.")
    return NO_WAIT


def noted(plan: Plan, remark: str, **fields: object) -> Plan:
    """Add a remark to the reason of each of the plan's seats, and set these fields."""
    seats = {
        key: msgspec.structs.replace(seat, why=f"{seat.why} {remark}".strip(), **fields)
        for key, seat in plan.seats.items()
        if seat
    }
    return plan + Plan(seats=dict(seats))
