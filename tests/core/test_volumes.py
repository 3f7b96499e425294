import pytest

from allot.reports.why import explain_pod, find_pod
from schemas.orders import Bind, Void
from tests.support.builders import CARD_MIB, a_node, a_pod
from tests.support.gangs import a_gang
from tests.support.rules import (
    DRIVER,
    HOST,
    SELECTED_NODE,
    ZONE,
    a_bound_claim,
    a_capacity,
    a_claim,
    a_class,
    a_csi_node,
    a_volume,
    an_attachment,
    mounting,
    of_storage,
    on_nodes,
    zoned,
)
from tests.support.world import World

CLAIM = "persistentvolumeclaim"


def user(name, *claims, mib=1000, **spec):
    return a_pod(name, mib, spec=mounting(*claims) | spec)


def local(name, node, size="1Gi", **fields):
    return a_volume(name, size, nodes=on_nodes(HOST, node), **fields)


def voids(world):
    return [order.message for order in world.orders if isinstance(order, Void)]


@pytest.mark.parametrize(
    ("objects", "saying"),
    [
        ([], "not found"),
        ([a_claim("data")], 'storageclass "late" does not exist'),
        ([a_claim("data"), a_class(mode="Immediate")], "is not bound yet"),
        ([a_claim("data", storageClassName="")], "is not bound yet"),
        ([a_claim("data", volumeName="v"), a_class()], 'is not bound to persistentvolume "v" yet'),
        (a_bound_claim("data")[1:], '"data", which does not exist'),
        (a_bound_claim("data", metadata={"deletionTimestamp": "2027-01-01T00:00:00Z"}), "is being deleted"),
        ([a_claim("data", volumeName="v") | {"status": {"phase": "Lost"}}], "has lost"),
    ],
)
def test_a_claim_that_cannot_be_used_is_named_and_holds_up_nobody(objects, saying):
    world = World(a_node(), *objects, user("a", "data")).add(a_pod("b", CARD_MIB))

    condition = world.condition("a")
    assert condition["message"].startswith('persistentvolumeclaim "data" ')
    assert saying in condition["message"]
    assert condition["reason"] == "Waiting"
    assert world.bound() == ["b"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_pod_follows_its_claim_and_volume_in_either_order(order):
    world = World(*zoned("a1", "b1"), user("p", "data"))

    world.add_in_turn(*a_bound_claim("data", nodes=on_nodes(ZONE, "b"))[::order])

    assert world.node_of("p") == "b1"


@pytest.mark.parametrize("label", [ZONE, "failure-domain.beta.kubernetes.io/zone"])
def test_a_volumes_zone_label_keeps_its_pod_in_those_zones(label):
    world = World(*zoned("a1"), *a_bound_claim("data", labels={label: "b__c"}), user("p", "data"))

    assert "1 node(s) had no available volume zone (claim data)" in world.message("p")
    assert world.add(*zoned("c1")).node_of("p") == "c1"


def test_an_ephemeral_volume_needs_a_claim_that_the_pod_owns():
    pod = a_pod("p", spec={"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]})
    world = World(a_node(), pod, *a_bound_claim("p-scratch"))
    assert "was not created for this pod" in world.message("p")

    owner = {"uid": world.pod("p")["metadata"]["uid"], "controller": True}
    world.change("p-scratch", {"metadata": {"ownerReferences": [owner]}}, CLAIM)

    assert world.node_of("p")


def test_a_read_write_once_pod_claim_serves_one_pod_at_a_time():
    world = World(*zoned("a1", "b1"), *a_bound_claim("data", mode="ReadWriteOncePod"))

    world.add(user("p", "data"), user("q", "data"))

    assert "ReadWriteOncePod claim that another pod uses (data)" in world.message("q")
    assert world.terminate("p").bound() == ["p"]
    assert world.remove("p").bound() == ["q"]


@pytest.mark.parametrize(
    ("source", "first", "second", "together"),
    [
        ("gcePersistentDisk", {"pdName": "d"}, {"pdName": "d", "readOnly": True}, False),
        ("gcePersistentDisk", {"pdName": "d", "readOnly": True}, {"pdName": "d", "readOnly": True}, True),
        ("gcePersistentDisk", {"pdName": "d"}, {"pdName": "e"}, True),
        (
            "awsElasticBlockStore",
            {"volumeID": "d", "readOnly": True},
            {"volumeID": "d", "readOnly": True},
            False,
        ),
        ("iscsi", {"iqn": "d", "readOnly": True}, {"iqn": "d"}, False),
        ("rbd", {"image": "d", "monitors": ["x", "y"]}, {"image": "d", "monitors": ["y"]}, False),
        ("rbd", {"image": "d", "monitors": ["x"]}, {"image": "d", "monitors": ["y"]}, True),
    ],
)
def test_inline_disks_are_shared_on_a_node_only_if_they_can_be(source, first, second, together):
    p, q = (a_pod(n, spec={"volumes": [{"name": "v", source: d}]}) for n, d in (("p", first), ("q", second)))

    world = World(a_node(), p).add(q)

    assert world.node_of("q") if together else "had no available disk" in world.message("q")
    assert world.remove("p").node_of("q")


def test_attach_limits_count_a_shared_volume_once_and_leftovers_too():
    claims = [each for name in "xyz" for each in a_bound_claim(name)]
    world = World(a_node(), a_csi_node("n", 2), *claims, an_attachment("z", "n"))

    world.add_in_turn(user("p", "x"), user("sharer", "x"), user("q", "y"))

    assert f"exceed max volume count ({DRIVER})" in world.message("q")
    assert world.remove("z-on-n", "volumeattachment").bound() == ["p", "q", "sharer"]
    assert not world.add(user("r", "z")).remove("p").node_of("r")
    assert world.remove("sharer").node_of("r")
    assert world.add(user("s", "x")).change("n", a_csi_node("n", 3), "csinode").node_of("s")


def test_a_volume_that_a_terminating_pod_uses_is_not_attached_again():
    running = [user(name, name, mib=None, nodeName="n") for name in "xy"]
    world = World(a_node(), a_csi_node("n", 1), *a_bound_claim("x"), *a_bound_claim("y"), *running)

    assert world.terminate("x").add(user("p", "x")).node_of("p")


def test_a_leftover_attachment_takes_a_place_also_from_the_pod_of_its_volume():
    world = World(a_node(), a_csi_node("n", 1), *a_bound_claim("x"), an_attachment("x", "n"), user("p", "x"))

    assert not world.node_of("p")
    assert world.remove("x-on-n", "volumeattachment").node_of("p")


def test_each_claim_gets_the_smallest_volume_that_suits_on_the_pods_node():
    world = World(
        *zoned("a1", "b1"),
        a_class(provisioner=None),
        local("alone", "a1", "9Gi"),
        *(local(f"v{size}", "b1", f"{size}Gi") for size in (1, 3, 4, 5)),
        local("block", "b1", "2Gi", volumeMode="Block"),
        a_claim("x", "2Gi"),
        a_claim("y", "3Gi"),
    )

    world.add(user("p", "x", "y"))

    assert [world.claim_of(name) for name in ("v3", "v4", "v5")] == ["x", "y", None]
    assert not world.complete("x", "v3").node_of("p")
    assert world.complete("y", "v4").node_of("p") == "b1"


def test_two_claims_never_get_one_volume_and_a_new_volume_wakes_the_second():
    world = World(*zoned("a1", "b1"), a_class(provisioner=None), local("v", "a1"), a_claim("x"), a_claim("y"))

    world.add(user("p", "x"), user("q", "y"))

    assert "didn't find available persistent volumes to bind (claim y)" in world.message("q")
    assert world.add(local("w", "b1")).complete("y", "w").node_of("q") == "b1"


def test_a_volume_promised_to_the_claim_wins_over_provisioning():
    promised = local("v", "b1", "9Gi", claimRef={"namespace": "default", "name": "x"})
    world = World(*zoned("a1", "b1"), a_class(), promised, local("w", "a1"), a_claim("x"), user("p", "x"))

    assert world.complete("x", "v").node_of("p") == "b1"


def test_a_volume_is_provisioned_where_the_class_allows_and_has_space():
    topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b", "c"]}]}]
    world = World(
        *zoned("a1", "b1", "c1"),
        a_class(allowedTopologies=topologies),
        of_storage("CSIDriver", DRIVER, spec={"storageCapacity": True}),
        *(a_capacity(zone, size, {ZONE: zone}) for zone, size in (("a", "9Gi"), ("b", "1Gi"))),
        a_claim("x", "2Gi"),
        user("p", "x"),
    )
    assert "2 node(s) did not have enough free storage (claim x)" in world.message("p")

    world.add(a_capacity("c", "2Gi", {ZONE: "c"}))

    assert world.selected_node("x") == "c1"
    assert world.provision("x").node_of("p") == "c1"


def test_pods_that_share_an_unbound_claim_agree_on_its_node():
    world = World(*zoned("a1", "b1"), a_class(), a_claim("x"), node_policy="spread")

    world.add(user("p", "x"), user("q", "x")).provision("x", nodes=on_nodes(HOST, world.selected_node("x")))

    assert world.node_of("p") == world.node_of("q") == "a1"
    assert not voids(world)


def test_a_pod_that_waits_for_its_volume_keeps_its_card_but_not_the_lock():
    world = World(a_node(), a_class(), a_claim("x"), user("p", "x", mib=10_000))

    world.add(a_pod("small", 1000), a_pod("large", 10_000)).wait(500)

    assert [order.ticket.name for order in world.orders if isinstance(order, Bind)] == ["small"]
    assert 'waits for persistentvolumeclaim "x"' in explain_pod(world.view, find_pod(world.view, "p")).message
    assert world.provision("x").bound() == ["p", "small"]


def test_after_the_time_limit_the_card_is_free_until_the_claim_is_bound():
    world = World(a_node(), a_class(), a_claim("x"), user("p", "x"), volume_timeout_seconds=60)

    world.wait(61).wait(300)

    assert voids(world) == ['persistentvolumeclaim "x" was not bound in 60 s']
    assert world.used() == (0, 0, 0)
    assert "is still not bound" in world.message("p")
    assert world.provision("x").node_of("p")


def test_when_the_provisioner_gives_up_the_pod_goes_elsewhere():
    world = World(*zoned("a1", "b1"), a_class(), a_claim("x"), user("p", "x"))

    world.change("x", {"metadata": {"annotations": {SELECTED_NODE: None}}}, CLAIM)

    assert voids(world) == ['persistentvolumeclaim "x" could not be provisioned on a1']
    assert world.selected_node("x") == "b1"
    assert world.provision("x").node_of("p") == "b1"


def test_a_pod_follows_a_volume_that_was_made_out_of_its_nodes_reach():
    world = World(*zoned("a1", "b1"), a_class(), a_claim("x"), user("p", "x"))

    assert world.provision("x", nodes=on_nodes(ZONE, "b")).node_of("p") == "b1"


def test_a_claim_deleted_during_the_wait_frees_the_card():
    world = World(a_node(), a_class(), a_claim("x"), user("p", "x"))

    world.remove("x", CLAIM).wait(1)

    assert world.used() == (0, 0, 0)
    assert "not found" in world.message("p")


def sharing_gang(*nodes, mode="ReadWriteMany", **class_fields):
    claim = a_claim("x", mode=mode)
    return World(*zoned(*nodes), a_class(**class_fields), claim, *a_gang("g", 2, spec=mounting("x")))


@pytest.mark.parametrize("mode", ["ReadWriteMany", "ReadOnlyMany"])
@pytest.mark.parametrize("rebuilt", [False, True])
def test_a_gang_has_its_shared_volume_made_for_one_member_and_waits_on_all_its_nodes(mode, rebuilt):
    world = sharing_gang("a1", "b1", mode=mode)
    assert world.selected_node("x") == "a1"
    if rebuilt:
        world.rebuild()

    assert (world.bound(), {world.nominated("g-0"), world.nominated("g-1")}) == ([], {"a1", "b1"})
    assert world.provision("x", mode=mode).bound() == ["g-0", "g-1"]


def test_no_member_waits_where_the_class_makes_no_volumes():
    topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}]

    assert "room for 1 of the 2" in sharing_gang("a1", "b1", allowedTopologies=topologies).message("g-0")


def test_no_member_is_bound_if_the_shared_volume_turns_out_to_reach_too_few():
    world = sharing_gang("a1", "b1").provision("x", nodes=on_nodes(ZONE, "a"))
    assert world.wait(5).bound() == []

    world.add(*zoned("a2"))
    assert {world.node_of("g-0"), world.node_of("g-1")} == {"a1", "a2"}


def test_a_gang_is_placed_again_when_the_provisioner_of_its_shared_volume_gives_up():
    world = sharing_gang("a1", "b1")

    world.change("x", {"metadata": {"annotations": {SELECTED_NODE: None}}}, CLAIM).wait(5)

    assert voids(world) == ['persistentvolumeclaim "x" could not be provisioned on a1'] * 2
    assert world.provision("x").bound() == ["g-0", "g-1"]


@pytest.mark.parametrize("mib", [1000, None], ids=["with a card", "without"])
def test_a_pod_is_nominated_while_it_waits_for_its_volume_and_no_longer(mib):
    world = World(a_node(), a_class(), a_claim("x"), user("p", "x", mib=mib), volume_timeout_seconds=60)
    reservation = dict(world.view.seats)
    assert world.nominated("p") == "n"
    assert world.change("p", {"metadata": {"labels": {"edited": "yes"}}}).view.seats == reservation

    assert world.wait(61).wait(10).nominated("p") is None


@pytest.mark.parametrize("claim", [a_bound_claim("x"), [a_class(), a_claim("x")]], ids=["bound", "unbound"])
@pytest.mark.parametrize("cure", ["installed", "not needed"])
def test_a_driver_can_keep_its_pods_off_the_nodes_that_lack_it(claim, cure, no_refreshes):
    driver = of_storage("CSIDriver", DRIVER, spec={"preventPodSchedulingIfMissing": True})
    world = World(*zoned("a1", "b1"), a_csi_node("a1", 5, "another"), driver, *claim, user("p", "x"))
    assert f"2 node(s) did not have the CSI driver {DRIVER} installed" in world.message("p")
    assert world.add(a_pod("plain", 1000)).node_of("plain")

    if cure == "installed":
        world.add(a_csi_node("b1", None))
    else:
        world.remove(DRIVER, "csidriver")
    assert (world.node_of("p") or world.selected_node("x")) == ("b1" if cure == "installed" else "a1")


@pytest.mark.parametrize(
    "volumes", [[], [local("small", "a"), local("large", "b")]], ids=["made", "existing"]
)
def test_a_gang_that_shares_a_claim_of_one_node_finds_the_node_that_has_room_for_all(volumes):
    gang = a_gang("g", 2, spec=mounting("x"))
    world = World(
        a_node("a"), a_node("b", 2), a_class(), a_claim("x"), *volumes, *gang, node_policy="binpack"
    )

    assert [world.nominated("g-0"), world.nominated("g-1")] == ["b", "b"]
