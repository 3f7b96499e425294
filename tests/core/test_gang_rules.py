"""Gangs together with the rules that span nodes."""

from tests.support.builders import CARD_MIB, a_node, a_pod, a_running_pod
from tests.support.gangs import GangWorld, a_gang, a_group, members, sla
from tests.support.quotas import a_quota
from tests.support.rules import HOST, a_term, apart, near, spread, zoned

JOB = {"job": "g"}


def nodes_of(world, size):
    return sorted(world.node_of(f"g-{i}") for i in range(size))


def test_members_that_must_be_apart_need_a_node_each():
    world = GangWorld(
        *zoned("a1", "a2", cards=4), *a_gang("g", 3, labels=JOB, spec=apart(a_term(HOST, **JOB)))
    )
    assert world.bound() == []
    assert "anti-affinity" in world.message("g-0")

    assert nodes_of(world.add(*zoned("a3")), 3) == ["a1", "a2", "a3"]


def test_members_spread_over_zones_in_one_commit():
    world = GangWorld(*zoned("a1", "b1", cards=4), *a_gang("g", 6, labels=JOB, spec=spread(**JOB)))

    assert nodes_of(world, 6) == ["a1"] * 3 + ["b1"] * 3


def test_members_that_must_be_together_find_the_zone_that_holds_them_all():
    zones = zoned("a1", "a2", "b1", "c1", "c2", "c3")
    world = GangWorld(*zones, *a_gang("g", 3, labels=JOB, spec=near(a_term(**JOB))))

    assert nodes_of(world, 3) == ["c1", "c2", "c3"]


def test_workers_that_must_be_near_a_smaller_member_are_placed_after_it():
    workers = members("g", 2, spec=near(a_term(role="head")))
    head = members("g", range(2, 3), mib=1024, labels={"role": "head"})
    world = GangWorld(*zoned("a1", cards=2), *zoned("b1", cards=3), a_group("g", 3), *workers, *head)

    assert nodes_of(world, 3) == ["b1"] * 3


def test_an_overdue_gang_holds_room_that_its_rules_allow():
    tenants = [a_running_pod(f"{node}-{card}", CARD_MIB, node, card) for node in "mn" for card in range(2)]
    gang = a_gang("g", 2, labels=JOB, annotations=sla("1m"), spec=apart(a_term(HOST, **JOB)))
    world = GangWorld(a_node("m", 2), a_node("n", 2), *tenants, *gang).wait(60)

    world.remove("m-0").remove("m-1").add(a_pod("a", cards=1), a_pod("b", cards=1))
    assert world.bound() == ["a", "n-0", "n-1"]
    assert nodes_of(world.remove("n-1"), 2) == ["m", "n"]


def test_an_overdue_gang_that_exceeds_its_quota_holds_nothing():
    world = GangWorld(
        a_node(cards=4), a_quota(mib=10_000), *a_gang("g", 3, 4000, annotations=sla("1m"))
    ).wait(60)

    assert not world.held()
    assert world.add(a_pod("a", 8000)).bound() == ["a"]


def test_elastic_members_stop_at_the_quota():
    world = GangWorld(a_node(cards=4), a_quota(mib=12_000), *a_gang("g", 5, 4000, minimum=2))

    assert world.bound() == ["g-0", "g-1", "g-2"]
