"""One preemption decision, on full clusters of 500 and 5,000 nodes of 8 cards."""

import random
import statistics
import time
from collections.abc import Iterator
from itertools import chain

from allot.bench.figure import Figure, scaled
from allot.bench.work import as_facts, gpu_nodes, gpu_pod, place
from scheduler.core.decide import decide
from scheduler.core.placement.seats import view_of
from schemas.fact import Json
from schemas.policy import Policy
from schemas.text import write_time

_NOW = 1_800_000_000
_CARD_MIB = 16384
_FILLINGS = ((8, 8), (4, 4, 8), (4, 4, 4, 4), (2, 2, 4, 8), (2, 6, 8), (16,))  # Sixteenths of a card.
_DECISIONS = 60


async def run(scale: float) -> list[Figure]:
    (_, small), (first, large) = (_milliseconds(scaled(nodes, scale)) for nodes in (500, 5000))
    typical = statistics.median(large)
    return [
        Figure(measure="ms of CPU a preemption on 5,000 nodes, median", value=typical, at_most=10),
        Figure(
            measure="ms of CPU a preemption on 5,000 nodes, mean",
            value=statistics.mean(large),
            peer="500 nodes",
            peer_value=statistics.mean(small),
            at_most=10,
        ),
        Figure(measure="ms of CPU for a worker's first, which builds the arrays", value=first),
    ]


def _milliseconds(nodes: int) -> tuple[float, list[float]]:
    """Every preemptor has a new shape, so no decision profits from the cache of another."""
    policy, dice = Policy(), random.Random(1)
    view = view_of(policy, as_facts(chain(gpu_nodes(nodes), _running_pods(nodes, dice)), policy))
    spent, decisions = [], min(_DECISIONS, 2 * nodes)  # A small cluster has no room for more.
    for fact in as_facts((_preemptor(i, dice) for i in range(1 + decisions)), view.policy):
        view.set_fact(fact.key, fact)
        began = time.process_time()
        decision = decide(view, [fact.key], _NOW)
        spent.append((time.process_time() - began) * 1000)
        assert not decision.wait, decision.wait
        for plan in decision.plans:
            for key, seat in plan.seats.items():
                view.set_seat(key, seat)
    return spent[0], spent[1:]


def _running_pods(nodes: int, dice: random.Random) -> Iterator[Json]:
    """Fill every card with one to four pods of three priorities and any age up to a day."""
    for node in range(nodes):
        for card in range(8):
            for i, part in enumerate(dice.choice(_FILLINGS)):
                mib, cores = _CARD_MIB * part // 16, 100 * part // 16
                pod = gpu_pod(f"r{node}-{card}-{i}", mib, cores)
                place(pod, f"n{node}", card, mib, cores)
                pod["spec"]["priority"] = dice.choice((10, 100, 500))
                pod["status"]["startTime"] = write_time(_NOW - dice.randrange(86400))
                yield pod


def _preemptor(number: int, dice: random.Random) -> Json:
    """Ask for a third of a card or more, on one card or, one time in four, on two or four."""
    pod = gpu_pod(f"p{number}", dice.randrange(_CARD_MIB // 3, _CARD_MIB), dice.randrange(10, 90))
    pod["spec"]["priority"] = 1000
    if number % 4 == 3:
        pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = dice.choice(("2", "4"))
    return pod
