"""What a pod, its workloads, a PodGroup or a node says that Allot does not act on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from scheduler.core.gangs.index import groups_of
from scheduler.core.gangs.named_queue import NamedQueue, is_defined, named_by, named_queues
from scheduler.core.gangs.precedence import class_named, follows_kai
from scheduler.core.view.view import View
from schemas import keys
from schemas.compatibility.differences import refusal, remarks_on
from schemas.gangs.group import Group
from schemas.gangs.membership import membership
from schemas.gangs.podgroups import PodGroup
from schemas.node import Node
from schemas.pod import Pod
from schemas.queues.queue import Queue
from schemas.text import comma_list, quoted

_CHECKED = (Pod, Group, Node, Queue)
_QUEUE_KEYS = frozenset({keys.QUEUE, keys.KAI_QUEUE, keys.RUNAI_QUEUE, keys.KAI_PROJECT, keys.VOLCANO_QUEUE})


def remarks_for(view: View, pod: Pod) -> list[str]:
    """A PodGroup is told about its own lines, so those are left out."""
    workloads = [each for each in groups_of(view, pod) if not isinstance(each, PodGroup)] if pod.owner else []
    has_class = keys.KAI_PRIORITY_CLASS in pod.labels or keys.PRIORITY_CLASS in pod.annotations
    has_queue = not (_QUEUE_KEYS.isdisjoint(pod.labels) and _QUEUE_KEYS.isdisjoint(pod.annotations))
    if not (workloads or pod.differences or has_class or has_queue):
        return []
    remarks = []
    if workloads or pod.differences or has_class:
        remarks += remarks_on(chain(pod.differences, *(each.differences for each in workloads)))
        remarks += _on_classes(view, pod, workloads)
    follows = bool(workloads) and membership(pod) is not None
    queues = list(named_queues(view, pod, workloads if follows else []))
    remarks += _on_undefined(view, queues)
    if workloads and not follows:
        remarks += (remark for workload in workloads for remark in _out_of_reach(workload, queues))
    return list(dict.fromkeys(remarks))


def remarks_on_group(view: View, group: Group) -> list[str]:
    names = (group.annotations.get(keys.PRIORITY_CLASS, ""), group.priority_class)
    unknown = (_unknown_class(name) for name in names if name and not class_named(view, name, [group]))
    return [*remarks_on(group.differences), *unknown, *_on_undefined(view, named_by(group))]


def remarks_on_node(view: View, node: Node) -> list[str]:
    remarks = remarks_on(node.differences)
    cards = [card for devices in view.nodes[node.name].devices.values() for card in devices.cards]
    # A node that has registered no cards yet may well get the one that is named.
    names = comma_list(node.annotations.get(keys.CARD_CORDON, "")) if cards else ()
    idle = next((name for name in names if not any(card.is_named(name) for card in cards)), None)
    if idle:
        remarks.append(f"{keys.CARD_CORDON} has {quoted(idle)}, which is no card's id or index. Correct it.")
    return remarks


class Line(NamedTuple):
    key: str
    treatment: str  # "refused" or "reported".


def differing_objects(view: View) -> dict[Line, list[str]]:
    """Name the objects that have each line of the table that is not honoured."""
    found = defaultdict(set)
    for table in view.fact_tables():
        for fact in table.values():
            if not isinstance(fact, _CHECKED):
                break  # A table has facts of one kind.
            for each in fact.differences:
                name = (
                    fact.title if isinstance(fact, (Group, Queue)) else f"{type(fact).__name__} {fact.path}"
                )
                found[Line(each.key, "refused" if each.refused else "reported")].add(name)
    return {line: sorted(names) for line, names in sorted(found.items())}


def _on_classes(view: View, pod: Pod, workloads: Sequence[Group]) -> Iterator[str]:
    own = [
        notes.get(keys.PRIORITY_CLASS, "")
        for notes in (pod.annotations, *(each.annotations for each in workloads))
    ]
    labelled = [pod.labels.get(keys.KAI_PRIORITY_CLASS, ""), *(each.priority_class for each in workloads)]
    if follows_kai(pod, workloads):
        own += labelled
    elif any(labelled):
        yield f"The label {keys.KAI_PRIORITY_CLASS} counts only for KAI's pods. Use {keys.PRIORITY_CLASS}."
    yield from (_unknown_class(name) for name in own if name and not class_named(view, name, ()))


def _on_undefined(view: View, queues: Iterable[NamedQueue]) -> Iterator[str]:
    for queue in queues:
        if not (queue.is_default or is_defined(view, queue.kind)):
            yield (
                f"Queue {quoted(queue.name)} is not enforced: the CRD {queue.kind.crd_name()} is absent, "
                "or Allot may not list it. Install it and create the queue, or remove the name."
            )


def _unknown_class(name: str) -> str:
    return f"PriorityClass {quoted(name)} is ignored: it does not exist, or is the system's. Name another."


def _out_of_reach(workload: Group, pods_queues: Sequence[NamedQueue]) -> Iterator[str]:
    """A pod's place in the queue follows from the pod alone, so these need a pod that points to them."""
    stated = [refusal(each.key)[0] for each in workload.differences if each.refused]
    others = (each for each in named_by(workload) if each not in pods_queues and not each.is_default)
    stated += (f"the queue {quoted(each.name)}" for each in others)
    if workload.rule.minimum > 1:
        stated.append(f"a minimum of {workload.rule.minimum}")
    if workload.priority_class or keys.PRIORITY_CLASS in workload.annotations:
        stated.append("a priority class")
    if workload.preemption_delay:
        stated.append("a preemption delay")
    if workload.node_pool:
        stated.append("a node pool")
    if workload.annotations.get(keys.KAI_SKIP_GROUPER) == "true":
        stated.append(keys.KAI_SKIP_GROUPER)
    if workload.network and (workload.network.constraints or workload.network.segments):
        stated.append("a topology constraint")
    for what in stated:
        yield (
            f"Its {workload.family} has {what}, which is ignored: nothing in the pod points to it. "
            f'Annotate the pod template with {keys.FOLLOW_WORKLOAD}: "true".'
        )
