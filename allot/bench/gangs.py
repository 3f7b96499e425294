"""A gang of 1,000 beside 1,000 lone pods, on a partly used cluster of 5,000 nodes."""

import time
from itertools import chain

from allot.bench.figure import Figure, scaled
from allot.bench.work import as_facts, gpu_nodes, gpu_pod, running_pods
from allot.offline.cluster import Offline
from schemas import keys
from schemas.events import Gone
from schemas.fact import Json
from schemas.policy import Policy

_REPEATS = 3


async def run(scale: float) -> list[Figure]:
    nodes, size = scaled(5000, scale), scaled(1000, scale)
    offline = Offline(Policy())
    offline.observe(as_facts(chain(gpu_nodes(nodes), running_pods(nodes, 6)), offline.view.policy))
    gang = {keys.GANG: "wide", keys.GANG_MINIMUM: str(size)}
    # The first repeat of each fills the caches.
    repeats = [
        [seconds_to_place(offline, _pods(size), notes) for notes in (gang, {})] for _ in range(_REPEATS)
    ]
    together, singly = map(min, zip(*repeats, strict=True))
    return [
        Figure(
            measure="ms of CPU to decide and commit a gang of 1,000 on 5,000 nodes",
            value=together * 1e3,
            peer="1,000 lone pods",
            peer_value=singly * 1e3,
            at_most=1.5,
        )
    ]


def _pods(size: int) -> list[Json]:
    return [gpu_pod(f"p{i}", 8192, 50) for i in range(size)]


def seconds_to_place(offline: Offline, pods: list[Json], annotations: dict[str, str]) -> float:
    for pod in pods:
        pod["metadata"]["annotations"] = annotations
    facts = list(as_facts(pods, offline.view.policy))
    offline.observe(facts)
    began = time.process_time()
    while offline.step(1):
        pass
    spent = time.process_time() - began
    assert all(fact.key in offline.view.seats for fact in facts)
    offline.observe(Gone(key=fact.key, version=str(int(fact.version) + 1)) for fact in facts)
    return spent
