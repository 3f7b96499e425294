"""Counts members against a gang's rule, and chooses which of the waiting ones to try next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from scheduler.core.gangs.gang import Member
from schemas.gangs.group import Branch, Part, Rule, SubGroup
from schemas.text import quoted


class Placer(Protocol):
    def place(self, key: str) -> bool: ...

    def checkpoint(self) -> int: ...

    def rollback(self, checkpoint: int) -> None: ...


class _EndlessRoom:
    def __init__(self) -> None:
        self.placed: list[str] = []

    def place(self, key: str) -> bool:
        self.placed.append(key)
        return True

    def checkpoint(self) -> int:
        return len(self.placed)

    def rollback(self, checkpoint: int) -> None:
        del self.placed[checkpoint:]


class Minimum:
    def __init__(self, rule: Rule, present: Iterable[Member], waiting: Sequence[Member] = ()) -> None:
        """`waiting` is in the order of preference."""
        self._rule, self._waiting = rule, waiting
        self.count = 0
        self._roles: Counter[str] = Counter()
        self._sizes: Counter[SubGroup] = Counter()
        self._complete: Counter[int] = Counter()
        self._tried: set[str] = set()
        self._mates: defaultdict[SubGroup, list[Member]] = defaultdict(list)
        for member in present:
            self._count(member)
        for member in waiting if rule.splits else ():
            if sub_group := self._rule.sub_group_of(member.labels):
                self._mates[sub_group].append(member)
        self._children: defaultdict[str | None, list[Part | Branch]] = defaultdict(list)
        self._by_role: defaultdict[str, list[Member]] = defaultdict(list)
        if rule.branches:
            self._branches = {branch.name: branch for branch in rule.branches}
            self._parts = {part.role: part for part in rule.parts}
            for part in rule.parts:
                self._children[part.parent].append(part)
            for branch in rule.branches:
                self._children[branch.parent].append(branch)
            for member in waiting:
                self._by_role[member.role].append(member)

    def shortfall(self) -> str:
        """Word the first need that is not met. It is empty when all are."""
        rule = self._rule
        if rule.branches and not self._is_met(root := rule.branches[0]):
            return f"{self._met_below(root)} of the {root.minimum} sub-group(s) that it needs"
        for part in () if rule.branches else rule.parts:
            if (have := self._roles[part.role]) < part.minimum:
                return f"{have} of the {part.minimum} member(s) that it needs as {quoted(part.role)}"
        for position, split in enumerate(rule.splits):
            if (have := self._complete[position]) < split.minimum:
                wanted = f"{split.minimum} sub-group(s) of {split.size}"
                return f"{have} of the {wanted} that it needs as {quoted(split.name)}"
        if self.count < max(1, rule.minimum):
            return f"{self.count} of the {max(1, rule.minimum)} member(s) that it needs"
        return ""

    def reach(self, placer: Placer | None = None) -> bool:
        """Place no more members than the rule needs. Without `placer`, only see whether there are enough."""
        rule, placer = self._rule, placer or _EndlessRoom()
        # Those nearest to complete come first.
        for sub_group in sorted(self._mates, key=lambda each: -self._sizes[each]):
            split = rule.splits[sub_group.split]
            if self._complete[sub_group.split] < split.minimum and self._sizes[sub_group] < split.size:
                self._take(self._mates[sub_group][0], placer)
        if rule.branches:
            self._meet(rule.branches[0], placer, keeps_partial=True)
        needs = {} if rule.branches else {part.role: part.minimum for part in rule.parts}
        for member in self._untried() if needs else ():
            if self._roles[member.role] < needs.get(member.role, 0):
                self._take(member, placer)
        if rule.branches and not self._is_met(rule.branches[0]):
            return False
        for member in self._untried():
            if self.count < max(1, rule.minimum):
                self._take(member, placer)
        return not self.shortfall()

    def first_choice(self) -> set[str]:
        """Return the keys of the members that `reach` places if all of them fit."""
        room = _EndlessRoom()
        self.reach(room)
        return set(room.placed)

    def increments(self) -> Iterator[tuple[list[Member], int]]:
        """Yield each way to grow: some waiting members, and how many of them must be seated together."""
        for member in self._untried():
            candidates, needed = self._increment(member)
            self._tried.update(candidate.key for candidate in candidates)
            yield candidates, needed

    def _untried(self) -> Iterator[Member]:
        return (member for member in self._waiting if member.key not in self._tried)

    def _increment(self, member: Member) -> tuple[list[Member], int]:
        if sub_group := self._rule.sub_group_of(member.labels):
            missing = self._rule.splits[sub_group.split].size - self._sizes[sub_group]
            if missing > 0:
                return self._mates[sub_group], missing
        if unmet := self._widest_unmet(member):
            return self._start_of(unmet, member)
        return [member], 1

    def _is_met(self, node: Part | Branch) -> bool:
        have = self._roles[node.role] if isinstance(node, Part) else self._met_below(node)
        return have >= node.minimum

    def _met_below(self, branch: Branch) -> int:
        return sum(1 for child in self._children[branch.name] if self._is_met(child))

    def _present_below(self, node: Part | Branch) -> int:
        if isinstance(node, Part):
            return self._roles[node.role]
        return sum(map(self._present_below, self._children[node.name]))

    def _meet(self, node: Part | Branch, placer: Placer, *, keeps_partial: bool = False) -> list[Member]:
        """Place the members that the node lacks, or none, and return them."""
        before, seated = placer.checkpoint(), list[Member]()
        if isinstance(node, Part):
            for member in self._by_role[node.role]:
                if not self._is_met(node) and placer.place(member.key):
                    self._count(member)
                    seated.append(member)
        else:
            children = [child for child in self._children[node.name] if not self._is_met(child)]
            missing = node.minimum - self._met_below(node)
            for child in sorted(children, key=self._present_below, reverse=True):
                if missing > 0 and (members := self._meet(child, placer)):
                    seated += members
                    missing -= 1
        if self._is_met(node) or keeps_partial:
            self._tried.update(member.key for member in seated)
            return seated
        placer.rollback(before)
        self._uncount(seated)
        return []

    def _widest_unmet(self, member: Member) -> Part | Branch | None:
        """Return the sub-group that has to start for the member to be of use, if that has not started."""
        part = self._parts.get(member.role) if self._rule.branches else None
        if part is None:
            return None
        widest: Part | Branch | None = None if self._is_met(part) else part
        branch = self._branches[part.parent]
        while branch.parent is not None:
            widest = widest if self._is_met(branch) else branch
            branch = self._branches[branch.parent]
        return widest

    def _start_of(self, node: Part | Branch, member: Member) -> tuple[list[Member], int]:
        if isinstance(node, Part):
            return self._by_role[node.role], node.minimum - self._roles[node.role]
        chosen = self._meet(node, _EndlessRoom())
        self._uncount(chosen)
        # With too few pods for the sub-group, the member is offered alone, which is not enough.
        return (chosen, len(chosen)) if chosen else ([member], 2)

    def _uncount(self, members: Sequence[Member]) -> None:
        self.count -= len(members)
        self._roles.subtract(member.role for member in members)
        self._tried.difference_update(member.key for member in members)

    def _take(self, member: Member, placer: Placer) -> None:
        candidates, needed = self._increment(member)
        before, seated = placer.checkpoint(), []
        for candidate in candidates if len(candidates) >= needed else ():
            self._tried.add(candidate.key)
            if placer.place(candidate.key):
                seated.append(candidate)
            if len(seated) == needed:
                for each in seated:
                    self._count(each)
                return
        placer.rollback(before)
        self._tried.update(candidate.key for candidate in candidates)

    def _count(self, member: Member) -> None:
        self.count += 1
        self._roles[member.role] += 1
        if sub_group := self._rule.sub_group_of(member.labels):
            self._sizes[sub_group] += 1
            if self._sizes[sub_group] == self._rule.splits[sub_group.split].size:
                self._complete[sub_group.split] += 1
