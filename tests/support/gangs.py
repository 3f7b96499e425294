"""Manifests of gangs."""

from schemas import keys
from schemas.gangs.podgroups import POD_GROUPS
from tests.support.builders import a_pod, merged

QUEUE = {keys.KAI_QUEUE: "research"}
KAI, VOLCANO = {"schedulerName": "kai-scheduler"}, {"schedulerName": "volcano"}
DIALECTS = {group.family: group for group in POD_GROUPS}


def a_gang(name, size, mib=None, *, minimum=None, annotations=None, **fields):
    """Pods NAME-0, NAME-1 and so on, which are a gang by their annotations. Each takes a card by default."""
    notes = {keys.GANG: name, keys.GANG_MINIMUM: str(minimum or size), **(annotations or {})}
    fields = fields if mib else {"cards": 1} | fields
    return [a_pod(f"{name}-{i}", mib, annotations=notes, **fields) for i in range(size)]


def a_group(name, minimum, dialect="volcano", *, annotations=None, namespace="default", **spec):
    return {
        "apiVersion": DIALECTS[dialect].api,
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations or {}},
        "spec": {"minMember": minimum, **spec},
    }


def members(group, numbers, dialect="volcano", *, role=None, annotations=None, labels=None, **fields):
    """Pods GROUP-0 or GROUP-ROLE-0 and so on, which name a PodGroup. `numbers` is a count or a range."""
    notes, labels = dict(annotations or {}), dict(labels or {})
    if dialect == "coscheduling":
        labels[keys.COSCHEDULING_GROUP] = group
    elif dialect == "kai":
        notes[keys.KAI_GROUP] = group
        labels |= {"kai.scheduler/subgroup-name": role} if role else {}
    else:
        notes |= {keys.VOLCANO_GROUP: group} | ({keys.VOLCANO_ROLE: role} if role else {})
    fields = fields if "mib" in fields else {"cards": 1} | fields
    stem = f"{group}-{role}" if role else group
    numbers = range(numbers) if isinstance(numbers, int) else numbers
    return [a_pod(f"{stem}-{i}", annotations=notes, labels=labels, **fields) for i in numbers]


def a_workload(api, kind, **spec):
    return {
        "apiVersion": api,
        "kind": kind,
        "metadata": {"name": "job", "namespace": "default"},
        "spec": spec,
    }


def owned(pod, api, kind, name="job", uid=None):
    owner = {
        "apiVersion": api,
        "kind": kind,
        "name": name,
        "uid": uid or f"uid-of-{name}",
        "controller": True,
    }
    return merged(pod, {"metadata": {"ownerReferences": [owner]}})


def a_controller(kind, name="job", *, labels=None, annotations=None, spec=None):
    """One of Kubernetes' own workloads. `spec` is its pods'."""
    metadata = {
        "name": name,
        "namespace": "default",
        "labels": labels or {},
        "annotations": annotations or {},
    }
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": metadata,
        "spec": {"template": {"spec": spec or {}}},
    }


def pods_of(controller, count):
    name, spec = controller["metadata"]["name"], controller["spec"]["template"]["spec"]
    pods = (a_pod(f"{name}-{i}", cards=1, spec=spec) for i in range(count))
    return [owned(pod, controller["apiVersion"], controller["kind"], name) for pod in pods]


def a_class(name, value):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
    }


def a_pytorch_job(workers, **spec):
    roles = {"Master": {"replicas": 1}, "Worker": {"replicas": workers}}
    return a_workload("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs=roles, **spec)


def pytorch_pods(workers, labels=QUEUE):
    pods = (
        a_pod(f"job-{role}-{i}", cards=1, labels=labels | {"training.kubeflow.org/replica-type": role})
        for role, count in (("master", 1), ("worker", workers))
        for i in range(count)
    )
    return [owned(pod, "kubeflow.org/v1", "PyTorchJob") for pod in pods]


def _controllers_name(dialect, pod):
    (owner,) = pod["metadata"]["ownerReferences"]
    return f"podgroup-{owner['uid']}" if dialect == "volcano" else f"pg-{owner['name']}-{owner['uid']}"


def controllers_group(dialect, pods):
    """The PodGroup that Volcano's controller manager makes for a ReplicaSet, or KAI's for a PyTorchJob."""
    name, (owner,) = _controllers_name(dialect, pods[0]), pods[0]["metadata"]["ownerReferences"]
    if dialect == "volcano":
        group = a_group(name, len(pods), queue="default", minResources={"pods": str(len(pods))})
        return merged(group, {"metadata": {"ownerReferences": [owner]}, "status": {"phase": "Pending"}})
    roles = [{"name": "master", "minMember": 1}, {"name": "worker", "minMember": len(pods) - 1}]
    group = a_group(name, len(pods), "kai", queue="default-queue", priorityClassName="train", subGroups=roles)
    return merged(group, {"metadata": {"ownerReferences": [merged(owner, {"controller": None})]}})


def controllers_mark(dialect, pod):
    """The patch with which they then put one pod after another in it, whether or not it has a node."""
    name = _controllers_name(dialect, pod)
    if dialect == "volcano":
        return {"metadata": {"annotations": {keys.VOLCANO_GROUP: name}}}
    role = {"kai.scheduler/subgroup-name": pod["metadata"]["labels"]["training.kubeflow.org/replica-type"]}
    return {"metadata": {"annotations": {keys.KAI_GROUP: name}, "labels": role}}


def sla(duration):
    return {"sla-waiting-time": duration}


def a_kubernetes_group(name, minimum, version="v1beta1", **spec):
    """Without a minimum it has the policy `basic`."""
    policy = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
    return {
        "apiVersion": f"scheduling.k8s.io/{version}",
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"schedulingPolicy": policy, **spec},
    }


def kubernetes_members(group, count):
    return [
        a_pod(f"{group}-{i}", cards=1, spec={"schedulingGroup": {"podGroupName": group}})
        for i in range(count)
    ]
