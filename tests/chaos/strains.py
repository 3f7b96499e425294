"""Oversize objects, a Redis that is short of memory, and skewed clocks.

The last two stay, since only a strain that lasts through a rest shows whether Allot copes with it.
"""

import asyncio
from contextlib import suppress

from allot.sandbox.kubelet import RUN_SECONDS
from runtime.kube import ApiError, pod_path
from runtime.service import wait_for_event
from scheduler.ledger.connection import REDIS_ERRORS
from tests.support.builders import a_pod
from tests.support.cluster import collection_of
from tests.support.handicaps import restart
from tests.support.proxy import failure
from tests.support.redis import MIB

_HEADROOM = 4 * MIB  # Of which the replica's backlog takes one.
# A worker that was as far ahead as a binder would hide the binder's skew.
_SKEWS = {"scheduler": (-300, -45), "binder": (-45, 150, 300)}


async def oversize_objects(rig, random):
    name = f"oversize-{random.getrandbits(32)}"
    tolerations = [{"key": f"example.com/{i}", "value": "x" * 60} for i in range(10_000)]
    pods = (
        a_pod(f"{name}-foreign", spec={"schedulerName": "x" * 1_100_000}),
        a_pod(f"{name}-waiting", cpu="1m", spec={"tolerations": tolerations}),
        a_pod(f"{name}-bound", cpu="1m", spec={"schedulerName": "x" * 1_100_000, "nodeName": "n0"}),
    )
    for pod in pods:
        await rig.kube.post(collection_of(pod), pod)
    await asyncio.sleep(random.uniform(0.5, 2))
    for pod in pods:
        await _delete(rig, pod)


async def maxmemory(rig, random):
    """Fill Redis for a moment, leave it little room, and then send twice that much through the journal."""
    with suppress(*REDIS_ERRORS):  # Sentinel may be changing the master by itself.
        async with await rig.redis.master_client() as redis:
            memory = await redis.info("memory")
            await redis.config_set("maxmemory", memory["used_memory"] - random.randrange(MIB))
            await asyncio.sleep(random.uniform(0.5, 2))
            await redis.config_set("maxmemory", memory["maxmemory"] or memory["used_memory"] + _HEADROOM)
    size = 100_000
    pod = a_pod(f"ballast-{random.getrandbits(32)}", spec={"schedulerName": "x" * size})
    await rig.kube.post(collection_of(pod), pod)
    for i in range(2 * _HEADROOM // size):
        await rig.kube.patch(_path(pod), {"metadata": {"labels": {"round": str(i)}}})
    await _delete(rig, pod)


async def skewed_clock(role, rig, random):
    """Then one Binding is refused: a binder writes when that pod may try again, and a worker reads it."""
    await restart(await rig.choose(role, random), "clock", random.choice(_SKEWS[role]))
    on_one_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
    affinity = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_one_node]}}
    pod = a_pod(
        f"skewed-{random.getrandbits(32)}",
        cpu="1m",
        annotations={RUN_SECONDS: "1"},
        spec={"affinity": {"nodeAffinity": affinity}},
    )
    refused = asyncio.Event()

    async def refuse(call):
        if call.path != f"{_path(pod)}/binding":
            return None
        refused.set()
        return failure(403)

    with rig.proxy.rule(refuse):
        await rig.kube.post(collection_of(pod), pod)
        await wait_for_event(refused, 5)


def _path(pod):
    return pod_path("default", pod["metadata"]["name"])


async def _delete(rig, pod):
    try:
        await rig.kube.request("DELETE", _path(pod), {"gracePeriodSeconds": 0})
    except ApiError as error:
        if error.status != 404:  # A kubelet may have rejected it, and such pods are cleared away.
            raise
