"""What device plugins write on nodes and read on pods."""

import json

import pytest

from allot.sandbox.plugin import consume
from schemas.errors import InputError
from schemas.node import Node
from schemas.seat import Grant
from schemas.vendors.encoding import decode_grants, encode_grants
from tests.support.builders import a_container, a_node, a_pod
from tests.support.vendors import VENDORS, vendor_node, vendor_pod
from tests.support.world import START, World

NS = f"{START}000000000"


def cards_of(vendor, annotations=None, capacity=None):
    node = Node(uid="u", name="n1", version="1", annotations=annotations or {}, capacity=capacity or {})
    return [
        (c.id, c.index, c.slots, c.memory_mib, c.cores, c.model, c.numa, c.mode, c.healthy)
        for c in VENDORS[vendor].cards(node)
    ]


def test_a_field_left_out_of_a_registration_is_zero():
    first = {"id": "GPU-a", "count": 10, "devmem": 16000, "devcore": 100, "mode": "hami-core", "health": True}
    second = {"id": "GPU-b", "index": 1, "count": 4, "devmem": 24000, "devcore": 150, "numa": 1}
    text = json.dumps([card | {"type": "NVIDIA A10"} for card in (first, second)])

    assert cards_of("NVIDIA", {"hami.io/node-nvidia-register": text}) == [
        ("GPU-a", 0, 10, 16000, 100, "NVIDIA A10", 0, "hami-core", True),
        ("GPU-b", 1, 4, 24000, 150, "NVIDIA A10", 1, "", False),
    ]


def test_the_legacy_registration_has_seven_or_nine_fields():
    text = "DCU-x,4,32000,100,DCU-K100,1,true::DCU-y,4,32000,100,DCU-K100,0,0,3,mig:"

    assert cards_of("DCU", {"hami.io/node-dcu-register": text}) == [
        ("DCU-x", 0, 4, 32000, 100, "DCU-K100", 1, "hami-core", True),
        ("DCU-y", 3, 4, 32000, 100, "DCU-K100", 0, "mig", False),
    ]


@pytest.mark.parametrize(
    ("vendor", "text"),
    [
        ("DCU", "DCU-x,4,32000,100,DCU-K100,1,true:DCU-y,4,32000,100,DCU-K100,0,true,1:"),
        ("DCU", "DCU-x,4,32000,100,DCU-K100,1,true"),
        ("NVIDIA", '[{"id":"a"},{"id":"a"}]'),
        ("NVIDIA", '[{"id":"a","migProfiles":[{"name":"1g","placements":[{"start":0,"size":9999}]}]}]'),
        ("NVIDIA", '[{"id":"a","custominfo":{"x":' + "[" * 100_000),
        ("Metax-SGPU", '[{"uuid":"a","totalVRam":-1}]'),
        ("Enflame", '{"devices":[{"capacity":6}],"profiles":{"large":"0"}}'),
        ("Enflame", '{"devices":[{"capacity":"none"}],"profiles":{"1g.6gb":"0"}}'),
    ],
    ids=lambda value: value[:20],
)
def test_one_bad_card_voids_a_registration(vendor, text):
    key = VENDORS[vendor].register_key
    with pytest.raises(InputError, match=f"{key} cannot be read"):
        cards_of(vendor, {key: text})


@pytest.mark.parametrize(
    ("vendor", "capacity", "word", "size"),
    [
        ("MLU", {"mlu.smlu.vcore": 200, "mlu.smlu.vmemory": 192}, "cambricon-mlu", (100, 24576, 100)),
        ("Mthreads", {"sgpu-core": 32, "sgpu-memory": 192}, "mthreads", (100, 49152, 16)),
        ("GCU", {"gcu": 2}, "GCU", (1, 100, 100)),
        ("Metax-GPU", {"gpu": 2}, "metax", (1, 65536, 100)),
        ("AWSNeuron", {"neuron": 2, "neuroncore": 4}, "AWSNeuron", (2, 0, 2)),
    ],
)
def test_some_vendors_cards_follow_from_the_capacity(vendor, capacity, word, size):
    domain = VENDORS[vendor].count_resource.partition("/")[0]

    cards = cards_of(vendor, capacity={f"{domain}/{name}": amount for name, amount in capacity.items()})

    assert cards == [(f"n1-{word}-{i}", i, *size, vendor, 0, "", True) for i in range(2)]


def test_an_absurd_capacity_is_refused_at_once():
    with pytest.raises(InputError, match="the limit is 256"):
        cards_of("kunlun", capacity={"kunlunxin.com/xpu": 2**50})


@pytest.mark.parametrize(("allocatable", "serves"), [("20", True), ("0", False)])
def test_a_plugin_is_alive_by_its_allocatable_and_not_by_the_handshake(allocatable, serves):
    stale = {"hami.io/node-handshake": "Requesting_2026-08-21 10:00:00"}

    world = World(a_node(annotations=stale, allocatable={"nvidia.com/gpu": allocatable}), a_pod("a", 1000))

    assert world.node_of("a") if serves else "offers no nvidia.com/gpu" in world.message("a")


def a_grant(container, card, cores):
    return Grant(container=container, vendor="NVIDIA", card=card, memory_mib=3000, cores=cores)


@pytest.mark.parametrize(
    ("grants", "containers", "text"),
    [
        (
            (a_grant(0, "GPU-a", 30), a_grant(0, "GPU-b", 30)),
            1,
            "GPU-a,NVIDIA,3000,30:GPU-b,NVIDIA,3000,30:;",
        ),
        ((a_grant(1, "GPU-a", 0),), 3, ";GPU-a,NVIDIA,3000,0:;;"),
        ((a_grant(1, "GPU-a", 30),), 2, ";GPU-a,NVIDIA,3000,30:;"),
    ],
)
def test_an_assignment_has_an_entry_for_every_container(grants, containers, text):
    assert encode_grants(grants, containers) == text
    assert decode_grants(text) == grants


def test_an_entry_of_three_fields_is_an_error():
    with pytest.raises(InputError):
        decode_grants("GPU-a,NVIDIA,3000:;")


def test_the_simulated_plugin_consumes_entries_as_the_real_one_does():
    *_, rest = consume("GPU-a,NVIDIA,1000,10:;GPU-b,NVIDIA,2000,20:;", 1)

    assert rest == ";GPU-b,NVIDIA,2000,20:;;"
    assert consume(rest, 1) == (1, [["GPU-b", "NVIDIA", "2000", "20"]], ";;;;")


def test_a_pod_is_charged_its_peak_until_its_init_containers_end():
    allocated = "GPU-n-0,NVIDIA,8000,10:;GPU-n-0,NVIDIA,3000,20:;GPU-n-0,NVIDIA,2000,20:;"
    pod = a_pod(
        "a",
        init=[a_container(8000)],
        containers=[a_container(3000), a_container(2000)],
        annotations={"hami.io/vgpu-devices-allocated": allocated},
        spec={"nodeName": "n"},
    )
    world = World(a_node(), pod)
    assert world.used() == (8000, 40, 2)

    ended = {"name": "init0", "state": {"terminated": {"exitCode": 0}}}
    assert world.change("a", {"status": {"initContainerStatuses": [ended]}}).used() == (5000, 40, 2)


def both(word, text):
    return {f"hami.io/{word}-devices-allocated": text, f"hami.io/{word}-devices-to-allocate": text}


MUTEX, NONE = ("hami.io/mutex.lock",), ()
HAND_OVERS = [
    ("DCU", (1500, 30), MUTEX, both("dcu", "DCU-n-0,DCU,1500,30:;")),
    ("HCU", (1500, 30), MUTEX, both("hcu", "HCU-n-0,HCU,1500,30:;")),
    ("BI-V150", (12,), MUTEX, both("BI-V150", "BI-V150-n-0,BI-V150,3072,0:;")),
    ("Biren", (), MUTEX, both("Biren", "Biren-n-0,Biren,0,0:;")),
    ("Vastai", (), MUTEX, both("Vastai", "Vastai-n-0,Vastai,0,0:;")),
    ("AMD", (9000, 25), MUTEX, both("amd", "AMD-n-0,AMD,9000,25:;")),
    ("XPU", (30000,), MUTEX, both("xpu", "XPU-n-0,XPU,49152,50:;")),
    ("GCU", (), NONE, both("enflame-gcu", "n-GCU-0,GCU,100,100:;")),
    ("Metax-GPU", (), NONE, both("metax-gpu", "n-metax-0,Metax-GPU,65536,100:;")),
    (
        "kunlun",
        (),
        NONE,
        {"hami.io/kunlun-allocated": "n-kunlun-0,kunlun,98304,100:;", "BAIDU_COM_DEVICE_IDX": "0"},
    ),
    (
        "MLU",
        (20, 30),
        ("cambricon.com/dsmlu.lock",),
        both("cambricon-mlu", "n-cambricon-mlu-0,MLU,5120,30:;")
        | {"CAMBRICON_DSMLU_ASSIGHED": "false", "CAMBRICON_DSMLU_ASSIGNED": "false"}
        | {"CAMBRICON_DSMLU_PROFILE": "0_30_20"},
    ),
    (
        "Mthreads",
        (32, 8),
        NONE,
        {
            "hami.io/mthreads-vgpu-devices-allocated": "n-mthreads-0,Mthreads,16384,8:;",
            "mthreads.com/gpu-index": "0",
            "mthreads.com/predicate-node": "n",
            "mthreads.com/predicate-time": NS,
        },
    ),
    (
        "Ascend910B3",
        (17001,),
        MUTEX,
        both("Ascend910B3", "Ascend910B3-n-0,Ascend910B3,32768,0:;")
        | {
            "huawei.com/Ascend910B3": '[{"UUID":"Ascend910B3-n-0","temp":"vir10_3c_32g","memory":32768}]',
            "predicate-time": str(START),
        },
    ),
    (
        "Metax-SGPU",
        (6, 40),
        MUTEX,
        both("metax-sgpu", "sgpu-n-0,Metax-SGPU,6144,40:;")
        | {
            "metax-tech.com/gpu-devices-allocated": '[[{"uuid":"sgpu-n-0","compute":40,"vRam":6144}]]',
            "metax-tech.com/predicate-time": NS,
        },
    ),
    (
        "Enflame",
        (None, None, 3),
        MUTEX,
        {
            "hami.io/enflame-vgpu-devices-allocated": "n-enflame-drs-0,Enflame,20480,50:;",
            "assigned-containers": '{"app0":{"allocated":false,"request":3,'
            '"profileID":"1","profileName":"3g.20gb"}}',
            "enflame.com/gcu-assigned": "false",
            "enflame.com/gcu-assigned-time": NS,
            "enflame.com/gcu-request-size": "3",
            **{f"enflame.com/gcu-assigned-{word}": "0" for word in ("id", "index", "minor")},
        },
    ),
    (
        "AWSNeuron",
        (None, 2, None),
        NONE,
        {
            "hami.io/aws-neuron-devices-allocated": "n-AWSNeuron-0,AWSNeuron,0,3:;",
            "AWS_NEURON_IDS": "0,1",
            "NEURON_ALLOCATED": "false",
            "NEURON_ALLOC_TIME": NS,
            "NEURON_RESOURCE_TYPE": "aws.amazon.com/neuroncore",
            "aws.amazon.com/predicate-node": "n",
        },
    ),
]


@pytest.mark.parametrize(
    ("vendor", "asks", "locks", "notes"), HAND_OVERS, ids=[case[0] for case in HAND_OVERS]
)
def test_each_plugin_is_handed_what_it_reads(vendor, asks, locks, notes):
    (order,) = World(vendor_node(vendor, cards=1), vendor_pod("a", vendor, *asks)).orders

    assert (order.locks, order.annotations) == (locks, notes)


@pytest.mark.parametrize("vendor", [vendor.name for vendor in VENDORS])
def test_a_bound_pod_is_read_back_as_it_was_reserved(vendor):
    world = World(vendor_node(vendor), vendor_pod("a", vendor))

    (order,), (seat,) = world.orders, world.view.seats.values()
    assert [(g.card, g.memory_mib, g.cores, g.tags) for g in seat.grants] == [
        (g.card, g.memory_mib, g.cores, g.tags) for g in order.mark.grants
    ]


@pytest.mark.parametrize("vendor", [vendor.name for vendor in VENDORS])
def test_a_pod_without_an_assignment_closes_its_vendors_cards(vendor):
    world = World(vendor_node(vendor), vendor_pod("stray", vendor, spec={"nodeName": "n"}))

    assert "default/stray has no readable assignment" in world.add(vendor_pod("a", vendor)).message("a")
