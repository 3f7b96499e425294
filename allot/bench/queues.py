"""What queues cost the core: 1,000 of them beside none, and the reclaim of a whole cluster for one gang."""

import time
from collections.abc import Iterator
from itertools import chain

from allot.bench.figure import Figure, scaled
from allot.bench.work import (
    SHAPES,
    as_facts,
    gpu_nodes,
    gpu_pod,
    gpu_pods,
    in_queue,
    own_queue,
    running_pods,
    whole_cards,
)
from scheduler.core.decide import decide, preview
from scheduler.core.placement.seats import view_of
from scheduler.core.queues.accounts import Accounts
from scheduler.core.scoring.least_waste.mix import next_mix
from scheduler.core.view.view import View
from schemas import keys
from schemas.fact import Json
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.queues.queue import GPU

_PARENTS = 10
_BATCH = 4


async def run(scale: float) -> list[Figure]:
    none, many = _seconds_each(scale)
    return [
        Figure(
            measure="µs of CPU a decision, among 1,000 queues with limits",
            value=many * 1e6,
            peer="no queues",
            peer_value=none * 1e6,
            at_most=1.3,
        ),
        Figure(measure="s of CPU to reclaim 500 nodes for one gang", value=_gang_seconds(scale), at_most=2),
    ]


def _seconds_each(scale: float) -> tuple[float, float]:
    """The two clusters take turns, so that the machine's moods fall on both."""
    nodes, pods, queues = scaled(5000, scale), scaled(4000, scale), scaled(1000, scale)
    clusters = [_cluster(nodes, pods, count) for count in (0, queues)]
    spent = [0.0, 0.0]
    for start in range(0, pods + SHAPES * _BATCH, _BATCH):
        for number, (view, waiting) in enumerate(clusters):
            began = time.process_time()
            decision = decide(view, waiting[start : start + _BATCH], 0)
            if start >= SHAPES * _BATCH:  # A shape's first decision fills its cache.
                spent[number] += time.process_time() - began
            assert not decision.wait, decision.wait
            for plan in decision.plans:
                for key, seat in plan.seats.items():
                    view.set_seat(key, seat)
    return spent[0] / pods, spent[1] / pods


def _cluster(nodes: int, pods: int, queues: int) -> tuple[View, list[str]]:
    """Each queue's pods are of one shape, and come in batches. Every queue and every parent has a limit."""
    running, sizes = list(running_pods(nodes, 6)), gpu_pods(SHAPES)
    waiting = [
        sizes[i // _BATCH % SHAPES] | {"metadata": {"name": f"p{i}", "namespace": "default"}}
        for i in range(pods + SHAPES * _BATCH)
    ]
    for number, pod in chain(enumerate(running), enumerate(waiting)) if queues else ():
        in_queue(pod, f"q{number // _BATCH % queues}")
    policy = Policy()
    view = view_of(policy, as_facts(chain(gpu_nodes(max(nodes, 10)), _tree(queues), running), policy))
    facts = list(as_facts(waiting, policy))
    for fact in facts:
        view.set_fact(fact.key, fact)
    if mix := next_mix(view):
        view.set_fact(mix.key, mix)
    return view, [fact.key for fact in facts]


def _tree(queues: int) -> Iterator[Json]:
    for parent in range(_PARENTS if queues else 0):
        yield own_queue(f"parent{parent}", quota=4000, limit=20_000)
    for number in range(queues):
        yield own_queue(f"q{number}", quota=40, limit=200, parent=f"parent{number % _PARENTS}")


def _gang_seconds(scale: float) -> float:
    nodes, policy = scaled(500, scale), Policy()
    queues = own_queue("owner", quota=8 * nodes), own_queue("borrower")
    gang = [in_queue(gpu_pod(f"m{i}", 16384, 100), "owner") for i in range(nodes)]
    for pod in gang:
        pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = "8"
        pod["metadata"]["annotations"] = {keys.GANG: "wide", keys.GANG_MINIMUM: str(nodes)}
    facts = list(as_facts(chain(gpu_nodes(nodes), queues, whole_cards(nodes, "borrower"), gang), policy))
    view, member = view_of(policy, facts), facts[-1]
    assert isinstance(member, Pod)
    view.index(Accounts).with_tree().total(GPU)  # A worker has kept the accounts all along.
    began = time.process_time()
    victims = preview(view, member, 1_800_000_000).victims
    assert len(victims) == 8 * nodes
    return time.process_time() - began
