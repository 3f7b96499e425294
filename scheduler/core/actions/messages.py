"""What the members of a gang, and pods with an SLA, are told."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import ceil

import msgspec

from scheduler.core.actions.pipeline import Result
from scheduler.core.plan import Plan
from scheduler.core.reasons import Wait, earliest
from scheduler.core.sla import Turn, lone_sla, turn_at
from scheduler.core.view.view import View
from schemas.decisions import UNSCHEDULABLE, WAITING
from schemas.gangs.membership import membership
from schemas.pod import Condition, Pod
from schemas.text import write_time

_MOST_FAILURES = 2


def failures_in_words(bids: Sequence[Result], *, named: bool) -> Wait:
    """Sum up the members that found no room. They all get one condition, so each cause names its pod."""
    failures = list({kind: each for bid in reversed(bids) for kind, each in bid.failures.items()}.values())
    if not failures:
        message = f"A further sub-group has {bids[0].shortfall}."
        return Wait(condition=Condition(reason=WAITING, message=message))
    # Another node does not help a unit that is also kept back by something else. But it helps another unit.
    failures.sort(
        key=lambda each: ((each[1].condition.reason == UNSCHEDULABLE) == (len(bids) == 1), each[0].name)
    )
    messages = [
        f"Pod {pod.name}: " * named + wait.condition.message for pod, wait in failures[:_MOST_FAILURES]
    ]
    return Wait(
        condition=Condition(reason=failures[0][1].condition.reason, message=" ".join(messages)),
        wakes=tuple(sorted({signal for _, wait in failures for signal in wait.wakes})),
        alarm=earliest(*(wait.alarm for _, wait in failures)),
    )


def holding_in_words(deadline: float | None, turn: Turn, now: float, *, holds_room: bool) -> str:
    if deadline is None or now < deadline:
        return ""
    overdue, end = f"It is overdue since {write_time(ceil(deadline))}", write_time(ceil(turn.ends))
    if not turn.holds:
        return f"{overdue}, has held room for as long as it may, and tries again at {end}."
    if not holds_room:
        return f"{overdue}, but holds no room: more than running pods stands in its way."
    return f"{overdue}, and holds room as it frees up, until {end}."


def condition_for(view: View, pod: Pod, shared: Condition, now: float) -> Condition:
    """Add a lone pod's own deadline to what its whole shape is told. Replicas differ in their age."""
    deadline = None if membership(pod) else lone_sla(pod, view.policy).deadline
    turn = turn_at(deadline, now, view.policy)
    remark = holding_in_words(deadline, turn, now, holds_room=pod.key in view.holds)
    return Condition(reason=shared.reason, message=f"{shared.message} {remark}") if remark else shared


def remarked(
    wait: Wait, *, before: str = "", after: str = "", wakes: Iterable[str] = (), alarm: float = 0
) -> Wait:
    message = " ".join(filter(None, (before, wait.condition.message, after)))
    return replace(
        wait,
        condition=Condition(reason=wait.condition.reason, message=message),
        wakes=tuple(dict.fromkeys((*wait.wakes, *wakes))),
        alarm=earliest(wait.alarm, alarm),
    )


def noted(plan: Plan, remark: str, **fields: object) -> Plan:
    """Add a remark to the reason of each of the plan's seats, and set these fields."""
    seats = {
        key: msgspec.structs.replace(seat, why=f"{seat.why} {remark}".strip(), **fields)
        for key, seat in plan.seats.items()
        if seat
    }
    return plan + Plan(seats=dict(seats))
