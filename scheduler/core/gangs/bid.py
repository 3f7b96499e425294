"""A bid is one try to seat several pods at once: to reserve room for them, or else to hold it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from scheduler.core.attempt import Attempt
from scheduler.core.constraints.base import Situation
from scheduler.core.explain import explain
from scheduler.core.gangs.collecting import Collector
from scheduler.core.gangs.gang import Member
from scheduler.core.gangs.muster import Muster
from scheduler.core.gangs.trial import Finder, Trial
from scheduler.core.holds import LiftedHolds
from scheduler.core.plan import Draft, Plan, Wait
from scheduler.core.view import View
from schemas.decisions import REFUSED
from schemas.errors import InputError
from schemas.gangs.group import Rule
from schemas.pod import Condition, Pod
from schemas.seat import Seat

# Each unit that collects room is decided again whenever any is freed, and may displace all behind it.
MOST_COLLECTORS = 32


@dataclass(frozen=True, kw_only=True)
class Unit:
    """Pods of which enough must be seated together to satisfy a rule."""

    waiting: Sequence[Member]
    rule: Rule = field(default_factory=Rule)
    present: Sequence[Member] = ()
    shape: str  # Where members wait while they hold room.
    standing: str
    collects: bool = False


@dataclass
class Bid:
    plan: Plan = field(default_factory=Plan)  # It is in the draft.
    reserved: bool = False
    shortfall: str = ""  # How far the room goes, if not far enough.
    failures: dict[Hashable, tuple[Pod, Wait]] = field(default_factory=dict)  # One for each kind of request.
    holds: list[Seat] = field(default_factory=list)


def bid_for(draft: Draft, unit: Unit, now: float) -> Bid:
    return _Bidder(draft, unit, now).run()


class _Bidder:
    def __init__(self, draft: Draft, unit: Unit, now: float) -> None:
        self._draft, self._view, self._unit, self._now = draft, draft.view, unit, now
        self._lifted = LiftedHolds(draft, [member.key for member in unit.waiting], unit.standing)
        self._bid = Bid()

    def run(self) -> Bid:
        bid, old = self._bid, self._lifted.own
        plan = self._first_plan(self._orders(lambda key: key not in old), lambda: self._reserve)
        bid.reserved = plan is not None
        if plan is None:
            plan = self._collect() or Plan()
            bid.holds = [seat for seat in plan.seats.values() if seat]
        plan = self._lifted.settle(Plan(seats=dict.fromkeys(old)) + plan)
        changed = {key: seat for key, seat in plan.seats.items() if key not in old or seat != old[key]}
        if changed:
            bid.plan = Plan(seats=changed, ceilings=plan.ceilings, guards=plan.guards)
        return bid

    def _collect(self) -> Plan | None:
        unit, old = self._unit, self._lifted.own
        if not unit.collects or len({hold.standing for hold in self._view.holds.values()}) >= MOST_COLLECTORS:
            return None
        kin = {member.key for member in unit.present}

        def collector() -> Collector:
            return Collector(self._draft, self._now, old, kin, unit.standing, unit.shape)

        return self._first_plan(self._orders(collector().distance), lambda: collector().hold)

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

    def _first_plan(self, orders: Iterable[list[Member]], finder: Callable[[], Finder]) -> Plan | None:
        for order in orders:
            trial, muster = Trial(self._draft, finder()), Muster(self._unit.rule, self._unit.present, order)
            if muster.reach_minimum(trial):
                return trial.plan()
            self._bid.shortfall = self._bid.shortfall or muster.shortfall()
            trial.rollback(0)
        return None

    def _reserve(self, pod: Pod) -> Plan | None:
        view, failures = self._view, self._bid.failures
        try:
            attempt = Attempt(Situation(view, pod, view.demand(pod), self._now))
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
        if (kind := (attempt.demand, pod.rules)) not in failures:
            failures[kind] = pod, explain(attempt)
        return None


def seniority(pod: Pod) -> tuple[int, int, int, str]:
    """Order a gang's members. By length first, so that worker-2 precedes worker-10."""
    return -pod.priority, pod.created, len(pod.name), pod.name


def _size(view: View, pod: Pod) -> tuple[int, ...]:
    try:
        shares = [ask.share for ask in view.demand(pod).asks]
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
