"""The checker notices a protected victim, and a member that is bound without its gang."""

import pytest

from tests.chaos.gains import Signs
from tests.chaos.stated import MIN_RUNTIME, Statement, read_statement
from tests.chaos.test_checker import bound, verdict, waiting


@pytest.mark.parametrize(
    ("statement", "preemptor", "is_wrong"),
    [
        (Statement(preemptible=False), "default/high", True),
        (Statement(preemptible=False), "", False),
        (Statement(safe_until=11), "default/high", True),
        (Statement(safe_until=10), "default/high", False),
    ],
)
def test_a_preemption_of_a_protected_pod_is_named(statement, preemptor, is_wrong):
    pod = waiting("low", statement=statement)
    evicted = bound(pod, evicted=True, signs=Signs(preemptor=preemptor, evicted_at=10))

    assert ("protected victim" in verdict(bound(pod), evicted)) == is_wrong


@pytest.mark.parametrize(("created", "room", "is_wrong"), [(2, 2, False), (1, 2, True), (2, 1, True)])
def test_a_member_is_bound_only_if_its_gang_exists_and_has_room(created, room, is_wrong):
    pods = [waiting(f"p{i}", statement=Statement(workload="w", minimum=2, room=room)) for i in range(created)]

    assert ("bound alone" in verdict(*pods, bound(pods[0]))) == is_wrong


def test_a_minimum_runtime_counts_from_the_start():
    raw = {"metadata": {"annotations": {MIN_RUNTIME: "3s"}}, "status": {"startTime": "1970-01-01T00:01:00Z"}}

    assert read_statement(raw) == Statement(safe_until=63)
