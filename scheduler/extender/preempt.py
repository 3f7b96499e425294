"""Completes kube-scheduler's proposals of victims with those that the cards need. No I/O."""

from collections.abc import Mapping, Set

from scheduler.core.constraints.base import Situation
from scheduler.core.gangs.precedence import precedence_of
from scheduler.core.pauses import may_evict
from scheduler.core.plan import Draft
from scheduler.core.queues.accounts import queue_of
from scheduler.core.victims.allowed import AllowedVictims
from scheduler.core.victims.candidates import candidate_of, is_protected, weight_of
from scheduler.core.victims.policy import ByPriority, Eligible, runtimes_for
from scheduler.core.victims.search import VictimSearch
from scheduler.core.view.node import NodeState
from scheduler.extender.filter import Judge
from scheduler.extender.wire import MetaPod, MetaVictims
from schemas.pod import Pod
from schemas.seat import Seat, Stage

_PROPOSAL = "proposal/"  # The key of the hold that flags a proposal's victims in the draft.


def refine(judge: Judge, proposals: Mapping[str, MetaVictims]) -> dict[str, MetaVictims]:
    view, situation, refined = judge.view, judge.situation(), {}
    if not (may_evict(view) and judge.pod.may_preempt):
        return {}
    for state in judge.states(sorted(proposals)):
        proposed = {f"{Pod.kind()}/{pod.uid}" for pod in proposals[state.name].pods or ()}
        if (victims := _complete(situation, state, proposed)) is None:
            continue
        if not victims:
            return {}  # Pods that are ending will make room here, so nobody is evicted anywhere.
        # kube-scheduler takes the first for the most important.
        pods = sorted((view.pods[key] for key in victims), key=lambda pod: (-pod.priority, pod.path))
        refined[state.name] = MetaVictims(pods=[MetaPod(uid=pod.uid) for pod in pods])
    return refined


def _complete(situation: Situation, state: NodeState, proposed: Set[str]) -> Set[str] | None:
    """Return all the victims, or None to drop the node."""
    view, pod = situation.view, situation.pod
    if not all(key in state.seats and key in view.pods for key in proposed):
        return None
    if any(
        view.pods[k].priority >= pod.priority or is_protected(view.pods[k], view.policy) for k in proposed
    ):
        return None
    if not all(precedence_of(view, view.pods[key]).preemptible for key in proposed):
        return None
    policy = ByPriority(view, pod, pod.priority)
    lower = Eligible(weight_of(pod.priority) - 1, runtimes=runtimes_for(view, queue_of(view, pod)))
    allowed = AllowedVictims(view, situation.now, policy, lower)
    running = {each.key: each for key in proposed if (each := candidate_of(view, key))}
    allowed.meet(running.values())
    # kube-scheduler evicts on one node alone, so a gang can go whole only if it is all here.
    going = allowed.victims(running.keys())
    if allowed.staying(going) or not going <= state.seats.keys():
        return None
    # It deletes them, so no Eviction API stands between this answer and a broken budget.
    if allowed.budgets.objection(going):
        return None
    with Draft(view) as draft:
        draft.seat(_PROPOSAL, Seat(stage=Stage.HELD, node=state.name, amounts={}, victims=tuple(going)))
        more = VictimSearch(draft, situation, policy).within(state)
    return None if more is None else going | proposed | more
