"""What the webhook and the controllers of Volcano and Kubeflow would make of a manifest."""

from collections.abc import Iterator
from copy import deepcopy

from scheduler.webhook.translation import Translation
from schemas import keys
from schemas.errors import InputError
from schemas.fact import Json
from schemas.gangs.owners import KUBEFLOW_JOBS
from schemas.gangs.podgroups import VolcanoGroup
from schemas.text import quoted
from schemas.vendors import Vendors

_MOST_PODS = 20_000  # Of one job.
_VOLCANO_JOB = ("batch.volcano.sh/v1alpha1", "Job")
_REPLICA_FIELDS = {(each.api, each.family): each.replica_field for each in KUBEFLOW_JOBS}


def translated(pod: Json, vendors: Vendors) -> Json:
    """Return the pod with KAI's and Volcano's requests rewritten, unless it has a node already."""
    if pod["spec"].get("nodeName"):
        return pod
    changed = deepcopy(pod)
    try:
        Translation(changed, vendors).run()
    except InputError:
        if "uid" not in pod["metadata"]:
            raise
        return pod  # One pod of a dump is dropped with its reason, and does not stop the run.
    return changed


def created_for(job: Json, uid: str) -> list[Json]:
    """Return the pods, and the PodGroup if any, that the job's controller creates. Other kinds have none."""
    kind = job["apiVersion"], job["kind"]
    if kind == _VOLCANO_JOB:
        return list(_of_volcano_job(job, uid))
    if kind in _REPLICA_FIELDS:
        return list(_of_kubeflow_job(job, uid, job["spec"][_REPLICA_FIELDS[kind]]))
    return []


def _of_volcano_job(job: Json, uid: str) -> Iterator[Json]:
    name, spec = job["metadata"]["name"], job["spec"]
    tasks = {task.get("name") or f"default{number}": task for number, task in enumerate(spec["tasks"])}
    replicas = _checked({role: task.get("replicas", 0) for role, task in tasks.items()})
    minimums = {role: task.get("minAvailable", replicas[role]) for role, task in tasks.items()}
    group = f"{name}-{uid}"
    passed_on = {key: spec[key] for key in ("queue", "priorityClassName", "networkTopology") if key in spec}
    minimum = spec.get("minAvailable") or sum(minimums.values())
    yield {
        "apiVersion": VolcanoGroup.api,
        "kind": "PodGroup",
        "metadata": job["metadata"] | _owned_by(job, uid, group) | {"uid": group},
        "spec": {"minMember": minimum, "minTaskMember": minimums, **passed_on},
    }
    defaults = {"schedulerName": "volcano"} | {
        key: spec[key] for key in ("schedulerName", "priorityClassName") if key in spec
    }
    for role, task in tasks.items():
        for index in range(replicas[role]):
            identity = _owned_by(job, uid, f"{name}-{role}-{index}")
            place = {keys.VOLCANO_ROLE: role, "volcano.sh/task-index": str(index)}
            labels = place | {"volcano.sh/job-name": name}
            pod = _pod(task["template"], identity, labels, place | {keys.VOLCANO_GROUP: group})
            yield pod | {"spec": defaults | pod["spec"]}


def _of_kubeflow_job(job: Json, uid: str, roles: Json) -> Iterator[Json]:
    name = job["metadata"]["name"]
    for role, count in _checked({role: each.get("replicas", 1) for role, each in roles.items()}).items():
        for index in range(count):
            labels = {
                "training.kubeflow.org/job-name": name,
                "training.kubeflow.org/replica-type": role.lower(),
                "training.kubeflow.org/replica-index": str(index),
            }
            identity = _owned_by(job, uid, f"{name}-{role.lower()}-{index}")
            yield _pod(roles[role]["template"], identity, labels, {})


def _checked(replicas: dict[str, int]) -> dict[str, int]:
    for role, count in replicas.items():
        if type(count) is not int or count < 0:
            raise InputError(f"replicas of {quoted(role)} is {quoted(count)}, but must be a whole number")
    if sum(replicas.values()) > _MOST_PODS:
        raise InputError(f"it has more than {_MOST_PODS} replicas")
    return replicas


def _owned_by(job: Json, uid: str, name: str) -> Json:
    meta = job["metadata"]
    owner = {"apiVersion": job["apiVersion"], "kind": job["kind"], "name": meta["name"], "uid": uid}
    owners = [owner | {"controller": True}]
    return {"name": name, "namespace": meta.get("namespace"), "ownerReferences": owners}


def _pod(template: Json, identity: Json, labels: dict[str, str], annotations: dict[str, str]) -> Json:
    stated = template.get("metadata") or {}
    metadata = identity | {
        "labels": (stated.get("labels") or {}) | labels,
        "annotations": (stated.get("annotations") or {}) | annotations,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
