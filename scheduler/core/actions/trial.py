"""Tries to place a unit by one action: in each domain and order, member after member, up to its minimum."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from scheduler.core.actions.topology import ANYWHERE, Domain, domains_for
from scheduler.core.actions.unit import Unit, fate_of
from scheduler.core.constraints.base import Situation
from scheduler.core.gangs.gang import Member
from scheduler.core.gangs.minimum import Minimum
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import Wait
from scheduler.core.view import counters
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.gangs.precedence import task_priority
from schemas.ledger import Ceiling
from schemas.pod import Pod
from schemas.seat import Seat


class Failure(NamedTuple):
    """A member that found no place, and why."""

    pod: Pod
    wait: Wait


@dataclass(slots=True)
class Outcome:
    """What one action made of a unit."""

    plan: Plan | None = None  # It is in the draft.
    failures: list[Failure] = field(default_factory=list)
    shortfall: str = ""  # How far the room went at the first try, if not far enough.
    effort: int = 0  # Members tried.


class Action:
    """One way to find room. It is made for one decision about one unit."""

    plane = Plane.NEXT  # Where its plans must fit. In `Plane.BOTH` they reserve room, and otherwise hold it.

    def __init__(self, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> None:
        """`old_holds` are the unit's own, which are lifted out of the draft."""
        self.draft, self.view, self.unit, self.old_holds, self.now = draft, draft.view, unit, old_holds, now

    @classmethod
    def of(cls, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> Self | None:
        """Return None, and quickly, if it cannot help this unit."""
        return cls(draft, unit, old_holds, now)

    def place(self, pod: Pod, within: Mask | None) -> Plan | Wait:
        """Find a place for one member, and leave the plan for it in the draft."""
        raise NotImplementedError

    def conclude(self, outcome: Outcome, unfit: list[Failure]) -> list[Failure]:
        """Return why the unit still waits, given `unfit`, which is what the actions before had to say."""
        raise NotImplementedError

    def precedence(self, key: str) -> int:
        """Members with a lower number are placed first."""
        return 0

    def begin_try(self) -> None:
        """Forget what rested on the places of the last try."""

    def run(self) -> Outcome:
        return try_unit(self)

    def situation(self, pod: Pod, within: Mask | None = None) -> Situation:
        """Raise InputError for a request that cannot be honoured as written."""
        return Situation(
            self.view, pod, self.view.request(pod), self.now, self.plane, within, self.draft.lane
        )


def try_unit(action: Action) -> Outcome:
    view, unit = action.view, action.unit
    if unit.is_single:  # Most are, and have no domains, orders or ceilings to work out.
        pod = view.pods[unit.waiting[0].key]
        placed = action.place(pod, None)
        return Outcome(placed) if isinstance(placed, Plan) else Outcome(failures=[Failure(pod, placed)])
    outcome = Outcome()
    for domain in domains_for(view, [view.pods[member.key] for member in unit.waiting]):
        for order in _orders(action):
            action.begin_try()
            trial, minimum = _Trial(action, domain, outcome), Minimum(unit.rule, unit.present, order)
            if minimum.reach(trial):
                outcome.plan = trial.plan()
                return outcome
            outcome.shortfall = outcome.shortfall or minimum.shortfall()
            trial.rollback(0)
    return outcome


def seniority(pod: Pod) -> tuple[int, int, int, str]:
    """Order a gang's members. By length first, so that worker-2 precedes worker-10."""
    return -_task_priority(pod), pod.created, len(pod.name), pod.name


def _task_priority(pod: Pod) -> int:
    return task_priority(pod.priority, pod.labels, pod.annotations)


def _orders(action: Action) -> Iterator[list[Member]]:
    """The largest first packs best. But where some may be left out, only the smallest may suffice."""
    pods, waiting = action.view.pods, action.unit.waiting
    sizes = {member.key: _size(action.view, pods[member.key]) for member in waiting}
    members = sorted(waiting, key=lambda member: seniority(pods[member.key]))
    largest_first = sorted(members, key=lambda member: sizes[member.key], reverse=True)
    yield sorted(
        largest_first, key=lambda member: (action.precedence(member.key), -_task_priority(pods[member.key]))
    )
    first = pods[members[0].key]
    if len(set(sizes.values())) > 1 or any(pods[member.key].rules != first.rules for member in members):
        yield largest_first[::-1]


class _Size(NamedTuple):
    """The fields are in the order in which they count."""

    cards: int = -1
    whole_cards: int = 0
    memory_mib: int = 0
    memory_percent: int = 0
    cores: int = 0
    cpu: int = 0
    host_memory: int = 0


def _size(view: View, pod: Pod) -> _Size:
    try:
        shares = [ask.share for ask in view.request(pod).devices]
    except InputError:
        return _Size()
    return _Size(
        cards=sum(share.count for share in shares),
        whole_cards=len([share for share in shares if share.memory_percent == 100 or share.cores == 100]),
        memory_mib=sum(share.memory_mib for share in shares),
        memory_percent=sum(share.memory_percent for share in shares),
        cores=sum(share.cores for share in shares),
        cpu=pod.requests.get("cpu", 0),
        host_memory=pod.requests.get("memory", 0),
    )


class _Step(NamedTuple):
    checkpoint: int  # The draft's, before the plan.
    plan: Plan


class _Trial:
    """Places members one after another in the draft, and sums their plans into one."""

    def __init__(self, action: Action, domain: Domain, outcome: Outcome) -> None:
        self._action, self._draft, self._domain, self._outcome = action, action.draft, domain, outcome
        self._steps: list[_Step] = []
        self._hopeless: set[Hashable] = set()

    def place(self, key: str) -> bool:
        view = self._draft.view
        pod, before = view.pods[key], self._draft.checkpoint()
        if self._hopeless and fate_of(view, pod) in self._hopeless:
            return False
        self._outcome.effort += 1
        placed = self._action.place(pod, self._domain.allowed_for(view, pod))
        if isinstance(placed, Plan):
            self._steps.append(_Step(before, placed))
            return True
        # Only the try on the whole cluster is told, but what would cure the others wakes too.
        self._outcome.failures.append(
            Failure(pod, placed if self._domain is ANYWHERE else placed.without_words())
        )
        self._hopeless.add(fate_of(view, pod))
        return False

    def checkpoint(self) -> int:
        return len(self._steps)

    def rollback(self, checkpoint: int) -> None:
        if checkpoint < len(self._steps):
            self._draft.rollback(self._steps[checkpoint].checkpoint)
            del self._steps[checkpoint:]
            self._hopeless.clear()

    def plan(self) -> Plan:
        """A step's ceilings held when it was taken, so each is raised by what the later steps add."""
        plans = [step.plan for step in self._steps]
        later: Counter[str] = Counter()
        lowest: dict[tuple[str, bool], int] = {}
        for plan in reversed(plans):
            for ceiling in plan.ceilings:
                key, limit = (ceiling.counter, ceiling.next_only), ceiling.limit + later[ceiling.counter]
                lowest[key] = min(limit, lowest.get(key, limit))
            for seat in plan.new_seats():
                later.update({counters.in_ledger(seat.node, name): n for name, n in seat.amounts.items()})
                later.update(seat.shared)
        return Plan(
            seats={key: seat for plan in plans for key, seat in plan.seats.items()},
            ceilings=tuple(
                Ceiling(counter=counter, limit=limit, next_only=next_only)
                for (counter, next_only), limit in lowest.items()
            ),
            guards=tuple(guard for plan in plans for guard in plan.guards),
        )


def added_to_first(failures: list[Failure], *waits: Wait) -> list[Failure]:
    """What is said of the unit as a whole goes with the first member that failed."""
    first, *others = failures
    return [Failure(first.pod, first.wait.plus(*waits)), *others]
