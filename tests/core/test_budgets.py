"""What wakes a preemptor that a budget keeps out. tests/live/test_budgets.py has whom a budget protects."""

import pytest

from allot.recording.reader import Recording
from allot.replay.verify import verify
from schemas.orders import Evict
from tests.support.builders import a_node, merged
from tests.support.preemption import a_budget, a_high_pod, a_low_pod
from tests.support.recordings import RecordedWorld
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")

WHOLE = 16384
BUDGET = "poddisruptionbudget"
ALWAYS = {"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}
HEALTHY = {"status": {"currentHealthy": 1, "desiredHealthy": 1}}


def readiness(status):
    return {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": status}]}}


def running(name, mib=WHOLE, ready="True", app="web", **fields):
    return merged(a_low_pod(name, mib, labels={"app": app}, **fields), readiness(ready))


def kept_out(*manifests, cards=1):
    world = World(a_node(cards=cards), *manifests, a_high_pod("h", WHOLE))
    assert "protected by PodDisruptionBudget" in world.message("h")
    return world


@pytest.mark.parametrize("terms", [ALWAYS, HEALTHY])
def test_a_pod_that_is_not_ready_goes_once_its_budget_waives_that(terms):
    world = kept_out(running("a", ready="False"), a_budget("web", 0, app="web"))

    assert world.change("web", terms, BUDGET).finish().node_of("h")


@pytest.mark.parametrize("change", [readiness("False"), {"metadata": {"labels": {"app": "debug"}}}])
@pytest.mark.parametrize("name", ["a", "b"])
def test_a_pod_goes_once_it_is_unready_or_relabelled_also_under_a_budget_that_is_not_named(name, change):
    pods = (running(app, app=app, card=card) for card, app in enumerate("ab"))
    world = kept_out(*pods, *(merged(a_budget(app, 0, app=app), ALWAYS) for app in "ab"), cards=2)

    assert world.change(name, change).evicted == [name]


def test_an_unready_victim_takes_nothing_of_what_the_budget_allows():
    pods = running("ready", WHOLE // 2), running("unready", WHOLE // 2, "False")
    world = World(a_node(), *pods, merged(a_budget("web", 1, app="web"), HEALTHY), a_high_pod("h", WHOLE))

    (order,) = (each for each in world.orders if isinstance(each, Evict))
    assert {victim.ticket.name: victim.budget for victim in order.victims} == {"ready": "web", "unready": ""}


def test_a_planned_victim_that_the_budget_has_counted_is_not_counted_again():
    pods = (running(name, card=card) for card, name in enumerate("ab"))
    world = World(a_node(cards=2), *pods, a_budget("web", 2, app="web"), stalled=[Evict])
    (victim,) = (world.view.pods[key].name for key in world.add(a_high_pod("h1", WHOLE)).view.preemptors)

    world.change("web", {"status": {"disruptionsAllowed": 1, "disruptedPods": {victim: "now"}}}, BUDGET)

    assert world.add(a_high_pod("h2", WHOLE)).held().keys() == {"h1", "h2"}


def test_rival_workers_evict_the_unready_and_one_more_and_their_decisions_replay(tmp_path):
    pods = (running(name, card=card) for card, name in enumerate("abcd"))
    world = RecordedWorld(a_node(cards=4), *pods, merged(a_budget("web", 1, app="web"), ALWAYS), seed=1)

    world.change("d", readiness("False"))
    world.add(*(a_high_pod(f"h{i}", WHOLE, labels={"shape": str(i)}) for i in range(4))).finish()

    assert len(world.evicted) == 2
    assert "d" in world.evicted
    result = verify(Recording(world.save(tmp_path / "run.jsonl")))
    assert (result.breaches, result.same) == ([], result.decisions)
