"""The checker notices each broken promise, and passes a sound history."""

import ast
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.chaos import budgets, checker, devices, gains, order, queues, racks, stated
from tests.chaos.checker import Checker, read_node, read_pod
from tests.support.builders import a_node, a_pod


def node(lock=""):
    raw = a_node()
    raw["metadata"]["uid"] = "n"
    return replace(read_node(raw), lock=lock)


def waiting(name, mib=8192, cores=10, **fields):
    raw = a_pod(name, mib, cores=cores) | {"status": {"phase": "Pending"}}
    raw["metadata"]["uid"] = name
    return replace(read_pod(raw), **{"told": "no room", **fields})


def bound(pod, **fields):
    return replace(
        pod, **{"node": "n", "shares": (("GPU-n-0", pod.mib, pod.cores),), "unserved": True, **fields}
    )


def handed_over(pod):
    return [pod, node(pod.name), bound(pod), bound(pod, unserved=False, phase="Running"), node()]


def verdict(*history, quota=None):
    judge = Checker({"default": quota} if quota else {})
    for version, state in enumerate([node(), *history]):
        judge.see(version, state)
    return "\n".join([*judge.broken, *judge.unfinished()])


A, B = waiting("a"), waiting("b")
GANG = {"gang": "g", "minimum": 2}


def test_a_sound_history_passes():
    assert verdict(*handed_over(A), *handed_over(B), waiting("c")) == ""
    assert verdict(*handed_over(A), B, quota=10000) == ""
    assert verdict(*handed_over(A), waiting("g1", **GANG), waiting("g2", **GANG)) == ""


@pytest.mark.parametrize(
    ("history", "complaint"),
    [
        ([*handed_over(A), *handed_over(waiting("b", 8193))], "overbooked"),
        ([*handed_over(waiting("a", 1, 60)), *handed_over(waiting("b", 1, 60))], "overbooked"),
        (
            [*handed_over(A), bound(A, leaving=True, unserved=False), *handed_over(waiting("b", 9001))],
            "overbooked",
        ),
        ([A, node(B.name), bound(A)], "was bound while the lock"),
        ([A, node(A.name), bound(A), node(B.name)], "lost the lock"),
        ([A, node(A.name), bound(A, shares=(("GPU-n-0", 1, 10),))], "was given"),
        ([A, node(A.name), bound(A, shares=(("GPU-m-0", 8192, 10),))], "was given"),
        ([*handed_over(A), bound(A, phase="Failed")], "rejected"),
        ([*handed_over(A), bound(A, evicted=True, priority=1000)], "needless eviction"),
        ([A], "default/a fits"),
        ([waiting("g1", **GANG), waiting("g2", **GANG)], "default/g1 fits"),
        ([*handed_over(waiting("g1", 9001, **GANG)), waiting("g2", 9001, **GANG)], "1 of 2 members"),
        ([waiting("huge", 99999, told="")], "without a reason"),
        ([waiting("huge", 99999, promised=True)], "stale promise"),
        ([node(A.name)], "still locked"),
    ],
)
def test_a_broken_promise_is_named(history, complaint):
    assert complaint in verdict(*history)


def test_an_exceeded_quota_is_named():
    assert "quota exceeded" in verdict(*handed_over(A), *handed_over(B), quota=10000)


CHECKER = [queues, budgets, checker, devices, gains, order, racks, stated]


@pytest.mark.parametrize("module", CHECKER)
def test_the_checker_imports_nothing_of_allot(module):
    statements = list(ast.walk(ast.parse(Path(module.__file__).read_text())))

    imported = {each.module for each in statements if isinstance(each, ast.ImportFrom)}
    imported |= {name.name for each in statements if isinstance(each, ast.Import) for name in each.names}

    assert imported - sys.stdlib_module_names <= {each.__name__ for each in CHECKER}


def test_a_gang_that_requires_one_rack_may_not_leave_it_and_may_wait_for_it():
    first, second = (waiting(name, 16384, needs_one_rack=True, **GANG) for name in "ab")
    here, there = replace(node(), rack="r0"), replace(node("default/b"), name="m", rack="r1")
    started = [replace(here, lock="default/a"), bound(first, unserved=False, phase="Running"), here]

    assert verdict(here, replace(there, lock=""), first, second) == ""
    assert "fits, but is told" in verdict(here, replace(there, lock="", rack="r0"), first, second)
    assert "outside its domain: default/b on m" in verdict(*started, there, bound(second, node="m"))


def test_a_pod_is_judged_by_what_it_was_bound_with_whatever_is_edited_later():
    big = waiting("big", 16384)
    shrunk = bound(big, unserved=False, phase="Running", shares=(("GPU-n-0", 1, 0),))

    assert "overbooked: default/b" in verdict(*handed_over(big), shrunk, *handed_over(B))
