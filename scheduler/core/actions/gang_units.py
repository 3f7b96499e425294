"""The decision for a gang: all of its minimum in one plan, then its elastic members one by one."""

from collections.abc import Hashable, Sequence

from scheduler.core.actions.allocate import Allocate
from scheduler.core.actions.give_up import follow_up, give_up
from scheduler.core.actions.member_order import in_order
from scheduler.core.actions.messages import failures_in_words, held_from, noted, turn_in_words
from scheduler.core.actions.pipeline import Result, schedule
from scheduler.core.actions.unit import Unit, fate_of, unit_of_pod
from scheduler.core.gangs.gang import Gang, Member
from scheduler.core.gangs.minimum import Minimum
from scheduler.core.gangs.partial import partly_bound_since
from scheduler.core.pending import rank_for, urgency_of
from scheduler.core.plan import Decision, Draft, Plan
from scheduler.core.queues.accounts import queue_of
from scheduler.core.reasons import Wait, earliest
from scheduler.core.sla import lone_sla, turn_at
from scheduler.core.trees.tree import TREE_SIGNALS
from schemas.decisions import WAITING
from schemas.gangs.group import Rule
from schemas.gangs.quorum import Quorum
from schemas.seat import PARTLY_BOUND

_ELASTIC_AT_ONCE = 64
# A pod without KAI's label is in a gang if its workload has the label, and may be seen before it.
_OWNER_GRACE_SECONDS = 3
_QUEUED = Wait.saying("It is in the queue.")  # Without a reason, so no pod is told.


def decide_gang(draft: Draft, gang: Gang, now: float, claimed: int) -> Decision:
    """A new gang is claimed first, since only a view knows its rank. That round only ranks it."""
    if not gang.waiting:
        return Decision()
    if gang.name.shape not in gang.view.verdicts and partly_bound_since(gang) is None:
        return Decision(wait=_ranked(gang, _QUEUED.plus(Wait(alarm=now))))
    if gang.may_be_regrouped and now < gang.created + _OWNER_GRACE_SECONDS:
        return Decision(wait=_ranked(gang, _QUEUED.plus(Wait(alarm=gang.created + _OWNER_GRACE_SECONDS))))
    # In a queue, the claim says how many members it may add before it is another queue's turn.
    is_queued = queue_of(gang.view, gang.view.pods[gang.waiting[0].key])
    return place_gang(draft, gang, now, claimed if is_queued else _ELASTIC_AT_ONCE)


def place_gang(draft: Draft, gang: Gang, now: float, most: int = _ELASTIC_AT_ONCE) -> Decision:
    """Decide a gang that has waiting members, and whose turn has come."""
    since = partly_bound_since(gang)
    if given_up := follow_up(gang):
        decision = given_up
    elif gang.obstacle:
        decision = _stand_by(gang, Wait(condition=gang.obstacle))
    elif not gang.is_nominal and Minimum(gang.rule, gang.present).shortfall():
        decision = _start(draft, gang, now, since)
    else:
        decision = _grow(draft, gang, now, most)
    return Decision(decision.plans, _ranked(gang, decision.wait, since)) if decision.wait else decision


def gang_rank(gang: Gang, partly_since: float | None) -> str:
    urgency = urgency_of(gang.sla.deadline) if partly_since is None else PARTLY_BOUND
    return rank_for(gang.priority, urgency, gang.created, gang.name.path)


def _ranked(gang: Gang, wait: Wait, partly_since: float | None = None) -> Wait:
    """Add the gang's rank, and all that could change the gang itself."""
    rank = gang_rank(gang, partly_since)
    return wait.plus(Wait.saying(gang.sla.complaint), Wait(wakes=frozenset(gang.wakes), rank=rank))


def _stand_by(gang: Gang, wait: Wait) -> Decision:
    held = dict.fromkeys(member.key for member in gang.waiting if member.key in gang.view.holds)
    return Decision((Plan(seats=held),) if held else (), wait)


def _start(draft: Draft, gang: Gang, now: float, partly_since: float | None) -> Decision:
    name, policy = gang.name, gang.view.policy
    # The other members' annotations count too, and only those of waiting ones touch the shape.
    others = Wait(wakes=frozenset({pod.key for pod in gang.pods} - {member.key for member in gang.waiting}))
    members = Minimum(gang.rule, gang.present, gang.waiting)
    if not members.reach():
        lacking = Wait.saying(f"{name.title} has {members.shortfall()}.", WAITING).plus(others)
        # A gang that lacks pods, and not room, is never evicted: its job may be winding down.
        if partly_since is None or not Minimum(gang.rule, gang.present + gang.leaving, gang.waiting).reach():
            return _stand_by(gang, lacking)
        ending = give_up(gang, partly_since, now)
        return (
            _ended(draft, gang, ending) if isinstance(ending, Plan) else _stand_by(gang, lacking.plus(ending))
        )
    turn = turn_at(gang.sla.deadline if partly_since is None else min(partly_since, now), now, policy)
    unit = _unit(gang, gang.waiting, gang.rule)
    unit.present = gang.present
    if turn.holds:
        unit.urgency = urgency_of(turn.deadline) if partly_since is None else PARTLY_BOUND
    before = draft.checkpoint()
    result = schedule(draft, unit, now)
    if result.reserved:
        return Decision((_vouched(gang, result.plans[0], len(gang.present)),))
    opening = f"{name.title} has room for {result.shortfall}." if gang.minimum > 1 else ""
    if partly_since is None:
        closing = Wait.saying(turn_in_words(turn, holds_room=bool(result.holds)))
    elif any(hold.nominates for hold in result.holds):
        closing = Wait.saying("It is partly bound.")
    else:
        draft.rollback(before)
        ending = give_up(gang, partly_since, now)
        if isinstance(ending, Plan):
            return _ended(draft, gang, ending)
        for plan in result.plans:
            draft.adopt(plan)
        closing = ending
    # A wide gang is often woken, and it ranks early: without a rest, its tries would starve all others.
    rest = Wait.resting(result.effort, now)
    wait = Wait.saying(opening).plus(
        _failures(gang, [result], unit), closing, others, Wait(alarm=turn.ends), rest
    )
    return Decision(tuple(plan + _guards(gang) for plan in result.plans), wait)


def _ended(draft: Draft, gang: Gang, plan: Plan) -> Decision:
    draft.adopt(plan)
    return Decision((plan + _guards(gang),))


def _grow(draft: Draft, gang: Gang, now: float, most: int) -> Decision:
    view, count = gang.view, len(gang.present)
    members = in_order(view, gang.waiting, gang.topology)
    if gang.topology and (together := _grow_together(draft, gang, members[:most], now)):
        return Decision((_vouched(gang, together, count),))
    plans: list[Plan] = []
    failed: list[Result] = []
    hopeless: set[Hashable] = set()
    alarm = 0.0
    for candidates, needed in Minimum(gang.rule, gang.present, members).increments():
        kind = (needed, *(fate_of(view, view.pods[member.key], gang.topology) for member in candidates))
        if kind in hopeless and not any(member.key in view.holds for member in candidates):
            continue
        unit = _unit(gang, candidates, Rule(minimum=needed))
        if gang.is_nominal:
            pod = view.pods[candidates[0].key]
            turn = turn_at(lone_sla(pod, view.policy).deadline, now, view.policy)
            unit, alarm = unit_of_pod(pod, unit.shape, turn), earliest(alarm, turn.ends)
            unit.follow(gang.precedences[pod.key], pod.created)
            unit.topology = gang.topology
        result = schedule(draft, unit, now)
        if result.reserved:
            plans.append(_vouched(gang, result.plans[0], count))
            count += needed
        else:
            failed.append(result)
            plans += [plan + _guards(gang) for plan in result.plans]
            if not result.holds:
                hopeless.add(kind)
        if len(plans) >= most:
            break
    if plans:
        return Decision(tuple(plans))  # The next round sees what is left.
    opening = f"{gang.name.title} has its minimum, and its other members wait." if gang.minimum > 1 else ""
    return Decision(wait=Wait.saying(opening).plus(_failures(gang, failed, unit), Wait(alarm=alarm)))


def _grow_together(draft: Draft, gang: Gang, members: Sequence[Member], now: float) -> Plan | None:
    """Choosing a domain costs as much as placing ten members, so where all have free room it is done once."""
    steps = Minimum(gang.rule, gang.present, members).increments()
    batch = [
        member for candidates, needed in steps if len(candidates) >= needed for member in candidates[:needed]
    ]
    if len(batch) < 2 or any(member.key in gang.view.holds for member in batch):
        return None
    return Allocate(draft, _unit(gang, batch, Rule(minimum=len(batch))), {}, now).run().plan


def _unit(gang: Gang, waiting: Sequence[Member], rule: Rule) -> Unit:
    unit = Unit(
        waiting=waiting, rule=rule, shape=gang.name.shape, priority=gang.priority, topology=gang.topology
    )
    unit.follow(gang.precedence, min(gang.view.pods[member.key].created for member in waiting))
    return unit


def _failures(gang: Gang, results: Sequence[Result], unit: Unit) -> Wait:
    view = gang.view
    nearness = next((result.nearness for result in results if result.nearness), "")
    wait = Wait.saying(nearness).plus(failures_in_words(view, results, named=len(gang.waiting) > 1))
    return wait.plus(held_from(view, view.pods[unit.waiting[0].key], unit.standing))


def _guards(gang: Gang) -> Plan:
    return Plan(guards=(gang.name.signal, gang.name.seats_signal, *(TREE_SIGNALS if gang.topology else ())))


def _vouched(gang: Gang, plan: Plan, present: int) -> Plan:
    """Tie a plan that reserves room to the group and the members that it counted on."""
    name, group = gang.name, gang.group
    plan += _guards(gang)
    if gang.topology:
        plan = noted(plan, " ".join(filter(None, (gang.topology.whereabouts(), *gang.topology.remarks))))
    if gang.is_nominal:
        return noted(plan, gang.sla.complaint, quorum=gang.presumption)
    quorum = Quorum(
        minimum=gang.minimum,
        members=present + len(plan.new_seats()),
        structure=group.rule.structure if group else "",
        kind=group.kind() if group else "",
        name=group.name if group else "",
    )
    remark = f"It is in {name.title}, which needs {gang.minimum}."
    return noted(plan, " ".join(filter(None, (remark, gang.sla.complaint))), quorum=quorum)
