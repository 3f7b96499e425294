"""The faults of a controller that marks a gang late, and of preemptors that want protected pods' room."""

import asyncio
from contextlib import suppress

from allot.sandbox.podgroups import CRDS, install_crds, podgroup_crds
from runtime.kube import ApiError, pod_path
from schemas import keys
from tests.chaos.stated import MIN_RUNTIME, PREEMPTIBLE, WORKLOAD_MINIMUM, WORKLOAD_ROOM
from tests.support.builders import a_pod, merged
from tests.support.cluster import collection_of
from tests.support.gangs import a_controller, controllers_group, controllers_mark, owned

PROTECTIONS = ({PREEMPTIBLE: "false"}, {MIN_RUNTIME: "3s"})

_SIZE = 3
_PATIENCE_SECONDS = 8
_AT_ONCE = {"gracePeriodSeconds": 0}


def _on_port(name, port, nodes, spec=None, **fields):
    """No card is ever free in this cluster, so these pods compete for a host port."""
    among = {"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}
    required = {"nodeSelectorTerms": [{"matchExpressions": [among]}]}
    where = {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}
    ports = [{"containerPort": 80, "hostPort": port}]
    return a_pod(name, cpu="1m", ports=ports, spec=where | (spec or {}), **fields)


async def _create(kube, manifest):
    return await kube.post(collection_of(manifest), manifest)


async def _delete(kube, manifests):
    for manifest in manifests:
        with suppress(ApiError):  # A victim is gone already.
            await kube.request(
                "DELETE", f"{collection_of(manifest)}/{manifest['metadata']['name']}", _AT_ONCE
            )


async def protected_pods(rig, random):
    """Each of two urgent pods fits only where a protected one runs."""
    number, node = random.getrandbits(32), [f"n{random.randrange(5)}"]
    ports = dict(zip((8081, 8082), PROTECTIONS, strict=True))
    low = [_on_port(f"protected-{number}-{port}", port, node, annotations=ports[port]) for port in ports]
    urgent = [
        _on_port(f"wanting-{number}-{port}", port, node, {"priorityClassName": "urgent"}) for port in ports
    ]
    for pods, seconds in ((low, 1), (urgent, 4)):
        await asyncio.gather(*(_create(rig.kube, pod) for pod in pods))
        await asyncio.sleep(seconds)
    await _delete(rig.kube, [*urgent, *low])


async def late_marking(rig, random):
    """Two ReplicaSets state a minimum, and only one has room for it. Volcano's controller is slow."""
    crd = podgroup_crds()[0]
    if not await rig.kube.find(f"{CRDS}/{crd['metadata']['name']}"):
        await install_crds(rig.kube, [crd])
    rooms = {8083: _SIZE, 8084: _SIZE - 1}
    await asyncio.gather(*(_marked_late(rig.kube, random, port, room) for port, room in rooms.items()))


async def until_bound(kube, pods, seconds):
    """Other faults may keep them waiting, so it gives up after a while."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for path in (pod_path("default", pod["metadata"]["name"]) for pod in pods):
                while "nodeName" not in (await kube.get(path))["spec"]:  # noqa: ASYNC110
                    await asyncio.sleep(0.1)


async def _marked_late(kube, random, port, room):
    name = f"late-{random.getrandbits(32)}"
    labels = {"app": name, WORKLOAD_MINIMUM: str(_SIZE), WORKLOAD_ROOM: str(room)}
    # The checker takes these for lone pods, so they must not be evicted as a partly bound gang.
    following = {"annotations": {keys.FOLLOW_WORKLOAD: "true", keys.KAI_STALENESS: "-1s"}, "labels": labels}
    pods = [_on_port(f"{name}-{i}", port, [f"n{n}" for n in range(room)], **following) for i in range(_SIZE)]
    owner = a_controller(
        "ReplicaSet", name, annotations={keys.VOLCANO_MINIMUM: str(_SIZE)}, spec=pods[0]["spec"]
    )
    owner = merged(
        owner, {"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": following}}}
    )
    uid = (await _create(kube, owner))["metadata"]["uid"]
    pods = [owned(pod, "apps/v1", "ReplicaSet", name, uid) for pod in pods]
    for pod in pods:
        await _create(kube, pod)
        await asyncio.sleep(random.uniform(0, 0.4))
    group = controllers_group("volcano", pods)
    await _create(kube, group)
    for pod in pods:
        await asyncio.sleep(random.uniform(0, 0.4))
        await kube.patch(pod_path("default", pod["metadata"]["name"]), controllers_mark("volcano", pod))
    await (
        until_bound(kube, pods, _PATIENCE_SECONDS) if room == _SIZE else asyncio.sleep(random.uniform(1, 2))
    )
    await _delete(kube, [*pods, group, owner])
