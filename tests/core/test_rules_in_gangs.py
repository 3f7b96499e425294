from collections import Counter

import pytest

from tests.support.builders import CARD_MIB, a_node, a_pod, a_running_pod
from tests.support.gangs import a_gang, a_group, members, sla
from tests.support.preemption import a_low_pod
from tests.support.quotas import a_quota
from tests.support.rules import (
    HOST,
    ZONE,
    a_bound_claim,
    a_claim,
    a_class,
    a_term,
    a_volume,
    apart,
    mounting,
    near,
    on_nodes,
    spread,
    zoned,
)
from tests.support.world import World

JOB = {"app": "job"}
INDEX = "apps.kubernetes.io/pod-index"


def job(size, spec, **fields):
    return a_gang("g", size, labels=JOB, spec=spec, **fields)


def zones(world):
    return Counter(world.node_of(name)[0] for name in world.bound() if name.startswith("g-"))


def test_an_anti_affine_gang_takes_nothing_until_each_member_has_a_zone():
    world = World(*zoned("a1", "a2", "b1"), *job(3, apart(a_term(app="job"))))

    assert world.bound() == []
    assert "pod anti-affinity rules" in world.message("g-0")
    assert zones(world.add(*zoned("c1"))) == {"a": 1, "b": 1, "c": 1}


def test_a_gang_spreads_over_zones():
    world = World(*zoned("a1", "b1", cards=4), *job(4, spread(app="job")))

    assert zones(world) == {"a": 2, "b": 2}


@pytest.mark.parametrize("key", [ZONE, HOST])
def test_a_gang_that_must_run_together_finds_the_one_domain_that_holds_it(key):
    small = zoned(*(f"{zone}1" for zone in "abcdefghijkl"), cards=2)

    world = World(*small, *zoned("z1", cards=3), *job(3, near(a_term(key, app="job"))))

    assert zones(world) == {"z": 3}


def test_a_gang_that_must_run_together_evicts_only_in_a_domain_that_holds_it():
    names = ("a1", "b1", "b2")
    world = World(*zoned(*names), *(a_low_pod(f"on-{n}", CARD_MIB, n, priority=ord(n[0])) for n in names))

    world.add(*job(2, near(a_term(app="job")) | {"priority": 1000})).wait(5)

    assert sorted(world.evicted) == ["on-b1", "on-b2"]
    assert zones(world.finish()) == {"b": 2}


def test_a_gang_is_woken_by_what_opens_another_domain_than_the_one_it_is_told_of():
    full = [a_low_pod(f"on-{name}", CARD_MIB, name) for name in ("b1", "b2")]
    shy = a_pod("shy", spec=apart(a_term(app="job")) | {"nodeName": "b1", "priority": 5000})
    world = World(*zoned("a1", "b1", "b2"), *full, shy)
    assert world.add(*job(2, near(a_term(app="job")) | {"priority": 1000})).wait(5).evicted == []

    assert sorted(world.remove("shy").evicted) == ["on-b1", "on-b2"]


@pytest.mark.parametrize(("rival", "evicted"), [(20, ["other", "rival"]), (5000, [])])
def test_no_member_evicts_the_pod_that_another_must_be_near(rival, evicted):
    tenants = (
        a_low_pod("other", CARD_MIB, "a1", 0, priority=1),
        a_low_pod("friend", CARD_MIB, "a1", 1, labels={"app": "db"}),
        a_low_pod("rival", CARD_MIB, "a1", 2, priority=rival),
    )
    fond, _ = job(2, near(a_term(app="db")) | {"priority": 1000})
    _, plain = job(2, {"priority": 1000})

    world = World(*zoned("a1", cards=3), *tenants).add(fond, plain).wait(5)

    assert sorted(world.evicted) == evicted
    assert zones(world.finish()).total() == len(evicted)


def test_no_member_evicts_the_pod_that_evens_out_anothers_spread():
    tenants = [a_low_pod(f"on-{name}", CARD_MIB, name, labels={"app": "db"}) for name in ("a1", "b1")]
    tenants[0]["spec"]["priority"] = 5000
    even, _ = job(2, spread(app="db") | {"priority": 1000})
    _, plain = job(2, {"priority": 1000, "nodeSelector": {ZONE: "b"}})
    second = a_pod("second", labels={"app": "db"}, spec={"nodeName": "a1", "priority": 5000})

    world = World(*zoned("a1", "a2", "b1"), *tenants, second).add(even, plain).wait(5)

    assert world.evicted == []


def test_an_overdue_pod_starts_to_collect_when_a_rule_no_longer_bars_the_full_node():
    world = World(*zoned("a1"), a_running_pod("tenant", CARD_MIB, "a1"))
    assert world.add(a_pod("p", 100, annotations=sla("1s"), spec=near(a_term(app="db")))).wait(5).held() == {}

    world.add(a_pod("db", labels={"app": "db"}, spec={"nodeName": "a1"}))

    assert world.held() == {"p": "a1"}


def test_an_overdue_gang_that_must_run_together_collects_in_a_domain_that_holds_it():
    names = (*(f"{zone}{i}" for zone in "ab" for i in range(40)), *(f"z{i}" for i in range(41)))
    world = World(*zoned(*names), *(a_running_pod(f"on-{name}", CARD_MIB, name) for name in names))

    world.add(*job(41, near(a_term(app="job")), annotations=sla("1s"))).wait(5)

    assert Counter(node[0] for node in world.held().values()) == {"z": 41}


def test_a_held_place_is_given_up_when_a_shunned_pod_comes_to_its_zone():
    full = (a_running_pod(f"on-{name}", CARD_MIB, name) for name in ("a1", "b1"))
    world = World(*zoned("a1", "b1"), *zoned("a2", cards=0), *full)
    world.add(a_pod("p", 100, annotations=sla("1s"), spec=apart(a_term(app="db"))))
    assert world.wait(5).held() == {"p": "a1"}

    world.add(a_pod("db", labels={"app": "db"}, spec={"nodeName": "a2"}))

    assert world.held() == {"p": "b1"}


def test_a_held_place_is_given_up_when_its_volume_is():
    full = (a_running_pod(f"on-{name}", CARD_MIB, name) for name in ("a1", "b1"))
    volume = a_volume("v", nodes=on_nodes(ZONE, "a"))
    world = World(*zoned("a1", "b1"), *full, a_class(provisioner=None), volume, a_claim("x"))
    assert world.add(a_pod("p", 100, annotations=sla("1s"), spec=mounting("x"))).wait(5).held() == {"p": "a1"}

    world.add(a_volume("w", nodes=on_nodes(ZONE, "b"))).remove("v", "persistentvolume")

    assert world.held() == {"p": "b1"}


def test_members_get_distinct_volumes_or_none_gets_any():
    pods = [pod | {"spec": pod["spec"] | mounting(name)} for pod, name in zip(job(2, {}), "xy", strict=True)]
    world = World(*zoned("a1", "b1"), a_class(provisioner=None), a_claim("x"), a_claim("y"), *pods)

    assert world.add(a_volume("v")).claim_of("v") is None
    world.add(a_volume("w"))

    assert world.complete(world.claim_of("v"), "v").complete(world.claim_of("w"), "w").bound() == [
        "g-0",
        "g-1",
    ]


def test_members_that_share_a_read_write_once_pod_claim_never_start():
    world = World(*zoned("a1", "b1"), *a_bound_claim("x", mode="ReadWriteOncePod"), *job(2, mounting("x")))

    assert "ReadWriteOncePod" in world.message("g-0")
    assert world.bound() == []


def shunning_all_but(*indices):
    selector = {"matchExpressions": [{"key": INDEX, "operator": "NotIn", "values": list(map(str, indices))}]}
    return a_pod("loner", spec=apart({"topologyKey": ZONE, "labelSelector": selector}) | {"nodeName": "a1"})


def test_replicas_that_another_pod_tells_apart_do_not_share_a_fate():
    world = World(*zoned("a1"), shunning_all_but(1, 99))

    world.add(*(a_pod(f"p{i:02}", labels={INDEX: str(i)}) for i in range(100)))

    assert world.bound() == ["loner", "p01", "p99"]
    assert "existing pods anti-affinity" in world.message("p50")
    assert len(world.remove("loner").bound()) == 100


def test_members_that_another_pod_tells_apart_do_not_share_a_fate():
    pods = a_gang("g", 4, 100, minimum=2)
    for index, pod in enumerate(pods):
        pod["metadata"]["labels"] = {INDEX: str(index)}

    assert World(*zoned("a1"), shunning_all_but(1, 2, 3), *pods).bound() == ["g-1", "g-2", "g-3", "loner"]


def nodes_of(world, size):
    return sorted(world.node_of(f"g-{i}") for i in range(size))


def test_workers_that_must_be_near_a_smaller_member_are_placed_after_it():
    workers = members("g", 2, spec=near(a_term(role="head")))
    head = members("g", range(2, 3), mib=1024, labels={"role": "head"})
    world = World(*zoned("a1", cards=2), *zoned("b1", cards=3), a_group("g", 3), *workers, *head)

    assert nodes_of(world, 3) == ["b1"] * 3


def test_an_overdue_gang_holds_room_that_its_rules_allow():
    tenants = [a_running_pod(f"{node}-{card}", CARD_MIB, node, card) for node in "mn" for card in range(2)]
    gang = a_gang("g", 2, labels=JOB, annotations=sla("1m"), spec=apart(a_term(HOST, **JOB)))
    world = World(a_node("m", 2), a_node("n", 2), *tenants, *gang).wait(60)

    world.remove("m-0").remove("m-1").add(a_pod("a", cards=1), a_pod("b", cards=1))
    assert world.bound() == ["a", "n-0", "n-1"]
    assert nodes_of(world.remove("n-1"), 2) == ["m", "n"]


def test_an_overdue_gang_that_exceeds_its_quota_holds_nothing():
    world = World(a_node(cards=4), a_quota(mib=10_000), *a_gang("g", 3, 4000, annotations=sla("1m"))).wait(60)

    assert not world.held()
    assert world.add(a_pod("a", 8000)).bound() == ["a"]


def test_elastic_members_stop_at_the_quota():
    world = World(a_node(cards=4), a_quota(mib=12_000), *a_gang("g", 5, 4000, minimum=2))

    assert world.bound() == ["g-0", "g-1", "g-2"]
