"""Admission policies that deny Allot's writes to a pod, and kubelets that reject every pod."""

import asyncio
import time

from allot.sandbox.kubelet import STOP_SECONDS
from allot.sandbox.node_checks import REJECTION
from runtime.kube import node_path, pod_path
from schemas import keys
from tests.chaos.gains import STAGED_REJECTION
from tests.support.admission import denying_by_name
from tests.support.builders import a_pod
from tests.support.cluster import collection_of

_PODS = "/api/v1/namespaces/default/pods"
_DENIALS = ("no-update", "no-status", "no-binding", "no-update-no-binding", "no-status-no-binding")
_FROZEN = ("no-update-no-status", "no-update-no-status-no-binding")
_REPLACEMENTS = 12
_PORT_USERS = 9  # One for each node, and their replacements.


async def denying_policies(rig, random):
    """High pods arrive that can never be bound. Those that take no write stay until the next such fault."""
    await _install_policies(rig.kube)
    await _delete_labelled(rig.kube, "denied=frozen")
    # These want a host port that low pods have on every node, so each try of the high one needs a victim.
    on_port = {
        "cpu": "1m",
        "ports": [{"containerPort": 80, "hostPort": 8080}],
        "labels": {"denied": "passing"},
    }
    number, urgent = random.getrandbits(32), {"priorityClassName": "urgent"}
    for i in range(_PORT_USERS):
        await rig.kube.post(_PODS, a_pod(f"port-{number}-{i}", annotations={STOP_SECONDS: "0.3"}, **on_port))
    for denials, label in ((_DENIALS, "passing"), (_FROZEN, "frozen")):
        name = f"{random.choice(denials)}-{number}"
        await rig.kube.post(_PODS, a_pod(name, 12288, cores=60, labels={"denied": label}, spec=urgent))
    await asyncio.sleep(0.5)
    await rig.kube.post(_PODS, a_pod(f"no-real-binding-{number}", spec=urgent, **on_port))
    await asyncio.sleep(random.uniform(3, 6))
    await _delete_labelled(rig.kube, "denied=passing")


async def _install_policies(kube):
    manifests = denying_by_name()
    if not await kube.find(f"{collection_of(manifests[0])}/{manifests[0]['metadata']['name']}"):
        for manifest in manifests:
            await kube.post(collection_of(manifest), manifest)
        await asyncio.sleep(3)  # An API server reads its policies every second, and Allot's may be down.


async def _delete_labelled(kube, selector):
    await kube.request("DELETE", _PODS, {"gracePeriodSeconds": 0}, query={"labelSelector": selector})


async def rejecting_kubelet(rig, random):
    """A controller replaces each pod that the node fails. Then the node is mended, and its note removed."""
    node = f"n{random.randrange(5)}"
    await rig.kube.patch(
        node_path(node), {"metadata": {"annotations": {REJECTION: "UnexpectedAdmissionError"}}}
    )
    on_node = {"nodeSelector": {"kubernetes.io/hostname": node}}
    for _ in range(_REPLACEMENTS):
        name = f"replaced-{random.getrandbits(32)}"
        await rig.kube.post(_PODS, a_pod(name, cpu="1m", labels={"replaced": "yes"}, spec=on_node))
        if not await _fails(rig.kube, name):
            break
    await rig.kube.patch(node_path(node), {"metadata": {"annotations": {REJECTION: None}}})
    await _delete_labelled(rig.kube, "replaced=yes")
    for pod in (await rig.kube.get("/api/v1/pods", fieldSelector="status.phase=Failed"))["items"]:
        if STAGED_REJECTION in pod["status"].get("message", ""):
            meta = pod["metadata"]
            path = f"/api/v1/namespaces/{meta['namespace']}/pods"
            await rig.kube.request("DELETE", path, query={"fieldSelector": f"metadata.name={meta['name']}"})
    await rig.kube.patch(node_path(node), {"metadata": {"annotations": {keys.REJECTIONS: None}}})


async def _fails(kube, name):
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline:
        if (await kube.get(pod_path("default", name)))["status"]["phase"] == "Failed":
            return True
        await asyncio.sleep(0.05)
    return False
