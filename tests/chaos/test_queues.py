"""The checker notices a queue above its limit and a reclaim without a ground, and allows what queues do."""

from dataclasses import replace

import pytest

from tests.chaos.gains import Signs
from tests.chaos.stated import Statement
from tests.chaos.test_checker import bound, node, verdict, waiting
from tests.chaos.test_order import FIRST, SECOND, judged

ROOMY = replace(node(), cards=(("GPU-n-0", 10**6, 10**6, 100),))
FIXED = Statement(preemptible=False)


def running(queue, count, **fields):
    """Yield the history of pods that are each charged a whole card."""
    yield ROOMY
    for i in range(count):
        pod = waiting(f"{queue}{i}", 16384, queue=queue, **fields)
        yield from (pod, replace(ROOMY, lock=pod.name), bound(pod, unserved=False, phase="Running"), ROOMY)


def evicting(queue, count, claimant, reclaimed=True):
    history = list(running(queue, count))
    signs = Signs(preemptor=claimant.name, reclaimed=reclaimed)
    return verdict(*history, claimant, replace(history[-2], evicted=True, signs=signs))


@pytest.mark.parametrize(
    "history",
    [[*running("red", 3)], [*running("red", 2), *running("blue", 2)], [*running("red", 2, statement=FIXED)]],
    ids=["its own", "its parent's", "not preemptible"],
)
def test_an_exceeded_limit_is_named(history):
    assert "limit exceeded" in verdict(*history)


def test_a_pod_fits_only_within_its_queue_s_limit():
    assert verdict(*running("red", 2), waiting("large", 8193, queue="red")) == ""
    assert "small fits" in verdict(*running("red", 2), waiting("small", 8192, queue="red"))


def test_a_queue_above_its_quota_may_lose_a_pod_to_another():
    assert evicting("red", 2, waiting("claimant", 10**7, queue="blue")) == ""


@pytest.mark.parametrize(
    ("queue", "count", "claimant", "complaint"),
    [
        ("red", 1, "blue", "queue red was within its quota"),
        ("red", 2, "modest", "queue org was within its quota"),
        ("red", 2, "red", "waited in no other queue"),
        ("red", 2, "", "waited in no other queue"),
        ("", 1, "red", "is in no queue"),
    ],
)
def test_a_reclaim_without_a_ground_is_named(queue, count, claimant, complaint):
    assert complaint in evicting(queue, count, waiting("claimant", queue=claimant))


def test_another_queue_s_pod_excuses_no_preemption():
    complaints = evicting("red", 2, waiting("claimant", queue="blue"), reclaimed=False)

    assert "wrongly preempted" in complaints
    assert "without a gain" in complaints


def test_rank_counts_within_a_queue_and_not_between_two():
    assert judged(replace(FIRST, queue="red"), replace(SECOND, queue="red"))
    assert not judged(replace(FIRST, queue="red"), replace(SECOND, queue="blue"))
