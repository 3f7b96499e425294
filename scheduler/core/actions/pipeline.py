"""A bid is one try to seat several pods at once: to reserve room for them, or else to hold it."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace

from scheduler.core.actions.collect import Collect
from scheduler.core.actions.holds import LiftedHolds, mark_lingering, wait_for_room
from scheduler.core.actions.preempt import Preempt
from scheduler.core.actions.topology import confinements
from scheduler.core.actions.trial import Finder, Trial
from scheduler.core.actions.unit import Unit
from scheduler.core.constraints.base import Situation
from scheduler.core.gangs.gang import Member
from scheduler.core.gangs.minimum import Minimum
from scheduler.core.pending import is_collecting
from scheduler.core.placement.attempt import Attempt
from scheduler.core.placement.explain import explain
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import Cause, Wait, earliest
from scheduler.core.view import signals
from scheduler.core.view.view import View
from schemas.decisions import REFUSED
from schemas.errors import InputError
from schemas.pod import Condition, Pod
from schemas.seat import Seat

# Each unit that collects room is decided again whenever any is freed, and may displace all behind it.
MOST_COLLECTORS = 32
_MOST_SPARINGS = 8  # Plans in which a member evicts a pod that another member needs.


@dataclass
class Result:
    plans: tuple[Plan, ...] = ()  # They are in the draft.
    reserved: bool = False  # If so, there is one plan.
    shortfall: str = ""  # How far the room goes, if not far enough.
    failures: dict[Hashable, tuple[Pod, Wait]] = field(default_factory=dict)  # One for each kind of request.
    holds: list[Seat] = field(default_factory=list)
    effort: int = 0  # Members tried.


def schedule(draft: Draft, unit: Unit, now: float) -> Result:
    return _Bidder(draft, unit, now).run()


class _Bidder:
    def __init__(self, draft: Draft, unit: Unit, now: float) -> None:
        self._draft, self._view, self._unit, self._now = draft, draft.view, unit, now
        self._lifted = LiftedHolds(draft, [member.key for member in unit.waiting], unit.standing)
        self._bid = Result()

    def run(self) -> Result:
        bid, old, lingering = self._bid, self._lifted.own, Plan()
        plan = self._first_plan(lambda key: key not in old, lambda: self._reserve)
        bid.reserved = plan is not None
        if plan is None and bid.failures:
            lingering = mark_lingering(self._draft, self._now)
            plan = self._preempt() or self._collect()
            bid.holds = _seats(plan) if plan else []
        plan = Plan(seats=dict.fromkeys(old)) + (plan or Plan())
        changed = {key: seat for key, seat in plan.seats.items() if key not in old or seat != old[key]}
        # Holds that stay as they are displace no others: those would be taken again, round after round.
        plan = self._lifted.settle(replace(plan, seats=changed) if changed else Plan())
        bid.plans = tuple(each for each in (lingering, plan) if each.seats)
        return bid

    def _preempt(self) -> Plan | None:
        evictor, failures = Preempt(self._draft, self._unit, self._lifted.own, self._now), self._bid.failures
        if not evictor.may_help():
            return None
        before = self._draft.checkpoint()
        for _ in range(_MOST_SPARINGS):
            plan = self._first_plan(evictor.precedence, lambda: evictor.hold)
            if plan is None or not evictor.spare_needed(plan):
                break
            self._draft.rollback(before)
            plan = None
        kind, (pod, wait) = next(iter(failures.items()))
        if plan is None:
            failures[kind] = pod, evictor.obstacles.added_to(wait)
            return None
        wakes = tuple(signal for _, each in failures.values() for signal in each.wakes)
        self._bid.failures = {
            kind: (pod, wait_for_room(self._view, _seats(plan), replace(wait, wakes=wakes)))
        }
        return evictor.pooled(plan)

    def _collect(self) -> Plan | None:
        unit, view, failures = self._unit, self._view, self._bid.failures
        ahead = (
            {hold.standing for hold in view.holds.values() if is_collecting(hold)} if unit.collects else ()
        )
        if not unit.collects or len(ahead) >= MOST_COLLECTORS:
            return None

        met: set[Cause] = set()

        def collector() -> Collect:
            return Collect(self._draft, unit, self._lifted.own, self._now, met)

        plan = self._first_plan(collector().distance, lambda: collector().hold)
        # Any room that frees up may be nearer, and a pod that does not end makes its place worse.
        kind, (pod, wait) = next(iter(failures.items()))
        alarm = wait_for_room(view, (), wait).alarm if plan else wait.alarm
        wakes = sorted({*wait.wakes, signals.ROOM}.union(*(cause.wakes for cause in met)))
        alarm = earliest(alarm, *(cause.alarm for cause in met))
        failures[kind] = pod, replace(wait, wakes=tuple(wakes), alarm=alarm)
        return plan

    def _orders(self, precedence: Callable[[str], int]) -> Iterator[list[Member]]:
        """The largest first packs best. But where some may be left out, only the smallest may suffice."""
        pods = self._view.pods
        sizes = {member.key: _size(self._view, pods[member.key]) for member in self._unit.waiting}
        members = sorted(self._unit.waiting, key=lambda member: seniority(pods[member.key]))
        largest_first = sorted(members, key=lambda member: sizes[member.key], reverse=True)
        yield sorted(largest_first, key=lambda member: (precedence(member.key), -pods[member.key].priority))
        first = pods[members[0].key]
        if len(set(sizes.values())) > 1 or any(pods[member.key].rules != first.rules for member in members):
            yield largest_first[::-1]

    def _first_plan(self, precedence: Callable[[str], int], finder: Callable[[], Finder]) -> Plan | None:
        if plan := self._in_any_order(precedence, finder, lambda pod: pod):
            return plan
        failures, told = self._bid.failures, len(self._bid.failures)
        for confine in confinements(self._view, [self._view.pods[each.key] for each in self._unit.waiting]):
            if plan := self._in_any_order(precedence, finder, confine):
                break
        while len(failures) > told:  # Only the first try is told, but what would cure the others wakes too.
            wakes = failures.popitem()[1][1].wakes
            kind, (pod, wait) = next(iter(failures.items()))
            failures[kind] = pod, replace(wait, wakes=tuple(dict.fromkeys(wait.wakes + wakes)))
        return plan

    def _in_any_order(
        self, precedence: Callable[[str], int], finder: Callable[[], Finder], confine: Callable[[Pod], Pod]
    ) -> Plan | None:
        for order in self._orders(precedence):
            trial = Trial(self._draft, finder(), confine)
            minimum = Minimum(self._unit.rule, self._unit.present, order)
            reached = minimum.reach_minimum(trial)
            self._bid.effort += trial.effort
            if reached:
                return trial.plan()
            self._bid.shortfall = self._bid.shortfall or minimum.shortfall()
            trial.rollback(0)
        return None

    def _reserve(self, pod: Pod) -> Plan | None:
        view, failures = self._view, self._bid.failures
        try:
            attempt = Attempt(Situation(view, pod, view.request(pod), self._now))
        except InputError as error:
            refusal = Wait(condition=Condition(reason=REFUSED, message=f"{error}."))
            failures.setdefault(str(error), (pod, refusal))
            return None
        hold = self._lifted.own.get(pod.key)
        state = view.nodes.get(hold.node) if hold else None
        at_hold = attempt.seat_on(state) if state and state.node else None
        if seat := at_hold if isinstance(at_hold, Seat) else attempt.best_seat():
            plan = attempt.plan(seat)
            self._draft.adopt(plan)
            return plan
        if (kind := (attempt.request, pod.rules)) not in failures:
            failures[kind] = pod, explain(attempt)
        return None


def seniority(pod: Pod) -> tuple[int, int, int, str]:
    """Order a gang's members. By length first, so that worker-2 precedes worker-10."""
    return -pod.priority, pod.created, len(pod.name), pod.name


def _size(view: View, pod: Pod) -> tuple[int, ...]:
    try:
        shares = [ask.share for ask in view.request(pod).devices]
    except InputError:
        return ()
    return (
        sum(share.count for share in shares),
        sum(share.memory_percent == 100 or share.cores == 100 for share in shares),
        sum(share.memory_mib for share in shares),
        sum(share.memory_percent for share in shares),
        sum(share.cores for share in shares),
        pod.requests.get("cpu", 0),
        pod.requests.get("memory", 0),
    )


def _seats(plan: Plan) -> list[Seat]:
    return [seat for seat in plan.seats.values() if seat]
