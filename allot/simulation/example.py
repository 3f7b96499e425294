"""A made-up cluster and workload, for a first run without any file."""

from random import Random
from typing import NamedTuple

from allot.simulation.scenario import Scenario
from allot.simulation.trace import trace_node, trace_pod


class _Nodes(NamedTuple):
    model: str
    number: int
    cpus: int
    gib: int
    cards: int


class _Pods(NamedTuple):
    name: str
    number: int
    cpus: int
    gib: int
    cards: int
    milli: int  # Thousandths of each card.
    models: str = ""


_NODES = (
    _Nodes("A100", number=30, cpus=96, gib=768, cards=8),
    _Nodes("A10", number=30, cpus=64, gib=384, cards=4),
    _Nodes("T4", number=20, cpus=32, gib=192, cards=2),
)
_PODS = (
    _Pods("train", number=4, cpus=64, gib=512, cards=8, milli=1000, models="A100"),
    _Pods("tune", number=12, cpus=24, gib=96, cards=2, milli=1000),
    _Pods("llm", number=70, cpus=8, gib=64, cards=1, milli=1000, models="A100|A10"),
    _Pods("speech", number=110, cpus=6, gib=32, cards=1, milli=700),
    _Pods("vision", number=100, cpus=4, gib=24, cards=1, milli=450),
    _Pods("embed", number=90, cpus=2, gib=12, cards=1, milli=300),
    _Pods("notebook", number=80, cpus=1, gib=8, cards=1, milli=200, models="T4|A10"),
    _Pods("etl", number=40, cpus=8, gib=32, cards=0, milli=0),
)


def example() -> Scenario:
    nodes = [
        trace_node(f"{model.lower()}-{i}", cpus * 1000, gib * 1024, cards, model)
        for model, number, cpus, gib, cards in _NODES
        for i in range(number)
    ]
    pods = [
        trace_pod(f"{name}-{i}", cpus * 1000, gib * 1024, cards, milli, models)
        for name, number, cpus, gib, cards, milli, models in _PODS
        for i in range(number)
    ]
    Random(0).shuffle(pods)
    return Scenario(nodes, pods)
