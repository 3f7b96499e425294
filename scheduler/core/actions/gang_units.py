"""The decision for a gang: all of its minimum in one plan, then its elastic members one by one."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from scheduler.core.actions.holds import held_from
from scheduler.core.actions.messages import failures_in_words, holding_in_words, noted, remarked
from scheduler.core.actions.pipeline import Result, schedule, seniority
from scheduler.core.actions.unit import Unit, alone, fate_of
from scheduler.core.gangs.gang import Gang, Member
from scheduler.core.gangs.minimum import Minimum
from scheduler.core.gangs.partial import partly_bound_since
from scheduler.core.pending import ORDINARY, PARTLY_BOUND, rank_for, urgency_of
from scheduler.core.plan import Decision, Draft, Plan
from scheduler.core.reasons import Wait, earliest
from scheduler.core.sla import turn_at
from schemas.decisions import WAITING
from schemas.gangs.group import Rule
from schemas.gangs.priority import PriorityClass
from schemas.gangs.quorum import Quorum
from schemas.pod import Condition
from schemas.text import write_time

_ELASTIC_AT_ONCE = 64
# Any pod's end wakes a wide gang, and it ranks early: without a rest, its tries would starve all others.
_RESTS_FROM, _REST_SECONDS_EACH, _LONGEST_REST_SECONDS = 64, 0.004, 10
# A pod without KAI's label is in a gang if its workload has the label, and may be seen before it.
_OWNER_GRACE_SECONDS = 3
_QUEUED = Condition(message="It is in the queue.")  # Without a reason, so no pod is told.


def decide_gang(draft: Draft, gang: Gang, now: float) -> Decision:
    if not gang.waiting:
        return Decision()
    name, since = gang.name, partly_bound_since(gang)
    wakes = [name.signal, name.seats_signal]
    if name.shape not in gang.view.verdicts and since is None:
        decision = Decision(wait=Wait(condition=_QUEUED, alarm=now))
    elif gang.is_nominal and gang.group is None and now < gang.created + _OWNER_GRACE_SECONDS:
        decision = Decision(wait=Wait(condition=_QUEUED, alarm=gang.created + _OWNER_GRACE_SECONDS))
    elif gang.obstacle:
        decision = _stand_by(gang, gang.obstacle)
    elif not gang.is_nominal and Minimum(gang.rule, gang.present).shortfall():
        decision = _start(draft, gang, now, since)
        # Their annotations count too, and only those of waiting members touch the shape.
        wakes += sorted({pod.key for pod in gang.pods} - {member.key for member in gang.waiting})
    else:
        decision = _grow(draft, gang, now)
    if (wait := decision.wait) is None:
        return decision
    if gang.group and gang.group.priority_class:
        wakes.append(PriorityClass.kind())
    urgency = urgency_of(gang.sla.deadline) if since is None else PARTLY_BOUND
    rank = rank_for(gang.priority, urgency, gang.created, name.path)
    wait = remarked(wait, after=gang.sla.complaint, wakes=wakes)
    return Decision(decision.plans, replace(wait, rank=rank))


def _stand_by(gang: Gang, condition: Condition) -> Decision:
    held = dict.fromkeys(member.key for member in gang.waiting if member.key in gang.view.holds)
    return Decision((Plan(seats=held),) if held else (), Wait(condition=condition))


def _start(draft: Draft, gang: Gang, now: float, partly_since: float | None) -> Decision:
    name, policy = gang.name, gang.view.policy
    if not (minimum := Minimum(gang.rule, gang.present, gang.waiting)).reach_minimum():
        return _stand_by(gang, Condition(reason=WAITING, message=f"{name.title} has {minimum.shortfall()}."))
    due = gang.sla.deadline if partly_since is None else min(partly_since, now)
    turn, urgency = turn_at(due, now, policy), urgency_of(due) if partly_since is None else PARTLY_BOUND
    unit = replace(
        _unit(gang, gang.waiting, gang.rule),
        present=gang.present,
        urgency=urgency if turn.holds else ORDINARY,
    )
    bid = schedule(draft, unit, now)
    if bid.reserved:
        return Decision((_vouched(gang, bid.plans[0], len(gang.present)),))
    story = holding_in_words(due, turn, now, holds_room=bool(bid.holds))
    if partly_since is not None:
        end = partly_since + policy.partial_gang_seconds
        when = (
            f"by {write_time(end)}" if now < end else f"{policy.partial_gang_seconds:g} s after it fell short"
        )
        story = f"It is partly bound. Unless it is whole {when}, its members are evicted."
    opening = f"{name.title} has room for {bid.shortfall}." if gang.minimum > 1 else ""
    wait = remarked(_failures(gang, [bid], unit), before=opening, after=story, alarm=turn.ends)
    if bid.effort >= _RESTS_FROM:
        wait = replace(wait, rest=now + min(bid.effort * _REST_SECONDS_EACH, _LONGEST_REST_SECONDS))
    return Decision(tuple(plan + _guards(gang) for plan in bid.plans), wait)


def _grow(draft: Draft, gang: Gang, now: float) -> Decision:
    view, count = gang.view, len(gang.present)
    members = sorted(gang.waiting, key=lambda member: seniority(view.pods[member.key]))
    plans: list[Plan] = []
    failed: list[Result] = []
    hopeless: set[Hashable] = set()
    alarm = 0.0
    for candidates, needed in Minimum(gang.rule, gang.present, members).increments():
        kind = (needed, *(fate_of(view, view.pods[member.key]) for member in candidates))
        if kind in hopeless and not any(member.key in view.holds for member in candidates):
            continue
        unit = _unit(gang, candidates, Rule(minimum=needed))
        if gang.is_nominal:
            unit, turn = alone(view.pods[candidates[0].key], unit.shape, view.policy, now)
            alarm = earliest(alarm, turn.ends)
        if (bid := schedule(draft, unit, now)).reserved:
            plans.append(_vouched(gang, bid.plans[0], count))
            count += needed
        else:
            failed.append(bid)
            plans += [plan + _guards(gang) for plan in bid.plans]
            hopeless |= set() if bid.holds else {kind}
        if len(plans) >= _ELASTIC_AT_ONCE:
            break
    if plans:
        return Decision(tuple(plans))  # The next round sees what is left.
    opening = f"{gang.name.title} has its minimum, and its other members wait." if gang.minimum > 1 else ""
    return Decision(wait=remarked(_failures(gang, failed, unit), before=opening, alarm=alarm))


def _unit(gang: Gang, waiting: Sequence[Member], rule: Rule) -> Unit:
    return Unit(
        waiting=waiting,
        rule=rule,
        shape=gang.name.shape,
        priority=gang.priority,
        may_preempt=gang.may_preempt,
    )


def _failures(gang: Gang, bids: Sequence[Result], unit: Unit) -> Wait:
    wait = failures_in_words(bids, named=len(gang.waiting) > 1)
    return remarked(wait, after=held_from(gang.view, gang.view.pods[unit.waiting[0].key], unit.standing))


def _guards(gang: Gang) -> Plan:
    return Plan(guards=(gang.name.signal, gang.name.seats_signal))


def _vouched(gang: Gang, plan: Plan, present: int) -> Plan:
    """Tie a plan that reserves room to the group and the members that it counted on."""
    name, group = gang.name, gang.group
    plan += _guards(gang)
    if gang.is_nominal:
        return noted(plan, gang.sla.complaint)
    quorum = Quorum(
        minimum=gang.minimum,
        members=present + sum(seat is not None for seat in plan.seats.values()),
        structure=group.rule.structure if group else "",
        kind=group.kind() if group else "",
        name=group.name if group else "",
    )
    # A workload has no PodGroup on which to say that its queue is not enforced.
    notice = gang.queue_notice if name.is_derived else ""
    remark = f"It is in {name.title}, which needs {gang.minimum}."
    return noted(plan, " ".join(filter(None, (remark, notice, gang.sla.complaint))), quorum=quorum)
