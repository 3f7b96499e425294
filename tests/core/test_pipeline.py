"""Another way to make room is one action and one victim policy, for lone pods and gangs alike."""

import pytest

from scheduler.core.actions import pipeline
from scheduler.core.actions.preempt import Preempt
from scheduler.core.decide import decide
from scheduler.core.plan import Plan
from scheduler.core.reasons import Cause, Wait
from scheduler.core.victims.candidates import weight_of
from scheduler.core.victims.policy import Eligible, VictimPolicy
from tests.support.builders import a_node, a_pod
from tests.support.gangs import a_gang
from tests.support.preemption import a_budget, a_low_pod
from tests.support.world import World

HALF = 8192


class Guests(VictimPolicy):
    """Pods labelled as guests may go, whatever their priority, but no two of one team."""

    limits_sets = True

    def __init__(self, view):
        self._teams = {key: pod.labels.get("guest") for key, pod in view.pods.items()}

    def tiers(self):
        return [Eligible(weight_of(10), spared={key for key, team in self._teams.items() if not team})]

    def protects(self, gang):
        return False

    def objection(self, victims):
        teams = [self._teams[key] for key in victims]
        return Cause("node(s) had only guests of one team") if len(set(teams)) < len(teams) else None

    def preconditions(self, victims):
        return Plan(guards=("guest-list",))


class EvictGuests(Preempt):
    @classmethod
    def of(cls, draft, unit, old_holds, now):
        return cls(draft, unit, old_holds, now)

    def victim_policy(self):
        return Guests(self.view)


@pytest.fixture(autouse=True)
def _with_that_action(monkeypatch):
    monkeypatch.setattr(pipeline, "ACTIONS", (EvictGuests,))


def a_node_with(*teams):
    """Two pods to a card, each a guest of its team if it has one."""
    pods = (
        a_low_pod(f"p{i}", HALF, card=i // 2, labels={"guest": team} if team else {})
        for i, team in enumerate(teams)
    )
    return a_node(cards=len(teams) // 2), *pods


def test_only_the_pods_that_the_policy_allows_together_are_evicted():
    world = World(*a_node_with("", "a", "a", "a", "a", "b"), a_pod("new", cards=1))

    assert sorted(world.evicted) == ["p4", "p5"]
    assert world.finish().cards_of("new") == [2]


def test_a_gang_goes_through_the_same_action():
    world = World(*a_node_with("", "a", "", "b"), *a_gang("g", 2, HALF))

    assert sorted(world.evicted) == ["p1", "p3"]
    assert world.finish().bound() == ["g-0", "g-1", "p0", "p2"]


def test_the_policy_s_objection_is_what_the_pod_is_told():
    world = World(*a_node_with("a", "a"), a_pod("new", cards=1))

    assert world.message("new").endswith("Preemption cannot help: 1 node(s) had only guests of one team.")


def test_disruption_budgets_hold_under_any_policy():
    world = World(*a_node_with("a", "b"), a_budget("b", 0, guest="b"), a_pod("new", cards=1))

    assert "protected by PodDisruptionBudget default/b" in world.message("new")


def test_the_policy_s_preconditions_reach_the_commit():
    world, pod = World(*a_node_with("a", "b")), a_pod("new", cards=1)
    pod["metadata"]["uid"] = "new"
    world.publish("pod", pod)

    (plan,) = decide(world.view, ["pod/new"], world.now).plans

    assert "guest-list" in plan.guards


def test_waits_add_up():
    first = Wait.saying("No room.", "Unschedulable").plus(Wait(wakes=frozenset("a"), alarm=9))

    total = Wait.saying("Gang g:").plus(
        first, Wait.saying("", "Waiting"), Wait(wakes=frozenset("b"), alarm=5, rest=3)
    )

    assert (total.condition.reason, total.condition.message) == ("Unschedulable", "Gang g: No room.")
    assert (total.wakes, total.alarm, total.rest) == ({"a", "b"}, 5, 3)
