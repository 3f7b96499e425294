"""Which pods would have to move, for a waiting pod or gang to start, or for cards or nodes to be free."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from scheduler.core.actions.free_up import Target, free_up
from scheduler.core.actions.holds import holder_of
from scheduler.core.decide import preview
from scheduler.core.pending import rank_of, shape_of, waiting_pods
from scheduler.core.plan import Plan
from scheduler.core.victims.borrowers import agrees_to_eviction, eviction_obstacle
from scheduler.core.victims.candidates import candidate_of
from scheduler.core.victims.movable import asks_for_topology, why_unmovable
from scheduler.core.victims.pdb import Budgets
from scheduler.core.victims.whole_gangs import victim_group
from scheduler.core.view.view import View
from schemas import keys
from schemas.decisions import REFUSED
from schemas.pod import Pod
from schemas.seat import Seat, Stage

MOST_UNITS = 20


class Spot(msgspec.Struct, frozen=True, kw_only=True):
    node: str
    cards: list[int]


class PodMove(msgspec.Struct, frozen=True, kw_only=True):
    pod: str
    source: Spot
    destination: Spot


class Goal(msgspec.Struct, frozen=True, kw_only=True):
    goal: str  # As "start pod default/big" or "free the cards of node n1".
    moves: list[PodMove]
    remark: str = ""  # Why there are none.


class Proposal(NamedTuple):
    goal: Goal
    plans: Sequence[Plan]


class Defragmentation(msgspec.Struct, frozen=True, kw_only=True):
    goals: list[Goal]
    unmovable: dict[str, int]  # The count of pods with cards that cannot move, by cause.
    applied: bool = False


@contextmanager
def _consolidating(view: View) -> Iterator[None]:
    """Nothing that the view has derived depends on these settings."""
    policy = view.policy
    view.policy = msgspec.structs.replace(
        policy, consolidation=True, preemption=True, moves_per_minute=2**31 - 1
    )
    try:
        yield
    finally:
        view.policy = policy


def to_start(view: View, pod: Pod, now: float) -> Proposal:
    goal = f"start {holder_of(pod)}"
    if not waiting_pods(view, [pod.key]):
        return Proposal(Goal(goal=goal, moves=[], remark="It does not wait for room."), ())
    with _consolidating(view):
        foreseen = preview(view, pod, now)
    plans = [plan for plan in foreseen.plans if any(seat.move and seat.expires for seat in plan.new_seats())]
    own = foreseen.seats.get(pod.key) or view.holds.get(pod.key)
    if plans:
        remark = ""
    elif own and own.stage is Stage.RESERVED:
        remark = "It fits as things are."
    elif own and own.nominates:
        remark = "It gets its room as other pods leave."
    elif foreseen.wait and foreseen.wait.condition.reason == REFUSED:
        remark = foreseen.wait.condition.message
    else:
        remark = "No moves were found that would help."
    return Proposal(Goal(goal=goal, moves=_moves(view, plans), remark=remark), plans)


def first_waiting(view: View) -> list[Pod]:
    """Return one pod of each of the first shapes in the queue."""
    ranked = sorted(waiting_pods(view, list(view.pods)), key=lambda pod: rank_of(pod, view.policy))
    firsts: dict[str, Pod] = {}
    for pod in ranked:
        firsts.setdefault(shape_of(pod, view.policy), pod)
    return list(firsts.values())[:MOST_UNITS]


def to_free(view: View, targets: Iterable[Target], count: int, now: float) -> list[Proposal]:
    with _consolidating(view):
        plans = free_up(view, list(targets), count, now)
    proposals = []
    for title, plan in plans.items():
        remark = "" if plan.seats else "The moves above do that too."
        goal = Goal(goal=f"free {title}", moves=_moves(view, [plan]), remark=remark)
        proposals.append(Proposal(goal, [plan] if plan.seats else []))
    if len(plans) < count:
        remark = "No moves were found that would help."
        proposals.append(Proposal(Goal(goal=f"free {count - len(plans)} more", moves=[], remark=remark), ()))
    return proposals


def _moves(view: View, plans: Collection[Plan]) -> list[PodMove]:
    moves = (
        PodMove(
            pod=seat.move.path, source=_spot(view, view.seats[seat.move.pod]), destination=_spot(view, seat)
        )
        for plan in plans
        for seat in plan.new_seats()
        if seat.move and seat.expires
    )
    return sorted(moves, key=lambda move: move.pod)


def _spot(view: View, seat: Seat) -> Spot:
    return Spot(node=seat.node, cards=view.nodes[seat.node].indices_of(seat.grants))


def remarks_on_moving(view: View, now: float) -> Iterator[tuple[str, str]]:
    """Yield what `doctor` says of backfill and consolidation: each message with its subject."""
    if view.policy.consolidation and not view.policy.preemption:
        yield (
            "It moves nothing while preemption is false. Turn that on, or this off.",
            "the setting consolidation",
        )
    for pod in first_waiting(view):
        if to_start(view, pod, now).plans:
            yield "These wait for room that moving pods would make. See `allot defrag`.", holder_of(pod)
    for pod in view.pods.values():
        if agrees_to_eviction(pod) and (obstacle := eviction_obstacle(view, pod)):
            yield f"For each of these, {keys.BACKFILL} has no effect, as {obstacle}.", pod.path


def unmovable(view: View, now: float) -> dict[str, int]:
    budgets = Budgets(view)
    running = (key for key, seat in view.seats.items() if seat.grants and seat.stage is Stage.BOUND)
    causes = Counter(
        _why_it_stays(view, view.pods[key], budgets, now) for key in running if key not in view.preemptors
    )
    return {cause: count for cause, count in sorted(causes.items()) if cause}


def _why_it_stays(view: View, pod: Pod, budgets: Budgets, now: float) -> str:
    if cause := why_unmovable(view, pod):
        return cause
    candidate = candidate_of(view, pod.key)
    if candidate is None:
        return "it is not preemptible, or runs outside Allot's pool"
    if victim_group(view, pod):
        return "it is in a gang, or its workload is not preemptible"
    if asks_for_topology(view, pod):
        return "it asks for a place in the network's topology"
    if candidate.since > now:
        return "it is within its minimum runtime, or its eviction was just refused"
    return "a PodDisruptionBudget allows no disruption" if budgets.objection([pod.key]) else ""
