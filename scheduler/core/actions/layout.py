"""Where each placement group of a unit is during one try, and so where each member may go."""

from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from scheduler.core.actions.filling import Filling
from scheduler.core.actions.sites import Demand, Site, SiteSearch, Surroundings, cards_of
from scheduler.core.actions.unit import Unit
from scheduler.core.constraints.base import Situation
from scheduler.core.constraints.domains import in_both
from scheduler.core.gangs.gang import Member
from scheduler.core.gangs.minimum import Minimum
from scheduler.core.gangs.placement_groups import PlacementGroup
from scheduler.core.placement.attempt import Attempt
from scheduler.core.reasons import Cause
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas import keys
from schemas.errors import InputError
from schemas.pod import Pod

_MOST_EXAMPLES = 8


class Place(NamedTuple):
    """Nodes on which a member is tried."""

    nodes: Mask | None
    is_told: bool  # If it does not fit there, users are to hear why.


class Choice(NamedTuple):
    site: Site
    others: Iterator[Site]  # That are left to try.
    since: int  # How many members had been placed before.
    filling: Filling | None


class Searches:
    """Starts the search for any of a unit's groups."""

    def __init__(self, view: View, unit: Unit, order: Sequence[Member], around: Surroundings) -> None:
        self.view, self.topology = view, around.topology
        self._unit, self._order, self._around = unit, order, around
        self.likely = Minimum(unit.rule, unit.present, order).first_choice()

    def outermost(self) -> PlacementGroup | None:
        """Return the group that has the whole unit, if there is one."""
        groups = self.topology.groups_of(self._order[0].key)
        return next((each for each in groups if all(m.key in each.members for m in self._order)), None)

    def start(
        self, group: PlacementGroup, within: Mask | None = None, placed: Sequence[str] = ()
    ) -> SiteSearch:
        view, unit = self.view, self._unit
        members = [member.key for member in self._order if member.key in group.members]
        if len(members) == len(self._order):
            needed = unit.rule.fewest - len(unit.present)
        else:
            needed = len(self.likely.intersection(members))
        wanted = self._without_room(group) + max(0, group.expected - len(group.members))
        inner = self.topology.groups_of(members[0])[-1]
        together = 0 if inner is group else self._without_room(inner)
        demand = Demand(view, [view.pods[key] for key in members], max(needed, 1), wanted, together)
        around = self._around._replace(within=within)
        if placed:
            around = around._replace(entrances=None)  # They may have opened others.
        if len(members) < len(self._order):
            beside = int(self.topology.rows_of(placed[-1:])[0]) if placed else None
            around = around._replace(beside=beside, members_left=len(self.likely) - len(placed))
        return SiteSearch(view, group, demand, around)

    def _without_room(self, group: PlacementGroup) -> int:
        return len([key for key in group.members if key not in self.view.seats])


class Layout:
    """The outermost group's site is given. Any other group chooses one when its first member comes."""

    def __init__(self, searches: Searches, site: Site | None, *, fills: bool) -> None:
        self._searches, self._fills = searches, fills
        self._given = site.search.group if site else None
        self.choices: dict[PlacementGroup, Choice] = {}
        if site:
            self.choose(site, iter(()), -1)

    def movable_groups(self, key: str) -> list[PlacementGroup]:
        """Return the member's groups that could go elsewhere, the outermost first."""
        return [group for group in self._searches.topology.groups_of(key) if group is not self._given]

    def places_for(self, key: str, placed: Sequence[str]) -> Iterator[Place]:
        """Yield ever wider sets of nodes. The last has all that the member's groups allow."""
        choices = [self.choices[self._given]] if self._given else []
        nodes = choices[0].site.nodes if choices else None
        for group in self.movable_groups(key):
            if group not in self.choices:
                sites = iter(self._searches.start(group, nodes, placed))
                self.choose(next(sites), sites, len(placed))
            choices.append(self.choices[group])
            nodes = in_both(nodes, choices[-1].site.nodes)
        if choices and choices[-1].filling:
            for leaf in choices[-1].filling.places_for(key):
                yield Place(in_both(leaf, nodes), is_told=False)
        yield Place(nodes, all(choice.site.is_told for choice in choices))

    def note_placed(self, key: str) -> None:
        innermost = [self._given, *self.movable_groups(key)][-1]
        if innermost and (filling := self.choices[innermost].filling):
            filling.note_placed(key)

    def choose(self, site: Site, others: Iterator[Site], since: int) -> None:
        filling = Filling(site) if self._fills and site.height and site.number else None
        self.choices[site.search.group] = Choice(site, others, since, filling)

    def rollback(self, placed: int) -> None:
        """Forget the choices that were made once so many members had been placed."""
        self.choices = {group: choice for group, choice in self.choices.items() if choice.since < placed}

    def nearness(self, key: str, placed: Sequence[str]) -> str:
        """Say how near the required domain came, for a member that lacked room there."""
        sites = [
            self.choices[group].site for group in self._searches.topology.groups_of(key) if group.is_hard
        ]
        if not sites:
            return ""
        site = next((each for each in sites if each.search.is_short), sites[-1])
        return _in_words(site.search.best, self._searches.likely, placed)


def _in_words(site: Site, likely: Set[str], placed: Sequence[str]) -> str:
    search, group = site.search, site.search.group
    requests = {key: kind.request for key, kind in search.demand.kinds.items()}
    needed, found = likely & requests.keys(), requests.keys() & placed
    asks = [ask for key in needed for ask in requests[key].devices]
    more = "" if search.joined is None else " more"
    if asks and all(ask.share.memory_percent == 100 for ask in asks):
        cards, had = (sum(cards_of(requests[key]) for key in members) for members in (needed, found))
        need, has = f"{cards}{more} {'GPU' if cards == 1 else 'GPUs'}", str(had)
    else:
        need, has = f"room for {len(needed)}{more} pod(s)", f"room for {len(found)}"
    level, who = group.tree.levels[site.height], f"Its {group.title}" if group.title else "It"
    if search.joined is None:
        best = f"the best, {level.domains[site.number]}, has {has}" if site.number else "no node is in one"
        return f"{who} needs {need} in one {level.name.noun}; {best}."
    if not site.number:
        return f"{who} needs {need} in one {level.name.noun}, but its other members are in none."
    return f"{who} needs {need} in {level.title(site.number)}, where its other members are; that has {has}."


def entrances(pods: Sequence[Pod], situation_of: Callable[[Pod], Situation]) -> Mask | None:
    """Return the nodes that affinity, volumes and quota leave to some member while none is placed yet."""
    examples: dict[Hashable, Situation] = {}
    for pod in pods:
        with suppress(InputError):
            situation = situation_of(pod)
            examples[situation.request, pod.rules, pod.annotations.get(keys.SETBACK)] = situation
    if not 0 < len(examples) <= _MOST_EXAMPLES:
        return None
    nodes: Mask = np.logical_or.reduce([_not_ruled_out(Attempt(each)) for each in examples.values()])
    return nodes


def _not_ruled_out(attempt: Attempt) -> Mask:
    def stands(cause: Cause | None) -> bool:
        return cause is not None and (attempt.plane is Plane.BOTH or not cause.evictable)

    nodes = np.full(len(attempt.view.rows), not stands(attempt.veto()))
    for cause, blocked in attempt.blocks():
        if stands(cause):
            nodes &= ~blocked
    return nodes
