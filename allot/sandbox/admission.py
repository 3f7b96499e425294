"""What a simulated node checks before it runs a pod: its resources, and the hand-over of its cards."""

import asyncio
from collections.abc import Iterable

from allot.sandbox.plugin import AllocationError, allocate
from runtime.kube import Kube
from schemas.fact import Json, annotations_of
from schemas.node import read_node
from schemas.pod import read_container
from schemas.resources import containers_of, pod_requests, total
from schemas.vendors import Vendors
from schemas.vendors.vendor import Vendor, whole_number

ALLOCATE_SECONDS = "allot.io/simulated-allocate-seconds"  # On a node: how long its plugin takes for a call.


class RejectionError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


async def admit(kube: Kube, vendors: Vendors, node: Json, pod: Json, others: Iterable[Json]) -> None:
    """Raise RejectionError unless the pod may run beside the others."""
    fact = read_node(node, annotations_of(node))
    asked = pod_requests(pod["spec"], {}) | {"pods": 1}
    used = total(asked, *(pod_requests(other["spec"], other["status"]) | {"pods": 1} for other in others))
    for name in asked:
        # An extended resource that the node does not list is not checked.
        if (name in fact.allocatable or "/" not in name) and used[name] > fact.allocatable.get(name, 0):
            raise RejectionError(f"OutOf{name}", f"Node didn't have enough resource: {name}")
    for position, (role, raw) in enumerate(containers_of(pod["spec"])):
        for vendor in vendors:
            count = whole_number(read_container(role, raw), vendor.count_resource)
            if count and vendor.locks and (cards := {card.id for card in vendor.cards(fact)}):
                await asyncio.sleep(float(annotations_of(node).get(ALLOCATE_SECONDS, 0)))
                try:
                    await _hand_over(kube, vendor, pod, position, count, cards)
                except AllocationError as error:
                    raise RejectionError("UnexpectedAdmissionError", f"Allocate failed: {error}") from None


async def _hand_over(
    kube: Kube, vendor: Vendor, pod: Json, position: int, count: int, known: set[str]
) -> None:
    served, served_position, cards = await allocate(
        kube, pod["spec"]["nodeName"], vendor.to_allocate_key, count
    )
    # A real node cannot tell, and would run the container with the wrong cards and limits.
    if served["metadata"]["uid"] != pod["metadata"]["uid"]:
        raise AllocationError(f"it got the cards of {served['metadata']['name']}")
    if served_position != position:
        raise AllocationError(f"container {position} got the cards of container {served_position}")
    if unknown := {fields[0] for fields in cards} - known:
        raise AllocationError(f"the node has no card {min(unknown)}")
