"""Whom a pod may evict and who may evict it, by what it, its PodGroup and its workloads say."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from math import ceil
from typing import NamedTuple

from scheduler.core.gangs.index import controllers_of, groups_of
from scheduler.core.view.indexes import Grouped, find
from scheduler.core.view.view import View
from schemas import keys
from schemas.fact import Fact
from schemas.gangs.controllers import Deployment
from schemas.gangs.group import Group, group_signal
from schemas.gangs.membership import membership
from schemas.gangs.podgroups import PodGroup
from schemas.gangs.precedence import (
    is_kais,
    is_volcanos_system_pod,
    stated_min_runtime,
    stated_preemptible,
    stated_preemption_delay,
)
from schemas.gangs.priority import SYSTEM_CRITICAL, PriorityClass
from schemas.pod import Pod

KAI_SAFE_FROM = 100
_KAI_DEFAULT_CLASS = "train"
_KAI_CLASS_BY_KIND = {"Deployment": "inference", "Notebook": "build"}
_KAI_CLASSES = (_KAI_DEFAULT_CLASS, *_KAI_CLASS_BY_KIND.values())
_EVERYTHING, _MOST_CHANGES = "*", 1000
_STATING = frozenset(
    {keys.PREEMPTIBLE, keys.PREEMPTABLE, keys.PREEMPTIBILITY, keys.MIN_RUNTIME, keys.COOLDOWN}
)


class Precedence(NamedTuple):
    priority: int
    may_preempt: bool = True  # By its workload's class. The pod's own preemptionPolicy counts besides.
    preemptible: bool = True  # A group's or a workload's no is not in this: see `victim_group`.
    min_runtime: int = 0  # In seconds, as is the next.
    preemption_delay: float = 0
    is_member: bool = False  # Of a gang.


def precedence_of(view: View, pod: Pod) -> Precedence:
    is_member = membership(pod) is not None  # As all of KAI's pods are.
    groups = groups_of(view, pod) if is_member else controllers_of(view, pod)
    is_spared = is_volcanos_system_pod(pod.scheduler, pod.namespace, pod.annotations)
    if not (groups or is_member) and _STATING.isdisjoint(pod.labels) and _STATING.isdisjoint(pod.annotations):
        return Precedence(pod.priority, preemptible=not is_spared)
    kais = is_member and follows_kai(pod, groups)
    chosen = _chosen_class(view, pod, groups, kais=kais) if is_member else None
    priority = chosen.value if chosen else pod.priority
    preemptible = stated_preemptible(pod.labels, pod.annotations)
    if preemptible is None:
        is_stated_above = any(group.preemptible is not None for group in groups)
        preemptible = is_stated_above or not (kais and priority >= KAI_SAFE_FROM)
    runtimes = (stated_min_runtime(pod.labels, pod.annotations), *(group.min_runtime for group in groups))
    delays = (stated_preemption_delay(pod.annotations), *(group.preemption_delay for group in groups))
    return Precedence(
        priority=priority,
        may_preempt=chosen is None or chosen.may_preempt,
        preemptible=preemptible and not is_spared,
        min_runtime=ceil(max(runtimes)),
        preemption_delay=max(delays),
        is_member=is_member,
    )


def follows_kai(pod: Pod, groups: Sequence[Group]) -> bool:
    """Say whether KAI's rules apply to a member, by what it or one of its workloads says."""
    return is_kais(pod.scheduler, pod.labels, pod.annotations) or any(
        group.queue for group in groups if not isinstance(group, PodGroup)
    )


def class_named(view: View, name: str, groups: Sequence[Group]) -> PriorityClass | None:
    """No quota or admission rule guards a label or an annotation, so none reaches the system's classes."""
    found = find(view, PriorityClass, name) if name else None
    is_podgroups = any(isinstance(group, PodGroup) and group.priority_class == name for group in groups)
    return found if found and (found.value < SYSTEM_CRITICAL or is_podgroups) else None


def stated_class_names(pod: Pod, groups: Sequence[Group], *, kais: bool) -> Iterator[str]:
    """Yield the names that outrank the pod's own priorityClassName, the strongest first. Some are empty."""
    yield from (group.annotations.get(keys.PRIORITY_CLASS, "") for group in groups)
    yield pod.annotations.get(keys.PRIORITY_CLASS, "")
    yield from (group.priority_class for group in groups if kais or isinstance(group, PodGroup))
    if kais:
        yield pod.labels.get(keys.KAI_PRIORITY_CLASS, "")


def _chosen_class(view: View, pod: Pod, groups: Sequence[Group], *, kais: bool) -> PriorityClass | None:
    names = list(filter(None, stated_class_names(pod, groups, kais=kais)))
    if kais and not (pod.priority_class or pod.priority):
        kinds = (group.owner.kind for group in groups if group.owner)
        names.append(next(filter(None, map(_KAI_CLASS_BY_KIND.get, kinds)), _KAI_DEFAULT_CLASS))
    return next(filter(None, (class_named(view, name, groups) for name in names)), None)


class PrecedenceChanges:
    """Tells an index of victims which priorities workloads can give, and whose precedence has changed."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._class_names: Counter[str] = Counter()
        self._pods = Grouped[str, bool]()  # By the signal of each object that may speak for them.
        self._changed: set[str] = set()  # Such signals.
        self._is_filed = False  # Pods are filed only once a group or a class has changed under a search.

    def take_in(self) -> None:
        view = self._view
        groups = (each for table in view.fact_tables() if _has_groups(table) for each in table.values())
        facts = (*[pod for pod in view.pods.values() if _may_get_class(pod)], *groups)
        self._class_names = Counter(filter(None, chain.from_iterable(map(_classes_in, facts))))

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        for fact, step in ((old, -1), (new, 1)):
            for name in filter(None, _classes_in(fact)):
                self._class_names[name] += step
                if not self._class_names[name]:
                    del self._class_names[name]
            if self._is_filed and isinstance(fact, Pod):
                self._file(fact, present=step > 0)
        changed = new or old
        if isinstance(changed, Group | PriorityClass) and not (
            old and new and old.essence() == new.essence()
        ):
            # A Deployment's pods do not name it, and any pod may rest on a class.
            is_far = isinstance(changed, Deployment | PriorityClass) or len(self._changed) > _MOST_CHANGES
            self._changed.add(_EVERYTHING if is_far else changed.signals()[0])

    def priorities(self) -> set[int]:
        classes = (find(self._view, PriorityClass, name) for name in self._class_names)
        return {each.value for each in classes if each}

    def take_stale_nodes(self) -> set[str]:
        view, changed = self._view, self._changed
        self._changed = set()
        if _EVERYTHING in changed:
            return set(view.nodes)
        if changed and not self._is_filed:
            self._is_filed = True
            for pod in view.pods.values():
                self._file(pod, present=True)
        stale = (key for signal in changed for key in self._pods.of(signal))
        return {view.seats[key].node for key in stale if key in view.seats}

    def _file(self, pod: Pod, *, present: bool) -> None:
        if member := membership(pod):
            self._pods.put(member.gang.signal, pod.key, present or None)
        if pod.owner:
            self._pods.put(
                group_signal(pod.owner.kind, pod.namespace, pod.owner.name), pod.key, present or None
            )


def _has_groups(table: Mapping[str, Fact]) -> bool:
    return isinstance(next(iter(table.values()), None), Group)


def _may_get_class(pod: Pod) -> bool:
    labels, notes = pod.labels, pod.annotations
    return (
        keys.KAI_PRIORITY_CLASS in labels
        or keys.PRIORITY_CLASS in notes
        or is_kais(pod.scheduler, labels, notes)
    )


def _classes_in(fact: Fact | None) -> tuple[str, ...]:
    if isinstance(fact, Pod):
        if _may_get_class(fact) and membership(fact):
            named = (
                fact.labels.get(keys.KAI_PRIORITY_CLASS, ""),
                fact.annotations.get(keys.PRIORITY_CLASS, ""),
            )
            return (
                (*named, *_KAI_CLASSES) if is_kais(fact.scheduler, fact.labels, fact.annotations) else named
            )
    elif isinstance(fact, Group):
        named = (fact.priority_class, fact.annotations.get(keys.PRIORITY_CLASS, ""))
        return (*named, *_KAI_CLASSES) if fact.queue and not isinstance(fact, PodGroup) else named
    return ()
