"""The core alone: 4,000 fractional pods of 20 shapes, on partly used clusters of 500 and 5,000 nodes."""

import time
from itertools import chain

from allot.bench.figure import Figure, scaled
from allot.bench.work import SHAPES, as_facts, gpu_nodes, gpu_pods, running_pods
from scheduler.core.decide import decide
from scheduler.core.placement.seats import view_of
from scheduler.core.scoring.least_waste.mix import next_mix
from scheduler.worker import LARGEST_BATCH
from schemas.policy import Policy


async def run(scale: float) -> list[Figure]:
    small, large = (_seconds_each(scaled(nodes, scale), scaled(4000, scale)) for nodes in (500, 5000))
    return [
        Figure(
            measure="µs of CPU a decision on 5,000 nodes",
            value=large * 1e6,
            peer="500 nodes",
            peer_value=small * 1e6,
            at_most=2,
        ),
        Figure(measure="decisions a second on 5,000 nodes", value=1 / large, at_least=5000),
    ]


def _seconds_each(nodes: int, pods: int) -> float:
    view = view_of(Policy(), as_facts(chain(gpu_nodes(nodes), running_pods(nodes, 6)), Policy()))
    keys = []
    for fact in as_facts(gpu_pods(SHAPES + pods), view.policy):
        view.set_fact(fact.key, fact)
        keys.append(fact.key)
    if mix := next_mix(view):
        view.set_fact(mix.key, mix)
    for key in keys[:SHAPES]:  # A shape's first decision fills its cache.
        decide(view, [key], 0)
    spent, stride = 0.0, SHAPES * LARGEST_BATCH
    for start in range(SHAPES, len(keys), stride):
        for shape in range(SHAPES):
            began = time.process_time()
            decision = decide(view, keys[start + shape : start + stride : SHAPES], 0)
            spent += time.process_time() - began
            assert not decision.wait, decision.wait
            for plan in decision.plans:
                for key, seat in plan.seats.items():
                    view.set_seat(key, seat)
    return spent / pods
