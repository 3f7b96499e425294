"""Finds the facts that others refer to by name."""

from typing import TypeVar, cast

from scheduler.core.view import Index, View
from schemas.fact import Fact, sortable
from schemas.node import Node
from schemas.pod import Pod

_F = TypeVar("_F", bound=Fact)


class _Names(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        # A recreated object can be seen before its namesake's deletion, so the newest comes first.
        self.namesakes: dict[tuple[type[Fact], str], list[Fact]] = {}

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if (fact := new or old) is None or isinstance(fact, (Pod, Node)):
            return
        name = (type(fact), fact.path)
        facts = [each for each in self.namesakes.pop(name, ()) if each.uid != fact.uid] + (
            [new] if new else []
        )
        if facts:
            self.namesakes[name] = sorted(facts, key=lambda each: sortable(each.version), reverse=True)


def find(view: View, kind: type[_F], path: str) -> _F | None:
    """Return the fact at NAME or NAMESPACE/NAME, of any kind but pods and nodes."""
    facts = view.index(_Names).namesakes.get((kind, path))
    return cast(_F, facts[0]) if facts else None
