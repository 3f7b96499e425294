"""DRA in a `World`: what the binders and the claim controller do to claims, and short ways to write them."""

from allot.sandbox.dra.drivers import CHANNEL_CLASS, FABRIC, HAMI, MIG_CLASS, NVIDIA, device_classes, dra_node
from allot.sandbox.dra.manifests import (
    allocated,
    claim_manifest,
    class_manifest,
    device,
    request,
    result,
    slice_manifest,
    with_claims,
)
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


def of_priority(name, priority, *requests, **fields):
    return a_claiming_pod(name, *requests, pod=a_cpu_pod(name, spec={"priority": priority}, **fields))


def by_limit(name, priority, **fields):
    """It asks for an extended resource, and so does not name its claim until it is marked."""
    containers = [{"name": "app0", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]
    return merged(
        a_cpu_pod(name, spec={"priority": priority}, **fields), {"spec": {"containers": containers}}
    )


def a_share(memory, cores=10, **fields):
    return request(HAMI, capacity={"memory": memory, "cores": cores}, **fields)


def a_mixed_cluster():
    """Return a node of each kind, and a pod or a claim for each way to use devices."""
    nodes = {"whole": ("nvidia", 3), "mig": ("mig", 1), "hami": ("hami", 1), "fabric": ("fabric", 1)}
    nodes["domain"] = ("compute-domain", 1)
    links = "links.example.com"
    on_whole = {"spec": {"nodeSelector": {"kubernetes.io/hostname": "whole"}}}
    limits = {"spec": {"containers": [{"name": "app0", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]}}
    return [
        *CLASSES,
        *(each for name, (kind, cards) in nodes.items() for each in a_dra_node(name, cards, kind)),
        class_manifest(links, f"device.driver == '{links}'"),
        slice_manifest(links, "rack", [device("link-0"), device("link-1")], allNodes=True),
        allocated(claim_manifest("kept", request(NVIDIA)), "whole", result(NVIDIA, "whole", "gpu-0")),
        claim_manifest(
            "shared", request(NVIDIA, "device.attributes['gpu.nvidia.com'].uuid == 'GPU-whole-1'")
        ),
        *(with_claims(a_cpu_pod(name, spec={"priority": 1}), "shared") for name in ("one", "two")),
        merged(a_cpu_pod("plain", **on_whole), limits),
        *a_claiming_pod(
            "partition", request(MIG_CLASS, "device.attributes['gpu.nvidia.com'].profile == '1g.10gb'")
        ),
        *a_claiming_pod("share", a_share("4Gi")),
        *a_claiming_pod("both", request(CHANNEL_CLASS), pod=a_pod("both", 4000, spec={"priority": 1})),
        *a_claiming_pod("linked", request(links)),
        *a_claiming_pod("attaching", request(FABRIC)),
    ]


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
            marking = write.marking(order.ticket)
            world.publish(CLAIM, merged(claim_of(world, write.name), {"metadata": marking}))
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
        if not _keep_others(world, raw, {ticket.uid for ticket in order.pods}):
            unmarked = merged(raw, {"metadata": {"annotations": {keys.MARK: None}}, "status": None})
            world.publish(CLAIM, merged(unmarked, _unprotected(raw)))
        if order.deletes:
            world.remove(raw["metadata"]["name"], CLAIM)


def free_claims(world):
    """Run the claim controller: drop pods that are gone, with the last the devices, then the finalizer."""
    present = {each["metadata"]["uid"] for (kind, _), each in world.objects.items() if kind == "pod"}
    freed = {}
    for raw in [each for (kind, _), each in world.objects.items() if kind == CLAIM]:
        if (gone := set(read_resource_claim(raw).pods) - present) and not _keep_others(world, raw, gone):
            world.publish(CLAIM, merged(raw, {"status": None}))
            freed[raw["metadata"]["name"]] = claim_of(world, raw["metadata"]["name"])
    world.settle()
    for name, raw in freed.items():
        if world.objects.get((CLAIM, name)) == raw:  # Or its write would conflict.
            world.publish(CLAIM, merged(raw, _unprotected(raw)))
    return world.settle()


def _keep_others(world, raw, uids):
    """Return False, and write nothing, if the claim has no other pods than these."""
    staying = [each for each in raw.get("status", {}).get("reservedFor", ()) if each["uid"] not in uids]
    if staying:
        world.publish(CLAIM, merged(raw, {"status": {"reservedFor": staying}}))
    return bool(staying)


def _unprotected(raw):
    others = [each for each in raw["metadata"].get("finalizers", ()) if each != FINALIZER]
    return {"metadata": {"finalizers": others}}
