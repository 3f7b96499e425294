import pytest

from schemas.orders import Unlock
from tests.support.builders import CARD_MIB, a_node, a_pod
from tests.support.preemption import a_high_pod, a_low_pod
from tests.support.rules import (
    HOST,
    ZONE,
    a_bound_claim,
    a_claim,
    a_class,
    a_csi_node,
    a_term,
    a_volume,
    an_attachment,
    apart,
    mounting,
    near,
    on_nodes,
    spread,
    zoned,
)
from tests.support.world import World

WEB = {"app": "web"}
DISK = {"volumes": [{"name": "v", "gcePersistentDisk": {"pdName": "d"}}]}


@pytest.mark.parametrize(
    ("objects", "victim", "preemptor"),
    [
        ([], {}, apart(a_term(app="web"))),
        ([], apart(a_term(app="web")), {}),
        (zoned("b1", spec={"unschedulable": True}), {}, spread(app="web")),
        (a_bound_claim("x", mode="ReadWriteOncePod"), mounting("x"), mounting("x")),
        ([], DISK, DISK),
        ([a_csi_node("a1", 1), *a_bound_claim("x"), *a_bound_claim("y")], mounting("x"), mounting("y")),
    ],
    ids=["anti-affinity", "symmetry", "spread", "ReadWriteOncePod", "disk", "attach limit"],
)
def test_only_the_pod_that_a_rule_objects_to_is_evicted(objects, victim, preemptor):
    running = [
        a_low_pod("victim", 100, "a1", labels=WEB, spec=victim),
        a_low_pod("bystander", 100, "a1", priority=1),
    ]
    world = World(*zoned("a1"), *objects, *running)

    world.add(a_high_pod("high", 100, labels=WEB, spec=preemptor)).wait(5)

    assert world.evicted == ["victim"]
    assert world.finish().node_of("high") == "a1"
    assert world.evicted == ["victim"]


def test_an_attachment_that_outlasts_its_victim_starts_no_second_round():
    claims = [each for name in "xyz" for each in a_bound_claim(name)]
    users = [a_low_pod(name, 100, spec=mounting(name)) for name in "xy"]
    world = World(a_node(), a_csi_node("n", 2), *claims, *users, *(an_attachment(name, "n") for name in "xy"))

    world.add(a_high_pod("high", 100, spec=mounting("z"))).finish().wait(5)

    assert len(world.evicted) == 1
    assert not world.node_of("high")
    assert world.remove(f"{world.evicted[0]}-on-n", "volumeattachment").node_of("high")


def test_nobody_is_evicted_where_a_volume_or_an_affinity_cannot_be_met():
    full = [a_low_pod("friend", CARD_MIB, "a1", labels=WEB), a_low_pod("other", CARD_MIB, "b1")]
    world = World(*zoned("a1", "b1"), *full, *a_bound_claim("x", nodes=on_nodes(ZONE, "c")))

    world.add(
        a_high_pod("far", 100, spec=mounting("x")), a_high_pod("fond", 100, spec=near(a_term(app="web")))
    )

    assert world.evicted == []
    assert "Preemption cannot help" in world.message("fond")


def test_held_room_keeps_away_the_pods_that_its_pod_shuns():
    world = World(*zoned("a1"), a_low_pod("victim", CARD_MIB, "a1"))
    world.add(a_high_pod("high", 100, spec=apart(a_term(app="web"))))

    world.add(a_pod("web", labels=WEB), a_pod("other"))

    assert "existing pods anti-affinity" in world.message("web")
    assert world.finish().bound() == ["high", "other"]


def test_two_anti_affine_preemptors_make_room_in_different_zones():
    names = ("a1", "a2", "b1")
    world = World(*zoned(*names), *(a_low_pod(f"on-{n}", CARD_MIB, n, priority=ord(n[0])) for n in names))

    world.add(*(a_high_pod(name, 100, labels=WEB, spec=apart(a_term(app="web"))) for name in "pq"))

    assert len(world.evicted) == 2
    assert {world.finish().node_of(name)[0] for name in "pq"} == {"a", "b"}


def test_a_volume_is_asked_for_only_once_the_victims_have_left():
    world = World(a_node(), a_class(), a_claim("x"), a_low_pod("victim", CARD_MIB))

    world.add(a_high_pod("high", 100, spec=mounting("x"))).wait(5)

    assert (world.evicted, world.selected_node("x")) == (["victim"], None)
    assert world.finish().provision("x", nodes=on_nodes(HOST, "n")).node_of("high") == "n"


@pytest.mark.parametrize(
    ("objects", "spec", "rule", "cure"),
    [
        ([], near(a_term(app="web")), "pod affinity rules", a_pod("w", labels=WEB, spec={"nodeName": "a1"})),
        ([a_class(provisioner=None), a_claim("x")], mounting("x"), "persistent volumes", a_volume("v")),
    ],
    ids=["affinity", "volume"],
)
def test_a_rule_that_bars_a_full_node_is_named_and_its_cure_starts_the_eviction(objects, spec, rule, cure):
    world = World(*zoned("a1"), *objects, a_low_pod("victim", CARD_MIB, "a1"))
    told = world.add(a_high_pod("high", 100, spec=spec)).message("high")

    assert world.add(cure).evicted == ["victim"]
    assert rule in told.partition("Preemption cannot help")[2]


def test_the_release_of_a_full_nodes_stuck_lock_starts_the_eviction():
    node = a_node(annotations={"hami.io/mutex.lock": "2020-01-01T00:00:00Z,default,other"})
    world = World(node, a_low_pod("victim", CARD_MIB), stalled=[Unlock]).wait(31)
    world.add(a_high_pod("high", 100)).wait(5)
    assert world.evicted == []

    world.change("n", {"metadata": {"annotations": {"hami.io/mutex.lock": None}}}, "node")

    assert world.evicted == ["victim"]
