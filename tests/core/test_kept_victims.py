"""What a search keeps from the last one, or from a pod's replicas, never changes its answer."""

import random

import pytest

from scheduler.core.victims.candidates import ANY_WEIGHT, CandidateReader, candidate_of, weight_of
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.stacks import CardLayout, has_gangs, stacks
from schemas import keys
from tests.support.builders import a_node, a_running_pod
from tests.support.busy_world import Story
from tests.support.gangs import a_gang, sla
from tests.support.preemption import LOW, a_budget, a_high_pod, a_low_pod
from tests.support.shortcuts import check_shortcuts
from tests.support.world import World


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_shortcuts_answer_as_the_plain_ways_do(seed, monkeypatch):
    checks = check_shortcuts(monkeypatch)
    Story(seed).run(30)
    assert checks["bounds"]


def tenants_of(node, cards, pick):
    """Some have several cards, and some are in gangs or under a budget."""
    free = [16] * cards
    for i in range(5 * cards):
        own, size = {pick(range(cards)) for _ in range(pick([1, 1, 1, 3]))}, pick([2, 4, 8, 16])
        if all(free[card] >= size for card in own):
            free = [room - size * (card in own) for card, room in enumerate(free)]
            shares = "".join(f"GPU-{node}-{card},NVIDIA,{1024 * size},0:" for card in sorted(own))
            gang = pick([{}] * 12 + [{keys.GANG: f"of-{node}", keys.GANG_MINIMUM: "2"}])
            yield a_low_pod(
                f"{node}-{i}",
                1024 * size,
                node,
                cards=len(own),
                cpu=pick([0, 1, 2]),
                priority=pick([10, 10, 20, 500, 2000]),
                age=pick([1, 600, 600, 700, 9000]),
                labels={"app": pick("abc")},
                annotations={"hami.io/vgpu-devices-allocated": f"{shares};", **gang},
            )


def crowded_world(seed):
    """Gangs come to full nodes of all sizes. They preempt, or else collect room."""
    pick, manifests = random.Random(seed).choice, []
    for node in (f"n{i}" for i in range(12)):
        cards = [{"numa": i % 2, "health": pick([True] * 9 + [False])} for i in range(pick([1, 2, 4, 8]))]
        manifests += [a_node(node, cards, allocatable={"cpu": "16"}), *tenants_of(node, len(cards), pick)]
    world = World(*manifests, a_budget("a", pick([0, 2, 50]), app="a"))
    for i in range(5):
        notes = sla("1s") | pick([{}, {}, {"nvidia.com/numa-bind": "true"}])
        sizes = {"mib": pick([6000, 12000, 16384]), "cards": pick([1, 1, 2, 3]), "cpu": pick([1, 8])}
        spec = {"priority": pick([0, 15, 100, 1000])}
        world.add(*a_gang(f"g{i}", pick([1, 3, 5]), annotations=notes, spec=spec, **sizes)).wait(2)
    return world


def test_shortcuts_answer_as_the_plain_ways_do_on_full_nodes(monkeypatch):
    checks = check_shortcuts(monkeypatch)
    for seed in range(6):
        crowded_world(seed)
    assert all(checks[each] for each in ("bounds", "gangs", "distances", "_CardByCard", "_OnCopy"))


def test_a_search_that_ends_in_the_lowest_tier_reads_no_higher_pod_unless_it_is_in_a_gang():
    gang = {keys.GANG: "g", keys.GANG_MINIMUM: "1"}
    others = a_low_pod("higher", 4000, priority=20), a_low_pod("member", 4000, priority=20, annotations=gang)
    world = World(a_node(), a_low_pod("low", 8000), *others, a_node("m"), a_low_pod("old", 16000, "m", age=9))
    view, index = world.add(a_high_pod("h", 8000)).view, world.view.index(VictimIndex)

    assert list(world.evicted) == ["old"]
    lowest = index.candidates(view.nodes["n"], weight_of(LOW))
    assert [each.path for each in lowest] == ["default/low", "default/member"]
    assert len(index.candidates(view.nodes["n"])) == 3


@pytest.mark.parametrize("first", ["pod", "node"])
def test_a_node_that_is_gone_leaves_no_victims_in_its_row(first):
    gang, layout = {keys.GANG: "g", keys.GANG_MINIMUM: "1"}, CardLayout("NVIDIA")
    world = World(a_node(), a_low_pod("member", 4000, annotations=gang))
    assert has_gangs(world.view, layout, ANY_WEIGHT)

    for kind in ("pod", "node") if first == "pod" else ("node", "pod"):
        world.remove("member" if kind == "pod" else "n", kind)

    assert not has_gangs(world.view, layout, ANY_WEIGHT)
    assert not stacks(world.view, layout, ANY_WEIGHT).amounts.any()


def test_a_pod_that_differs_from_its_replicas_is_judged_by_itself():
    daemons = [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d", "controller": True}]
    differences = [
        {},
        {},
        {"spec": {"priority": 7}},
        {"annotations": {"allot.io/preemptible": "false"}},
        {"annotations": {"allot.io/min-runtime": "1h"}},
        {"labels": {"volcano.sh/preemptable": "false"}},
        {"labels": {"kai.scheduler/queue": "q"}},
        {"annotations": {"kubernetes.io/config.mirror": "1"}},
        {"namespace": "kube-system", "spec": {"schedulerName": "volcano"}},
    ]
    pods = [a_running_pod(f"p{i}", 100, **fields) for i, fields in enumerate([*differences, {}])]
    pods[-1]["metadata"]["ownerReferences"] = daemons
    view = World(a_node(), *pods).view

    together = CandidateReader(view).among(view.seats)

    assert together == sorted(filter(None, (candidate_of(view, key) for key in view.seats)))
    assert sorted(each.path for each in together) == [f"default/p{i}" for i in (0, 1, 2, 4, 6)]
