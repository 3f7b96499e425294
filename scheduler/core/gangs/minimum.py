"""Counts members against a gang's rule, and chooses which of the waiting ones to try next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from scheduler.core.gangs.gang import Member
from schemas.gangs.group import Rule
from schemas.text import quoted


class _SubGroup(NamedTuple):
    split: int  # Its position in the rule.
    values: tuple[str, ...]  # Of the split's labels.


class Placer(Protocol):
    def place(self, key: str) -> bool: ...

    def checkpoint(self) -> int: ...

    def rollback(self, checkpoint: int) -> None: ...


class _EndlessRoom:
    def place(self, key: str) -> bool:
        return True

    def checkpoint(self) -> int:
        return 0

    def rollback(self, checkpoint: int) -> None:
        pass


class Minimum:
    def __init__(self, rule: Rule, present: Iterable[Member], waiting: Sequence[Member] = ()) -> None:
        """`waiting` is in the order of preference."""
        self._rule, self._waiting = rule, waiting
        self.count = 0
        self._roles: Counter[str] = Counter()
        self._sizes: Counter[_SubGroup] = Counter()
        self._complete: Counter[int] = Counter()
        self._tried: set[str] = set()
        self._mates: defaultdict[_SubGroup, list[Member]] = defaultdict(list)
        for member in present:
            self._count(member)
        for member in waiting if rule.splits else ():
            if sub_group := self._sub_group(member):
                self._mates[sub_group].append(member)

    def shortfall(self) -> str:
        """Word the first need that is not met. It is empty when all are."""
        rule = self._rule
        for part in rule.parts:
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
        needs = {part.role: part.minimum for part in rule.parts}
        for member in self._untried() if needs else ():
            if self._roles[member.role] < needs.get(member.role, 0):
                self._take(member, placer)
        for member in self._untried():
            if self.count < max(1, rule.minimum):
                self._take(member, placer)
        return not self.shortfall()

    def increments(self) -> Iterator[tuple[list[Member], int]]:
        """Yield each way to grow: some waiting members, and how many of them must be seated together."""
        for member in self._untried():
            candidates, needed = self._increment(member)
            self._tried.update(candidate.key for candidate in candidates)
            yield candidates, needed

    def _untried(self) -> Iterator[Member]:
        return (member for member in self._waiting if member.key not in self._tried)

    def _increment(self, member: Member) -> tuple[list[Member], int]:
        if sub_group := self._sub_group(member):
            missing = self._rule.splits[sub_group.split].size - self._sizes[sub_group]
            if missing > 0:
                return self._mates[sub_group], missing
        return [member], 1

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
        if sub_group := self._sub_group(member):
            self._sizes[sub_group] += 1
            if self._sizes[sub_group] == self._rule.splits[sub_group.split].size:
                self._complete[sub_group.split] += 1

    def _sub_group(self, member: Member) -> _SubGroup | None:
        for position, split in enumerate(self._rule.splits):
            values = tuple(member.labels.get(label, "") for label in split.labels)
            if values and all(values) and split.selector.matches(member.labels):
                return _SubGroup(position, values)
        return None
