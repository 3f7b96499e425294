"""What the webhook and the controllers of Volcano and Kubeflow would make of a manifest."""

from collections.abc import Iterator
from copy import deepcopy

from scheduler.webhook.translation import Translation
from schemas import keys
from schemas.errors import InputError
from schemas.fact import Json, annotations_of, labels_of
from schemas.gangs.owners import KUBEFLOW_JOBS, WORKER, JAXJob, KubeflowJob, MPIOperatorJob, PyTorchJob, TFJob
from schemas.gangs.podgroups import VolcanoGroup
from schemas.text import quoted
from schemas.vendors import Vendors

_MOST_PODS = 20_000  # Of one job.
_VOLCANO_JOB = ("batch.volcano.sh/v1alpha1", "Job")
_PARTITION = "volcano.sh/partition-id"
_PASSED_ON = ("volcano.sh/preemptable", "volcano.sh/cooldown-time")  # From a Volcano Job to its pods.
_PASSED_ON_AS_ANNOTATIONS = (
    "volcano.sh/revocable-zone",
    "volcano.sh/jdb-min-available",
    "volcano.sh/jdb-max-unavailable",
)
_KUBEFLOW_JOBS = {(each.api, each.family): each for each in KUBEFLOW_JOBS}
_LAUNCHER = "launcher"
_MASTER_ROLES = ("master", "chief", _LAUNCHER)
_LED_BY_A_WORKER = (PyTorchJob, TFJob, JAXJob)  # The first one, where there is no master.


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
    if kind in _KUBEFLOW_JOBS:
        return list(_of_kubeflow_job(job, uid, _KUBEFLOW_JOBS[kind]))
    return []


def _of_volcano_job(job: Json, uid: str) -> Iterator[Json]:
    name, spec = job["metadata"]["name"], job["spec"]
    tasks = {task.get("name") or f"default{number}": task for number, task in enumerate(spec["tasks"])}
    replicas = _checked({role: task.get("replicas", 0) for role, task in tasks.items()})
    group = f"{name}-{uid}"
    yield {
        "apiVersion": VolcanoGroup.api,
        "kind": "PodGroup",
        "metadata": job["metadata"] | _owned_by(job, uid, group) | {"uid": group},
        "spec": _volcano_group_spec(spec, tasks),
    }
    defaults = {"schedulerName": "volcano"} | _only(spec, "schedulerName", "priorityClassName")
    claims = [
        {"name": claim, "persistentVolumeClaim": {"claimName": claim}}
        for volume in spec.get("volumes") or ()
        if (claim := volume.get("volumeClaimName"))
    ]
    of_job = {"volcano.sh/job-name": name, "volcano.sh/queue-name": spec.get("queue") or "default"}
    labels = of_job | _only(labels_of(job), *_PASSED_ON)
    labels["volcano.sh/job-namespace"] = job["metadata"].get("namespace") or "default"
    annotations = of_job | _only(annotations_of(job), *_PASSED_ON, *_PASSED_ON_AS_ANNOTATIONS)
    annotations[keys.VOLCANO_GROUP] = group
    for role, task in tasks.items():
        size = (task.get("partitionPolicy") or {}).get("partitionSize")
        for index in range(replicas[role]):
            place = {keys.VOLCANO_ROLE: role, "volcano.sh/task-index": str(index)}
            partition = {_PARTITION: str(index // size)} if size else {}
            identity = _owned_by(job, uid, f"{name}-{role}-{index}")
            pod = _pod(task["template"], identity, labels | place | partition, annotations | place)
            volumes = [*(pod["spec"].get("volumes") or ()), *claims]
            yield pod | {"spec": defaults | pod["spec"] | {"volumes": volumes}}


def _volcano_group_spec(job_spec: Json, tasks: dict[str, Json]) -> Json:
    minimums, policies = {}, []
    for role, task in tasks.items():
        partitions = task.get("partitionPolicy") or {}
        size, needed = partitions.get("partitionSize", 0), partitions.get("minPartitions", 0)
        minimums[role] = task.get("minAvailable", size * needed or task.get("replicas", 0))
        if partitions:
            policy = {
                "name": role,
                "subGroupSize": size,
                "minSubGroups": needed,
                "labelSelector": {"matchLabels": {keys.VOLCANO_ROLE: role}},
                "matchLabelKeys": [_PARTITION],
            }
            policies.append(policy | _only(partitions, "networkTopology"))
    return {
        "minMember": job_spec.get("minAvailable") or sum(minimums.values()),
        "minTaskMember": minimums,
        "subGroupPolicy": policies,
        **_only(job_spec, "queue", "priorityClassName", "networkTopology"),
    }


def _of_kubeflow_job(job: Json, uid: str, kind: type[KubeflowJob]) -> Iterator[Json]:
    name = job["metadata"]["name"]
    roles = {role.lower(): each for role, each in job["spec"][kind.replica_field].items()}
    counts = {role: each.get("replicas", kind.default_replicas(role)) for role, each in roles.items()}
    master = next((role for role in _MASTER_ROLES if role in roles), "")
    for role, count in _checked(counts).items():
        for index in range(count):
            if kind is MPIOperatorJob:
                labels = {"operator-name": "mpi-operator", "job-role": role}
            else:
                labels = {"operator-name": f"{kind.family.lower()}-controller", "replica-type": role}
                if role == master or (
                    not master and kind in _LED_BY_A_WORKER and (role, index) == (WORKER, 0)
                ):
                    labels["job-role"] = "master"
            labels["job-name"], pod_name = name, f"{name}-{role}"
            if role != _LAUNCHER:
                labels["replica-index"], pod_name = str(index), f"{pod_name}-{index}"
            identity = _owned_by(job, uid, pod_name)
            prefixed = {f"training.kubeflow.org/{key}": value for key, value in labels.items()}
            yield _pod(roles[role]["template"], identity, prefixed, {})


def _only(source: Json, *names: str) -> Json:
    return {name: source[name] for name in names if name in source}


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
