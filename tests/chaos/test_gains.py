"""The checker notices an eviction without a gain, and a node that goes on rejecting pods."""

from dataclasses import replace

import pytest

from tests.chaos.gains import STAGED_REJECTION, Gains, Signs, read_signs
from tests.chaos.test_checker import GANG, bound, handed_over, verdict, waiting

LOW, HIGH = waiting("low"), waiting("high", priority=1000)


def complaints(*history):
    gains = Gains()
    return "\n".join(problem for pod in history for problem in gains.see(pod))


def evicted(pod, preemptor="", at=0):
    return [bound(pod), bound(pod, evicted=True, signs=Signs(preemptor=preemptor, evicted_at=at))]


def refused_after_each_eviction(*times):
    for at in times:
        yield HIGH
        yield from evicted(waiting(f"low{at}"), HIGH.name, at)
        yield replace(HIGH, signs=Signs(refusal=f"at {at}"))


def rejected(*times):
    failed = {"phase": "Failed", "failure": STAGED_REJECTION}
    return [bound(waiting(f"p{at}"), signs=Signs(bound_at=at), **failed) for at in times]


@pytest.mark.parametrize(
    "history",
    [
        [HIGH, *evicted(LOW, HIGH.name)],
        [bound(LOW), HIGH, replace(HIGH, leaving=True), *evicted(LOW, HIGH.name)],
        [waiting("g1", **GANG), *evicted(waiting("g2", **GANG))],
        [HIGH, *(step for name in "abc" for step in evicted(waiting(name), HIGH.name))],
        list(refused_after_each_eviction(0, 10, 30, 70)),
        rejected(0, 1, 2, 3, 33, 93),
        [
            *rejected(*range(5)),
            bound(LOW, phase="Running", signs=Signs(bound_at=5)),
            *rejected(*range(6, 11)),
        ],
    ],
)
def test_a_sound_history_passes(history):
    assert complaints(*history) == ""


@pytest.mark.parametrize(
    ("history", "complaint"),
    [
        ([waiting("equal"), *evicted(LOW)], "no higher pod"),
        ([HIGH, bound(HIGH), *evicted(LOW)], "no higher pod"),
        ([LOW, *evicted(waiting("g2", **GANG))], "none of its gang"),
        ([HIGH, *evicted(LOW, "default/no-status-1")], "which admission denies"),
        (list(refused_after_each_eviction(0, 2, 4)), "refused again and again"),
        (rejected(*range(9)), "rejected 9 pods in a row"),
    ],
)
def test_a_broken_rule_is_named(history, complaint):
    assert complaint in complaints(*history)


def test_the_checker_applies_the_rules_and_excuses_what_a_fault_has_staged():
    assert "eviction without a gain" in verdict(*handed_over(LOW), *evicted(LOW)[1:])
    assert verdict(*rejected(0), waiting("no-status-1", told="")) == ""


def test_the_signs_are_read_from_a_pod():
    notes = {"allot.io/eviction": '{"message":"Preempted by a/b (priority 1), to make room on node n."}'}
    target = {"type": "DisruptionTarget", "lastTransitionTime": "1970-01-01T00:01:00Z"}

    signs = read_signs({"metadata": {"annotations": notes}, "status": {"conditions": [target]}})

    assert signs == Signs(preemptor="a/b", evicted_at=60)


@pytest.mark.parametrize(
    ("waits", "makes_way", "complaint"),
    [(True, True, ""), (False, True, "no pod waited for"), (True, False, "can neither be moved")],
)
def test_in_the_yard_a_pod_goes_only_if_it_makes_way_for_one_that_waits(waits, makes_way, complaint):
    big = waiting("big", signs=Signs(in_yard=True))
    victim = waiting("small", signs=Signs(in_yard=True, makes_way=makes_way))

    said = complaints(HIGH, bound(victim), *([big] if waits else []), bound(victim, evicted=True))

    assert complaint in said and bool(said) == bool(complaint)
