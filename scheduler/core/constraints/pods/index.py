"""Which pods a selector selects, and the signals that tell when they come or go.

A seat is booked without a view, so it cannot know the selectors that others have. It touches a signal for
each of its pod's *traits* instead. A selector has *anchors*: each pod that it selects has one of them.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar
from zlib import crc32

from scheduler.core.view.indexes import SeatIndex, Tally, find, place_of
from scheduler.core.view.view import View
from schemas.fact import Fact
from schemas.namespace import Namespace
from schemas.pod import Pod
from schemas.rules import PodSet, Term
from schemas.seat import Seat, Stage
from schemas.selectors import Requirement, satisfies

_T = TypeVar("_T", bound=Hashable)

_ANY_POD = "pods"

_MOST_TALLIES = 2048


def selects(view: View, pods: PodSet, pod: Pod) -> bool:
    if pod.namespace not in pods.namespaces:
        if pods.namespace_labels is None:
            return False
        namespace = find(view, Namespace, pod.namespace)
        labels = namespace.labels if namespace else {"kubernetes.io/metadata.name": pod.namespace}
        if not satisfies(labels, pods.namespace_labels):
            return False
    return satisfies(pod.labels, pods.labels)


def traits(pod: Pod) -> tuple[str, ...]:
    return _traits(pod.namespace, *pod.labels.items())


@lru_cache(maxsize=1024)
def _traits(namespace: str, *labels: tuple[str, str]) -> tuple[str, ...]:
    named = (name for key, value in sorted(labels) for name in (key, f"{key}={value}"))
    return (_ANY_POD, _short(f"{namespace}:"), *map(_short, named))


def _short(name: str) -> str:
    """Every booking stores these. A collision costs no more than a needless second look."""
    return f"#{crc32(name.encode()):x}"


def anchor_label(pods: PodSet) -> Requirement | None:
    """Return a requirement that only pods with its label meet. A long value tends to be a rare one."""
    needed = (each for each in pods.labels if each.operator in ("In", "Exists"))
    return max(needed, key=lambda each: min(map(len, each.values), default=-1), default=None)


@lru_cache(maxsize=4096)
def anchors(pods: PodSet) -> tuple[str, ...]:
    if label := anchor_label(pods):
        return tuple(_short(f"{label.key}={value}") for value in label.values) or (_short(label.key),)
    if pods.namespace_labels is not None:
        return (_ANY_POD,)
    return tuple(_short(f"{namespace}:") for namespace in pods.namespaces)


def namespace_signals(pods: PodSet) -> tuple[str, ...]:
    return (Namespace.kind(),) if pods.namespace_labels else ()


class Anchored(Generic[_T]):
    """Things that each have a selector, filed so that a pod need not be held against all of them."""

    def __init__(self) -> None:
        self._by_anchor: dict[str, set[_T]] = {}

    def add(self, pods: PodSet, item: _T) -> None:
        for anchor in anchors(pods):
            self._by_anchor.setdefault(anchor, set()).add(item)

    def remove(self, pods: PodSet, item: _T) -> None:
        for anchor in set(anchors(pods)):
            self._by_anchor[anchor].remove(item)
            if not self._by_anchor[anchor]:
                del self._by_anchor[anchor]

    def near(self, pod: Pod) -> Iterable[_T]:
        """Return, in no order, all whose selector may select the pod."""
        return {item for trait in traits(pod) for item in self._by_anchor.get(trait, ())}


class _Query(NamedTuple):
    sets: tuple[PodSet, ...]
    terminating: bool


class SelectorIndex(SeatIndex):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._tallies: OrderedDict[_Query, Tally] = OrderedDict()
        self._queries: Anchored[_Query] = Anchored()
        self._labelled: dict[str, dict[str, set[str]]] = {}  # label -> value -> keys, for anchors so far

    def tally(self, *sets: PodSet, terminating: bool = True) -> Tally:
        """Return the pods that are in all the sets. It is right until the view next changes."""
        self.catch_up()
        query = _Query(sets, terminating)
        if query in self._tallies:
            self._tallies.move_to_end(query)
            return self._tallies[query]
        if len(self._tallies) == _MOST_TALLIES:
            self._forget(next(iter(self._tallies)))
        self._tallies[query] = Tally()
        self._queries.add(sets[0], query)
        for key in self._candidates(sets[0]):
            self._count(query, key, *self.seated[key])
        return self._tallies[query]

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        super().fact_changed(old, new)
        if isinstance(new or old, Namespace):
            for query in [each for each in self._tallies if any(pods.namespace_labels for pods in each.sets)]:
                self._forget(query)

    def enter(self, key: str, pod: Pod, seat: Seat) -> None:
        for label in self._labelled.keys() & pod.labels.keys():
            self._labelled[label].setdefault(pod.labels[label], set()).add(key)
        for query in self._queries.near(pod):
            self._count(query, key, pod, seat)

    def leave(self, key: str, pod: Pod, seat: Seat) -> None:
        for label in self._labelled.keys() & pod.labels.keys():
            by_value, value = self._labelled[label], pod.labels[label]
            by_value[value].remove(key)
            if not by_value[value]:
                del by_value[value]
        for query in self._queries.near(pod):
            self._tallies[query].discard(key)

    def _count(self, query: _Query, key: str, pod: Pod, seat: Seat) -> None:
        counts = query.terminating or seat.stage not in (Stage.TERMINATING, Stage.LINGERING)
        if counts and all(selects(self.view, pods, pod) for pods in query.sets):
            self._tallies[query].add(key, place_of(self.view, key))

    def _candidates(self, pods: PodSet) -> Iterable[str]:
        if (anchor := anchor_label(pods)) is None:
            return self.seated
        if anchor.key not in self._labelled:
            self._labelled[anchor.key] = {}
            for key, (pod, _) in self.seated.items():
                if anchor.key in pod.labels:
                    self._labelled[anchor.key].setdefault(pod.labels[anchor.key], set()).add(key)
        by_value = self._labelled[anchor.key]
        return {key for value in anchor.values or by_value for key in by_value.get(value, ())}

    def _forget(self, query: _Query) -> None:
        del self._tallies[query]
        self._queries.remove(query.sets[0], query)


class TermIndex(SeatIndex):
    """Each inter-pod term that a seated pod has, with the pods that have it."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.tallies: dict[Term, Tally] = {}
        self._terms: Anchored[Term] = Anchored()

    def take_in(self) -> None:
        for pod in self.view.pods.values():
            rules = pod.rules
            if rules.anti_affinity or rules.affinity or rules.preferred_pods:
                self.fact_changed(None, pod)

    def selecting(self, pod: Pod) -> list[Term]:
        """Return the terms that select the pod, in no order."""
        self.catch_up()
        if not self.tallies:
            return []
        return [term for term in self._terms.near(pod) if selects(self.view, term.pods, pod)]

    def concerns(self, pod: Pod) -> bool:
        return bool(_terms(pod))

    def enter(self, key: str, pod: Pod, seat: Seat) -> None:
        for position, term in enumerate(_terms(pod)):
            if term not in self.tallies:
                self.tallies[term] = Tally()
                self._terms.add(term.pods, term)
            self.tallies[term].add((key, position), place_of(self.view, key))

    def leave(self, key: str, pod: Pod, seat: Seat) -> None:
        for position, term in enumerate(_terms(pod)):
            self.tallies[term].discard((key, position))
            if not self.tallies[term].members:
                del self.tallies[term]
                self._terms.remove(term.pods, term)


def _terms(pod: Pod) -> tuple[Term, ...]:
    return pod.rules.anti_affinity + pod.rules.affinity + pod.rules.preferred_pods
