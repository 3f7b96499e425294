"""Pods with claims that come and go on nodes of their own, and the fault of a claim's write that stalls."""

import asyncio
import json
from contextlib import suppress

from allot.sandbox.dra.attach import ATTACH_SECONDS
from allot.sandbox.dra.drivers import NODE_KINDS, NVIDIA, device_classes, dra_node
from allot.sandbox.dra.manifests import (
    CLAIMS,
    claim_manifest,
    class_manifest,
    device,
    request,
    slice_manifest,
    template_of,
    with_claims,
)
from allot.sandbox.dra.prepare import claim_names
from allot.sandbox.dra.usage import Inventory, results_of
from allot.sandbox.kubelet import STOP_SECONDS
from allot.sandbox.manifests import collection_of
from runtime.kube import ApiError, pod_path
from runtime.service import wait_for_event
from schemas.dra.claims import claim_url
from tests.chaos.checker import GROUP, MINIMUM
from tests.chaos.controllers import until_bound
from tests.chaos.devices import DRA, ONE_CLAIM_FOR_ALL, WANTS
from tests.chaos.workload import Workload, end_job
from tests.support.builders import a_node, a_pod, merged
from tests.support.proxy import failure

STAMPED_CLAIM = claim_url("default/stamped")

_EXTENDED, _STAGE = "example.com/gpu", WANTS["stage"].device_class
_WITH_DRIVERS = {
    "metadata": {"labels": {DRA: "yes"}},
    "spec": {"taints": [{"key": DRA, "effect": "NoSchedule"}]},
}
_FOR_LIMITS = "resource.kubernetes.io/extended-resource-claim"
_PATIENCE_SECONDS = 60  # Other faults may hold these pods up.


def _nodes_and_slices():
    manifests = [each for kind in NODE_KINDS for each in dra_node(kind, kind, 1 if kind == "mig" else 2)]
    for name in ("stage-void", "stage-epoch"):
        manifests += [a_node(name, 0), slice_manifest(_STAGE, name, [device("gpu-0", {"type": "gpu"})])]
    return [merged(each, _WITH_DRIVERS) if each["kind"] == "Node" else each for each in manifests]


def inventory():
    return Inventory(each for each in _nodes_and_slices() if each["kind"] == "ResourceSlice")


def _claim(name, wanted):
    want = WANTS[wanted]
    selectors = [f"device.attributes['{NVIDIA}'].profile == '{want.profile}'"] if want.profile else []
    claim = claim_manifest(
        name, request(want.device_class, *selectors, count=want.count, capacity=want.capacity)
    )
    claim["metadata"]["annotations"][ATTACH_SECONDS] = "0.5"
    return claim


def _pod(name, wanted, notes=None, **spec):
    asks = {"extended": {"limits": {_EXTENDED: 1}}, "channel": {"mib": 8192, "cores": 45}}.get(wanted, {})
    spec = {"nodeSelector": {DRA: "yes"}, "tolerations": [{"key": DRA, "operator": "Exists"}], **spec}
    return a_pod(name, annotations={DRA: wanted, **(notes or {})}, spec=spec, **asks)


class Claimants(Workload):
    most_jobs = 14

    async def prepare(self):
        whole_cards = next(each for each in device_classes() if each["metadata"]["name"] == NVIDIA)
        extended = {"metadata": {"name": "extended"}, "spec": {"extendedResourceName": _EXTENDED}}
        classes = [*device_classes(), merged(whole_cards, extended)]
        classes.append(class_manifest(_STAGE, f"device.driver == '{_STAGE}'"))
        templates = [template_of(_claim(wanted, wanted)) for wanted in WANTS]
        for manifest in (*_nodes_and_slices(), *classes, *templates, _claim("stamped", "card")):
            await self._kube.post(collection_of(manifest), manifest)

    async def collect_garbage(self):
        """Only the garbage collector frees the claim of an extended resource, and the rig runs none."""
        while True:
            orphans = []
            for meta in (claim["metadata"] for claim in (await self._kube.get(CLAIMS))["items"]):
                if _FOR_LIMITS in meta.get("annotations", {}) and "deletionTimestamp" not in meta:
                    (owner,) = meta["ownerReferences"]
                    if not await self._kube.find(pod_path("default", owner["name"])):
                        orphans.append(meta["name"])
            # The claim controller looks only once, so its cache must have lost the pod by then.
            await asyncio.sleep(1)
            for name in orphans:
                await self._delete(name)

    async def sweep(self):
        """Delete the claims of pods that are gone. They stay until a rest has shown that none is leaked."""
        pods = (await self._kube.get("/api/v1/pods"))["items"]
        needed = {"stamped", *(name for pod in pods for name in claim_names(pod))}
        for claim in (await self._kube.get(CLAIMS))["items"]:
            if claim["metadata"]["name"] not in needed and not results_of(claim):
                await self._delete(claim["metadata"]["name"])

    async def _delete(self, claim):
        with suppress(ApiError):
            await self._kube.request("DELETE", claim_url(f"default/{claim}"))

    def _next_job(self):
        random, name = self._random, f"d{next(self._numbers)}"
        wanted = random.choice([each for each in WANTS if each != "stage"])
        notes, size = {STOP_SECONDS: str(random.choice((0, 0, 0.5, 2)))}, 1
        if wanted == ONE_CLAIM_FOR_ALL or (wanted != "channel" and random.random() < 0.2):
            size = 2
            notes |= {GROUP: name, MINIMUM: str(size)}
        spec = {"priorityClassName": "urgent"} if random.random() < 0.25 else {}
        pods = [_pod(f"{name}-{i}", wanted, notes, **spec) for i in range(size)]
        if wanted == "extended":
            return pods
        if wanted == ONE_CLAIM_FOR_ALL or (size == 1 and random.random() < 0.4):
            return [*(with_claims(pod, name) for pod in pods), _claim(name, wanted)]
        return [with_claims(pod, templates=[wanted]) for pod in pods]


async def stalled_write(rig, random, *, across_an_epoch):
    """The write that allocates a pod's claim is held back until a rival has the device, and then let go."""
    name = f"stalled-{random.getrandbits(32)}"
    on_stage = {"nodeSelector": {"kubernetes.io/hostname": f"stage-{'epoch' if across_an_epoch else 'void'}"}}
    first = with_claims(_pod(name, "stage", **on_stage), name)
    # It goes first, since another try of the first pod would change its claim, and so stop the write.
    rival = with_claims(
        _pod(f"{name}-rival", "stage", priorityClassName="urgent", **on_stage), f"{name}-rival"
    )
    held, reached = [], asyncio.Event()

    async def hold(call):
        if call.path != claim_url(f"default/{name}") + "/status" or not results_of(_as_object(call.body)):
            return None
        if held:
            return failure(403)  # So the order is given up.
        held.append(call)
        reached.set()
        return failure(504)

    async def create(pod):
        for manifest in (_claim(pod["metadata"]["name"], "stage"), pod):
            await rig.kube.post(collection_of(manifest), manifest)

    with rig.proxy.rule(hold):
        await create(first)
        await wait_for_event(reached, _PATIENCE_SECONDS)
        if across_an_epoch:
            await rig.redis.wipe()
        await create(rival)
        await until_bound(rig.kube, [rival], _PATIENCE_SECONDS)
        for call in held:
            await call.forward()
        for pod in (first, rival):
            await end_job(rig.kube, [pod])


def _as_object(body):
    """Read the body of an update or a merge patch. A field that it clears counts as absent."""
    return merged({}, json.loads(body or "{}"))
