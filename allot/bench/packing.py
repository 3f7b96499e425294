"""What least-waste costs beside binpack: 150 shapes in random order, and a new table on 5,000 nodes."""

import time
from random import Random
from statistics import fmean

from allot.bench.figure import Figure, scaled
from allot.simulation.placer import Cluster
from allot.simulation.trace import trace_node, trace_pod
from schemas.node import Node
from schemas.policy import Policy

_SHAPES = 150
_POLICIES = (Policy(), Policy(node_policy="binpack", card_policy="binpack"))


async def run(scale: float) -> list[Figure]:
    alike = [
        trace_node(f"n{i}", 96_000, 393_216, (2, 8)[i % 2], f"M{i % 4}") for i in range(scaled(1200, scale))
    ]
    mean, peer_mean = (fmean(_seconds(policy, alike, 6 * len(alike))) for policy in _POLICIES)
    # No two are alike, so each must be scored. The first decisions build the columns, under any policy.
    unlike = [trace_node(f"n{i}", 96_000 + i, 393_216, 8, f"M{i % 4}") for i in range(scaled(5000, scale))]
    longest, peer_longest = (max(_seconds(policy, unlike, 200)[15:]) for policy in _POLICIES)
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


def _seconds(policy: Policy, nodes: list[Node], pods: int) -> list[float]:
    dice = Random(0)
    sizes = [(0, 0), (2, 1000), (8, 1000), *[(1, 1000)] * 5, *((1, milli) for milli in range(110, 900, 70))]
    shapes = [
        (dice.randrange(2000, 12000), dice.randrange(4096, 49152), *dice.choice(sizes))
        for _ in range(_SHAPES)
    ]
    weights = [1 / rank / (shape[2] or 1) for rank, shape in enumerate(shapes, 3)]
    cluster, spent = Cluster(policy, nodes, 0), []
    for number, shape in enumerate(dice.choices(shapes, weights, k=pods)):
        pod = trace_pod(f"p{number}", *shape)
        began = time.process_time()
        cluster.offer([pod])
        spent.append(time.process_time() - began)
    return spent
