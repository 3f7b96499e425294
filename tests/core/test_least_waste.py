import random

import pytest

from allot.offline.cluster import at_once
from allot.recording.reader import Recording
from allot.replay.verify import verify
from allot.reports.why import explain_pod, find_pod
from scheduler.core.decide import decide
from scheduler.core.scoring.least_waste.cost import WasteIndex
from scheduler.core.scoring.least_waste.mix import next_mix
from scheduler.core.scoring.least_waste.value import SHARES, expected_fill
from scheduler.core.view.view import View
from scheduler.mirror import Mirror
from schemas.kinds import KINDS
from schemas.ledger import WHOLE_ROAD, Lane
from schemas.mix import ONE_POD
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.mixes import a_random_pod, random_nodes
from tests.support.recordings import RecordedWorld
from tests.support.world import World

NODE, CARD = "hami.io/node-scheduler-policy", "hami.io/gpu-scheduler-policy"
MIB = 10_000


def history(*asks, count=32):
    """Pods that count as arrivals, and take no room."""
    gated = {"schedulingGates": [{"name": "example.com/hold"}]}
    return [a_pod(f"past-{i}", spec=gated, **asks[i % len(asks)]) for i in range(count)]


def a_host(name="n", cards=1, **fields):
    return a_node(name, cards, mib=MIB, **fields)


def mix_of(view):
    return view.index(WasteIndex).mix


def test_without_history_a_share_takes_the_tightest_card_of_all_nodes():
    running = a_running_pod("a", 3000, "loose"), a_running_pod("b", 6000, "tight", card=2)
    world = World(a_host("idle"), a_host("loose", 2), a_host("tight", 4), *running, a_pod("new", 3000))

    assert (world.node_of("new"), world.cards_of("new")) == ("tight", [2])
    assert "too few GPU pods" in explain_pod(world.view, find_pod(world.view, "new")).message


def test_on_one_node_shares_fill_a_card_before_they_open_the_next():
    world = World(a_host(cards=4)).add_in_turn(*(a_pod(f"p{i}", percent=25) for i in range(8)))

    assert world.add(a_pod("pair", cards=2)).cards_of("pair") == [2, 3]


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_remainder_that_the_mix_fills_is_kept_though_it_is_the_tightest(nodes):
    hosts = [a_host("a", 2)] if nodes == 1 else [a_host("a"), a_host("b")]
    roomy = {"node": "a", "card": 1} if nodes == 1 else {"node": "b"}
    running = a_running_pod("leaves-half", 5000, "a"), a_running_pod("leaves-more", 3000, **roomy)
    world = World(*hosts, *running, *history({"mib": 5000}))

    world.add(a_pod("new", 2000))

    assert world.used(**roomy)[0] == 5000


def test_why_gives_the_cost_in_one_sentence():
    world = World(a_host(), *history({"mib": 5000})).add(a_pod("new", 5000))

    assert explain_pod(world.view, find_pod(world.view, "new")).message == (
        "n: node policy least-waste prefers the node that loses least of what pods like the recent ones "
        "could use, here 0.50 cards' worth. "
        "GPU-n-0: first by card policy least-waste among the cards that fit."
    )


def test_memory_and_cores_are_separate_sizes():
    running = a_running_pod("memory", 4000, card=0, cores=10), a_running_pod("cores", 1000, card=1, cores=40)

    def card_for(**asks):
        world = World(a_host(cards=2), *history({"mib": 5000, "cores": 50})).add(*running)
        return world.add(a_pod("new", **asks)).cards_of("new")

    assert card_for(mib=3000, cores=5) == [1]
    assert card_for(mib=500, cores=30) == [0]


def test_a_small_share_does_not_take_the_last_slot_of_a_roomy_card():
    node = a_host(cards=[{"count": 2}, {"count": 10}])
    running = a_running_pod("a", 4000, card=0), a_running_pod("b", 3000, card=1)

    assert World(node, *running, *history({"mib": 6000})).add(a_pod("new", 1000)).cards_of("new") == [1]


@pytest.mark.parametrize("past", [[], history({"mib": 60_000}, {"mib": 8000})])
def test_a_small_share_leaves_the_large_card_to_large_ones(past):
    world = World(a_node("a-large", mib=80_000), a_node("b-small", mib=16_000), *past)

    assert world.add(a_pod("new", 8000)).node_of("new") == "b-small"


def test_a_pod_that_takes_any_model_leaves_the_one_that_others_insist_on():
    picky = {"cards": 1, "annotations": {"nvidia.com/use-gputype": "H100"}}
    world = World(a_host("a", [{"type": "H100"}]), a_host("b", [{"type": "A100"}] * 2), *history(picky))

    assert world.add(a_pod("new", cards=1)).node_of("new") == "b"


def test_a_pod_without_gpus_leaves_the_cpu_that_free_cards_need():
    nodes = a_host("a", allocatable={"cpu": "16"}), a_host("b", 2, allocatable={"cpu": "64"})
    world = World(*nodes, *history({"cards": 1, "cpu": 16}))

    assert world.add(a_pod("new", cpu=8)).node_of("new") == "b"


def test_pods_without_gpus_fill_nodes_without_cards_first():
    plain = (a_node(name, 0, allocatable={"cpu": "4"}) for name in "yz")
    world = World(a_host("a"), *plain, *history({"cards": 1}))

    world.add(*(a_pod(f"p{i}", cpu=2) for i in range(5)))

    assert [world.node_of(f"p{i}") for i in range(5)] == list("yyzza")


def test_a_one_card_pod_keeps_the_room_that_wide_pods_need():
    world = World(a_host("exact", 2), a_host("odd", 3), *history({"cards": 2}, {"cards": 1}))

    assert world.add(a_pod("new", cards=1)).node_of("new") == "odd"


def test_a_request_that_no_node_could_hold_steers_nothing():
    world = World(a_host("a", 2), a_host("b", 3), *history({"cards": 16}, {"mib": 90_000}))

    assert world.add(a_pod("new", cards=1)).node_of("new") == "a"


@pytest.mark.parametrize(
    ("annotations", "node", "card"),
    [
        ({}, "busy", 0),
        ({NODE: "spread"}, "idle", 0),
        ({CARD: "spread"}, "busy", 1),
        ({"hami.io/topology-aware-scoring": "true"}, "busy", 1),
        ({"hami.io/topology-aware-scoring": "false"}, "busy", 1),
        ({"hami.io/topology-aware-scoring": "true", CARD: "least-waste"}, "busy", 0),
        ({"hami.io/device-scoring-weights": "slot=1,core=1,memory=3"}, "busy", 1),
    ],
)
def test_a_pods_own_annotations_win(annotations, node, card):
    world = World(a_host("busy", 2), a_host("idle", 2), a_running_pod("old", 1000, "busy"))

    world.add(a_pod("new", 1000, annotations=annotations))

    assert (world.node_of("new"), world.cards_of("new")) == (node, [card])


def test_numa_breaks_equal_costs_but_does_not_outrank_them():
    node = a_host(cards=[{"numa": numa} for numa in (0, 1, 1, 1, 2, 2)])

    assert World(node, a_pod("pair", cards=2)).cards_of("pair") == [4, 5]
    running = a_running_pod("a", 5000, card=0), a_running_pod("b", 5000, card=1)
    assert World(node, *running, a_pod("pair", 5000, cards=2)).cards_of("pair") == [0, 1]


def test_numa_bind_stays_hard():
    node = a_host(cards=[{"numa": numa} for numa in (0, 1, 1)])
    running = a_running_pod("a", 5000, card=0), a_running_pod("b", 5000, card=1)
    bound = a_pod("pair", 5000, cards=2, annotations={"nvidia.com/numa-bind": "true"})

    assert World(node, *running, bound).cards_of("pair") == [1, 2]


def test_halves_are_paired_though_the_mix_would_surely_fill_each():
    sizes = [5000, 10_000, 5000, 5800, 5000, 10_000, 5000] * 20
    world = World(*(a_host(f"n{i}", 8) for i in range(16)))

    world.add_in_turn(*(a_pod(f"p{i}", mib) for i, mib in enumerate(sizes)))

    assert sum(world.used(f"n{i}", card)[0] == 5000 for i in range(16) for card in range(8)) <= 2


def test_the_expected_fill_follows_its_recurrence():
    requests, impatience = ((20, 0, SHARES // 2), (30, 60, SHARES // 4), (70, 10, SHARES // 4)), SHARES // 50
    exact = {}
    for memory in range(101):
        for cores in range(101):
            fitting = [(m, c, share) for m, c, share in requests if m <= memory and max(c, 1) <= cores]
            gain = sum(share * (10 * max(m, c) + exact[memory - m, cores - c]) for m, c, share in fitting)
            smaller = exact.get((memory - 1, cores), 0), exact.get((memory, cores - 1), 0)
            exact[memory, cores] = max(gain / (impatience + sum(share for *_, share in fitting)), *smaller)

    exact[100, 100] = max(
        value + exact[100 - memory, 100 - cores] for (memory, cores), value in exact.items()
    )

    fill = expected_fill(requests, (), impatience)

    assert max(abs(fill[cell] - value) for cell, value in exact.items()) < 1.1


def test_the_mix_counts_pods_that_have_left_and_only_placed_ones_as_departures():
    world = World(a_host())
    for i in range(16):
        world.add(a_pod(f"p{i}", 1000 if i % 2 else 99_000))
        if i < 8:
            world.remove(f"p{i}")

    mix = mix_of(world.view)

    assert (mix.arrived, mix.departed) == (16 * ONE_POD, 4 * ONE_POD)
    assert {tally.want.share.memory_mib: tally.weight // ONE_POD for tally in mix.tallies} == {
        1000: 8,
        99_000: 8,
    }


def test_no_mix_is_kept_under_the_other_policies():
    assert not mix_of(
        World(a_host(), *history({"mib": 1}), node_policy="spread", card_policy="spread").view
    ).tallies


def test_a_restarted_worker_counts_on_where_the_last_one_stopped():
    world = World(a_host(), *history({"mib": 5000}, count=16)).wait(1)
    world.add(*(a_pod(f"p{i}", 100) for i in range(15)))
    restarted = at_once(Mirror.load(world.offline.ledger, world.view.policy))

    assert next_mix(restarted.view) is None
    last = KINDS[1].read(world.add(a_pod("last", 100)).pod("last"), ())
    restarted.view.set_fact(last.key, last)

    assert {(t.want, t.weight) for t in next_mix(restarted.view).tallies} == {
        (t.want, t.weight) for t in mix_of(world.view).tallies
    }


def test_a_wide_node_that_has_gone_leaves_no_trace_in_a_score():
    def score(world):
        pod = find_pod(world.add(a_pod("pair", cards=2)).view, "pair")
        return world.view.index(WasteIndex).score(world.view.request(pod), world.view.nodes["n"])

    assert score(World(a_host())) == score(World(a_host(), a_host("wide", 8)).remove("wide", "node"))


def test_racing_workers_replay_exactly_across_new_tables(tmp_path):
    dice = random.Random(0)
    world = RecordedWorld(*random_nodes(dice))
    for wave in range(10):
        world.add(*(a_random_pod(f"p{wave}-{i}", dice) for i in range(6)))

    result = verify(Recording(world.save(tmp_path / "run.jsonl")))

    assert mix_of(world.view).arrived > 30 * ONE_POD
    assert result.same == result.decisions > 50


@pytest.mark.parametrize("seed", range(2))
def test_a_view_loaded_in_any_order_decides_as_the_worker_that_saw_it_all(seed):
    dice = random.Random(seed)
    world = World(*random_nodes(dice))
    read_pod, wanted = KINDS[1].read, world.view.vendors.annotation_keys
    placed = 0
    for i in range(120):
        world.add(a_random_pod(f"p{i}", dice))
        if i % 3 == 0 and world.bound():
            world.remove(dice.choice(world.bound()))
        if i % 24 == 0:
            world.remove(min(name for name, state in world.view.nodes.items() if state.node), "node")
            for name in [
                name for name in world.bound() if ("node", world.node_of(name)) not in world.objects
            ]:
                world.remove(name)
        if i % 6 == 0:
            changes = list(at_once(world.offline.ledger.snapshot()).changes)
            dice.shuffle(changes)
            fresh = View(world.view.policy, world.view.epoch)
            for change in changes:
                fresh.apply(change)
            probe = a_random_pod("probe", dice)
            probe["metadata"] |= {"uid": "probe", "resourceVersion": "1"}
            decisions = []
            for view in (world.view, fresh):
                view.set_fact("pod/probe", read_pod(probe, wanted))
                lanes = (WHOLE_ROAD, Lane(number=0, of=2), Lane(number=1, of=2))
                decisions.append([decide(view, ["pod/probe"], world.now, lane) for lane in lanes])
                view.set_fact("pod/probe", None)
            assert decisions[0] == decisions[1]
            placed += bool(decisions[0][0].plans)

    assert placed >= 10
    assert mix_of(world.view).tallies
