"""What containers ask for, by each vendor's own resource names, and what admission makes of it."""

import pytest

from schemas.errors import InputError
from schemas.pod import Container
from schemas.policy import Policy
from schemas.vendor_settings import VendorSettings
from schemas.vendors import vendors_of

SOFT = {"huawei.com/vnpu-mode": "hami-core"}


def limits(text):
    """Read "domain name=amount name=amount"."""
    domain, *words = text.split()
    return {f"{domain}/{name}": amount for name, _, amount in (word.partition("=") for word in words)}


def configured(text, **settings):
    """Return the vendors with the settings applied to the one that is asked, and the container."""
    container = Container(name="main", resources=limits(text))
    (vendor,) = vendors_of(Policy()).asked_by(container)
    return vendors_of(Policy(vendors=(VendorSettings(name=vendor.name, **settings),))), container


def share_of(text, annotations=None, **settings):
    vendors, container = configured(text, **settings)
    (vendor,) = vendors.asked_by(container)
    share = vendor.share(container, annotations or {})
    return vendor.name, share.count, share.memory_mib, share.memory_percent, share.cores


def amended(text, annotations=None, **settings):
    vendors, container = configured(text, **settings)
    return vendors.amend(container, annotations or {})


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("nvidia.com gpu=1", {}, ("NVIDIA", 1, 0, 100, 0)),
        ("nvidia.com gpu=2 gpumem=3k gpucores=30", {"mib_per_memory_unit": 2}, ("NVIDIA", 2, 6000, 0, 30)),
        (
            "nvidia.com gpu=1 gpumem-percentage=0",
            {"mib_per_memory_unit": 4, "default_memory_mib": 2048, "default_cores": 10},
            ("NVIDIA", 1, 2048, 0, 10),
        ),
        ("hygon.com dcunum=1 dcumem=1500", {"mib_per_memory_unit": 2}, ("DCU", 1, 3000, 0, 100)),
        ("cambricon.com vmlu=1 mlu.smlu.vmemory=20", {}, ("MLU", 1, 5120, 0, 100)),
        ("iluvatar.ai BI-V150-vgpu=1 BI-V150.vMem=12", {}, ("BI-V150", 1, 3072, 0, 0)),
        ("iluvatar.ai MR-V50-vgpu=2 MR-V50.vCore=200", {}, ("MR-V50", 2, 0, 100, 100)),
        ("mthreads.com vgpu=2 sgpu-memory=192 sgpu-core=32", {}, ("Mthreads", 2, 49152, 0, 16)),
        ("metax-tech.com sgpu=1 vmemory=6", {}, ("Metax-SGPU", 1, 6144, 0, 100)),
        ("metax-tech.com sgpu=1 vmemory=768Mi vcore=40", {}, ("Metax-SGPU", 1, 768, 0, 40)),
        ("metax-tech.com gpu=3", {}, ("Metax-GPU", 3, 0, 100, 100)),
        ("kunlunxin.com vxpu=1 vxpu-memory=30000", {}, ("XPU", 1, 49152, 0, 50)),
        ("kunlunxin.com vxpu=1", {}, ("XPU", 1, 98304, 0, 100)),
        ("aws.amazon.com neuroncore=6", {}, ("AWSNeuron", 3, 0, 0, 2)),
        ("enflame.com gcu=2", {}, ("GCU", 2, 0, 100, 100)),
        ("huawei.com Ascend310P=1 Ascend310P-memory=24000", {}, ("Ascend310P", 1, 21527, 0, 0)),
        (
            "huawei.com Ascend910B4-1=1 Ascend910B4-1-memory=4000",
            {"mib_per_memory_unit": 4},
            ("Ascend910B4-1", 1, 16384, 0, 0),
        ),
        # The rest book their cores otherwise than they ask; test_formats shows what is written.
        ("kunlunxin.com xpu=4", {}, ("kunlun", 4, 0, 100, 100)),
        ("amd.com gpu=1 gpumem=9000", {}, ("AMD", 1, 9000, 0, 0)),
        ("birentech.com gpu=2", {}, ("Biren", 2, 0, 0, 1)),
        ("vastaitech.com va=1", {}, ("Vastai", 1, 0, 0, 1)),
    ],
)
def test_a_request_comes_to_cards_mib_percent_and_cores(text, settings, expected):
    assert share_of(text, **settings) == expected


@pytest.mark.parametrize(
    ("text", "annotations", "cure"),
    [
        ("nvidia.com gpu=1 gpumem=16Gi", {}, "not bytes. Write a plain number, such as 16384"),
        ("nvidia.com gpu=1 gpumem-percentage=101", {}, "between 0 and 100"),
        ("nvidia.com gpu=1 gpucores=-1", {}, "gpucores is -1"),
        ("cambricon.com vmlu=1 mlu.smlu.vmemory=4Gi", {}, "units of 256 MiB, not bytes.* such as 16"),
        ("amd.com gpu=1 gpucores=0", {}, "between 1 and 100"),
        ("amd.com gpumem=1000", {}, "Add amd.com/gpu: 1"),
        ("mthreads.com vgpu=0", {}, "vgpu is 0"),
        ("mthreads.com vgpu=1 sgpu-memory=3", {}, "one of 2, 4, 8, 16, 32, 64, 96"),
        ("mthreads.com vgpu=1 sgpu-memory=4 sgpu-core=17", {}, "a card has 16"),
        ("metax-tech.com sgpu=1 vmemory=1k", {}, "counts bytes since it has a suffix"),
        ("metax-tech.com sgpu=1", {"metax-tech.com/sgpu-qos-policy": "fast"}, "best-effort, fixed-share"),
        ("metax-tech.com sgpu=1", {"metax-tech.com/sgpu-app-class": "batch"}, "online, offline"),
        ("metax-tech.com sgpu=2", {"metax-tech.com/sgpu-app-class": "online"}, "sgpu to 1"),
        ("kunlunxin.com xpu=3", {}, "1, 2, 4 or 8"),
        ("kunlunxin.com vxpu=1 vxpu-memory=99999", {}, "a card has 98304"),
        ("kunlunxin.com xpu=1", {"baidu.com/use-gpuuuid": "a", "hami.io/use-xpu-uuid": "b"}, "in both"),
        ("aws.amazon.com neuroncore=3", {}, "1 or to a multiple of 2"),
        ("aws.amazon.com neuron=0", {}, "neuron is 0"),
        ("enflame.com drs-gcu=0", {}, "drs-gcu is 0"),
        ("enflame.com gcu-core=101", {}, "gcu-core is 101"),
        ("huawei.com Ascend910B3=1 Ascend910B3-memory=65537", {}, "a card has 65536"),
        ("huawei.com Ascend910B3=2 Ascend910B3-memory=16384", {}, "only whole cards"),
        ("huawei.com Ascend910C=4 Ascend910C-memory=16384", {}, "only whole cards"),
        ("huawei.com Ascend910B3=1 Ascend910B3-core=10", {}, "vnpu-mode: hami-core"),
        ("huawei.com Ascend910C=3", {}, "1 or to an even number"),
    ],
)
def test_a_request_that_cannot_be_honoured_is_denied_with_the_cure(text, annotations, cure):
    with pytest.raises(InputError, match=cure):
        amended(text, annotations)


@pytest.mark.parametrize(
    ("text", "annotations", "changes"),
    [
        ("nvidia.com gpu=1", {}, "gpucores=100"),
        ("nvidia.com gpu=1 gpumem-percentage=100", {}, "gpucores=100"),
        ("nvidia.com gpu=1 gpumem-percentage=50", {}, ""),
        ("nvidia.com gpumem=2500", {}, "gpu=1"),
        ("huawei.com Ascend910B3=1 Ascend910B3-memory=17001", {}, "Ascend910B3-memory=32768"),
        ("huawei.com Ascend910B3=2", {}, "Ascend910B3-memory=65536"),
        (
            "huawei.com Ascend910B3=2 Ascend910B3-memory=17001 Ascend910B3-core=10",
            SOFT,
            "Ascend910B3-memory=17001",
        ),
        ("huawei.com Ascend910C=1 Ascend910C-memory=1", {}, "Ascend910C=2 Ascend910C-memory=16384"),
        ("iluvatar.ai BI-V100-vgpu=3 BI-V100.vCore=10", {}, "BI-V100.vCore=300"),
        ("mthreads.com vgpu=2 sgpu-memory=4", {}, "sgpu-core=32 sgpu-memory=192"),
        ("mthreads.com vgpu=1", {}, "sgpu-core=16 sgpu-memory=96"),
        ("mthreads.com vgpu=1 sgpu-memory=4", {}, ""),
        ("kunlunxin.com vxpu=1 vxpu-memory=100", {}, "vxpu-memory=24576"),
        ("enflame.com drs-gcu=1 gcu-memory=6", {}, "drs-gcu=1 gcu-memory=6"),
        ("hygon.com dcunum=1", {}, ""),
    ],
)
def test_admission_changes_limits_as_hami_does(text, annotations, changes):
    amendment = amended(text, annotations)

    assert amendment.uses_cards
    assert amendment.limits == limits(f"{text.split()[0]} {changes}")
    # A webhook may be called again on its own result.
    assert amended(f"{text} {changes}", annotations).limits.items() <= amendment.limits.items()


@pytest.mark.parametrize("factor", [1, 3, 4, 1024])
@pytest.mark.parametrize("units", [1, 3, 9, 20, 32])
def test_an_ascend_request_means_the_same_template_before_and_after_admission(factor, units):
    text = "huawei.com Ascend910A=1 Ascend910A-memory={}"
    stated = units * 1024 // factor

    (rounded,) = amended(text.format(stated), mib_per_memory_unit=factor).limits.values()

    before, after = (share_of(text.format(each), mib_per_memory_unit=factor) for each in (stated, rounded))
    assert before == after
    assert after[2] in (2184, 4369, 8738, 17476, 32768)


def test_admission_sets_variables_annotations_and_the_runtime_class():
    nvidia = amended(
        "nvidia.com gpu=1 priority=0", core_policy="force", runtime_class="nv", overwrite_env=True
    )

    assert nvidia.env == {"CUDA_TASK_PRIORITY": "0", "GPU_CORE_UTILIZATION_POLICY": "force"}
    assert nvidia.runtime_class == "nv"
    assert amended("iluvatar.ai MR-V100-vgpu=1").env == {"SOL_CONTINER_NAME": "main"}
    assert amended("mthreads.com vgpu=2").annotations == {"mthreads.com/request-gpu-num": "2"}
    assert amended("metax-tech.com sgpu=1").annotations == {"metax-tech.com/sgpu-qos-policy": "best-effort"}
    assert amended("metax-tech.com sgpu=1", {"metax-tech.com/sgpu-app-class": "online"}).annotations == {}


def test_cards_are_hidden_only_from_containers_that_ask_for_none_of_the_family():
    hiding = tuple(
        VendorSettings(name=name, overwrite_env=True) for name in ("NVIDIA", "Ascend910A", "Ascend310P")
    )
    vendors = vendors_of(Policy(vendors=hiding))

    bare = vendors.amend(Container(name="main"), {})
    ascend = vendors.amend(Container(name="main", resources={"huawei.com/Ascend310P": "1"}), {})

    assert not bare.uses_cards
    assert bare.env == {"NVIDIA_VISIBLE_DEVICES": "none", "ASCEND_VISIBLE_DEVICES": ""}
    assert ascend.env == {"NVIDIA_VISIBLE_DEVICES": "none"}
