"""One preemption on full clusters of 500 and 5,000 nodes of 8 cards, and room for a gang of 1,000."""

import random
import statistics
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain

from allot.bench.figure import Figure, scaled
from allot.bench.work import as_facts, gpu_nodes, gpu_pod, place
from scheduler.core.decide import decide, preview
from scheduler.core.placement.seats import view_of
from scheduler.core.view.view import View
from schemas import keys
from schemas.fact import Json
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.text import write_time

_NOW = 1_800_000_000
_CARD_MIB = 16384
_FILLINGS = ((8, 8), (4, 4, 8), (4, 4, 4, 4), (2, 2, 4, 8), (2, 6, 8), (16,))  # Sixteenths of a card.
_DECISIONS = 60


async def run(scale: float) -> list[Figure]:
    _, (_, *small) = _preemptions(scaled(500, scale))
    view, (first, *large) = _preemptions(scaled(5000, scale))
    for key in list(view.holds):
        view.set_seat(key, None)
    gang_seconds = partial(_gang_seconds, view, scaled(1000, scale))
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
        Figure(measure="s of CPU to find victims for a gang of 1,000", value=gang_seconds("urgent", 1000)),
        Figure(measure="s of CPU to find holds for an overdue gang of 1,000", value=gang_seconds("late", 0)),
    ]


def _preemptions(nodes: int) -> tuple[View, list[float]]:
    """Return the milliseconds of each. Every preemptor has a new shape, so none profits from a cache."""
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
    return view, spent


def _gang_seconds(view: View, size: int, name: str, priority: int) -> float:
    """Time every round until the gang, whose members each ask for a whole card, only waits."""
    pods = [gpu_pod(f"{name}{i}", _CARD_MIB, 100) for i in range(size)]
    for pod in pods:
        notes = {keys.GANG: name, keys.GANG_MINIMUM: str(size), keys.SLA_KEYS[0]: "1s"}
        pod["metadata"] |= {"annotations": notes, "creationTimestamp": write_time(_NOW - 60)}
        pod["spec"]["priority"] = priority
    for member in as_facts(pods, view.policy):
        view.set_fact(member.key, member)
    assert isinstance(member, Pod)
    began = time.process_time()
    outcome = preview(view, member, _NOW)
    spent = time.process_time() - began
    assert (len(outcome.seats), bool(outcome.victims)) == (size, priority > 0)
    return spent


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
