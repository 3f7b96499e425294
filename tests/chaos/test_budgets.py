"""The checker notices a budget that is broken, and one that Allot keeps running into."""

from dataclasses import replace

from tests.chaos.budgets import Disruptions
from tests.chaos.test_checker import bound, waiting

RUNNING = bound(waiting("a"), phase="Running", guarded=True)


def complaints(*changes, granted=1):
    disruptions = Disruptions()
    disruptions.granted = granted
    return [each for before, change in changes for each in disruptions.see(before, replace(before, **change))]


def test_only_running_guarded_pods_count_against_what_was_granted():
    free = (replace(RUNNING, phase="Pending"), replace(RUNNING, guarded=False))
    evictions = [(pod, {"evicted": True}) for pod in (*free, RUNNING)]

    assert complaints(*evictions) == []
    assert complaints(*evictions, granted=0) == ["budget broken: default/a is disruption 1 of 0"]


def test_a_third_refusal_is_no_race_any_more():
    assert complaints((RUNNING, {"budget_refusals": 2})) == []
    assert "budget ignored" in complaints((RUNNING, {"budget_refusals": 3}))[0]
