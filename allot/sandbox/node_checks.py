"""What a simulated node checks before it runs a pod: its resources, and the hand-over of its cards."""

import asyncio
from collections.abc import Sequence

from allot.sandbox.plugin import AllocationError, acknowledge, allocate, consume, create_instances
from allot.sandbox.vendor_plugins import PLUGINS, Plugin, limit_of
from runtime.kube import Kube
from schemas import keys
from schemas.errors import InputError
from schemas.fact import Json, annotations_of
from schemas.node import read_node
from schemas.pod import Container, read_container
from schemas.resources import containers_of, pod_requests, total
from schemas.vendors import Vendors
from schemas.vendors.cards import Card
from schemas.vendors.mig import MIG
from schemas.vendors.vendor import Vendor, whole_number

# The annotation that each plugin uses up, as its source spells it. Others are taken to do as HAMi says.
_TO_ALLOCATE = {
    "AMD": "hami.io/amd-devices-to-allocate",
    "DCU": "hami.io/dcu-devices-to-allocate",
    "HCU": "hami.io/hcu-devices-to-allocate",
    "NVIDIA": "hami.io/vgpu-devices-to-allocate",
}

ALLOCATE_SECONDS = "allot.io/simulated-allocate-seconds"  # On a node: how long its plugin takes for a call.
REJECTION = "allot.io/simulated-rejection"  # On a node: the reason with which its kubelet fails every pod.


class RejectionError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


async def admit(kube: Kube, vendors: Vendors, node: Json, pod: Json, others: Sequence[Json]) -> None:
    """Raise RejectionError unless the pod may run beside the others."""
    if reason := annotations_of(node).get(REJECTION):
        raise RejectionError(reason, f"Pod was rejected: the node has the annotation {REJECTION}")
    fact = read_node(node, annotations_of(node))
    asked = pod_requests(pod["spec"], {}) | {"pods": 1}
    used = total(asked, *(pod_requests(other["spec"], other["status"]) | {"pods": 1} for other in others))
    for name in asked:
        # An extended resource that the node does not list is not checked.
        if (name in fact.allocatable or "/" not in name) and used[name] > fact.allocatable.get(name, 0):
            raise RejectionError(f"OutOf{name}", f"Node didn't have enough resource: {name}")
    containers = [read_container(role, raw) for role, raw in containers_of(pod["spec"])]
    for vendor in vendors.asked_by(*containers):
        try:
            # The kubelet picks from a pool by itself.
            cards = {card.id: card for card in vendor.cards(fact) if not card.anonymous}
            if cards and vendor.name in PLUGINS:
                asking = {container.name for container in containers if vendor.wants_cards(container)}
                await _call(kube, PLUGINS[vendor.name], node, pod, asking, cards)
            elif cards:
                await _serve(kube, vendor, node, pod, others, _counts(vendor, containers), cards)
        except (AllocationError, InputError) as error:
            raise RejectionError("UnexpectedAdmissionError", f"Allocate failed: {error}") from None


async def _call(
    kube: Kube, plugin: Plugin, node: Json, pod: Json, asking: set[str], known: dict[str, Card]
) -> None:
    """Call the plugin as a kubelet does. A real node would run a container that got too few cards."""
    names = known.keys() | {str(card.index) for card in known.values()}
    for _, container in containers_of(pod["spec"]):
        cards: list[str] = []
        for resource in plugin.resources:
            if amount := limit_of(container, resource):
                await asyncio.sleep(float(annotations_of(node).get(ALLOCATE_SECONDS, 0)))
                served, cards = await plugin.allocate(kube, node["metadata"]["name"], resource, amount)
                if served["metadata"]["uid"] != pod["metadata"]["uid"]:
                    raise AllocationError(f"it got the cards of {served['metadata']['name']}")
        if unknown := set(cards) - names:
            raise AllocationError(f"the node has no card {min(unknown)}")
        due = limit_of(container, plugin.count_resource) or 1
        if container["name"] in asking and len(cards) != due:
            raise AllocationError(f"container {container['name']} got {len(cards)} of its {due} cards")


def _counts(vendor: Vendor, containers: Sequence[Container]) -> dict[int, int]:
    """Return, by position, how many cards each container that has any is due."""
    counts = {}
    for position, container in enumerate(containers):
        if vendor.wants_cards(container):
            count = whole_number(container, vendor.count_resource)
            share = None if count and vendor.to_allocate_key else vendor.share(container, {})
            counts[position] = share.count if share else count or 0
    return counts


async def _serve(
    kube: Kube,
    vendor: Vendor,
    node: Json,
    pod: Json,
    others: Sequence[Json],
    counts: dict[int, int],
    known: dict[str, Card],
) -> None:
    name, through_lock = node["metadata"]["name"], vendor.locks and vendor.lock_key == keys.NODE_LOCK
    key = _TO_ALLOCATE.get(vendor.name, vendor.to_allocate_key)
    rest = annotations_of(pod).get(key or vendor.allocated_key, "")
    for position, count in counts.items():
        await asyncio.sleep(float(annotations_of(node).get(ALLOCATE_SECONDS, 0)))
        if through_lock:
            served, served_position, cards = await allocate(kube, name, key, count)
        else:
            served, (served_position, cards, rest) = pod, consume(rest, count)
        # A real node cannot tell, and would run the container with the wrong cards and limits.
        if served["metadata"]["uid"] != pod["metadata"]["uid"]:
            raise AllocationError(f"it got the cards of {served['metadata']['name']}")
        if served_position != position:
            raise AllocationError(f"container {position} got the cards of container {served_position}")
        if unknown := {fields[0] for fields in cards} - known.keys():
            raise AllocationError(f"the node has no card {min(unknown)}")
        if sliced := [fields[0] for fields in cards if known[fields[0]].mode == MIG]:
            create_instances(pod, others, position, sliced)
    if counts and not through_lock:
        await acknowledge(kube, name, pod, vendor.served_key, vendor.lock_key if vendor.locks else "")
