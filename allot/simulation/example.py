"""A made-up cluster and workload, for a first run without any file."""

from random import Random

from allot.simulation.scenario import Scenario
from allot.simulation.trace import trace_node, trace_pod

# How many, CPU, GiB, cards, model.
_NODES = ((30, 96, 768, 8, "A100"), (30, 64, 384, 4, "A10"), (20, 32, 192, 2, "T4"))
# What for, how many, CPU, GiB, cards, thousandths of each, models.
_PODS = (
    ("train", 4, 64, 512, 8, 1000, "A100"),
    ("tune", 12, 24, 96, 2, 1000, ""),
    ("llm", 70, 8, 64, 1, 1000, "A100|A10"),
    ("speech", 110, 6, 32, 1, 700, ""),
    ("vision", 100, 4, 24, 1, 450, ""),
    ("embed", 90, 2, 12, 1, 300, ""),
    ("notebook", 80, 1, 8, 1, 200, "T4|A10"),
    ("etl", 40, 8, 32, 0, 0, ""),
)


def example() -> Scenario:
    nodes = [
        trace_node(f"{model.lower()}-{i}", cpu * 1000, gib * 1024, cards, model)
        for count, cpu, gib, cards, model in _NODES
        for i in range(count)
    ]
    pods = [
        trace_pod(f"{name}-{i}", cpu * 1000, gib * 1024, cards, milli, models)
        for name, count, cpu, gib, cards, milli, models in _PODS
        for i in range(count)
    ]
    Random(0).shuffle(pods)
    return Scenario(nodes, pods)
