"""A lone pod and the SLA. Once overdue, it is decided as a gang of one."""

from scheduler.core.gangs.bid import bid_for
from scheduler.core.gangs.holders import held_from
from scheduler.core.gangs.unit import alone
from scheduler.core.gangs.wording import failures_in_words, noted, remarked
from scheduler.core.lone import decide_pod
from scheduler.core.plan import Decision, Draft
from scheduler.core.queueing import is_collecting, solo_shape, standing_of
from scheduler.core.sla import NO_SLA, lone_sla
from schemas.pod import Pod


def decide_with_sla(draft: Draft, pod: Pod, now: float) -> Decision:
    view = draft.view
    sla, hold = lone_sla(pod, view.policy), view.holds.get(pod.key)
    if sla is NO_SLA and not view.holds:
        return decide_pod(draft, pod, now)
    unit, turn = alone(pod, solo_shape(pod), view.policy, now)
    if turn.holds or (hold and is_collecting(hold)):
        bid, standing = bid_for(draft, unit, now), unit.standing
        # A pod that gains or loses a hold moves to another shape, and is told why it waits from there.
        stays = not bid.reserved and (hold is None) == (not bid.holds)
        decision = Decision(bid.plans, failures_in_words([bid], named=False) if stays else None)
    else:
        decision, standing = decide_pod(draft, pod, now), standing_of(pod, view.policy)
    if decision.wait:
        remarks = held_from(view, pod, standing), sla.complaint
        after, wakes = " ".join(filter(None, remarks)), [pod.key] if hold else []
        return Decision(decision.plans, remarked(decision.wait, after=after, wakes=wakes, alarm=turn.ends))
    if sla.complaint and pod.key in view.seats and pod.key not in view.holds:
        return Decision((noted(decision.plans[0], sla.complaint),))
    return decision
