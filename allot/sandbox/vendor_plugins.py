"""Stand-ins for the device plugins that have a protocol of their own, and whose source is public.

Each follows that source. They spell out every key and use nothing of `schemas.vendors`, so that a wrong
definition there fails a pod here.
"""

import json
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from allot.sandbox.plugin import AllocationError
from runtime.kube import Kube, node_path, pod_path
from schemas.fact import Json, annotations_of
from schemas.quantity import parse_quantity


class Served(NamedTuple):
    """What one Allocate call came to. The call names no pod, so the plugin has to find one."""

    pod: Json
    cards: list[str]  # Ids, or indices where the plugin goes by those.


class Plugin(NamedTuple):
    resources: tuple[str, ...]  # The kubelet calls the plugin once for each of these that a container has.
    allocate: Callable[[Kube, str, str, int], Awaitable[Served]]  # Given the node, a resource and its amount.
    count_resource: str = ""  # How a container says how many cards it expects. If empty: one.


def limit_of(container: Json, resource: str) -> int:
    limits = (container.get("resources") or {}).get("limits") or {}
    return int(parse_quantity(limits.get(resource, "0")))


async def _pods(kube: Kube, selector: str) -> list[Json]:
    return list((await kube.get("/api/v1/pods", fieldSelector=selector))["items"])


async def _annotate(kube: Kube, pod: Json, notes: dict[str, str]) -> None:
    path = pod_path(pod["metadata"]["namespace"], pod["metadata"]["name"])
    await kube.patch(path, {"metadata": {"annotations": notes}})


async def _unlock(kube: Kube, node: str, key: str) -> None:
    await kube.patch(node_path(node), {"metadata": {"annotations": {key: None}}})


def _shares(entry: str) -> list[list[str]]:
    return [share.split(",") for share in entry.split(":") if "," in share]


_BIREN_CARDS = "hami.io/Biren-devices-allocated"


async def _biren(kube: Kube, node: str, resource: str, amount: int) -> Served:
    """It uses up the annotation that other plugins leave whole, and never reports success."""
    holder = annotations_of(await kube.get(node_path(node))).get("hami.io/mutex.lock", "").split(",")[1:]
    if holder:
        pod = await kube.find(pod_path(*holder))
    else:
        handed_over = {"hami.io/bind-phase": "allocating", "hami.io/vgpu-node": node}.items()
        pending = await _pods(kube, f"spec.nodeName={node},status.phase=Pending")
        pod = next((each for each in pending if handed_over <= annotations_of(each).items()), None)
    if pod is None:
        raise AllocationError("no pod is being bound to the node")
    entries = [entry for entry in annotations_of(pod).get(_BIREN_CARDS, "").split(";") if _shares(entry)]
    if not entries or len(_shares(entries[0])) != amount:
        await _annotate(kube, pod, {"hami.io/bind-phase": "failed"})
        raise AllocationError(f"the next entry of {_BIREN_CARDS} does not have {amount} devices")
    await _annotate(kube, pod, {_BIREN_CARDS: ";" + "".join(f"{entry};" for entry in entries[1:])})
    if holder and len(entries) == 1:
        await _unlock(kube, node, "hami.io/mutex.lock")
    return Served(pod, [share[0] for share in _shares(entries[0])])


_MLU_PARTS = ("cambricon.com/mlu.smlu.vcore", "cambricon.com/mlu.smlu.vmemory")
_MLU_SERVED = "CAMBRICON_DSMLU_ASSIGHED"


def _smlu_containers(pod: Json) -> list[Json]:
    return [each for each in pod["spec"]["containers"] if any(limit_of(each, part) for part in _MLU_PARTS)]


async def _cambricon(kube: Kube, node: str, resource: str, amount: int) -> Served:
    """It takes two calls. The first makes an instance, which is soon destroyed unless a second records it."""
    pending = await _pods(kube, f"spec.nodeName={node},status.phase=Pending")
    waiting = [p for p in pending if _smlu_containers(p) and annotations_of(p).get(_MLU_SERVED) == "false"]
    if len(waiting) != 1:
        raise AllocationError(f'{len(waiting)} pending pods have {_MLU_SERVED}: "false", and one must')
    (pod,) = waiting
    container, *others = _smlu_containers(pod)
    if others:
        raise AllocationError("the pod has more than one sMLU container")
    profile = annotations_of(pod).get("CAMBRICON_DSMLU_PROFILE", "").split("_")
    if len(profile) != 3 or not all(map(str.isdigit, profile)):
        raise AllocationError("CAMBRICON_DSMLU_PROFILE is not <card>_<cores>_<memory>")
    is_second_call = resource == _MLU_PARTS[1] and limit_of(container, _MLU_PARTS[0])
    if not is_second_call:
        return Served(pod, [])
    await _annotate(kube, pod, {_MLU_SERVED: "true"})
    await _unlock(kube, node, "cambricon.com/dsmlu.lock")
    return Served(pod, profile[:1])


_GCU_INDEX, _GCU_TIME = "enflame.com/gcu-assigned-index", "enflame.com/gcu-assigned-time"


def _gcu_records(pod: Json) -> Json:
    return dict(json.loads(annotations_of(pod).get("assigned-containers", "{}")))


async def _enflame(kube: Kube, node: str, resource: str, amount: int) -> Served:
    """It knows no lock, and serves the pod that was assigned first among those that await this size."""
    pods = await _pods(kube, f"spec.nodeName={node}")
    pending = [
        pod for pod in pods if pod["status"]["phase"] == "Pending" and _GCU_TIME in annotations_of(pod)
    ]
    for pod in sorted(pending, key=lambda each: int(annotations_of(each)[_GCU_TIME])):
        records = _gcu_records(pod)
        unserved = {
            container["name"]: limit_of(container, resource)
            for container in pod["spec"]["containers"]
            if limit_of(container, resource) and not records.get(container["name"], {}).get("allocated")
        }
        name = next((name for name, slices in unserved.items() if slices == amount), None)
        if name is None:
            continue
        index = annotations_of(pod).get(_GCU_INDEX, "")
        if not {"profileName", "profileID"} <= records.get(name, {}).keys():
            raise AllocationError(f"assigned-containers has no profile for {name}")
        if amount > await _free_slices(kube, node, index, pods):
            raise AllocationError(f"card {index} has no room for an instance of {amount} slices")
        records[name] |= {"allocated": True, "instanceID": str(len(records) - len(unserved))}
        served = "true" if len(unserved) == 1 else "false"
        notes = {"assigned-containers": json.dumps(records), "enflame.com/gcu-assigned": served}
        await _annotate(kube, pod, notes)
        return Served(pod, [index])
    raise AllocationError(f"no pending pod has a container that awaits {amount} of {resource}")


async def _free_slices(kube: Kube, node: str, index: str, pods: list[Json]) -> int:
    """An instance lasts until its pod is deleted, in whatever phase that is."""
    cards = json.loads(annotations_of(await kube.get(node_path(node)))["enflame.com/gcu-drs-capacity"])
    slices = sum(int(card["capacity"]) for card in cards["devices"] if card["index"] == index)
    here = (pod for pod in pods if annotations_of(pod).get(_GCU_INDEX) == index)
    records = (record for pod in here for record in _gcu_records(pod).values())
    return slices - sum(int(record["request"]) for record in records if "instanceID" in record)


_VGPU_LEFT, _VGPU_TIME = "volcano.sh/devices-to-allocate", "volcano.sh/vgpu-time"
_NEVER = 2**64 - 1


async def _volcano(kube: Kube, node: str, resource: str, amount: int) -> Served:
    """Of the pods in any phase that have this many cards left to claim, it serves the oldest."""
    pods = await _pods(kube, "")
    candidates = [
        pod
        for pod in pods
        if annotations_of(pod).get("volcano.sh/vgpu-node") == node
        and len(_shares(annotations_of(pod).get(_VGPU_LEFT, "").replace(";", ":"))) == amount
    ]
    try:
        if not candidates:
            raise AllocationError(f"no pod of the node has {amount} cards left in {_VGPU_LEFT}")
        pod = min(candidates, key=lambda each: int(annotations_of(each).get(_VGPU_TIME, _NEVER)))
        entries = annotations_of(pod)[_VGPU_LEFT].split(";")
        position, shares = next((i, _shares(entry)) for i, entry in enumerate(entries) if _shares(entry))
        containers = pod["spec"]["containers"]
        # The real plugin would crash, or set up the limiter of another container.
        is_its_own = position < len(containers) and limit_of(containers[position], resource) == amount
        if not is_its_own or [share[1] for share in shares] != ["NVIDIA"] * amount:
            await _annotate(kube, pod, {"volcano.sh/bind-phase": "failed", _VGPU_TIME: str(_NEVER)})
            raise AllocationError(f"entry {position} is not {amount} NVIDIA cards for that container")
        cards = [_instances_card(share[0], pod, pods) for share in shares]
        entries[position] = ""
        served = {_VGPU_LEFT: ";".join(entries), "volcano.sh/bind-phase": "success", _VGPU_TIME: str(_NEVER)}
        await _annotate(kube, pod, served)
        return Served(pod, cards)
    finally:
        await _unlock(kube, node, "hamivgpu")


def _instances_card(device: str, pod: Json, pods: list[Json]) -> str:
    """For `<card>[<group>-<position>]` the real plugin cuts the card by that group, whatever runs on it."""
    card, _, instance = device.partition("[")
    running = (each for each in pods if each is not pod and each["status"]["phase"] == "Running")
    for other in running if instance else ():
        for share in _shares(annotations_of(other).get("volcano.sh/vgpu-ids-new", "").replace(";", ":")):
            their_card, _, theirs = share[0].partition("[")
            has_other_group = theirs.partition("-")[0] != instance.partition("-")[0]
            if their_card == card and (theirs == instance or has_other_group):
                raise AllocationError(f"{device} would take or destroy {share[0]}, which is in use")
    return card


# By the vendor's name.
PLUGINS = {
    "Biren": Plugin(("birentech.com/gpu",), _biren, "birentech.com/gpu"),
    "Enflame": Plugin(("enflame.com/drs-gcu",), _enflame),
    "MLU": Plugin(_MLU_PARTS, _cambricon, "cambricon.com/vmlu"),
    "Volcano": Plugin(("volcano.sh/vgpu-number",), _volcano, "volcano.sh/vgpu-number"),
}
