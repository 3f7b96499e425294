"""What least-waste costs beside binpack: 150 shapes in random order, and a new table on 5,000 nodes."""

import time
from random import Random

from allot.bench.figure import Figure, scaled
from allot.simulation.cluster import Cluster
from allot.simulation.trace import trace_node, trace_pod
from schemas.policy import Policy

_SHAPES = 150
_POLICIES = (Policy(), Policy(node_policy="binpack", card_policy="binpack"))


async def run(scale: float) -> list[Figure]:
    (mean, _), (peer_mean, _) = (_seconds(policy, scaled(1200, scale)) for policy in _POLICIES)
    (_, longest), (_, peer_longest) = (_seconds(policy, scaled(5000, scale)) for policy in _POLICIES)
    return [
        Figure(
            measure="µs of CPU a least-waste decision on 1,200 nodes",
            value=mean * 1e6,
            peer="binpack",
            peer_value=peer_mean * 1e6,
            at_most=3,
        ),
        Figure(
            measure="ms of CPU for the longest decision on 5,000 nodes, a new table included",
            value=longest * 1e3,
            peer="binpack",
            peer_value=peer_longest * 1e3,
        ),
    ]


def _seconds(policy: Policy, nodes: int) -> tuple[float, float]:
    """Offer five pods a node. Return the mean time, and the longest once the columns have been built."""
    dice = Random(0)
    sizes = [(0, 0), (2, 1000), (8, 1000), *[(1, 1000)] * 5, *((1, milli) for milli in range(110, 900, 70))]
    shapes = [
        (dice.randrange(2000, 12000), dice.randrange(4096, 49152), *dice.choice(sizes))
        for _ in range(_SHAPES)
    ]
    weights = [1 / rank / (shape[2] or 1) for rank, shape in enumerate(shapes, 3)]
    hosts = [trace_node(f"n{i}", 96_000, 393_216, (2, 8)[i % 2], f"model-{i % 4}") for i in range(nodes)]
    cluster, spent = Cluster(policy, hosts, 0), []
    for number, shape in enumerate(dice.choices(shapes, weights, k=5 * nodes)):
        pod = trace_pod(f"p{number}", *shape)
        began = time.process_time()
        cluster.offer([pod])
        spent.append(time.process_time() - began)
    return sum(spent) / len(spent), max(spent[len(spent) // 10 :])
