"""Which queue a pod names, by the rules of its dialect."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scheduler.core.view.indexes import find
from scheduler.core.view.view import View
from schemas import keys
from schemas.gangs.group import Group
from schemas.gangs.podgroups import KaiGroup, VolcanoGroup
from schemas.gangs.precedence import KAI_SCHEDULERS, VOLCANO_SCHEDULER, is_kais, kai_queue
from schemas.namespace import Namespace, namespace_signal
from schemas.pod import Pod
from schemas.queues.dialects import QUEUE_DEFINITIONS, AllotQueue, KaiQueue, VolcanoQueue
from schemas.queues.queue import QUEUES_SIGNAL, Queue, queue_id

_DEFAULTS: dict[type[Queue], str] = {KaiQueue: "default-queue", VolcanoQueue: "default"}
_DEFINITIONS = {each.defines: each for each in QUEUE_DEFINITIONS}
_KUEUE_LABELS = frozenset(
    f"kueue.x-k8s.io/{name}" for name in ("managed", "podset", "cluster-queue-name", "local-queue-name")
)


class NamedQueue(NamedTuple):
    kind: type[Queue]
    name: str

    @property
    def id(self) -> str:
        return queue_id(self.kind.dialect, self.name)

    @property
    def is_default(self) -> bool:
        """Controllers and CRDs write this name for a pod that names none, so the queue need not exist."""
        return self.name == _DEFAULTS.get(self.kind)


def is_defined(view: View, kind: type[Queue]) -> bool:
    """Say whether the cluster has this dialect's Queue CRD."""
    return bool(view.facts(kind) or view.facts(_DEFINITIONS[kind]))


def is_kueues(pod: Pod) -> bool:
    """Kueue has charged such a pod to a queue of its own, and knows nothing of a second wait."""
    return not _KUEUE_LABELS.isdisjoint(pod.labels)


def named_queues(view: View, pod: Pod, groups: Sequence[Group]) -> Iterator[NamedQueue]:
    """Yield the queue that the pod has in each dialect that it uses, the strongest first."""
    own = (
        *(group.own_queue for group in groups),
        pod.labels.get(keys.QUEUE),
        pod.annotations.get(keys.QUEUE),
    )
    if name := next(filter(None, own), ""):
        yield NamedQueue(AllotQueue, name)
    if name := _volcanos(view, pod, groups):
        yield NamedQueue(VolcanoQueue, name)
    if name := _kais(pod, groups):
        yield NamedQueue(KaiQueue, name)


def queue_signals(pod: Pod) -> tuple[str, ...]:
    """Name the changes, beside those of the pod and its group, that can alter its queue."""
    if pod.scheduler == VOLCANO_SCHEDULER:
        return QUEUES_SIGNAL, namespace_signal(pod.namespace)
    return (QUEUES_SIGNAL,)


def named_by(group: Group) -> list[NamedQueue]:
    """Return the queues that a PodGroup or a workload names itself."""
    named = (
        NamedQueue(AllotQueue, group.own_queue),
        NamedQueue(VolcanoQueue, group.annotations.get(keys.VOLCANO_QUEUE, "")),
        NamedQueue(VolcanoQueue if isinstance(group, VolcanoGroup) else KaiQueue, group.queue),
    )
    return [each for each in dict.fromkeys(named) if each.name]


def _volcanos(view: View, pod: Pod, groups: Sequence[Group]) -> str:
    if groups and isinstance(groups[0], VolcanoGroup):
        return groups[0].queue or _DEFAULTS[VolcanoQueue]
    for annotations in (pod.annotations, *(group.annotations for group in groups)):
        if name := annotations.get(keys.VOLCANO_QUEUE):
            return name
    if pod.scheduler != VOLCANO_SCHEDULER:
        return ""
    namespace = find(view, Namespace, pod.namespace)
    return (namespace.volcano_queue if namespace else "") or _DEFAULTS[VolcanoQueue]


def _kais(pod: Pod, groups: Sequence[Group]) -> str:
    stated = (group.queue for group in groups if not isinstance(group, VolcanoGroup))
    if name := next(filter(None, stated), "") or kai_queue(pod.labels):
        return name
    has_group = bool(groups) and isinstance(groups[0], KaiGroup)
    if not (has_group or is_kais(pod.scheduler, pod.labels, pod.annotations)):
        return ""
    project, pool = pod.labels.get(keys.KAI_PROJECT), pod.labels.get(keys.KAI_NODE_POOL)
    if project and pod.scheduler in KAI_SCHEDULERS and not has_group:
        return f"{project}-{pool}" if pool else project
    return _DEFAULTS[KaiQueue]
