"""Each vendor's own rules of placement."""

import json

import pytest

from schemas.vendor_settings import VendorSettings
from tests.support.builders import a_container, a_node, a_pod, assignment_of, merged
from tests.support.vendors import VENDORS, vendor_container, vendor_node, vendor_pod, with_entries
from tests.support.world import World

MUTEX = {"hami.io/gpu-scheduler-policy": "mutex"}


def shares(world, name, vendor):
    assert world.node_of(name), world.message(name)
    return assignment_of(world.pod(name), VENDORS[vendor].allocated_key)


def indices(world, name, vendor):
    return sorted(int(card.rpartition("-")[2]) for card, _, _ in shares(world, name, vendor))


def occupying(vendor, *cards, node="n", cores=100, memory=0, annotations=None):
    """Return a pod that HAMi placed on each of these cards."""
    record = VENDORS[vendor]
    word = getattr(record, "id_word", None)
    prefix = f"{node}-{word}" if word else f"{'sgpu' if vendor == 'Metax-SGPU' else vendor}-{node}"
    return [
        vendor_pod(
            f"on-{node}-{i}",
            vendor,
            annotations={
                record.allocated_key: f"{prefix}-{i},{vendor},{memory},{cores}:;",
                **(annotations or {}),
            },
            spec={"nodeName": node},
        )
        for i in cards
    ]


@pytest.mark.parametrize(
    ("vendor", "use", "nouse"),
    [
        *(
            (vendor, f"{domain}/use-gpuuuid", f"{domain}/nouse-gpuuuid")
            for vendor, domain in (
                ("DCU", "hygon.com"),
                ("MLU", "cambricon.com"),
                ("Mthreads", "mthreads.ai"),
                ("Biren", "birentech.com"),
                ("Vastai", "vastaitech.com"),
                ("Metax-SGPU", "metax-tech.com"),
                ("Enflame", "enflame.com"),
                ("kunlun", "baidu.com"),
                ("XPU", "baidu.com"),
            )
        ),
        *(
            (vendor, f"hami.io/use-{word}-uuid", f"hami.io/no-use-{word}-uuid")
            for vendor, word in (
                ("Ascend310P", "Ascend310P"),
                ("MR-V50", "MR-V50"),
                ("kunlun", "xpu"),
                ("XPU", "xpu"),
            )
        ),
        ("AMD", "amd.com/use-gpu-uuid", "amd.com/nouse-gpu-uuid"),
        ("AWSNeuron", "aws.amazon.com/use-neuron-uuid", "aws.amazon.com/nouse-neuron-uuid"),
    ],
)
def test_lists_of_card_ids(vendor, use, nouse):
    world = World(vendor_node(vendor))
    ids = [card.id for card in world.view.nodes["n"].cards(vendor)]

    world.add(vendor_pod("a", vendor, annotations={use: f"{ids[2]}, {ids[5]}", nouse: ids[2]}))

    assert indices(world, "a", vendor) == [5]


@pytest.mark.parametrize(
    ("vendor", "key"), [("DCU", "hygon.com/nouse-dcutype"), ("AMD", "amd.com/nouse-gputype")]
)
def test_lists_of_card_types(vendor, key):
    node = with_entries(vendor_node(vendor, cards=2), {"type": "Old one"}, {"type": "New one"})

    assert indices(World(node, vendor_pod("a", vendor, annotations={key: "old"})), "a", vendor) == [1]


def test_a_chip_never_gets_the_cards_of_one_with_a_longer_name():
    world = World(vendor_node("Ascend910B4-1"), vendor_pod("a", "Ascend910B4"))

    assert "no Ascend910B4 cards" in world.message("a")


def test_a_pod_gets_cards_of_two_vendors_under_one_lock():
    asks = a_container(1000, limits={"hygon.com/dcunum": 1})

    world = World(merged(a_node(), vendor_node("DCU")), a_pod("a", containers=[a_container(), asks]))

    (order,) = world.orders
    assert order.locks == ("hami.io/mutex.lock",)
    assert order.annotations["hami.io/vgpu-devices-to-allocate"] == ";GPU-n-0,NVIDIA,1000,0:;"
    assert order.annotations["hami.io/dcu-devices-to-allocate"] == ";DCU-n-0,DCU,49152,100:;"


def test_amd_cores_become_compute_units_and_the_type_is_the_model():
    node = with_entries(vendor_node("AMD", cards=1), {"devcore": 64, "type": "MI210"})
    percents = {"a": 1, "b": 75, "d": 24, "c": 25}

    world = World(node).add_in_turn(*(vendor_pod(name, "AMD", 1000, each) for name, each in percents.items()))

    assert (
        world.pod("a")["metadata"]["annotations"]["hami.io/amd-devices-allocated"] == "AMD-n-0,MI210,1000,1:;"
    )
    assert [shares(world, name, "AMD")[0][2] for name in "bd"] == [48, 15]
    assert "free GPU cores (needs 16, best card has 0)" in world.message("c")


def test_the_containers_of_a_moore_threads_pod_share_one_card():
    small, large = vendor_container("Mthreads", 32, 4), vendor_container("Mthreads", 96, 4)

    world = World(vendor_node("Mthreads"), card_policy="spread")
    world.add(a_pod("a", containers=[small, small]), a_pod("b", containers=[small, large]))

    assert len(set(indices(world, "a", "Mthreads"))) == 1
    assert "all the containers at once" in world.message("b")


@pytest.mark.parametrize(("policy", "node"), [("binpack", "b"), ("spread", "c")])
def test_whole_metax_cards_go_where_the_node_reports_the_best_wiring(policy, node):
    def reporting(name, loss, score):
        notes = {"losses": {"2": loss, "4": 0}, "scores": {"2": score}}
        notes = {f"metax-tech.com/gpu.topology.{key}": json.dumps(value) for key, value in notes.items()}
        return vendor_node("Metax-GPU", name, annotations=notes)

    # A low loss is good, and so is a high score.
    nodes = (vendor_node("Metax-GPU", "a"), reporting("b", 10, 10), reporting("c", 90, 90))

    assert World(*nodes, vendor_pod("p", "Metax-GPU", count=2), node_policy=policy).node_of("p") == node


def sgpu(name, cores=10, **notes):
    notes = {f"metax-tech.com/sgpu-{key.replace('_', '-')}": value for key, value in notes.items()}
    return vendor_pod(name, "Metax-SGPU", 1, cores, annotations=notes)


@pytest.mark.parametrize(
    ("first", "second", "share"),
    [
        ({}, {"qos_policy": "best-effort"}, True),
        ({}, {"qos_policy": "fixed-share"}, False),
        ({"qos_policy": "burst-share"}, {"qos_policy": "burst-share"}, True),
        ({}, {"app_class": "offline"}, False),
        ({"app_class": "online"}, {}, False),
        ({"app_class": "online"}, {"app_class": "offline"}, False),
        ({"app_class": "offline", "cores": 100}, {"app_class": "online", "cores": 100}, True),
    ],
)
def test_metax_pods_share_a_card_by_qos_policy_and_class(first, second, share):
    world = World(vendor_node("Metax-SGPU", cards=1)).add_in_turn(sgpu("a", **first), sgpu("b", **second))

    assert world.node_of("b") if share else "matching sgpu-qos-policy" in world.message("b")


def test_an_online_pod_takes_no_cores_and_avoids_company():
    offline = {"metax-tech.com/sgpu-app-class": "offline"}
    tenants = occupying("Metax-SGPU", 0, cores=10, annotations=offline)
    world = World(vendor_node("Metax-SGPU", cards=3), *tenants, card_policy="binpack")

    world.add_in_turn(*(sgpu(name, app_class="online") for name in "abc"))

    assert [shares(world, name, "Metax-SGPU") for name in "abc"] == [
        [(f"sgpu-n-{i}", 1024, 0)] for i in (1, 2, 1)
    ]


@pytest.mark.parametrize(("count", "cards"), [(2, [6, 7]), (3, [0, 1, 2]), (5, [0, 1, 2, 6, 7])])
def test_whole_sgpus_come_from_the_smallest_link_zone_that_is_enough(count, cards):
    world = World(vendor_node("Metax-SGPU"), *occupying("Metax-SGPU", 4, 5))

    assert indices(world.add(vendor_pod("a", "Metax-SGPU", count=count)), "a", "Metax-SGPU") == cards


@pytest.mark.parametrize(("aware", "node"), [(False, "a"), (True, "b")])
def test_topology_aware_sgpus_prefer_a_node_with_one_zone_for_them(aware, node):
    tenants = occupying("Metax-SGPU", 0, 1, 2, 4, 5, 6, node="a")
    settings = (VendorSettings(name="Metax-SGPU", topology_aware=aware),)
    world = World(
        *(vendor_node("Metax-SGPU", n) for n in "ab"), *tenants, vendors=settings, node_policy="binpack"
    )

    assert world.add(vendor_pod("p", "Metax-SGPU", count=2)).node_of("p") == node


@pytest.mark.parametrize(
    ("asks", "size"),
    [
        ({"count": 3}, (20480, 50)),
        ({"count": 2}, None),
        ({"count": 1, "memory": 41}, (6144, 16)),
    ],
)
def test_enflame_picks_a_profile_by_slices(asks, size):
    world = World(vendor_node("Enflame"), vendor_pod("a", "Enflame", **asks))

    assert shares(world, "a", "Enflame")[0][1:] == size if size else "DRS profile" in world.message("a")


@pytest.mark.parametrize(
    ("used", "count", "cards"),
    [
        ((), 1, [0]),
        ((0, 1, 4), 1, [5]),
        ((0, 4, 5, 6), 1, [7]),
        ((4,), 2, [5, 6]),
        ((0, 1, 2, 4, 5, 6), 2, [3, 7]),
        ((0, 1, 2, 5, 6, 7), 2, None),
        ((0,), 4, [4, 5, 6, 7]),
        ((0, 5), 4, [2, 3, 6, 7]),
        ((0, 1, 6), 4, None),
        ((), 8, list(range(8))),
    ],
)
def test_kunlun_cards_come_from_one_wing_or_from_linked_sets(used, count, cards):
    world = World(vendor_node("kunlun"), *occupying("kunlun", *used), vendor_pod("a", "kunlun", count=count))

    assert indices(world, "a", "kunlun") == cards if cards else "within one wing" in world.message("a")


def test_kunlun_prefers_the_node_with_hamis_higher_bonus():
    world = World(
        *(vendor_node("kunlun", n) for n in "ab"), *occupying("kunlun", 0, node="b"), node_policy="spread"
    )

    assert world.add(vendor_pod("p", "kunlun")).node_of("p") == "b"


def test_an_xpu_is_cut_into_equal_parts():
    pods = (vendor_pod(name, "XPU", mib) for name, mib in (("a", 24576), ("b", 49152), ("c", 100)))

    world = World(vendor_node("XPU", cards=1)).add_in_turn(*pods)

    assert world.bound() == ["a", "c"]
    assert "parts of this size" in world.message("b")


def test_neuron_cores_are_bits_of_a_mask():
    world = World(vendor_node("AWSNeuron", cards=2), *occupying("AWSNeuron", 0, cores=3))

    world.add_in_turn(*(vendor_pod(name, "AWSNeuron", cores=1, count=None) for name in "abc"))
    assert (world.bound(), shares(world, "b", "AWSNeuron")) == (
        ["a", "b", "on-n-0"],
        [("n-AWSNeuron-1", 0, 2)],
    )

    assert world.remove("a").pod("c")["metadata"]["annotations"]["AWS_NEURON_IDS"] == "2"


def test_a_whole_neuron_device_that_hami_placed_is_not_shared():
    node = merged(
        vendor_node("AWSNeuron", cards=1), {"status": {"capacity": {"aws.amazon.com/neuroncore": "4"}}}
    )

    world = World(
        node, *occupying("AWSNeuron", 0, cores=3), vendor_pod("a", "AWSNeuron", cores=1, count=None)
    )

    assert "enough free cores" in world.message("a")


@pytest.mark.parametrize(
    ("instance", "count", "cards"),
    [("inf2.48xlarge", 3, [2, 3, 4]), ("trn1.32xlarge", 4, [4, 5, 6, 7]), ("trn1.32xlarge", 2, None)],
)
def test_several_neuron_devices_are_contiguous(instance, count, cards):
    node = vendor_node("AWSNeuron", labels={"node.kubernetes.io/instance-type": instance})

    world = World(node, *occupying("AWSNeuron", 1, cores=1), vendor_pod("a", "AWSNeuron", count=count))

    assert indices(world, "a", "AWSNeuron") == cards if cards else "run of idle devices" in world.message("a")


def grouped_node(vendor, name, groups):
    def info(group):
        return {"NetworkID": group, "DeviceStrategy": "die", "AIC": str(group)}

    return with_entries(vendor_node(vendor, name, len(groups)), *({"custominfo": info(g)} for g in groups))


@pytest.mark.parametrize("vendor", ["Ascend910B3", "Vastai"])
def test_several_cards_come_from_one_group_on_the_node_that_has_one(vendor):
    nodes = grouped_node(vendor, "a", [0, 0, 1, 1, 2]), grouped_node(vendor, "b", [0, 1, 0, 1, 1])

    world = World(*nodes, vendor_pod("p", vendor, count=3))

    assert (world.node_of("p"), indices(world, "p", vendor)) == ("b", [1, 3, 4])


def test_a_mutex_pod_needs_a_whole_idle_vastai_board():
    world = World(grouped_node("Vastai", "n", [0, 0, 1, 1]), *occupying("Vastai", 0))

    world.add_in_turn(*(vendor_pod(name, "Vastai", annotations=MUTEX) for name in "ab"))

    assert indices(world, "a", "Vastai") == [2]
    assert "idle board" in world.message("b")


def test_ascend_910c_takes_whole_modules():
    world = World(vendor_node("Ascend910C", cards=6), *occupying("Ascend910C", 0, 3))

    world.add_in_turn(*(vendor_pod(name, "Ascend910C", count=2) for name in "ab"))

    assert indices(world, "a", "Ascend910C") == [4, 5]
    assert "whole module" in world.message("b")


@pytest.mark.parametrize(
    ("setting", "says", "fits"),
    [(False, None, False), (False, "true", True), (True, None, True), (True, "false", False)],
)
def test_soft_sharing_of_ascend_needs_a_node_that_offers_it(setting, says, fits):
    node = with_entries(vendor_node("Ascend310P", cards=1), {"devcore": 8})
    node["metadata"]["annotations"] |= {"hami-vnpu-core": says} if says else {}
    pod = vendor_pod("a", "Ascend310P", 1000, 40, annotations={"huawei.com/vnpu-mode": "hami-core"})

    world = World(node, pod, vendors=(VendorSettings(name="Ascend310P", soft_sharing=setting),))

    written = world.pod("a")["metadata"]["annotations"].get("huawei.com/Ascend310P")
    assert (
        written == '[{"UUID":"Ascend310P-n-0","memory":1000,"core":40}]'
        if fits
        else "another mode" in world.message("a")
    )


def test_each_container_of_a_metax_pod_gets_a_whole_card_of_its_own():
    world = World(
        vendor_node("Metax-GPU", cards=4), a_pod("a", containers=[vendor_container("Metax-GPU")] * 2)
    )

    assert len({card for card, _, _ in shares(world, "a", "Metax-GPU")}) == 2


@pytest.mark.parametrize("vendor", [vendor.name for vendor in VENDORS])
def test_a_cordoned_card_of_any_vendor_takes_no_pod(vendor):
    world = World(vendor_node(vendor, cards=2))
    first, second = (card.id for card in world.view.nodes["n"].cards(vendor))

    def cordon(cards):
        return world.change("n", {"metadata": {"annotations": {"hami.io/device-cordon": cards}}}, kind="node")

    assert "cordoned" in cordon(f"{first}, {second}").add(vendor_pod("a", vendor)).message("a")
    (seat,) = cordon(first).view.seats.values()
    assert [grant.card for grant in seat.grants] == [second]
