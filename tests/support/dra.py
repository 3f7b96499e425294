"""DRA in a `World`: what the binders and the claim controller do to claims, and short ways to write them."""

from allot.sandbox.dra.drivers import HAMI, NVIDIA, device_classes, dra_node
from allot.sandbox.dra.manifests import claim_manifest, request, with_claims
from schemas import keys
from schemas.dra.claims import FINALIZER, read_resource_claim
from schemas.dra.writes import consumer
from tests.support.builders import a_pod, merged

CLAIM = "resourceclaim"
CLASSES = device_classes()


def a_dra_node(name="n", cards=1, kind="nvidia"):
    """Return the node and its slices."""
    return dra_node(kind, name, cards)


def a_claiming_pod(name, *requests, pod=None, **devices):
    """Return a claim of the pod's name, as if made from a template, and the pod."""
    pod = with_claims(pod or a_cpu_pod(name), templates=["gpu"])
    statuses = [{"name": "gpu", "resourceClaimName": name}]
    pod = merged(pod, {"metadata": {"uid": f"uid-{name}"}, "status": {"resourceClaimStatuses": statuses}})
    claim = claim_manifest(name, *(requests or [request(NVIDIA)]), **devices)
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": f"uid-{name}", "controller": True}
    claim["metadata"] |= {"ownerReferences": [owner], "namespace": pod["metadata"]["namespace"]}
    return [claim, pod]


def a_cpu_pod(name, **fields):
    pod = a_pod(name, **fields)
    pod["spec"]["containers"] = [{"name": "app0", "resources": {}}]
    return pod


def a_share(memory, cores=10, **fields):
    return request(HAMI, capacity={"memory": memory, "cores": cores}, **fields)


def claim_of(world, name):
    return world.objects[CLAIM, name]


def results_of(world, name):
    allocation = claim_of(world, name).get("status", {}).get("allocation")
    return allocation["devices"]["results"] if allocation else []


def devices_of(world, name):
    return [result["device"] for result in results_of(world, name)]


def allocate(world, order):
    """Return False if a claim is not as the order expects."""
    for write in order.claims:
        if not write.uid and (CLAIM, write.name) not in world.objects:
            world.publish(CLAIM, merged(write.manifest(order.ticket), {"metadata": {"uid": write.name}}))
        elif write.status and claim_of(world, write.name)["metadata"]["resourceVersion"] == write.version:
            world.publish(CLAIM, merged(claim_of(world, write.name), {"metadata": write.marking()}))
        raw = claim_of(world, write.name)
        claim, status = read_resource_claim(raw), raw.get("status", {})
        if not (claim.allocation or (claim.mark and claim.mark.order == write.order)):
            return False
        if order.ticket.uid not in claim.pods:
            users = [*status.get("reservedFor", ()), consumer(order.ticket)]
            status = status | {"allocation": status.get("allocation") or write.status, "reservedFor": users}
            world.publish(CLAIM, raw | {"status": status})
    return True


def release(world, order):
    raw = claim_of(world, order.claim.partition("/")[2])
    if raw["metadata"]["resourceVersion"] == order.version:
        _leave(world, raw, {ticket.uid for ticket in order.pods})
        if order.deletes:
            world.remove(raw["metadata"]["name"], CLAIM)


def free_claims(world):
    """Run the claim controller: drop the pods that are gone, and with the last the devices."""
    present = {each["metadata"]["uid"] for (kind, _), each in world.objects.items() if kind == "pod"}
    for raw in [each for (kind, _), each in world.objects.items() if kind == CLAIM]:
        if gone := set(read_resource_claim(raw).pods) - present:
            _leave(world, raw, gone)
    return world.settle()


def _leave(world, raw, uids):
    staying = [each for each in raw.get("status", {}).get("reservedFor", ()) if each["uid"] not in uids]
    if staying:
        world.publish(CLAIM, merged(raw, {"status": {"reservedFor": staying}}))
    else:
        others = [each for each in raw["metadata"].get("finalizers", ()) if each != FINALIZER]
        metadata = {"finalizers": others, "annotations": {keys.MARK: None}}
        world.publish(CLAIM, merged(raw, {"metadata": metadata, "status": None}))
