"""41 gangs of 10 pods of 6 cards, on 500 nodes of 8 cards of which each has three in use."""

import math
import time
from collections.abc import Iterator
from itertools import chain

from allot.bench.figure import Figure, scaled
from allot.bench.work import as_facts, gpu_nodes, gpu_pod, place
from allot.offline.cluster import GRACE_SECONDS, InstantBinder, OfflineCluster
from schemas import keys
from schemas.fact import Json
from schemas.policy import Policy

_NOW = 1_800_000_000
_CARD_MIB = 16384
_GANGS, _MEMBERS, _NODES = 41, 10, 500


async def run(scale: float) -> list[Figure]:
    gangs = scaled(_GANGS, scale)
    nodes = math.ceil(gangs * _NODES / _GANGS)
    policy = Policy(consolidation=True, moves_per_minute=gangs * _MEMBERS)
    cluster = OfflineCluster(policy, _NOW)
    binder, view = InstantBinder(cluster), cluster.view
    binder.publish(*as_facts(chain(gpu_nodes(nodes), _running_replicas(nodes)), policy))
    members = list(as_facts(_members(gangs), policy))

    began = time.process_time()
    binder.publish(*members)
    cluster.settle(binder.carry_out)
    planned = time.process_time()
    moved = sorted(view.pods[key].name for key in binder.evicted)
    replacements = list(as_facts((_replica(f"{name}-next", name) for name in moved), policy))
    binder.publish(*replacements)
    cluster.now += GRACE_SECONDS
    binder.end_victims()
    cluster.settle(binder.carry_out)
    ended = time.process_time()

    assert all(view.pods[fact.key].node for fact in (*members, *replacements))
    return [
        Figure(
            measure="s of CPU to move pods for 41 gangs of 10, until all are bound",
            value=ended - began,
            at_most=10,
        ),
        Figure(measure="s of that to plan the moves and order the evictions", value=planned - began),
        Figure(measure="moves for each member, which needs one", value=len(moved) / len(members), at_most=1),
    ]


def _replica(name: str, controller: str) -> Json:
    pod = gpu_pod(name, _CARD_MIB, 100)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": controller, "uid": controller}
    pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return pod


def _running_replicas(nodes: int) -> Iterator[Json]:
    for node in range(nodes):
        for card in range(3):
            pod = _replica(f"r{node}-{card}", f"r{node}-{card}")
            place(pod, f"n{node}", card, _CARD_MIB, 100)
            yield pod


def _members(gangs: int) -> Iterator[Json]:
    for gang in range(gangs):
        for member in range(_MEMBERS):
            pod = gpu_pod(f"g{gang}-{member}", _CARD_MIB, 100)
            pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = "6"
            pod["metadata"]["annotations"] = {keys.GANG: f"g{gang}", keys.GANG_MINIMUM: str(_MEMBERS)}
            yield pod
