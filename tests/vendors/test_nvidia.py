"""HAMi's order and fit of NVIDIA cards, on four cards in two NUMA nodes."""

import json

import pytest

from scheduler.core.fit.card_order import Offer, device_score
from scheduler.core.scoring.policies import WHOLE, free_gpus
from scheduler.core.view.node import Plane
from tests.support.builders import a_node, a_pod, a_running_pod, assignment_of
from tests.support.world import World

POLICY, BIND = "hami.io/gpu-scheduler-policy", {"nvidia.com/numa-bind": "true"}
SCORE_FIRST = {"hami.io/topology-aware-scoring": "false"}
TENANTS = [(0, 4000, 20), (0, 4000, 20), (2, 4000, 20), (3, 4000, 20), (3, 4000, 20), (3, 2000, 10)]
LINKS = {(0, 1): 200, (0, 2): 20, (0, 3): 10, (1, 2): 20, (1, 3): 10, (2, 3): 100}


def four_cards():
    scores = [
        {
            "uuid": f"GPU-n-{a}",
            "score": {f"GPU-n-{b}": LINKS[min(a, b), max(a, b)] for b in range(4) if b != a},
        }
        for a in range(4)
    ]
    links = {"hami.io/node-nvidia-score": json.dumps(scores)}
    node = a_node(cards=[{"numa": i // 2} for i in range(4)], mib=16000, annotations=links)
    tenants = (
        a_running_pod(f"t{i}", mib, card=card, cores=cores) for i, (card, mib, cores) in enumerate(TENANTS)
    )
    return World(node, *tenants, node_policy="binpack", card_policy="spread")


def test_the_device_score_is_hamis_with_the_request_included():
    state = four_cards().view.nodes["n"]

    offers = [Offer(card, state.load(card, Plane.BOTH), 2000, 10) for card in state.cards("NVIDIA")]

    assert [device_score(offer) / 1e6 - 3.25 for offer in offers] == [11, 0, 5.5, 14.25]


def test_free_gpus_take_the_place_of_hamis_node_score():
    state = four_cards().view.nodes["n"]

    assert free_gpus(state, state.node) / WHOLE == pytest.approx((0.5 + 1 + 0.75 + 0.375) / 4)


@pytest.mark.parametrize(
    ("annotations", "order"),
    [
        ({POLICY: "spread", **SCORE_FIRST}, [1, 2, 0, 3]),
        ({POLICY: "binpack", **SCORE_FIRST}, [3, 0, 2, 1]),
        ({POLICY: "spread"}, [2, 3, 1, 0]),
        ({POLICY: "binpack"}, [0, 1, 3, 2]),
        ({POLICY: "numa, binpack"}, [3, 2, 0, 1]),
    ],
)
def test_the_order_of_cards(annotations, order):
    assert four_cards().add(a_pod("a", 1, cards=4, annotations=annotations)).cards_of("a") == order


@pytest.mark.parametrize(
    ("annotations", "asks", "expected"),
    [
        ({POLICY: "spread", **BIND}, {"cards": 2, "mib": 1}, [(2, 1, 0), (3, 1, 0)]),
        ({POLICY: "binpack", **BIND}, {"cards": 2, "mib": 1}, [(0, 1, 0), (1, 1, 0)]),
        ({POLICY: "spread", **BIND}, {"cards": 2, "mib": 7000, "cores": 10}, [(1, 7000, 10), (0, 7000, 10)]),
        (
            {"nvidia.com/use-gputype": " a1 ", "nvidia.com/nouse-gpuuuid": "GPU-n-1, G9"},
            {"percent": 33},
            [(2, 5280, 0)],
        ),
        ({POLICY: "topology-aware"}, {"mib": 1000}, [(3, 1000, 0)]),
        ({POLICY: "topology-aware"}, {"cards": 2, "mib": 1000}, [(1, 1000, 0), (0, 1000, 0)]),
    ],
)
def test_the_cards_that_a_pod_gets(annotations, asks, expected):
    world = four_cards().add(a_pod("a", annotations=annotations, **asks))

    assert assignment_of(world.pod("a")) == [(f"GPU-n-{card}", mib, cores) for card, mib, cores in expected]


def test_too_few_fitting_cards_are_told_with_what_the_others_lack():
    message = four_cards().add(a_pod("a", 13000, cards=2)).message("a")

    assert "too few fitting cards (needs 2, best node has 1)" in message
    assert "lacked free GPU memory (needs 13000 MiB, best card has 12000)" in message


@pytest.mark.parametrize(("used", "asked", "cause"), [(0, 100, "exclusive card"), (100, 0, "free GPU cores")])
def test_a_pod_with_all_the_cores_and_one_with_none_never_share(used, asked, cause):
    world = World(a_node(), a_running_pod("first", 1000, cores=used), a_pod("a", 1000, cores=asked))

    assert cause in world.message("a")


@pytest.mark.parametrize("mode", ["remote", "mps-v3", "yet-to-come"])
def test_cards_in_an_unknown_mode_are_not_taken_for_ordinary_ones(mode):
    world = World(a_node(cards=[{"mode": mode}]), a_pod("a", 1000))

    assert f"is in the mode '{mode}', which Allot cannot serve" in world.message("a")


@pytest.mark.parametrize(("wanted", "fits"), [("mps", True), ("hami-core, mps", True), ("mps-v3", False)])
def test_a_mode_is_matched_by_its_whole_name(wanted, fits):
    pod = a_pod("a", 1000, annotations={"nvidia.com/vgpu-mode": wanted})

    assert bool(World(a_node(cards=[{"mode": "mps"}]), pod).node_of("a")) == fits
