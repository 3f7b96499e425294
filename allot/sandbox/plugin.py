"""A stand-in for the device plugins. It parses the hand-over by itself, so that it can find Allot wrong."""

import json
from collections.abc import Iterable

from runtime.kube import ApiError, Kube, node_path, pod_path
from scheduler.rate_limit import RateLimit
from schemas import keys
from schemas.fact import Json, annotations_of

PLUGIN_SECONDS = "allot.io/simulated-plugin-seconds"  # On a node: its plugin's time for each pod of a burst.


class AllocationError(Exception):
    pass


class Throttle:
    """The rate limit of the plugins' API clients, which is what makes the real one slow.

    It may make five requests a second and ten at once, and needs about ten for a pod. So a rested plugin
    serves one pod at once, and from then on one every two seconds.
    """

    def __init__(self) -> None:
        self._limits: dict[tuple[str, float], RateLimit] = {}

    def delay(self, node: Json, now: float) -> float:
        """Spend one pod's requests, and return how long they take."""
        seconds = float(annotations_of(node).get(PLUGIN_SECONDS, 0))
        if seconds <= 0:
            return 0
        name = node["metadata"]["name"]
        limit = self._limits.setdefault((name, seconds), RateLimit(1 / seconds, at_once=1))
        return limit.take(now) - now


def consume(text: str, count: int) -> tuple[int, list[list[str]], str]:
    """Take the first entry that is left. Return its position, its cards' fields, and the rewritten value."""
    entries = text.split(";")
    position = next((i for i, entry in enumerate(entries) if "," in entry), None)
    if position is None:
        raise AllocationError("no device request is left on the pod")
    cards = [segment.split(",") for segment in entries[position].split(":") if "," in segment]
    if len(cards) != count or any(len(fields) < 4 for fields in cards):
        raise AllocationError(f"the kubelet asked for {count} devices, but the entry is {entries[position]}")
    entries[position] = ""
    return position, cards, "".join(f"{entry};" for entry in entries)


async def allocate(kube: Kube, node: str, key: str, count: int) -> tuple[Json, int, list[list[str]]]:
    """Answer one Allocate call, which names no pod. Return the pod served, a position in it and the cards."""
    pod = await _pending_pod(kube, node)
    path = pod_path(pod["metadata"]["namespace"], pod["metadata"]["name"])
    try:
        position, cards, rest = consume(annotations_of(pod).get(key, ""), count)
    except AllocationError:
        await _finish(kube, node, pod, "failed")
        raise
    await kube.patch(path, {"metadata": {"annotations": {key: rest}}})
    if "," not in rest:
        await _finish(kube, node, pod, "success")
    return pod, position, cards


async def acknowledge(kube: Kube, node: str, pod: Json, served_key: str, lock_key: str) -> None:
    """Finish for a plugin that does without HAMi's lock: flag the pod, and free the vendor's own lock."""
    if served_key:
        if annotations_of(pod).get(served_key) != "false":
            raise AllocationError(f'no pod with {served_key}: "false" found on the node')
        path = pod_path(pod["metadata"]["namespace"], pod["metadata"]["name"])
        await kube.patch(path, {"metadata": {"annotations": {served_key: "true"}}})
    if lock_key:
        await kube.patch(node_path(node), {"metadata": {"annotations": {lock_key: None}}})


def create_instances(pod: Json, others: Iterable[Json], position: int, cards: list[str]) -> None:
    """Fail as a driver would, unless each of a container's MIG instances has free slices to go on."""
    own = _instances(pod)
    if [each["gpuUUID"] for each in own if each["containerIndex"] == position] != cards:
        raise AllocationError(f"container {position} has no MIG placement for each of its cards")
    slices = [
        (each["gpuUUID"], each["placement"]["start"] + offset)
        for each in (*own, *(each for other in others for each in _instances(other)))
        for offset in range(each["placement"]["size"])
    ]
    if len(set(slices)) < len(slices):
        raise AllocationError("two MIG instances overlap")


def _instances(pod: Json) -> list[Json]:
    return list(json.loads(annotations_of(pod).get("hami.io/vgpu-mig-allocations") or "[]"))


async def _pending_pod(kube: Kube, node: str) -> Json:
    holder = annotations_of(await kube.get(node_path(node))).get(keys.NODE_LOCK, "").split(",")[1:]
    if holder:
        # As in the real plugin, nothing about the lock's pod is checked.
        if len(holder) == 2 and (pod := await kube.find(pod_path(*holder))):
            return pod
        raise AllocationError(f"the lock names {'/'.join(holder)}, which does not exist")
    for candidate in (await kube.get("/api/v1/pods", fieldSelector=f"spec.nodeName={node}"))["items"]:
        notes = annotations_of(candidate)
        handed_over = notes.get(keys.BIND_PHASE) in ("allocating", "success") and keys.BIND_TIME in notes
        if (
            candidate["status"]["phase"] == "Pending"
            and handed_over
            and notes.get(keys.ASSIGNED_NODE) == node
        ):
            return dict(candidate)
    raise AllocationError("no binding pod found on the node")


async def _finish(kube: Kube, node: str, pod: Json, phase: str) -> None:
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    await kube.patch(pod_path(namespace, name), {"metadata": {"annotations": {keys.BIND_PHASE: phase}}})
    for _ in range(5):
        current = await kube.get(node_path(node))
        lock = annotations_of(current).get(keys.NODE_LOCK)
        if lock is None or ("," in lock and not lock.endswith(f",{namespace},{name}")):
            return
        release = {
            "resourceVersion": current["metadata"]["resourceVersion"],
            "annotations": {keys.NODE_LOCK: None},
        }
        try:
            await kube.patch(node_path(node), {"metadata": release})
            return
        except ApiError as error:
            if error.status != 409:
                raise
