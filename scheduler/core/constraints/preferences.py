"""What a pod would like. Each kind is scaled to 100 over the candidates, and weighed as Kubernetes does."""

import math
from typing import Self

import numpy as np

from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.constraints.domains import Domains
from scheduler.core.constraints.pods.index import SelectorIndex, TermIndex
from scheduler.core.constraints.pods.spread import counted_rows, labelled_rows
from scheduler.core.fit.filters import tolerates
from scheduler.core.view.columns import Ints, Mask, column
from scheduler.core.view.indexes import Tally
from scheduler.core.view.view import Index, View
from schemas.fact import Fact
from schemas.node import Node
from schemas.rules import Term
from schemas.selectors import Taint

_WORST = 100


class _SoftTaints(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.nodes = 0  # That have any.

    def take_in(self) -> None:
        self.take_in_facts(Node)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        for fact, sign in ((old, -1), (new, 1)):
            if isinstance(fact, Node) and _soft_taints(fact):
                self.nodes += sign


def _soft_taints(node: Node) -> list[Taint]:
    return [taint for taint in node.taints if taint.effect == "PreferNoSchedule"]


class Preferences(Constraint):
    has_preferences = True

    def __init__(self, situation: Situation, *, has_wishes: bool) -> None:
        self._view, self._pod, self._rules = situation.view, situation.pod, situation.pod.rules
        self.scales_penalties = has_wishes

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        view, rules = situation.view, situation.pod.rules
        own = rules.preferred_nodes or rules.preferred_pods or rules.preferred_spread
        term_index = view.index(TermIndex)
        theirs = term_index.concerned and any(term.weight for term in term_index.selecting(situation.pod))
        has_wishes = bool(own or theirs)
        return cls(situation, has_wishes=has_wishes) if has_wishes or view.index(_SoftTaints).nodes else None

    def penalties(self, candidates: Mask) -> Ints:
        total = np.zeros(len(candidates), np.int64)
        if candidates.any():
            for weight, measure in ((3, self._taints), (2, self._nodes), (2, self._pods), (2, self._spread)):
                total += weight * measure(candidates)
        return total

    def _taints(self, candidates: Mask) -> Ints | int:
        view, rules = self._view, self._rules.node
        if not view.index(_SoftTaints).nodes:
            return 0
        counts = column(
            view,
            ("soft taints", rules.tolerations),
            view.node_changes,
            lambda _, node: len([taint for taint in _soft_taints(node) if not tolerates(rules, taint)]),
        )
        # Scaled over all nodes: an autoscaler's taints meet every pod, and the candidates cost a screen.
        return _share(counts, counts.max())

    def _nodes(self, candidates: Mask) -> Ints | int:
        if not (wishes := self._rules.preferred_nodes):
            return 0
        met = column(
            self._view,
            wishes,
            self._view.node_changes,
            lambda _, node: sum(w.weight for w in wishes if w.preference.matches(node.name, node.labels)),
        )
        return _WORST - _share(met, met[candidates].max())

    def _pods(self, candidates: Mask) -> Ints | int:
        view, term_index = self._view, self._view.index(TermIndex)
        pulls = [
            *(
                self._pull(term, view.index(SelectorIndex).tally(term.pods))
                for term in self._rules.preferred_pods
            ),
            *(
                self._pull(term, term_index.tallies[term])
                for term in term_index.selecting(self._pod)
                if term.weight
            ),
        ]
        if not pulls:
            return 0
        pull = np.sum(pulls, axis=0)
        least, most = pull[candidates].min(), pull[candidates].max()
        return _WORST - _share(pull - least, most - least)

    def _pull(self, term: Term, tally: Tally) -> Ints:
        # A wish is about the pod's life, so it goes by the pods that will stay.
        return term.weight * Domains.of(self._view, term.topology_key).around(tally.next)

    def _spread(self, candidates: Mask) -> Ints | int:
        view, spreads = self._view, self._rules.preferred_spread
        if not spreads:
            return 0
        labelled = labelled_rows(view, spreads)
        if not (labelled & candidates).any():
            return 0
        scored, crowding = (labelled & candidates).nonzero()[0], np.zeros(len(candidates), np.int64)
        for spread in spreads:
            domains = Domains.of(view, spread.topology_key)
            rows = view.index(SelectorIndex).tally(spread.pods, terminating=False).next
            counts = domains.around(rows[counted_rows(view, self._rules.node, spread, labelled)[rows]])
            # A pod weighs more among many small domains than among few large ones.
            weight = round(1000 * math.log(np.count_nonzero(domains.count(scored)) + 2))
            crowding += counts * weight + (spread.max_skew - 1) * 1000
        least, most = crowding[scored].min(), crowding[scored].max()
        return np.where(labelled, -_share(least - crowding, most), _WORST)


def _share(values: Ints, whole: int) -> Ints:
    return values * _WORST // max(whole, 1)
