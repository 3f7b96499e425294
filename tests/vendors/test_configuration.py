"""Vendors in the settings file, and in HAMi's device-config.yaml."""

import msgspec
import pytest

from allot.sandbox.hardware import nodes_of_vendors, simulated_node
from allot.sandbox.role_processes import settings_environment
from runtime.config import load_settings
from schemas.errors import InputError
from schemas.policy import Policy
from schemas.vendors import vendors_of
from tests.support.builders import a_node, a_pod, assignment_of
from tests.support.vendors import VENDORS, vendor_node, vendor_pod
from tests.support.world import World

ACME = """
vendors:
  - name: Acme
    countResource: acme.example/npu
    memory-resource: acme.example/npu-memory
    mib_per_memory_unit: 1024
"""

HAMI = """
nvidia:
  resourceCountName: example.com/vgpu
  resourceMemoryName: nvidia.com/gpumem
  defaultMemory: 2048
  defaultGPUNum: 1
  deviceSplitCount: 10
  runtimeClassName: ""
hygon:
  resourceCountName: hygon.com/dcunum
  memoryFactor: 2
enflame:
  resourceNameVGCU: enflame.com/vgcu
iluvatars:
- {chipName: TG-V200, commonWord: TG-V200, resourceCountName: iluvatar.ai/TG-V200-vgpu}
vnpus:
  hamiVnpuCore: true
  configs:
  - commonWord: Ascend310P3
    resourceName: huawei.com/Ascend310P
    resourceMemoryName: huawei.com/Ascend310P-memory
    memoryAllocatable: 21527
    memoryCapacity: 24576
    memoryFactor: 4
    templates: [{name: large, memory: 12288, aiCore: 4}, {name: small, memory: 3072, aiCore: 1}]
somethingNew: {}
"""


@pytest.fixture
def load(tmp_path):
    def load(settings="", hami=None):
        (tmp_path / "allot.yaml").write_text(settings)
        (tmp_path / "device-config.yaml").write_text(hami or "")
        flags = {} if hami is None else {"hami_config": str(tmp_path / "device-config.yaml")}
        return load_settings(flags, {}, tmp_path / "allot.yaml")

    return load


def test_a_plain_vendor_needs_no_code(load):
    node = a_node(cards=0, allocatable={"acme.example/npu": "4"})
    node["metadata"]["annotations"]["hami.io/node-Acme-register"] = "npu0,4,8192,100,X1,0,true:"
    asks = {"acme.example/npu": 1, "acme.example/npu-memory": 5}

    world = World(node, a_pod("a", limits=asks), a_pod("b", limits=asks), vendors=load(ACME).policy.vendors)

    assert (
        world.pod("a")["metadata"]["annotations"]["hami.io/Acme-devices-to-allocate"] == "npu0,Acme,5120,0:;"
    )
    assert "needs 5120 MiB, best card has 3072" in world.message("b")


def test_a_vendor_that_only_counts_cards_need_not_register_memory(load):
    entries = load("vendors: [{name: Acme, count_resource: acme.example/npu}]").policy.vendors
    cards = {"hami.io/node-Acme-register": '[{"id": "npu0", "count": 2, "health": true}]'}
    node = a_node(cards=0, allocatable={"acme.example/npu": "2"}, annotations=cards)

    world = World(node, *(a_pod(name, limits={"acme.example/npu": 1}) for name in "ab"), vendors=entries)

    assert world.bound() == ["a"]


def test_a_chip_like_the_910c_also_comes_in_pairs(load):
    policy = load("vendors: [{name: Ascend910D, like: Ascend910C}]").policy
    node = simulated_node(vendors_of(policy)["Ascend910D"], "n", 4)

    world = World(node, a_pod("a", limits={"huawei.com/Ascend910D": 3}), vendors=policy.vendors)

    assert "Set it to 1 or to an even number" in world.message("a")


def test_the_sandbox_simulates_a_vendor_from_the_settings_too(load):
    policy = load(ACME).policy
    nodes = nodes_of_vendors(["acme", "Acme", "MLU"], vendors_of(policy))

    world = World(*nodes, a_pod("a", limits={"acme.example/npu": 8}), vendors=policy.vendors)

    assert (sorted(world.view.nodes), world.node_of("a")) == (["acme", "mlu"], "acme")
    with pytest.raises(InputError, match=r"--vendor is 'hygon'\. Use one of NVIDIA, AMD"):
        nodes_of_vendors(["hygon"], vendors_of(policy))


def test_another_chip_is_like_a_known_one_but_for_its_name(load):
    chip = vendors_of(load("vendors: [{name: BI-V200, like: BI-V150}]").policy)["BI-V200"]

    assert (chip.memory_resource, chip.mib_per_memory_unit) == ("iluvatar.ai/BI-V200.vMem", 256)
    assert chip.allocated_key == "hami.io/BI-V200-devices-allocated"


def test_the_resources_of_a_vendor_that_is_switched_off_are_only_counted(load):
    entries = load("vendors: [{name: AMD, enabled: false}]").policy.vendors
    node = a_node(cards=0, allocatable={"amd.com/gpu": "1"})

    world = World(node, vendor_pod("a", "AMD"), vendor_pod("b", "AMD"), vendors=entries)

    assert world.bound() == ["a"]
    assert "Insufficient amd.com/gpu" in world.message("b")


def test_hamis_file_renames_scales_and_adds_chips(load):
    vendors = vendors_of(load(hami=HAMI).policy)

    assert (vendors["NVIDIA"].count_resource, vendors["NVIDIA"].default_memory_mib) == (
        "example.com/vgpu",
        2048,
    )
    assert vendors["DCU"].mib_per_memory_unit == 2
    assert vendors["Enflame"].count_resource == "enflame.com/vgcu"
    assert vendors["TG-V200"].register_key == "hami.io/node-TG-V200-register"
    assert vendors["Ascend310P3"].soft_sharing
    assert [name in vendors for name in ("MR-V100", "Ascend310P", "MLU")] == [False, False, True]


def test_a_later_files_hygon_section_describes_hcus(load):
    hami = (
        "hygon: {resourceCountName: hygon.com/hcunum, resourceMemoryName: hygon.com/hcumem, memoryFactor: 2}"
    )
    registration = {"hami.io/node-hcu-register": "HCU-T6,4,65520,100,HCU-K100_AI,0,true,0,hami:"}
    node = a_node(cards=0, annotations=registration, allocatable={"hygon.com/hcunum": "4"})

    world = World(node, vendor_pod("a", "HCU", 1000), vendors=load(hami=hami).policy.vendors)

    assert assignment_of(world.pod("a"), "hami.io/hcu-devices-to-allocate") == [("HCU-T6", 2000, 100)]
    assert world.view.vendors["DCU"] == VENDORS["DCU"]


@pytest.mark.parametrize("name", ["DCU", "hcu", "Hygon"])
def test_settings_that_described_hcus_before_they_were_built_in_still_hold(load, name):
    vendors = vendors_of(load(f"vendors: [{{name: {name}, count_resource: hygon.com/hcunum}}]").policy)

    assert name in vendors and "HCU" not in vendors


def test_a_chip_from_hamis_file_is_cut_by_its_templates(load):
    policy = load(hami=HAMI).policy
    node = simulated_node(vendors_of(policy)["Ascend310P3"], "n", 1)
    assert list(node["metadata"]["annotations"]) == ["hami.io/node-register-Ascend310P3"]

    world = World(node, vendor_pod("a", "Ascend310P", 700), vendors=policy.vendors)

    written = world.pod("a")["metadata"]["annotations"]["huawei.com/Ascend310P3"]
    assert written == '[{"UUID":"Ascend310P3-n-0","temp":"small","memory":3072}]'


def test_an_older_file_lists_the_ascend_chips_directly(load):
    hami = "vnpus: [{commonWord: Ascend910B3, memoryAllocatable: 60000, memoryCapacity: 65536}]"

    world = World(
        vendor_node("Ascend910B3"), vendor_pod("a", "Ascend910B3", 1), vendors=load(hami=hami).policy.vendors
    )

    assert '"memory":60000' in world.pod("a")["metadata"]["annotations"]["huawei.com/Ascend910B3"]


def test_the_settings_file_has_the_last_word(load):
    policy = load("vendors: [{name: DCU, mib_per_memory_unit: 8}]", HAMI).policy

    assert vendors_of(policy)["DCU"].mib_per_memory_unit == 8


def test_the_policy_is_recorded_without_the_file_and_with_only_what_differs(load, tmp_path):
    settings = load(ACME, HAMI)
    assert load_settings({}, settings_environment(settings)).policy == settings.policy

    assert msgspec.json.decode(msgspec.json.encode(settings.policy), type=Policy) == settings.policy
    assert load(hami="hygon: {resourceCountName: hygon.com/dcunum, memoryFactor: 1}").policy == Policy()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{name: dcu, mib_per_memory_unit: 2}", "'dcu' is not known. Did you mean DCU?"),
        ("{name: X, like: Ascend910}", "Did you mean Ascend910"),
        (
            "{name: X, count_resorce: a.b/c}",
            "entry 1: 'count_resorce' is not known. Did you mean count_resource",
        ),
        ("{name: X, count_resource: npu}", "count_resource is 'npu'. Write it like example.com/gpu"),
        ("{name: X, count_resource: nvidia.com/gpu}", "NVIDIA and X both use nvidia.com/gpu"),
        ("{name: mlu, count_resource: a.b/c}", "'mlu' is not known. Did you mean MLU?"),
        ("{name: X, count_resource: a.b/c, memory_resource: a.b/c}", "X uses a.b/c twice"),
        (
            "{name: X, count_resource: a.b/c, to_allocate_key: hami.io/vgpu-devices-to-allocate}",
            "NVIDIA and X both use hami.io/vgpu-devices-to-allocate",
        ),
        ("{name: MLU, register_key: a.b/c}", "MLU has no use for register_key"),
        ("{name: AMD, default_cores: 0}", "the defaults of AMD would refuse every pod that relies on them"),
        ("{name: DCU, mib_per_memory_unit: 0}", "mib_per_memory_unit is '0'"),
        ("{name: DCU, super_pod: true}", "DCU has no use for super_pod"),
        ("{name: GCU, memory_resource: a.b/c}", "GCU has no use for memory_resource"),
        ("{name: NVIDIA, core_policy: off}", "core_policy is"),
        ("{count_resource: a.b/c}", "has no name"),
        ("DCU", "must be a list, with entries like"),
    ],
)
def test_a_mistake_in_the_settings_stops_the_start(load, entry, message):
    with pytest.raises(InputError, match=message):
        load(f"vendors: [{entry}]")


@pytest.mark.parametrize(
    ("hami", "message"),
    [
        ("", "is not HAMi's device-config.yaml"),
        ("kind: ConfigMap\ndata: {device-config.yaml: ''}", "Get it with: kubectl get configmap"),
        ("nvidia: {defaultMemory: 16Gi}", "nvidia: defaultMemory is '16Gi'"),
        ("nvidia: {gpuCorePolicy: strict}", "Use one of default, force, disable"),
        ("nvidia: [a]", "nvidia must be a YAML mapping"),
        ("vnpus: [{chipName: X}]", "entry 1: commonWord is missing"),
        ("vnpus: [{commonWord: X, templates: [{name: a}]}]", "templates is not usable"),
        ("iluvatars: [{commonWord: X}, {commonWord: X}]", "X is listed twice"),
    ],
)
def test_a_mistake_in_hamis_file_stops_the_start(load, hami, message):
    with pytest.raises(InputError, match=message):
        load(hami=hami)
