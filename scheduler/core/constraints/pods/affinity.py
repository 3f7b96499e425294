"""Required inter-pod affinity and anti-affinity.

Two workers that seat pods on different nodes can break these together. So a plan guards the signals of
the pods that could, by being seated first, make it wrong.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Self

import numpy as np

from scheduler.core.constraints.base import Blocks, RowRule, Situation
from scheduler.core.constraints.domains import Domains
from scheduler.core.constraints.pods.index import (
    SelectorIndex,
    TermIndex,
    anchors,
    namespace_signals,
    selects,
    traits,
)
from scheduler.core.reasons import Cause
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.node import Plane
from schemas.pod import Pod
from schemas.rules import Term
from schemas.seat import Seat
from schemas.selectors import show_requirements

_ANY_SHUNNING = "shunning"


class Affinity(RowRule):
    """Each term's domain must have a pod that matches all the terms."""

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        return cls(situation) if situation.pod.rules.affinity else None

    def judge(self) -> Blocks:
        terms, company = self.pod.rules.affinity, self._company()
        allowed = (
            domains.of_row if company is None else domains.around(company) for domains in self._domains()
        )
        yield _affinity_cause(terms), ~np.logical_and.reduce([each > 0 for each in allowed])

    def guards(self, seat: Seat) -> Iterable[str]:
        # Only the first of a group can be made wrong by a pod that comes, as that one would be the first.
        terms = self.pod.rules.affinity
        return anchors(terms[0].pods) if self._company() is None else ()

    def _domains(self) -> list[Domains]:
        return [Domains.of(self.view, term.topology_key) for term in self.pod.rules.affinity]

    def _company(self) -> Ints | None:
        """Return the rows of the pods to join, or None if this one is the first of its own group."""
        sets = [term.pods for term in self.pod.rules.affinity]
        tally = self.view.index(SelectorIndex).tally(*sets)
        planes = (tally.next,) if self.plane is Plane.NEXT else (tally.now, tally.next)
        if not all(selects(self.view, pods, self.pod) for pods in sets):
            return planes[0]
        # A group whose first member only holds room is to start there.
        return next(
            (rows for rows in planes if any(each.of_row[rows].any() for each in self._domains())), None
        )


class AntiAffinity(RowRule):
    """The pod's own terms, and those of seated pods that select it. The latter bind every pod."""

    def __init__(self, situation: Situation) -> None:
        super().__init__(situation)
        self._term_index = self.view.index(TermIndex)

    @classmethod
    def of(cls, situation: Situation) -> Self:
        return cls(situation)

    @staticmethod
    def seat_signals(pod: Pod, seat: Seat) -> Iterable[str]:
        if terms := pod.rules.anti_affinity:
            return (
                *traits(pod),
                _ANY_SHUNNING,
                *(t for term in terms for t in _shunning(anchors(term.pods))),
            )
        return traits(pod)

    def blocks(self) -> Blocks:
        return super().blocks() if self._term_index.concerned else ()

    def heeds_other_pods(self) -> bool:
        return bool(self._term_index.concerned)

    def judge(self) -> Blocks:
        for term in self.pod.rules.anti_affinity:
            rows = self.view.index(SelectorIndex).tally(term.pods).rows(self.view, self.plane)
            yield _own_cause(term), self._near(term, rows)
        term_index = self._term_index
        theirs = [(_their_cause(term), term) for term in term_index.selecting(self.pod) if not term.weight]
        for cause, term in sorted(theirs, key=lambda pair: (pair[0].text, pair[0].wakes)):
            yield cause, self._near(term, term_index.tallies[term].rows(self.view, self.plane))

    def guards(self, seat: Seat) -> Iterable[str]:
        if not self._term_index.concerned:
            return (_ANY_SHUNNING,)  # One signal does while no pod has a term. Later it is touched too often.
        own = (signal for term in self.pod.rules.anti_affinity for signal in anchors(term.pods))
        return (*own, *_shunning(traits(self.pod)))

    def _near(self, term: Term, rows: Ints) -> Mask:
        return Domains.of(self.view, term.topology_key).around(rows) > 0


@lru_cache(maxsize=1024)
def _shunning(shunned: Sequence[str]) -> tuple[str, ...]:
    """Name the signals of the seats whose anti-affinity is anchored at these traits."""
    return tuple(f"!{trait}" for trait in shunned)


def _show(term: Term) -> str:
    pods = term.pods
    empty = not pods.namespaces and pods.namespace_labels is None
    return f"{'no labelSelector' if empty else show_requirements(pods.labels)} by {term.topology_key}"


@lru_cache(maxsize=1024)
def _affinity_cause(terms: tuple[Term, ...]) -> Cause:
    shown = "; ".join(map(_show, terms[:2])) + ("; ..." if terms[2:] else "")
    wakes = (signal for term in terms for signal in (*anchors(term.pods), *namespace_signals(term.pods)))
    return Cause(f"node(s) didn't match pod affinity rules ({shown})", wakes=tuple(wakes))


@lru_cache(maxsize=1024)
def _own_cause(term: Term) -> Cause:
    wakes = (*anchors(term.pods), *namespace_signals(term.pods))
    return Cause(f"node(s) didn't match pod anti-affinity rules ({_show(term)})", evictable=True, wakes=wakes)


@lru_cache(maxsize=1024)
def _their_cause(term: Term) -> Cause:
    text = f"node(s) didn't satisfy existing pods anti-affinity rules ({_show(term)})"
    return Cause(text, evictable=True, wakes=(*_shunning(anchors(term.pods)), *namespace_signals(term.pods)))
