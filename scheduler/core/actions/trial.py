"""Tries to place a unit by one action: in each domain and order, member after member, up to its minimum."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from scheduler.core.actions.layout import Layout, Place, Searches, entrances
from scheduler.core.actions.member_order import orders_of
from scheduler.core.actions.sites import Site, Surroundings
from scheduler.core.actions.topology import Domain, domains_for
from scheduler.core.actions.unit import Unit, fate_of
from scheduler.core.constraints.base import Situation
from scheduler.core.constraints.domains import in_both
from scheduler.core.fit.room import EmptyRoom, Room
from scheduler.core.gangs.gang import Member
from scheduler.core.gangs.minimum import Minimum
from scheduler.core.gangs.placement_groups import PlacementGroup
from scheduler.core.gangs.precedence import precedence_of
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import NO_WAIT, Wait
from scheduler.core.view import counters
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas.decisions import UNSCHEDULABLE
from schemas.errors import InputError
from schemas.ledger import Ceiling
from schemas.pod import Pod
from schemas.seat import Seat

# Once so many members have been tried, and the whole unit so many times, only the roomiest domains are left.
_SPARE_EFFORT, _TRIES_OF_ALL = {Plane.BOTH: 2048, Plane.NEXT: 512}, 8
# For the domain with the fewest victims: the domains at each level, and the members in all.
_MOST_RIVALS, _RIVALS_EFFORT = 4, 128
_ANY_PLACE = (Place(None, is_told=True),)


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
    nearness: str = ""  # How far that of the best domain went, as a sentence.
    effort: int = 0  # Members tried.


class Action:
    """One way to find room. It is made for one decision about one unit."""

    plane = Plane.NEXT  # Where its plans must fit. In `Plane.BOTH` they reserve room, and otherwise hold it.
    is_quiet = False  # While it is set, nobody reads why a member does not fit.
    _by_claim = False  # While it is set, DRA is to serve the pod's extended resources.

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

    def rooms(self) -> Iterator[Room]:
        """Yield the room that is free, and then ever more that it could make, to choose domains by."""
        yield Room(self.view, self.plane)
        if self.plane is Plane.NEXT:
            yield EmptyRoom(self.view)

    def begin_try(self) -> None:
        """Forget what rested on the places of the last try."""

    def run(self) -> Outcome:
        return try_unit(self)

    def situation(self, pod: Pod, within: Mask | None = None) -> Situation:
        """Raise InputError for a request that cannot be honoured as written."""
        request = self.view.request(pod)
        if self._by_claim and request.otherwise:
            request = request.otherwise
        return Situation(self.view, pod, request, self.now, self.plane, within, self.draft.lane)

    def place_either_way(self, pod: Pod, within: Mask | None) -> Plan | Wait:
        """Where device plugins serve a resource on some nodes and DRA on others, try both in turn."""
        if not (self.view.claims.classes and has_two_ways(self.view, pod)):
            return self.place(pod, within)
        hold, waits = self.old_holds.get(pod.key), []
        holds_by_claim = hold is not None and any(not use.uid for use in hold.claims)
        for by_claim in (True, False) if holds_by_claim else (False, True):
            self._by_claim = by_claim
            placed = self.place(pod, within)
            self._by_claim = False
            if isinstance(placed, Plan):
                return placed
            waits.append(placed)
        return waits[0].plus(waits[1])


def has_two_ways(view: View, pod: Pod) -> bool:
    try:
        return view.request(pod).otherwise is not None
    except InputError:
        return False


def try_unit(action: Action) -> Outcome:
    view, unit = action.view, action.unit
    if unit.is_single and not unit.topology:  # Most are, and have no domains, orders or ceilings to work out.
        pod = view.pods[unit.waiting[0].key]
        placed = action.place_either_way(pod, None)
        return Outcome(placed) if isinstance(placed, Plan) else Outcome(failures=[Failure(pod, placed)])
    return _Tries(action).run()


class _Harm(NamedTuple):
    """The least sorts first."""

    top_priority: int
    victims: int
    height: int  # Of the domain: a preference only decides between equal evictions.


class _Order(NamedTuple):
    members: list[Member]
    searches: Searches | None


class _Tries:
    """All tries of one unit by one action."""

    def __init__(self, action: Action) -> None:
        self._action, self._view, self._unit = action, action.view, action.unit
        self._outcome = Outcome()
        self._pods = [self._view.pods[member.key] for member in self._unit.waiting]
        self._most_effort = _SPARE_EFFORT[action.plane] + _TRIES_OF_ALL * len(self._pods)
        self._entrances = entrances(self._pods, action.situation) if self._unit.topology else None
        orders = orders_of(action.view, action.unit, action.precedence)
        self._orders = [_Order(members, self._searches(members)) for members in orders]

    def run(self) -> Outcome:
        outcome, searches = self._outcome, self._orders[0].searches
        outermost = searches.outermost() if searches else None
        sites = searches.start(outermost) if searches and outermost else [None]
        domains, before = domains_for(self._view, self._pods, sites), self._action.draft.checkpoint()
        for domain in domains:
            if plan := self._try(domain):
                if domain.site and self._has_rivals(plan, domain.site):
                    harm = self._harm(plan, domain.site)
                    self._action.draft.rollback(before)
                    plan = self._try(self._least_harmful(domain, harm, domains))
                outcome.plan = plan
                return outcome
        if searches:
            outcome.failures.sort(key=lambda failure: not failure.wait.condition.message)
        return outcome

    def _searches(self, order: list[Member]) -> Searches | None:
        action, topology = self._action, self._unit.topology
        if topology is None:
            return None
        around = Surroundings(topology, action.rooms, action.old_holds, self._is_spent, self._entrances)
        return Searches(self._view, self._unit, order, around)

    def _is_spent(self) -> bool:
        return self._outcome.effort > self._most_effort

    def _try(self, domain: Domain) -> Plan | None:
        action, unit = self._action, self._unit
        is_told = domain.site is None or domain.site.is_told
        for members, searches in self._orders:
            action.begin_try()
            layout = Layout(searches, domain.site, fills=action.plane is Plane.BOTH) if searches else None
            spare = len(members) if is_told else len(members) + len(unit.present) - unit.rule.fewest
            trial = _Trial(action, domain, layout, self._outcome, spare)
            minimum = Minimum(unit.rule, unit.present, members)
            if minimum.reach(trial):
                return trial.plan()
            if is_told:
                self._outcome.shortfall = self._outcome.shortfall or minimum.shortfall()
            trial.rollback(0)
        return None

    def _has_rivals(self, plan: Plan, site: Site) -> bool:
        has_victims = any(seat.victims for seat in plan.new_seats())
        return has_victims and not site.is_held and len(self._pods) <= _RIVALS_EFFORT

    def _least_harmful(self, first: Domain, harm: _Harm, others: Iterable[Domain]) -> Domain:
        """Counts cannot tell how many pods must go, so the next few domains of each level are tried too."""
        assert first.site
        best, draft, rivals = first, self._action.draft, Counter[int]()
        last_effort = self._outcome.effort + _RIVALS_EFFORT - len(self._pods)
        for domain in others:
            assert domain.site
            if domain.site.stage > first.site.stage or self._outcome.effort > last_effort:
                break
            rivals[domain.site.height] += 1
            before = draft.checkpoint()
            plan = self._try(domain) if rivals[domain.site.height] <= _MOST_RIVALS else None
            if plan:
                if (found := self._harm(plan, domain.site)) < harm:
                    best, harm = domain, found
                draft.rollback(before)
        return best

    def _harm(self, plan: Plan, site: Site) -> _Harm:
        view = self._view
        victims = {key for seat in plan.new_seats() for key in seat.victims if key in view.pods}
        priorities = (precedence_of(view, view.pods[key]).priority for key in victims)
        return _Harm(max(priorities, default=-(2**31)), len(victims), site.height)


class _Step(NamedTuple):
    checkpoint: int  # The draft's, before the plan.
    plan: Plan


class _Trial:
    """Places members one after another in the draft, and sums their plans into one."""

    def __init__(
        self, action: Action, domain: Domain, layout: Layout | None, outcome: Outcome, spare: int
    ) -> None:
        """It gives up once more than `spare` members have found no place."""
        self._action, self._draft, self._domain, self._outcome = action, action.draft, domain, outcome
        self._layout, self._spare = layout, spare
        self._failed: set[str] = set()
        self._steps: list[_Step] = []
        self._placed: list[str] = []  # The member of each step.
        self._hopeless: set[Hashable] = set()

    def place(self, key: str) -> bool:
        view, topology = self._draft.view, self._action.unit.topology
        pod = view.pods[key]
        if len(self._failed) > self._spare:
            return False
        if self._hopeless and fate_of(view, pod, topology) in self._hopeless:
            return False
        waits: list[Wait] = []
        if self._place_or_move(key, waits):
            return True
        self._outcome.failures.append(Failure(pod, _first_told(waits)))
        self._failed.add(key)
        self._hopeless.add(fate_of(view, pod, topology))
        return False

    def checkpoint(self) -> int:
        return len(self._steps)

    def rollback(self, checkpoint: int) -> None:
        if checkpoint < len(self._steps):
            self._draft.rollback(self._steps[checkpoint].checkpoint)
            del self._steps[checkpoint:], self._placed[checkpoint:]
            self._hopeless.clear()
        if self._layout:
            self._layout.rollback(checkpoint)

    def _place_or_move(self, key: str, waits: list[Wait], fixed: Collection[PlacementGroup] = ()) -> bool:
        """Where a member does not fit, its sub-group tries other domains, and then the one around that."""
        if self._place(key, waits):
            return True
        groups = self._layout.movable_groups(key) if self._layout else []
        return any(
            self._move(groups[depth], key, waits, {*fixed, *groups[: depth + 1]})
            for depth in reversed(range(len(groups)))
            if groups[depth] not in fixed
        )

    def _place(self, key: str, waits: list[Wait]) -> bool:
        action, layout, view = self._action, self._layout, self._draft.view
        pod, before = view.pods[key], self._draft.checkpoint()
        by_affinity = self._domain.allowed_for(view, pod)
        for nodes, is_told in layout.places_for(key, self._placed) if layout else _ANY_PLACE:
            self._outcome.effort += 1
            action.is_quiet = not is_told
            placed = action.place_either_way(pod, in_both(nodes, by_affinity))
            action.is_quiet = False
            if isinstance(placed, Plan):
                self._steps.append(_Step(before, placed))
                self._placed.append(key)
                if layout:
                    layout.note_placed(key)
                return True
            # Only one try is told, but what would cure the others wakes too.
            waits.append(placed if is_told and self._domain.nodes is None else placed.without_words())
            if layout and waits[-1].condition.reason == UNSCHEDULABLE:
                self._outcome.nearness = self._outcome.nearness or layout.nearness(key, self._placed)
        return False

    def _move(
        self, group: PlacementGroup, key: str, waits: list[Wait], fixed: Collection[PlacementGroup]
    ) -> bool:
        """Place the group's members again elsewhere, with one more, or leave all as it was."""
        assert self._layout
        layout, choices = self._layout, dict(self._layout.choices)
        _, sites, since, _ = choices[group]
        steps, members = self._steps[since:], self._placed[since:]
        # A group around this one may have been chosen for the same member, and stays.
        kept = {each: choice for each, choice in choices.items() if each in fixed or choice.since < since}
        self.rollback(since)
        for site in sites:
            layout.choices = dict(kept)
            layout.choose(site, sites, since)
            if all(self._place_or_move(each, waits, fixed) for each in (*members, key)):
                return True
            self.rollback(since)
        for (_, plan), member in zip(steps, members, strict=True):
            self._steps.append(_Step(self._draft.checkpoint(), plan))
            self._placed.append(member)
            self._draft.adopt(plan)
        layout.choices = choices
        return False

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


def _first_told(waits: list[Wait]) -> Wait:
    told = next((wait for wait in waits if wait.condition.message), NO_WAIT)
    return told.plus(*(wait.without_words() for wait in waits)) if len(waits) > 1 else waits[0]


def added_to_first(failures: list[Failure], *waits: Wait) -> list[Failure]:
    """What is said of the unit as a whole goes with the first member that failed."""
    first, *others = failures
    return [Failure(first.pod, first.wait.plus(*waits)), *others]
