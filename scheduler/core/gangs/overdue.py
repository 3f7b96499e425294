"""A lone pod and the SLA. Once overdue, it is decided as a gang of one."""

from scheduler.core.gangs.bid import Unit, bid_for
from scheduler.core.gangs.gang import Member
from scheduler.core.gangs.wording import failures_in_words, holding_in_words, noted, remarked
from scheduler.core.lone import decide_pod
from scheduler.core.plan import Decision, Draft
from scheduler.core.queueing import ORDINARY, is_collecting, solo_shape, standing_for, urgency_of
from scheduler.core.sla import NO_SLA, lone_sla, turn_at
from schemas.pod import Pod


def decide_with_sla(draft: Draft, pod: Pod, now: float) -> Decision:
    view = draft.view
    sla, hold = lone_sla(pod, view.policy), view.holds.get(pod.key)
    collecting = hold is not None and is_collecting(hold)
    if sla is NO_SLA and not collecting:
        return decide_pod(draft, pod, now)
    turn = turn_at(sla.deadline, now, view.policy)
    if turn.holds or collecting:
        urgency = f"{urgency_of(sla.deadline)}/{pod.key}" if turn.holds else ORDINARY
        unit = Unit(
            waiting=[Member(pod.key, "", pod.labels)],
            shape=solo_shape(pod),
            standing=standing_for(pod.priority, urgency),
            collects=turn.holds,
        )
        bid = bid_for(draft, unit, now)
        # A pod that gains or loses a hold moves to another shape, and is told why it waits from there.
        stays = not bid.reserved and (hold is None) == (not bid.holds)
        wait = failures_in_words([bid], named=False) if stays else None
        decision = Decision((bid.plan,) if bid.plan.seats else (), wait)
        story = holding_in_words(sla.deadline, turn, bid, now)
    else:
        decision, story = decide_pod(draft, pod, now), holding_in_words(sla.deadline, turn, None, now)
    if decision.wait is None:
        return Decision(
            tuple(
                noted(plan, sla.complaint) if pod.key not in view.holds else plan for plan in decision.plans
            )
        )
    after = " ".join(filter(None, (story, sla.complaint)))
    wakes = [pod.key] if hold else []
    return Decision(decision.plans, remarked(decision.wait, after=after, wakes=wakes, alarm=turn.ends))
