"""The members and the group of every gang."""

from typing import TypeVar

from scheduler.core.view import Index, View
from schemas.fact import Fact, sortable
from schemas.gangs.group import Group
from schemas.gangs.membership import FinishedMember, GangName, membership
from schemas.pod import Pod

_K = TypeVar("_K")
_V = TypeVar("_V")


class Roster(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.roles: dict[GangName, dict[str, str]] = {}  # gang -> pod's key -> its role
        self.finished: dict[GangName, dict[str, FinishedMember]] = {}
        self._groups: dict[str, dict[str, Group]] = {}  # A recreated one can precede its namesake's deletion.

    def group_of(self, name: GangName) -> Group | None:
        namesakes = self._groups.get(name.topic, {}).values()
        return max(namesakes, key=lambda group: (group.created, sortable(group.version)), default=None)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        for fact, present in ((old, False), (new, True)):
            if isinstance(fact, Pod):
                if member := membership(fact):
                    _enter(self.roles, member.gang, fact.key, member.role if present else None)
            elif isinstance(fact, Group):
                _enter(self._groups, fact.topics()[0], fact.key, fact if present else None)
            elif isinstance(fact, FinishedMember) and fact.membership:
                _enter(self.finished, fact.membership.gang, fact.key, fact if present else None)


def _enter(table: dict[_K, dict[str, _V]], gang: _K, key: str, value: _V | None) -> None:
    if value is not None:
        table.setdefault(gang, {})[key] = value
    else:
        del table[gang][key]
        if not table[gang]:
            del table[gang]
