"""The order in which a queue's pods wait, and which of them its limits would leave room for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from scheduler.core.actions.gang_units import gang_rank
from scheduler.core.actions.member_order import in_order
from scheduler.core.gangs.gang import read_gang
from scheduler.core.gangs.partial import partly_bound_since
from scheduler.core.pending import rank_of
from scheduler.core.queues.accounts import Accounts
from scheduler.core.queues.limits import Room, rooms_for
from scheduler.core.queues.members import Member
from scheduler.core.queues.tree import Bound, Cap
from scheduler.core.reasons import Wait
from scheduler.core.view.node import Plane
from schemas.decisions import WAITING
from schemas.gangs.membership import GangName, membership
from schemas.pod import Condition, Pod
from schemas.resources import Amounts


class Step(NamedTuple):
    """Pods that start together: one pod, or what a gang lacks of its minimum."""

    rank: str
    pods: Sequence[Pod]
    member: Member
    amounts: Amounts  # The least that they would be charged.
    needs: Sequence[Pod] = ()  # The step of its gang that must go first.


def in_line(accounts: Accounts, shapes: Iterable[Sequence[Pod]]) -> list[Step]:
    """Put waiting pods, which come grouped by shape, in the order in which they get room."""
    steps: list[Step] = []
    for pods in filter(None, shapes):
        if named := membership(pods[0]):
            steps += _gang_steps(accounts, named.gang, pods)
        else:
            member, amounts = accounts.members.of(pods[0]), accounts.prices.of_pod(pods[0]).least
            steps += [Step(rank_of(pod, accounts.view.policy), (pod,), member, amounts) for pod in pods]
    return sorted(steps, key=lambda step: step.rank)


def _gang_steps(accounts: Accounts, name: GangName, pods: Sequence[Pod]) -> Iterator[Step]:
    view, keys = accounts.view, {pod.key for pod in pods}
    gang = read_gang(view, name)
    rank = gang_rank(gang, partly_bound_since(gang))
    ordered = [
        view.pods[each.key] for each in in_order(view, gang.waiting, gang.topology) if each.key in keys
    ]
    holding = sum(each.key in view.holds for each in gang.waiting if each.key not in keys)
    lacking = 0 if gang.is_nominal else max(0, gang.minimum - len(gang.present) - holding)
    minimum, prices = ordered[:lacking], accounts.prices
    if minimum:
        amounts = prices.least_together(minimum, len(minimum))
        yield Step(rank, minimum, accounts.members.of(minimum[0]), amounts)
    for pod in ordered[lacking:]:
        # The group's minResources are asked once, by its minimum.
        member = accounts.members.of(pod)._replace(group=None)
        yield Step(rank, (pod,), member, prices.of_pod(pod).least, needs=minimum)


def is_limited(member: Member) -> bool:
    """Say whether the pod has a bound that no further node would raise."""
    return any(cap.bound is not Bound.CLUSTER for cap in member.caps)


def beyond_limits(accounts: Accounts, steps: Iterable[Step]) -> dict[str, str]:
    """Say of each pod why no limit would leave it room once those ahead have theirs. Empty if all would."""
    ahead, answers = Counter[Cap](), dict[str, str]()
    known: dict[object, list[Room]] = {}
    for step in steps:
        leaf, group = step.member.queue, step.member.group
        assert leaf
        kind = (leaf, step.member.is_fixed, group and group.key, *step.amounts.items())
        if kind not in known:
            rooms = rooms_for(accounts, step.member, step.amounts, Plane.BOTH)
            known[kind] = [room for room in rooms if room.cap.bound is not Bound.CLUSTER]
        rooms = known[kind]
        answer = answers[step.needs[0].key] if step.needs else ""
        short = (room for room in rooms if room.used + room.kept + ahead[room.cap] + room.asked > room.size)
        if not answer and (room := next(short, None)):
            subject = "The pod" if len(step.pods) == 1 else "The gang's minimum"
            answer = f"{subject} {room.describe(leaf, ahead[room.cap])}."
        if not answer:
            ahead.update({room.cap: room.asked for room in rooms})
        answers |= {pod.key: answer for pod in step.pods}
    return answers


def held_back(condition: Condition, answer: str) -> Condition:
    """Only Unschedulable buys a node, and one is of no use to a pod that its queue would not let start."""
    return Wait.saying(answer, WAITING).plus(Wait(condition=condition)).condition if answer else condition
