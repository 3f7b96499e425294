"""Manifests of simulated nodes, and of pods for them."""

from collections.abc import Mapping, Sequence

from schemas.fact import Json
from schemas.queues.dialects import AllotQueue
from schemas.text import to_json
from schemas.vendors.nvidia import NVIDIA

SIMULATED = "allot.io/simulated"  # The label of the nodes that the simulated kubelet serves.


def collection_of(manifest: Json) -> str:
    version, plural = manifest["apiVersion"], manifest["kind"].lower()
    if plural.endswith("y"):
        plural = plural[:-1] + "ies"
    else:
        plural += "es" if plural.endswith("s") else "s"
    namespace = manifest["metadata"].get("namespace")
    scope = f"namespaces/{namespace}/" if namespace else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}/{scope}{plural}"


def card_entry(node: str, index: int, memory_mib: int = 16384, **fields: object) -> Json:
    """Return one card as HAMi's NVIDIA plugin registers it."""
    entry: Json = {
        "id": f"GPU-{node}-{index}",
        "index": index,
        "count": 10,
        "devmem": memory_mib,
        "devcore": 100,
    }
    return entry | {"type": "NVIDIA A10", "mode": "hami-core", "health": True} | fields


def node_manifest(name: str, cards: Sequence[Json], allocatable: Mapping[str, str] | None = None) -> Json:
    resources = {"cpu": "64", "memory": "512Gi", "ephemeral-storage": "1Ti", "pods": "110"}
    if cards:
        resources[NVIDIA.count_resource] = str(sum(card["count"] for card in cards if card["health"]))
    resources |= allocatable or {}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {SIMULATED: "true", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"},
            "annotations": {NVIDIA.register_key: to_json(cards)} if cards else {},
        },
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def pod_manifest(name: str, limits: Mapping[str, object], namespace: str = "default") -> Json:
    container = {
        "name": "main",
        "image": "app",
        "resources": {"limits": {k: str(v) for k, v in limits.items()}},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"schedulerName": "allot", "containers": [container]},
    }


def queue_manifest(name: str, gpu: Mapping[str, int], **spec: object) -> Json:
    spec["resources"] = {"gpu": gpu}
    return {"apiVersion": AllotQueue.api, "kind": "Queue", "metadata": {"name": name}, "spec": spec}
