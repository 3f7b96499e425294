"""A gang of 512 whole nodes that prefers one rack, beside one without the wish, on 5,000 nodes."""

from itertools import chain

from allot.bench.figure import Figure, scaled
from allot.bench.gangs import seconds_to_place
from allot.bench.work import as_facts, gpu_nodes, running_pods
from allot.offline.cluster import Offline
from allot.sandbox.manifests import pod_manifest
from allot.sandbox.racks import RACK
from scheduler.core.trees.tree import HOSTNAME
from schemas import keys
from schemas.fact import Json
from schemas.policy import Policy

_BLOCK = "example.com/block"
_NODES_IN_A_RACK, _RACKS_IN_A_BLOCK = 18, 16
_REPEATS = 3


async def run(scale: float) -> list[Figure]:
    count, size = scaled(5000, scale), scaled(512, scale)
    nodes = gpu_nodes(count)
    for number, node in enumerate(nodes):
        rack = number // _NODES_IN_A_RACK
        node["metadata"]["labels"] |= {_BLOCK: f"b{rack // _RACKS_IN_A_BLOCK}", RACK: f"r{rack}"}
    # Every third node is in use, so that no domain is large enough, and each must be filled around them.
    tenants = (pod for pod in running_pods(count, 1) if int(pod["spec"]["nodeName"][1:]) % 3 == 2)
    offline = Offline(Policy())
    offline.observe(as_facts(chain(nodes, tenants), offline.view.policy))
    gang = {keys.GANG: "wide", keys.GANG_MINIMUM: str(size)}
    wishes = {"a rack": f"{_BLOCK},{RACK}", "a host": f"{_BLOCK},{RACK},{HOSTNAME}"}
    cases = [gang, *(gang | {keys.TOPOLOGY_PREFERRED: labels} for labels in wishes.values())]
    # The first repeat of each fills the caches.
    repeats = [[seconds_to_place(offline, _workers(size), notes) for notes in cases] for _ in range(_REPEATS)]
    without, *preferring = map(min, zip(*repeats, strict=True))
    return [
        Figure(
            measure=f"ms of CPU to decide and commit a gang of 512 that prefers {level}, on 5,000 nodes",
            value=seconds * 1e3,
            peer="the same gang without a topology",
            peer_value=without * 1e3,
            at_most=2,
        )
        for level, seconds in zip(wishes, preferring, strict=True)
    ]


def _workers(size: int) -> list[Json]:
    return [pod_manifest(f"worker-{i}", {"nvidia.com/gpu": 8, "cpu": "32"}) for i in range(size)]
