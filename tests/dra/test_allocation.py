"""Which devices a claim gets, and what a pod is told when it gets none."""

import pytest

from allot.sandbox.dra.drivers import CHANNEL_CLASS, HAMI, MIG_CLASS, NVIDIA, nvidia_card
from allot.sandbox.dra.manifests import (
    allocated,
    claim_manifest,
    class_manifest,
    device,
    first_available,
    opaque_config,
    request,
    result,
    slice_manifest,
    with_claims,
)
from tests.support.builders import a_node, a_pod, merged
from tests.support.dra import (
    CLAIM,
    CLASSES,
    a_claiming_pod,
    a_cpu_pod,
    a_dra_node,
    a_share,
    claim_of,
    devices_of,
    free_claims,
    results_of,
)
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")

OF_NVIDIA = "device.attributes['gpu.nvidia.com']"
ANY = class_manifest("any")


def a_world(*manifests, cards=1, kind="nvidia", **settings):
    return World(*CLASSES, ANY, *a_dra_node("n", cards, kind), *manifests, **settings)


def with_devices(*devices, **spec):
    return World(ANY, a_node("n", 0), slice_manifest("example.com", "n", devices, **spec))


def a_profile(name, **fields):
    return request(MIG_CLASS, f"{OF_NVIDIA}.profile == '{name}'", **fields)


def test_a_claim_gets_a_device_and_lists_its_pod():
    world = a_world(*a_claiming_pod("p"), cards=2)

    status = claim_of(world, "p")["status"]
    assert world.node_of("p") == "n"
    assert status["allocation"] == {
        "devices": {"results": [{"request": "gpu", "driver": NVIDIA, "pool": "n", "device": "gpu-0"}]},
        "nodeSelector": {
            "nodeSelectorTerms": [
                {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
            ]
        },
    }
    assert status["reservedFor"] == [{"resource": "pods", "name": "p", "uid": "uid-p"}]
    assert "hami.io/vgpu-node" not in world.pod("p")["metadata"]["annotations"]


def test_a_device_is_free_only_once_the_controller_has_cleared_its_claim():
    world = a_world(*a_claiming_pod("first")).add(*a_claiming_pod("second"))
    assert world.message("second") == (
        "0/1 nodes are available: 1 node(s) lacked free devices for request gpu of claim gpu "
        "(needs 1, best node has 0)."
    )

    assert world.remove("first").bound() == []
    assert free_claims(world).bound() == ["second"]


def test_a_claim_that_no_pod_uses_keeps_its_devices():
    kept = allocated(claim_manifest("kept", request(NVIDIA)), "n", result(NVIDIA, "n", "gpu-0"))
    world = a_world(kept, *a_claiming_pod("p", request(NVIDIA, count=2)), cards=2)

    assert "(needs 2, best node has 1)" in world.message("p")
    assert world.rebuild().bound() == []
    assert world.remove("kept", CLAIM).bound() == ["p"]


def test_pods_that_share_a_claim_take_its_device_once_and_follow_it():
    sharers = [with_claims(a_cpu_pod(name), "shared") for name in "abc"]
    world = a_world(*a_dra_node("other"), claim_manifest("shared", request(NVIDIA)), *sharers)
    world.add(*a_claiming_pod("own"))

    assert [world.node_of(name) for name in ("a", "b", "c", "own")] == ["n", "n", "n", "other"]
    assert len(claim_of(world, "shared")["status"]["reservedFor"]) == 3
    assert world.view.nodes["n"].now["device:gpu.nvidia.com/n/gpu-0"] == 1
    world.add(*a_claiming_pod("late"))
    assert "late" not in free_claims(world.remove_all("ab")).bound()
    assert "late" in free_claims(world.remove("c")).bound()


@pytest.mark.parametrize(
    ("selector", "fits"),
    [
        (f"{OF_NVIDIA}.productName.lowerAscii().matches('^.*a100.*$')", True),
        (f"{OF_NVIDIA}['architecture'] == 'Hopper'", False),
        ("device.capacity['gpu.nvidia.com'].memory == quantity('81920Mi')", True),
        ("device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('100G')) >= 0", False),
        ("sign(device.capacity['gpu.nvidia.com'].memory.sub(quantity('79Gi')).add(1)) == 1", True),
        (f"{OF_NVIDIA}.cudaComputeCapability.isGreaterThan(semver('7.5.0'))", True),
        (f"{OF_NVIDIA}.cudaComputeCapability.isLessThan(semver('8.0.0-rc.1'))", False),
        (f"{OF_NVIDIA}.driverVersion.major() == semver('v580', true).major()", True),
        ("device.attributes['resource.kubernetes.io'].numaNode == 0", True),
        ("has(device.attributes['absent.example.com'].name)", False),
        (f"{OF_NVIDIA}.?colour.orValue('green') == 'green'", True),
        (f"cel.bind(a, {OF_NVIDIA}, a.brand == 'Nvidia' && 'uuid' in a)", True),
        (f"{OF_NVIDIA}.exists(name, name == 'uuid')", True),
        (f"{OF_NVIDIA}.size() > 3", True),
    ],
)
def test_selectors(selector, fits):
    world = a_world(*a_claiming_pod("p", request(NVIDIA, selector)))

    assert world.bound() == (["p"] if fits else [])
    assert fits or "had no matching device for request gpu of claim gpu" in world.message("p")


@pytest.mark.parametrize(
    ("selector", "told"),
    [
        (f"{OF_NVIDIA}.colour == 'green'", 'fails: Key not found in map : "colour"'),
        (f"{OF_NVIDIA}.driverVersion == semver('7.5')", "7.5 is no version"),
        (f"{OF_NVIDIA}.brand", "it is not true or false"),
        ("url('https://example.com').getHost() == ''", "Allot cannot compile the selector"),
    ],
)
def test_a_selector_that_fails_is_named_and_stops_its_pod_alone(selector, told):
    world = a_world(*a_claiming_pod("bad", request(NVIDIA, selector)), *a_claiming_pod("good"))

    assert world.bound() == ["good"]
    assert told in world.message("bad")
    assert "request gpu of claim gpu" in world.message("bad")


def test_a_selector_is_not_asked_about_nodes_that_the_pod_rules_out():
    odd = slice_manifest(NVIDIA, "odd", [device("gpu-0", {"type": "gpu"})])
    pod = a_cpu_pod("p", spec={"nodeSelector": {"kubernetes.io/hostname": "n"}})
    world = a_world(
        a_node("odd", 0), odd, *a_claiming_pod("p", request(NVIDIA, f"{OF_NVIDIA}.brand != ''"), pod=pod)
    )

    assert world.node_of("p") == "n"


def test_fields_that_allot_does_not_know_are_named():
    claim, pod = a_claiming_pod("p")
    claim["spec"]["devices"]["requests"][0]["exactly"]["colour"] = "green"
    world = World(
        *CLASSES, a_node("n", 0), slice_manifest(NVIDIA, "n", [nvidia_card("n", 0, weight=3)]), claim, pod
    )
    world.add(*a_claiming_pod("q"))

    assert (
        world.message("p")
        == 'resourceclaim "p" cannot be read: Allot does not know the field colour of request gpu.'
    )
    assert "had devices with the field weight, which Allot does not know" in world.message("q")


def test_a_pod_waits_for_its_claim_its_class_and_its_slice():
    claim, pod = a_claiming_pod("p")
    node, *slices = a_dra_node()
    world = World(node, merged(pod, {"status": None}))
    assert 'has not been made from resourceclaimtemplate "gpu"' in world.message("p")
    assert world.change("p", {"status": pod["status"]}).message("p") == 'resourceclaim "p" not found.'
    assert 'names deviceclass "gpu.nvidia.com", which does not exist' in world.add(claim).message("p")
    assert "no matching device" in world.add(*CLASSES).message("p")
    assert world.add(*slices).bound() == ["p"]


def test_a_replica_whose_claim_differs_is_not_held_up():
    world = a_world(*a_claiming_pod("a-old", request(NVIDIA, count=4)))
    world.wait(5).add(*a_claiming_pod("b-new"))

    assert world.bound() == ["b-new"]


def test_a_replica_whose_claim_comes_last_is_not_forgotten():
    claim, pod = a_claiming_pod("b-new")
    world = a_world(*a_claiming_pod("a-old", request(NVIDIA, count=4))).wait(5).add(pod)

    assert world.add(claim).bound() == ["b-new"]


def test_all_takes_every_matching_device_or_none():
    world = a_world(*a_claiming_pod("one"), cards=3).add(*a_claiming_pod("all", request(NVIDIA, count=None)))
    assert "(needs 3, best node has 2)" in world.message("all")

    assert devices_of(free_claims(world.remove("one")), "all") == ["gpu-0", "gpu-1", "gpu-2"]


def test_the_first_alternative_that_can_be_served_wins_also_between_nodes():
    ask = first_available(request(NVIDIA, name="pair", count=2), request(NVIDIA, name="one"))
    world = a_world(*a_dra_node("wide", 2)).add(*a_claiming_pod("p", ask)).add(*a_claiming_pod("q", ask))

    assert [(each["pool"], each["request"]) for each in results_of(world, "p")] == [("wide", "gpu/pair")] * 2
    assert [(each["pool"], each["request"]) for each in results_of(world, "q")] == [("n", "gpu/one")]


def test_match_attribute_goes_back_on_earlier_choices():
    root = "resource.kubernetes.io/pcieRoot"
    world = a_world(*a_claiming_pod("one"), cards=4)
    world.add(*a_claiming_pod("pair", request(NVIDIA, count=2), constraints=[{"matchAttribute": root}]))

    assert devices_of(world, "pair") == ["gpu-2", "gpu-3"]


def test_an_unmet_constraint_is_named():
    world = with_devices(device("a", {"group": 1}), device("b", {"group": True}))
    world.add(
        *a_claiming_pod("p", request("any", count=2), constraints=[{"matchAttribute": "example.com/group"}])
    )

    assert "no set of free devices that meets the constraint on example.com/group" in world.message("p")


def test_two_requests_share_a_card_unless_they_must_be_distinct():
    asks = a_share("1Gi", name="a"), a_share("1Gi", name="b")
    world = a_world(*a_claiming_pod("near", *asks), cards=2, kind="hami")
    world.add(*a_claiming_pod("apart", *asks, constraints=[{"distinctAttribute": f"{HAMI}/uuid"}]))
    world.add(*a_claiming_pod("two", a_share("1Gi", count=2)))

    assert [len(set(devices_of(world, name))) for name in ("near", "apart", "two")] == [1, 2, 2]


def test_a_share_is_rounded_by_the_policy_and_takes_defaults():
    world = a_world(*a_claiming_pod("p", request(HAMI, capacity={"memory": 1000000001})), kind="hami")

    (share,) = results_of(world, "p")
    assert share["consumedCapacity"] == {"cores": "100", "memory": "954Mi"}
    assert len(share["shareID"]) == 36


def test_shares_fill_a_card_and_no_more():
    world = a_world(*a_claiming_pod("a", a_share("10Gi")), *a_claiming_pod("b", a_share("4Gi")), kind="hami")
    world.add(*a_claiming_pod("c", a_share("4Gi")))

    assert "(needs 4Gi of memory, best device has 2Gi)" in world.message("c")
    assert world.add(*a_claiming_pod("d", a_share("2Gi"))).bound() == ["a", "b", "d"]


def test_a_share_goes_where_it_wastes_least():
    world = a_world(*a_dra_node("other", 2, "hami"), cards=2, kind="hami")
    for name, memory in (("a", "6Gi"), ("b", "12Gi"), ("c", "4Gi"), ("d", "10Gi")):
        world.add(*a_claiming_pod(name, a_share(memory)))

    places = {name: (world.node_of(name), *devices_of(world, name)) for name in "abcd"}
    assert (places["a"], places["b"]) == (places["d"], places["c"])


def test_partitions_exclude_each_other_by_their_counters():
    world = a_world(*a_claiming_pod("small", a_profile("1g.10gb")), kind="mig")
    world.add(*a_claiming_pod("half", a_profile("3g.40gb"))).add(
        *a_claiming_pod("second", a_profile("3g.40gb"))
    )
    world.add(*a_claiming_pod("whole"))

    assert world.bound() == ["half", "small"]
    assert devices_of(world, "half")[0].endswith("-4")
    assert len(world.view.nodes["n"].cards("DRA")) == 1


def test_admin_access_takes_a_device_in_use_and_uses_nothing_up():
    world = a_world(*a_claiming_pod("watch", request(NVIDIA, adminAccess=True))).add(*a_claiming_pod("p"))
    world.add(*a_claiming_pod("watch-too", request(NVIDIA, adminAccess=True)))

    assert world.bound() == ["p", "watch", "watch-too"]
    assert results_of(world, "watch")[0]["adminAccess"] is True


def test_admin_access_to_a_mig_placement_needs_it_to_be_in_use_or_possible():
    def mig(profile, **fields):
        return request(MIG_CLASS, f"{OF_NVIDIA}.profile == '{profile}'", **fields)

    overlapping = mig("4g.40gb", adminAccess=True), mig("7g.80gb", name="all", adminAccess=True)
    world = a_world(*a_claiming_pod("both", *overlapping), kind="mig").add(
        *a_claiming_pod("p", mig("4g.40gb"))
    )
    world.add(*a_claiming_pod("same", overlapping[0]), *a_claiming_pod("over", overlapping[1]))

    assert world.bound() == ["p", "same"]


def test_a_request_for_all_passes_over_a_shared_card_without_room():
    world = a_world(*a_claiming_pod("big", a_share("12Gi")), cards=3, kind="hami")
    world.add(*a_claiming_pod("all", a_share("8Gi", count=None)))

    assert sorted(devices_of(world, "big") + devices_of(world, "all")) == [f"hami-gpu-{i}" for i in range(3)]


def test_a_taint_needs_a_toleration_which_the_result_repeats():
    toleration = {"key": "xid", "operator": "Exists", "tolerationSeconds": 60}
    world = with_devices(device("a", taints=[{"key": "xid", "value": "79", "effect": "NoExecute"}]))
    world.add(*a_claiming_pod("plain", request("any")))
    world.add(*a_claiming_pod("tolerant", request("any", tolerations=[toleration])))

    assert "had devices with the untolerated taint {xid: 79}" in world.message("plain")
    assert results_of(world, "tolerant")[0]["tolerations"] == [toleration]


def test_a_taint_rule_keeps_pods_off_until_it_is_deleted():
    kind, spec = (
        "devicetaintrule.v1beta2",
        {"deviceSelector": {"pool": "n"}, "taint": {"key": "k", "effect": "NoSchedule"}},
    )
    world = a_world().add({"metadata": {"name": "rule"}, "spec": spec}, kind=kind).add(*a_claiming_pod("p"))

    assert "untolerated taint" in world.message("p")
    assert world.remove("rule", kind).bound() == ["p"]


def test_only_a_complete_pool_of_the_latest_generation_counts():
    world = with_devices(device("old"))
    world.add(slice_manifest("example.com", "n", [device("new")], generation=2, parts=2))
    world.add(*a_claiming_pod("p", request("any")))
    assert "as it has 1 of its 2 ResourceSlices" in world.message("p")

    assert devices_of(
        world.add(slice_manifest("example.com", "n", [], generation=2, parts=2, part=1)), "p"
    ) == ["new"]


def test_a_device_that_nodes_share_is_given_once_and_wakes_the_next_pod():
    zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}]}
    nodes = [a_node(name, 0, labels={"zone": name[0]}) for name in ("a1", "b1", "b2")]
    world = World(ANY, *nodes, slice_manifest("example.com", "rack", [device("link")], nodeSelector=zone))
    world.add(*a_claiming_pod("p", request("any"))).add(*a_claiming_pod("q", request("any")))

    assert claim_of(world, "p")["status"]["allocation"]["nodeSelector"] == zone
    assert "2 node(s) found the devices that they share with others in use" in world.message("q")
    assert free_claims(world.remove("p")).node_of("q") == "b1"


def test_the_allocation_repeats_the_settings_of_the_class_and_of_the_chosen_requests():
    def setting(name, **fields):
        return opaque_config(NVIDIA, {"name": name}, **fields)

    ask = first_available(request("tuned", name="pair", count=2), request("tuned", name="one"))
    config = [setting("all"), setting("unchosen", requests=["gpu/pair"]), setting("parent", requests=["gpu"])]
    world = a_world(
        class_manifest("tuned", config=[setting("class")]), *a_claiming_pod("p", ask, config=config)
    )

    assert claim_of(world, "p")["status"]["allocation"]["devices"]["config"] == [
        setting("class", source="FromClass", requests=["gpu/one"]),
        setting("all", source="FromClaim"),
        setting("parent", source="FromClaim", requests=["gpu"]),
    ]


def test_a_pod_can_have_a_claim_and_cards_from_a_device_plugin():
    world = a_world(*a_claiming_pod("p", request(CHANNEL_CLASS), pod=a_pod("p", 4000)), kind="compute-domain")

    assert (devices_of(world, "p"), world.cards_of("p")) == (["channel-0"], [0])
    assert world.rebuild().used() == (4000, 0, 1)


def test_claims_that_differ_only_in_name_are_one_request_and_each_is_told_its_own():
    claims = [claim_manifest(name, request(NVIDIA, count=2)) for name in ("x", "y")]
    world = a_world(*claims, with_claims(a_cpu_pod("a"), "x"), with_claims(a_cpu_pod("b"), "y"))

    assert len({world.view.request(pod) for pod in world.view.pods.values()}) == 1
    assert "request gpu of claim x" in world.message("a")
    assert "request gpu of claim y" in world.message("b")
