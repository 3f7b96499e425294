from dataclasses import replace

import pytest

from tests.chaos.order import Order
from tests.chaos.test_checker import bound, waiting

FIRST = waiting("first", created="2027-01-15T08:00:00Z", lacks_room=True)
SECOND = waiting("second", created="2027-01-15T08:00:01Z", lacks_room=True)


def judged(first, second, *later, is_judging=True):
    order = Order()
    order.is_judging = is_judging
    order.see(second, bound(second), [first])
    for state in later:
        order.see(first, state, [])
    return order.unfinished()


@pytest.mark.parametrize("first", [FIRST, replace(FIRST, created=SECOND.created, priority=1)])
def test_a_pod_that_is_passed_over_is_noticed(first):
    assert judged(first, SECOND) == ["out of order: default/second was bound before default/first"]


@pytest.mark.parametrize(
    "difference",
    [
        {"mib": 9000},
        {"cards": 2},
        {"cores": 11},
        {"priority": -1},
        {"created": SECOND.created},
        {"name": "limited/first"},
    ],
)
def test_a_pod_that_is_larger_or_not_ahead_is_not_passed_over(difference):
    assert judged(replace(FIRST, **difference), SECOND) == []


def test_a_pod_that_is_only_bound_later_is_not_passed_over():
    assert judged(FIRST, SECOND, bound(FIRST)) == []


def test_nothing_is_judged_during_a_storm():
    assert judged(FIRST, SECOND, is_judging=False) == []


def test_a_contestant_is_passed_over_at_once_whatever_its_size():
    first, second = replace(FIRST, in_arena=True, mib=9000), replace(SECOND, in_arena=True)

    assert "out of order" in "".join(Order().judge_winner(bound(second), [first]))
    assert not list(Order().judge_winner(bound(first), [second]))
    assert not list(Order().judge_winner(bound(second), [FIRST]))
