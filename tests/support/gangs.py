"""Manifests of gangs, and a world that also carries out the orders about them."""

from schemas import keys
from schemas.gangs.membership import FinishedMember
from schemas.gangs.owners import WORKLOADS
from schemas.gangs.podgroups import POD_GROUPS
from schemas.orders import TellGroup
from schemas.text import write_time
from tests.support.builders import a_pod
from tests.support.preemption import EvictingWorld
from tests.support.world import merged

QUEUE = {keys.KAI_QUEUE: "research"}
DIALECTS = {group.family: group for group in POD_GROUPS}
_KINDS = {(each.api, "PodGroup"): each.kind() for each in POD_GROUPS}
_KINDS |= {(each.api, each.family): each.kind() for each in WORKLOADS}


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


def owned(pod, api, kind, name="job"):
    owner = {"apiVersion": api, "kind": kind, "name": name, "uid": f"uid-of-{name}", "controller": True}
    return merged(pod, {"metadata": {"ownerReferences": [owner]}})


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


def sla(duration):
    return {"sla-waiting-time": duration}


class GangWorld(EvictingWorld):
    def publish(self, kind, manifest):
        kind = _KINDS.get((manifest.get("apiVersion"), manifest.get("kind")), kind)
        super().publish(kind, manifest)
        if kind == "pod" and manifest.get("status", {}).get("phase") in ("Succeeded", "Failed"):
            super().publish(FinishedMember.kind(), self.objects.pop((kind, manifest["metadata"]["name"])))

    def carry_out(self, order):
        if not isinstance(order, TellGroup):
            return super().carry_out(order)
        group = self.objects[order.kind, order.name]
        dialect = next(each for each in POD_GROUPS if each.kind() == order.kind)
        status = dialect.status_patch(order.progress, group.get("status", {}), write_time(self.now))
        notes = {keys.NOTICE: order.progress.notice or None}
        return self.publish(order.kind, merged(group, {"metadata": {"annotations": notes}, "status": status}))

    def change_group(self, name, patch, dialect="volcano"):
        return self.change(name, patch, DIALECTS[dialect].kind())

    def group(self, name, dialect="volcano"):
        """Return a PodGroup, once the pause between two writes of its status is over."""
        return self.wait(1).objects[DIALECTS[dialect].kind(), name]

    def enter(self, phase, *names):
        for name in names:
            ended = [{"name": "app0", "state": {"terminated": {"finishedAt": write_time(self.now)}}}]
            self.change(name, {"status": {"phase": phase, "containerStatuses": ended}})
        return self

    def held(self):
        """Return the node on which each pod holds room."""
        return {self.view.pods[key].name: seat.node for key, seat in self.view.holds.items()}
