"""A sleeping shape is woken by whatever makes it fit, even by a change on another node."""

import pytest

from allot.offline.cluster import at_once
from schemas.orders import Evict
from tests.support.builders import CARD_MIB, a_node, a_pod, a_running_pod, merged
from tests.support.gangs import a_gang
from tests.support.preemption import HIGH, a_high_pod, a_low_pod
from tests.support.quotas import a_quota
from tests.support.recordings import RecordedWorld
from tests.support.rules import ZONE, a_namespace, a_term, apart, spread, zoned
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")

WEB = {"app": "web"}


@pytest.mark.parametrize("member", [1, 2])
def test_each_further_member_of_a_gang_starts_when_its_own_victim_has_left(member):
    lows = [a_low_pod(f"low-{node}", CARD_MIB, node) for node in ("a", "b")]
    world = World(a_node("a"), a_node("b"), a_node("free"), *lows)
    world.add(*a_gang("g", 3, minimum=1, spec={"priority": HIGH}))
    node = world.held()[f"g-{member}"]
    world.remove(f"low-{node}")

    assert world.node_of(f"g-{member}") == node


def test_a_pod_that_another_shuns_starts_when_that_one_s_node_leaves_the_zone():
    hermit = a_running_pod("hermit", CARD_MIB, "a1", spec=apart(a_term(**WEB)))
    world = World(*zoned("a1", "a2"), hermit, a_pod("web", cards=1, labels=WEB))
    assert not world.node_of("web")

    world.change("a1", {"metadata": {"labels": {ZONE: "b"}}}, "node")

    assert world.node_of("web") == "a2"


@pytest.mark.parametrize(
    ("own_rules", "their_rules"),
    [(apart(a_term(**WEB)), {}), ({}, apart(a_term(**WEB)))],
    ids=["its own term", "the other's"],
)
def test_a_preemptor_evicts_once_the_pod_that_kept_it_out_of_the_zone_has_left(own_rules, their_rules):
    rival = a_running_pod("rival", 1000, "a1", labels=WEB, spec={"priority": HIGH, **their_rules})
    other = a_running_pod("other", 1000, "a1", spec={"priority": HIGH})
    world = World(*zoned("a1", "a2"), rival, other, a_low_pod("low", CARD_MIB, "a2"))
    world.add(a_high_pod("web", CARD_MIB, labels=WEB, spec=own_rules))
    assert world.evicted == []

    assert world.remove("rival").evicted == ["low"]


def test_a_preemptor_evicts_once_its_quota_has_room():
    mate = a_running_pod("mate", 1000, "a", namespace="team", spec={"priority": HIGH})
    other = a_running_pod("other", 1000, "a", spec={"priority": HIGH})
    world = World(a_node("a"), a_node("b"), a_quota(CARD_MIB, namespace="team"), mate, other)
    world.add(a_low_pod("low", CARD_MIB, "b")).add(a_high_pod("high", CARD_MIB, namespace="team"))
    assert world.evicted == []

    assert world.remove("mate").evicted == ["low"]


def test_a_card_that_is_charged_beyond_32_bits_holds_up_nobody():
    giants = [a_running_pod(f"giant{i}", 2**31 - 1, card=0) for i in range(2)]
    world = World(a_node(cards=2), *giants, a_running_pod("old", CARD_MIB, card=1), a_pod("new", cards=1))

    assert world.remove("old").cards_of("new") == [1]


def test_a_card_that_registers_the_most_instances_holds_up_nobody():
    vast = a_node("vast", [{"mode": "mig", "count": 2**31 - 1}] * 2)
    world = World(a_node(), a_running_pod("old", CARD_MIB), a_pod("new", cards=1)).add(vast)

    assert world.remove("old").node_of("new") == "n"


def test_a_preemptor_evicts_once_its_spread_allows_it():
    rival = a_running_pod("rival", 1000, "a1", labels=WEB, spec={"priority": HIGH})
    others = [a_running_pod(f"on-{node}", 1000, node, spec={"priority": HIGH}) for node in ("a1", "b1")]
    world = World(*zoned("a1", "a2", "b1"), rival, *others, a_low_pod("low", CARD_MIB, "a2"))
    world.add(a_high_pod("web", CARD_MIB, labels=WEB, spec=spread(**WEB)))
    assert world.evicted == []

    assert world.remove("rival").evicted == ["low"]


def test_a_worker_that_must_wait_its_turn_looks_at_the_clock_again_however_busy_the_journal_is(monkeypatch):
    world = RecordedWorld(a_node(), a_running_pod("old", CARD_MIB), a_pod("new", cards=1))
    stalled, other, _ = world.workers
    world.publish("pod", world.pod("old") | {"status": {"phase": "Succeeded"}})
    for worker in world.workers:
        at_once(worker.mirror.advance())
    assert world.begin_round(stalled)  # It has claimed the shape, and never commits.
    advance, numbers = other.mirror.advance, iter(range(50))

    async def advance_with_news():
        name = f"namespace{next(numbers)}"
        world.publish("namespace", merged(a_namespace(name), {"metadata": {"uid": name}}))
        return await advance()

    monkeypatch.setattr(other.mirror, "advance", advance_with_news)

    assert world.begin_round(other) is None
    assert next(numbers) < 5


def test_a_preemptor_looks_elsewhere_when_the_node_of_its_hold_is_cordoned():
    lows = [a_low_pod(f"low-{node}", CARD_MIB, node) for node in ("a", "b")]
    world = World(a_node("a"), a_node("b"), *lows, stalled=[Evict]).add(a_high_pod("high", CARD_MIB))
    assert world.held() == {"high": "a"}

    assert world.change("a", {"spec": {"unschedulable": True}}, "node").held() == {"high": "b"}


def test_a_pod_starts_as_soon_as_the_victim_that_skewed_its_spread_is_terminating():
    victim = a_low_pod("victim", CARD_MIB, "a1", labels=WEB)
    pinned = a_running_pod("pinned", CARD_MIB, "b1", spec={"priority": HIGH})
    world = World(*zoned("a1", "b1"), *zoned("a2", mib=8000), victim, pinned, stalled=[Evict])
    world.add(a_high_pod("high", CARD_MIB)).add(a_pod("web", 1000, labels=WEB, spec=spread(**WEB)))
    assert (world.held(), world.node_of("web")) == ({"high": "a1"}, None)

    assert world.terminate("victim").node_of("web") == "a2"


def test_a_pod_wakes_for_a_resource_that_its_node_begins_to_list():
    pods = [a_pod(name, cards=1, limits={f"example.com/{name}": 1}) for name in ("rdma", "fpga")]
    world = World(a_node(), *pods)

    world.change("n", {"status": {"allocatable": {"example.com/fpga": "1"}}}, "node")

    assert world.bound() == ["fpga"]
