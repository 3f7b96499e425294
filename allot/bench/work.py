"""The nodes and pods that benchmarks place."""

from collections.abc import Iterable, Iterator
from itertools import count

from allot.sandbox.dra.drivers import NVIDIA, device_classes, dra_node
from allot.sandbox.dra.manifests import claim_manifest, request, with_claims
from allot.sandbox.manifests import card_entry, node_manifest, pod_manifest, queue_manifest
from schemas import keys
from schemas.fact import Fact, Json
from schemas.kinds import KINDS
from schemas.policy import Policy
from schemas.queues.dialects import AllotQueue
from schemas.seat import Grant, Mark, assigned_condition
from schemas.vendors import vendors_of

SHAPES = 20
PLAIN_RESOURCE = "example.com/widget"

_DEFAULT_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute"}
    for state in ("not-ready", "unreachable")
]
_versions = count(1)


def plain_nodes(nodes: int) -> list[Json]:
    return [node_manifest(f"n{i}", [], {PLAIN_RESOURCE: "8"}) for i in range(nodes)]


def plain_pods(pods: int) -> list[Json]:
    return [
        pod_manifest(f"p{i}", {PLAIN_RESOURCE: 1, "cpu": f"{100 * (1 + i % SHAPES)}m", "memory": "1Gi"})
        for i in range(pods)
    ]


def dra_nodes(nodes: int) -> list[Json]:
    """Return the classes, and nodes with the slices of eight whole cards."""
    return [*device_classes(), *(each for i in range(nodes) for each in dra_node("nvidia", f"n{i}", 8))]


def claiming_pod(name: str, *selectors: str, millicores: int = 100) -> list[Json]:
    """Return a claim for one card, and its pod."""
    pod = pod_manifest(name, {"cpu": f"{millicores}m", "memory": "1Gi"})
    return [claim_manifest(name, request(NVIDIA, *selectors)), with_claims(pod, name)]


def gpu_nodes(nodes: int) -> list[Json]:
    return [node_manifest(f"n{i}", [card_entry(f"n{i}", card) for card in range(8)]) for i in range(nodes)]


def gpu_pod(name: str, memory_mib: int, cores: int) -> Json:
    card = {"nvidia.com/gpu": 1, "nvidia.com/gpumem": memory_mib, "nvidia.com/gpucores": cores}
    return pod_manifest(name, {**card, "cpu": "1", "memory": "4Gi"})


def gpu_pods(pods: int, prefix: str = "p") -> list[Json]:
    """Ask for an eighth to three quarters of a card."""
    sizes = [(2048 + 512 * shape, 10 + 2 * shape) for shape in range(SHAPES)]
    return [gpu_pod(f"{prefix}{i}", *sizes[i % SHAPES]) for i in range(pods)]


def place(pod: Json, node: str, card: int, mib: int, cores: int) -> None:
    """Make a pod look as a binder leaves it, so that no run starts by recording every assignment."""
    uid, name = f"{next(_versions):036}", f"GPU-{node}-{card}"
    grant = Grant(container=0, vendor="NVIDIA", card=name, memory_mib=mib, cores=cores)
    assignment = {"hami.io/vgpu-devices-allocated": f"{name},NVIDIA,{mib},{cores}:;"}
    pod["metadata"] |= {"uid": uid, "annotations": assignment}
    pod["spec"]["nodeName"] = node
    pod["status"] = {"conditions": [assigned_condition(Mark(order="1", uid=uid, node=node, grants=(grant,)))]}


def running_pods(nodes: int, each: int) -> Iterator[Json]:
    """Give every node quarter-card pods of 2,000 Deployments, filling card after card."""
    for node in range(nodes):
        for i in range(each):
            pod = gpu_pod(f"r{node}-{i}", 4096, 25)
            place(pod, f"n{node}", i // 4, 4096, 25)
            app = f"app-{(node * each + i) % 2000}"
            owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": f"{app:0>36}"}
            pod["metadata"]["labels"] = {"app": app, "pod-template-hash": "7d4b9c6f58"}
            pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
            pod["spec"]["tolerations"] = _DEFAULT_TOLERATIONS
            yield pod


def own_queue(name: str, *, parent: str = "", **cards: int) -> Json:
    return queue_manifest(name, cards, parent=parent)


def in_queue(pod: Json, queue: str) -> Json:
    pod["metadata"]["labels"] = (pod["metadata"].get("labels") or {}) | {keys.QUEUE: queue}
    return pod


def whole_cards(nodes: int, queue: str) -> Iterator[Json]:
    """Fill every card with a job of its own."""
    for node in range(nodes):
        for card in range(8):
            pod = gpu_pod(f"job{node}-{card}", 16384, 100)
            place(pod, f"n{node}", card, 16384, 100)
            yield in_queue(pod, queue)


def as_facts(manifests: Iterable[Json], policy: Policy) -> Iterator[Fact]:
    """Read manifests as the watcher would if the API server had just created them."""
    kinds, wanted = {kind.name: kind for kind in KINDS}, vendors_of(policy).annotation_keys
    for manifest in manifests:
        version = next(_versions)
        metadata = {"uid": f"{version:036}", "resourceVersion": str(version), **manifest["metadata"]}
        kind = AllotQueue.kind() if manifest["kind"] == "Queue" else manifest["kind"].lower()
        if fact := kinds[kind].reduce(manifest | {"metadata": metadata}, wanted):
            yield fact
