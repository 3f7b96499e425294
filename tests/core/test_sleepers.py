"""Ruling out many changed nodes at once loses no wake-up, and spares the test of each."""

import random

import pytest

from scheduler import claims
from scheduler.core.sleepers.probes import ProbeTable
from scheduler.core.sleepers.smallest import SmallestRequests
from tests.support.builders import CARD_MIB, a_node, a_pod, a_running_pod
from tests.support.gangs import a_gang, sla
from tests.support.world import World

NODES = [f"n{i}" for i in range(8)]


def test_a_wave_of_releases_that_helps_nobody_has_no_node_tested(monkeypatch, no_refreshes):
    tenants = [a_running_pod(f"{node}-{i}", 4000, node, i) for node in NODES for i in range(2)]
    wide = [a_pod(f"p{i}", CARD_MIB - i, cards=2) for i in range(5)]
    world = World(*(a_node(node, 2) for node in NODES), *tenants, *wide)
    tested, may_fit = [], ProbeTable.may_fit

    def noting(table, state, among):
        tested.append(state.name)
        return may_fit(table, state, among)

    monkeypatch.setattr(ProbeTable, "may_fit", noting)

    world.remove_all([f"{node}-0" for node in NODES[1:]])
    assert tested == []

    world.remove_all(["n0-0", "n0-1", "n1-1"])
    assert sorted(world.node_of(name) for name in ("p0", "p1")) == ["n0", "n1"]


def a_request(dice):
    asks = dice.choice(({"cpu": 9}, {"percent": 70}, {"cards": 2, "mib": 1}, {"mib": 1}, {"mib": 1}))
    spec = dice.choice(({}, {}, {"nodeSelector": {"pool": "a"}}, {"priority": 5}))
    return asks, spec


def placements(seed):
    dice = random.Random(seed)
    nodes = [a_node(n, 2, labels={"pool": dice.choice("ab")}, allocatable={"cpu": "16"}) for n in NODES]
    tenants = [
        a_running_pod(f"{node}-{i}", 4096, node, i % 2, 25, cpu=2, spec={"priority": dice.choice((0, 9, 9))})
        for node in NODES
        for i in range(8)
    ]
    world, requests = World(*nodes, *tenants), [a_request(dice) for _ in range(2)]
    names = [tenant["metadata"]["name"] for tenant in tenants]
    for number in range(10):
        asks, spec = dice.choice(requests)
        if "mib" in asks:
            asks = asks | {"mib": dice.randrange(5001, CARD_MIB), "cores": dice.choice((0, 30, 60, 100))}
        world.add(a_pod(f"p{number}", spec=spec, annotations=sla("1s") if number == seed else {}, **asks))
    dice.shuffle(names)
    for wave in range(3):
        world.wait(2).finish()
        world.remove_all([name for name in names[wave * 18 :][:18] if name not in world.evicted])
        yield [name for name in world.bound() if name.startswith("p")]


@pytest.mark.parametrize("seed", range(8))
def test_the_same_pods_are_served_as_when_each_node_is_tested(seed, monkeypatch, no_refreshes):
    served = list(placements(seed))
    monkeypatch.setattr(SmallestRequests, "ruled_out", lambda *_: set())

    assert served == list(placements(seed))
    assert served[0] != served[-1]


@pytest.mark.parametrize(("placed", "is_refreshed"), [(63, True), (64, False)])
def test_a_burst_of_placements_takes_the_place_of_a_refresh(monkeypatch, placed, is_refreshed):
    monkeypatch.setattr(claims, "REFRESHES_AT_ONCE", 1)
    tenants = [a_running_pod(name, 4000, "n", 0) for name in "abc"]
    world = World(a_node(), *tenants, a_pod("wide", CARD_MIB)).wait(2)
    world.remove("a").remove("b")  # The first uses up this moment's refresh.
    world.now += 2

    world.add(*(a_pod(f"p{i}") for i in range(placed)))

    (verdict,) = world.view.verdicts.values()
    assert (verdict.at == world.now) == is_refreshed
    assert "best card has 12384" in world.wait(2).message("wide")


@pytest.mark.parametrize(
    "taker", [a_pod("taker", cards=1), a_running_pod("taker", CARD_MIB, "n", 1)], ids=["placed", "bound"]
)
def test_a_waiting_gang_is_told_when_its_room_shrinks_and_then_left_alone(taker):
    world = World(a_node(cards=2), *a_gang("g", 3)).wait(2)
    assert "has room for 2 of the 3" in world.message("g-0")

    world.add(taker).wait(2)

    assert "has room for 1 of the 3" in world.message("g-0")
    verdicts = dict(world.view.verdicts)
    assert world.wait(5).view.verdicts == verdicts
