"""`why` and `simulate` ask the core about a view that has no verdicts and no holds."""

import random

import pytest

from allot.reports.why import explain_pod, find_pod
from allot.simulation.placer import Cluster
from scheduler.core.decide import preview
from scheduler.core.placement.seats import view_of
from schemas.orders import Evict
from schemas.policy import Policy
from schemas.text import write_time
from tests.support.builders import CARD_MIB, a_node, a_pod, merged
from tests.support.gangs import a_gang, sla
from tests.support.mixes import a_random_pod, random_nodes
from tests.support.preemption import a_high_pod, a_low_pod
from tests.support.world import START, World


def facts_of(*manifests):
    """Read the manifests as a watcher does. Nothing is decided."""
    world = World()
    for manifest in manifests:
        manifest["metadata"] |= {
            "uid": manifest["metadata"]["name"],
            "creationTimestamp": "2027-01-15T08:00:00Z",
        }
        world.publish(manifest["kind"].lower(), manifest)
    return [fact for facts in world.view.fact_tables() for fact in facts.values()]


def why(name, *manifests):
    view = view_of(Policy(), facts_of(*manifests))
    seats = dict(view.seats)
    explanation = explain_pod(view, find_pod(view, name), START)
    assert (view.seats, view.verdicts) == (seats, {})
    return explanation


def test_a_gang_that_does_not_fit_says_so_without_a_ledger():
    explanation = why("g-0", a_node(), *a_gang("g", 2))

    assert explanation.reason == "Unschedulable"
    assert explanation.message.startswith("Gang default/g has room for 1 of the 2 member(s) that it needs.")


def test_each_member_of_a_gang_that_fits_is_told_its_node():
    cluster = a_node("a"), a_node("b"), *a_gang("g", 2, minimum=1)

    assert why("g-0", *cluster).message == "It is in the queue, and would go to a now."
    assert why("g-1", *cluster).message == "It is in the queue, and would go to b now."


def test_a_pod_that_must_evict_names_its_victims():
    explanation = why("h", a_node(), a_low_pod("low", CARD_MIB), a_high_pod("h", CARD_MIB))

    assert explanation.message == "It is in the queue, and would go to n after evicting default/low."


def test_every_member_of_a_preempting_gang_names_all_its_victims():
    lows = (a_low_pod(f"low-{card}", CARD_MIB, card=card) for card in range(2))

    explanation = why("g-1", a_node(cards=2), *lows, *a_gang("g", 2, spec={"priority": 100}))

    assert explanation.message.endswith("after evicting default/low-0, default/low-1.")


@pytest.mark.parametrize(
    "late", [[a_pod("late", cards=1, annotations=sla("1s"))], a_gang("late", 1, annotations=sla("1s"))]
)
def test_a_simulation_says_why_an_overdue_pod_is_dropped(late):
    node, running, pod = sorted(
        facts_of(a_node(), a_low_pod("a", CARD_MIB), *late), key=lambda f: (f.kind(), f.name)
    )

    placed, refusal = Cluster(Policy(preemption=False), [node, running], START + 5).offer([pod])

    assert placed == []
    assert "lacked free GPU memory (needs 16384 MiB, best card has 0)" in refusal
    assert "It is overdue since 2027-01-15T08:00:01Z" in refusal


@pytest.mark.parametrize("seed", range(3))
def test_a_preview_foresees_what_a_worker_then_does(seed):
    dice = random.Random(seed)
    world, evicting = World(*random_nodes(dice)[:4], node_policy="binpack", card_policy="binpack"), 0
    for number in range(60):
        manifest = a_random_pod(f"p{number}", dice)
        manifest["metadata"]["uid"], manifest["spec"]["priority"] = f"p{number}", dice.choice([0, 5, 10])
        world.publish("pod", manifest)
        foreseen = preview(world.view, world.view.pods[f"pod/p{number}"], world.now)

        world.settle()

        seat, expected = world.view.seats.get(f"pod/p{number}"), foreseen.seats.get(f"pod/p{number}")
        assert (seat and seat.node) == (expected and expected.node)
        assert sorted(world.view.preemptors) == foreseen.victims
        evicting += len(foreseen.victims)
        if not world.finish().node_of(f"p{number}"):
            world.remove(f"p{number}")

    assert evicting > 0


def test_a_preview_ends_for_a_gang_that_was_given_up_and_whose_members_are_leaving():
    *first, replacement = a_gang("g", 3, minimum=2)
    world = World(a_node("n0"), a_node("n1"), *first, stalled=[Evict], partial_gang_seconds=10)
    world.remove("g-1").remove("n1", "node").add(replacement).wait(1).wait(20)
    assert world.held() == {"g-2": ""}
    leaving = {"metadata": {"deletionTimestamp": write_time(world.now + 30)}}
    world.publish("pod", merged(world.pod("g-0"), leaving))  # No worker has seen it yet.

    foreseen = preview(world.view, find_pod(world.view, "g-2"), world.now)

    assert foreseen.seats == {}
    assert "1 of" in foreseen.wait.condition.message
