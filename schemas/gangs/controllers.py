"""Kubernetes' own workloads, on which Volcano's and KAI's users state a minimum or a priority."""

from collections.abc import Container
from typing import Self

from msgspec.structs import replace

from schemas import keys
from schemas.fact import Json, annotations_of, labels_of
from schemas.gangs.group import Rule, read_count, stated_count
from schemas.gangs.owners import Workload
from schemas.gangs.precedence import GROUPING_SCHEDULERS, is_kais
from schemas.text import read_seconds, read_time

_PREFIXES = ("allot.io/", "kai.scheduler/", "runai/queue", "scheduling.volcano.sh/", "volcano.sh/")
_MARKS = frozenset(
    {keys.PRIORITY_CLASS, keys.PREEMPTION_DELAY, keys.KAI_PREEMPTION_DELAY, keys.VOLCANO_CARD_SPREAD}
    | keys.TOPOLOGY_KEYS
)


def follows_its_workload(scheduler: str, labels: dict[str, str], annotations: dict[str, str]) -> bool:
    """Say whether a pod, or a template for one, cannot be ranked without its workload and the classes."""
    return (
        scheduler in GROUPING_SCHEDULERS
        or is_kais(scheduler, labels, annotations)
        or not _MARKS.isdisjoint(annotations)
        or annotations.get(keys.FOLLOW_WORKLOAD) == "true"
    )


class Controller(Workload, frozen=True, kw_only=True):
    api = "apps/v1"

    @classmethod
    def read_if_relevant(cls, raw: Json, wanted: Container[str] = ()) -> Self | None:
        """Most say nothing about scheduling, and never reach the bus."""
        template: Json = {"metadata": {}, "spec": {}} | ((raw.get("spec") or {}).get("template") or {})
        scheduler = template["spec"].get("schedulerName", "")
        is_followed = follows_its_workload(scheduler, labels_of(template), annotations_of(template))
        says_something = any(key.startswith(_PREFIXES) for key in (*labels_of(raw), *annotations_of(raw)))
        return cls.read(raw) if is_followed or says_something else None

    @classmethod
    def read_rule(cls, spec: Json, annotations: dict[str, str]) -> Rule:
        # Volcano takes a value that it cannot use for 1.
        return Rule(minimum=read_count(annotations.get(keys.VOLCANO_MINIMUM, "")) or 1)


class Deployment(Controller, frozen=True, kw_only=True, tag="deployment"):
    """Its annotations are copied to its ReplicaSets, and its labels are not."""

    family, plural = "Deployment", "deployments"


class ReplicaSet(Controller, frozen=True, kw_only=True, tag="replicaset"):
    family, plural = "ReplicaSet", "replicasets"


class StatefulSet(Controller, frozen=True, kw_only=True, tag="statefulset"):
    family, plural = "StatefulSet", "statefulsets"


class DaemonSet(Controller, frozen=True, kw_only=True, tag="daemonset"):
    family, plural = "DaemonSet", "daemonsets"


class Job(Controller, frozen=True, kw_only=True, tag="job"):
    api, family, plural = "batch/v1", "Job", "jobs"

    stopped_at: int = 0  # When its controller deletes its pods, by its activeDeadlineSeconds.

    @classmethod
    def read_if_relevant(cls, raw: Json, wanted: Container[str] = ()) -> Self | None:
        return cls.read(raw) if _job_deadline(raw) else super().read_if_relevant(raw, wanted)

    @classmethod
    def read(cls, raw: Json, wanted: Container[str] = ()) -> Self:
        return replace(super().read(raw, wanted), stopped_at=_job_deadline(raw))

    @classmethod
    def read_rule(cls, spec: Json, annotations: dict[str, str]) -> Rule:
        volcanos = super().read_rule(spec, annotations).minimum
        return Rule(minimum=max(stated_count(annotations, keys.KAI_MINIMUM), volcanos))


def _job_deadline(raw: Json) -> int:
    """It does not run while the Job is suspended, and is void once the Job is complete."""
    spec, status = raw.get("spec") or {}, raw.get("status") or {}
    seconds, start = read_seconds(spec.get("activeDeadlineSeconds"), 0), read_time(status.get("startTime"))
    is_running = not (spec.get("suspend") or status.get("completionTime"))
    return start + seconds if start and seconds and is_running else 0


CONTROLLERS: tuple[type[Controller], ...] = (Deployment, ReplicaSet, StatefulSet, DaemonSet, Job)
CONTROLLER_KINDS = {(each.api, each.family): each for each in CONTROLLERS}
