"""What one pod, PodGroup or workload says about eviction, and which project's rules a pod expects."""

from collections.abc import Mapping

from schemas import keys
from schemas.gangs.duration import positive_seconds
from schemas.text import go_bool, go_int

VOLCANO_SCHEDULER = "volcano"
KAI_SCHEDULERS = frozenset({"kai-scheduler", "runai-scheduler"})
# The controllers of these schedulers give every pod a PodGroup, a moment after it is created.
GROUPING_SCHEDULERS = KAI_SCHEDULERS | {VOLCANO_SCHEDULER}
KAI_PREEMPTIBILITY = {"preemptible": True, "non-preemptible": False}
_ABOVE_UNLABELLED = 2**64  # KAI puts every pod with a task priority before those without.

Texts = Mapping[str, str]


def kai_queue(labels: Texts) -> str:
    return labels.get(keys.KAI_QUEUE) or labels.get(keys.RUNAI_QUEUE, "")


def is_kais(scheduler: str, labels: Texts, annotations: Texts) -> bool:
    """Say whether a pod, or a template for one, was written for KAI."""
    return (
        scheduler in KAI_SCHEDULERS
        or keys.KAI_QUEUE in labels
        or keys.RUNAI_QUEUE in labels
        or keys.KAI_NODE_POOL in labels
        or keys.KAI_GROUP in annotations
    )


def is_volcanos_system_pod(scheduler: str, namespace: str, annotations: Texts) -> bool:
    """Volcano evicts none of these."""
    return namespace == "kube-system" and (
        scheduler == VOLCANO_SCHEDULER or keys.VOLCANO_GROUP in annotations
    )


def task_priority(priority: int, labels: Texts, annotations: Texts) -> int:
    """Return a pod's rank within its gang, given its own priority. It counts nowhere else."""
    kais = go_int(labels.get(keys.KAI_TASK_PRIORITY, ""))
    if kais is not None:
        return _ABOVE_UNLABELLED + kais
    volcanos = go_int(annotations.get(keys.VOLCANO_TASK_PRIORITY, ""))
    return priority if volcanos is None else volcanos


def stated_preemptible(labels: Texts, annotations: Texts) -> bool | None:
    """Return None if nothing is said. Any no wins, and so does a value that is no boolean, as in Volcano."""
    volcanos = annotations.get(keys.PREEMPTABLE, labels.get(keys.PREEMPTABLE))
    texts = (annotations.get(keys.PREEMPTIBLE), volcanos)
    answers = [bool(go_bool(text)) for text in texts if text is not None]
    if labels.get(keys.PREEMPTIBILITY) in KAI_PREEMPTIBILITY:
        answers.append(KAI_PREEMPTIBILITY[labels[keys.PREEMPTIBILITY]])
    return all(answers) if answers else None


def stated_min_runtime(labels: Texts, annotations: Texts) -> float:
    cooldown = labels.get(keys.COOLDOWN, annotations.get(keys.COOLDOWN))
    return _longest(annotations.get(keys.MIN_RUNTIME), cooldown)


def stated_preemption_delay(annotations: Texts) -> float:
    return _longest(annotations.get(keys.PREEMPTION_DELAY), annotations.get(keys.KAI_PREEMPTION_DELAY))


def _longest(*durations: str | None) -> float:
    return max((positive_seconds(text) or 0 for text in durations if text), default=0)
