"""The manifests that preemption is about, and what its live tests share."""

from runtime.kube import ApiError
from schemas.text import write_time
from tests.support.builders import a_pod, a_running_pod
from tests.support.cluster import collection_of, eventually
from tests.support.world import START

LOW, HIGH = 10, 1000


def a_low_pod(name, mib, node="n", card=0, *, priority=LOW, age=600, spec=None, **fields):
    """A running pod, which started `age` seconds before the world did."""
    pod = a_running_pod(name, mib, node, card, spec={"priority": priority, **(spec or {})}, **fields)
    return pod | {"status": {"startTime": write_time(START - age)}}


def a_high_pod(name, mib=None, *, priority=HIGH, spec=None, **fields):
    return a_pod(name, mib, spec={"priority": priority, **(spec or {})}, **fields)


def a_budget(name, allowed, selector=None, *, namespace="default", **labels):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels} if selector is None else selector},
        "status": {"disruptionsAllowed": allowed},
    }


# One layout for all live tests of preemption and the extender, so that the roles start once.
LIVE = {"workers": 2, "binders": 1, "linger_seconds": 1, "extender_scheduler_name": ("default-scheduler",)}
PRIORITY_CLASSES = [
    {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
    }
    for name, value in (("low", LOW), ("high", HIGH))
]


async def with_priority_classes(cluster):
    """Admission learns of a class a moment after it is created, so this waits until a pod may name them."""

    async def admitted():
        pods = (a_pod("probe", spec={"priorityClassName": name}) for name in ("low", "high"))
        try:
            for pod in pods:
                await cluster.kube.request("POST", collection_of(pod), pod, query={"dryRun": "All"})
        except ApiError:
            return False
        return True

    await cluster.run(**LIVE)
    await cluster.create(*PRIORITY_CLASSES)
    await eventually(admitted, "the priority classes")
    return cluster


async def reasons_told(cluster, uid):
    """Return the notes of a pod's Events by reason. They outlive the pod."""
    events = await cluster.kube.get("/apis/events.k8s.io/v1/events", fieldSelector=f"regarding.uid={uid}")
    return {event["reason"]: event["note"] for event in events["items"]}


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]
