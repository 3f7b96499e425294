"""Manifests of pods that may borrow held room or be moved, and a stand-in for their controllers."""

from schemas import keys
from tests.support.builders import a_pod, merged
from tests.support.gangs import owned
from tests.support.preemption import a_low_pod, is_terminating

EVICTABLE = {keys.BACKFILL: "evictable"}


def limit(seconds, grace=0):
    return {"activeDeadlineSeconds": seconds, "terminationGracePeriodSeconds": grace} if seconds else {}


def a_brief_pod(name, seconds=None, grace=0, mib=16384, **fields):
    return a_pod(name, mib, spec=limit(seconds, grace), **fields)


def a_replica(name, mib, node="n", card=0, *, of="web", kind="ReplicaSet", priority=0, spec=None, **fields):
    """A running pod that Allot placed, and that has a controller."""
    spec = {"schedulerName": "allot", **(spec or {})}
    pod = a_low_pod(name, mib, node, card, priority=priority, spec=spec, **fields)
    return owned(pod, "batch/v1" if kind == "Job" else "apps/v1", kind, of)


def a_set_of_replicas(name, count, mib, kind="ReplicaSet", *, annotations=None, namespace="default", **asks):
    """For a real controller manager. Its pods prefer a card each."""
    labels, notes = (
        {"app": name},
        {keys.CARD_POLICY: "spread", keys.NODE_POLICY: "spread"} | (annotations or {}),
    )
    template = {
        "metadata": {"labels": labels, "annotations": notes},
        "spec": a_pod(name, mib, **asks)["spec"],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"replicas": count, "selector": {"matchLabels": labels}, "template": template},
    }


def successor_of(pod):
    """Return the pod that the controller makes once this one is evicted."""
    meta, (owner,) = pod["metadata"], pod["metadata"]["ownerReferences"]
    notes = meta.get("annotations", {})
    own = {key: notes[key] for key in notes.keys() - keys.WRITTEN_BY_ALLOT if not key.startswith("hami.io/")}
    metadata = {
        "name": meta["name"] if owner["kind"] == "StatefulSet" else f"{meta['name']}-next",
        "namespace": meta["namespace"],
        "labels": meta.get("labels", {}),
        "annotations": own,
        "ownerReferences": [owner],
    }
    spec = merged(pod["spec"], {"nodeName": None})
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def replace_evicted(world):
    """Let the evicted pods end, and only then create their replacements. Return the names of those."""
    leaving = [pod for pod in map(world.pod, world.bound()) if is_terminating(pod)]
    successors = [successor_of(pod) for pod in leaving]
    world.remove_all([pod["metadata"]["name"] for pod in leaving])
    world.add(*successors)
    return [pod["metadata"]["name"] for pod in successors]
