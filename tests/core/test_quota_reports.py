from dataclasses import replace

import pytest
from rich.console import Console

from allot.reports.quotas import draw_quotas, quota_uses
from schemas.orders import WarnQuota
from schemas.quota import read_memory
from schemas.vendors.nvidia import NVIDIA
from tests.support.builders import a_node, a_pod
from tests.support.quotas import a_quota, for_classes
from tests.support.world import World


def warnings_of(world):
    return [order.warning for order in world.orders if isinstance(order, WarnQuota)]


def drawn(world):
    console = Console(width=200, record=True)
    console.print(draw_quotas(quota_uses(world.view)))
    return [" ".join(line.split()) for line in console.export_text().splitlines()]


@pytest.mark.parametrize(
    ("text", "unit", "mib", "ambiguous"),
    [
        ("0", 1, 0, False),
        ("100", 256, 25600, False),
        ("20k", 1, 20000, False),
        ("20k", 2, 40000, False),
        ("2e4", 1, 20000, False),
        ("1500k", 1, 1_500_000, False),
        ("1310720", 1, 1310720, False),
        ("16Gi", 1, 16384, False),
        ("16Gi", 256, 16384, False),
        ("512Mi", 1024, 512, False),
        ("1Ti", 1, 2**20, False),
        ("16Ki", 1, 16384, True),
        ("2M", 1, 2_000_000, True),
        ("500M", 1, 476, True),
        ("16G", 256, 15258, True),
        ("17179869184", 1, 16384, True),
        ("1e100", 1, 2**50, True),
    ],
)
def test_a_memory_limit_is_read_in_mib(text, unit, mib, ambiguous):
    vendor = replace(NVIDIA, mib_per_memory_unit=unit)
    reading = read_memory(text, vendor)

    assert (reading.amount, bool(reading.doubt)) == (mib, ambiguous)
    if ambiguous:
        assert read_memory(reading.doubt.split()[-1], vendor) == (mib, "")


def test_an_ambiguous_limit_is_reported_on_the_quota_until_it_is_corrected():
    world = World(a_quota("16G"), a_quota("16Gi", name="clear"))
    [warning] = warnings_of(world)
    assert warning == (
        "limits.nvidia.com/gpumem: 16G is ambiguous, and is read as bytes, not as MiB. "
        "To confirm it, write 15258Mi."
    )

    world.change("gpus", {"metadata": {"annotations": {"allot.io/quota-warning": warning}}}, "resourcequota")
    assert warnings_of(world.wait(60)) == [warning]

    world.change("gpus", {"spec": {"hard": None}}, "resourcequota")
    assert warnings_of(world) == [warning, ""]


def test_a_limit_that_nothing_enforces_is_reported_with_the_one_that_would_work():
    limits = {"nvidia.com/gpu": 2, "nvidia.com/gpumem-percentage": 100, "example.com/other": 1}

    assert warnings_of(World(a_quota(limits=limits))) == [
        "limits.nvidia.com/gpu: nothing enforces it. Write requests.nvidia.com/gpu. "
        "limits.nvidia.com/gpumem-percentage: nothing enforces it. Write limits.nvidia.com/gpumem."
    ]


def test_a_misspelt_limit_is_reported():
    [warning] = warnings_of(World(a_quota(limits={"nvidia.com/gpu-mem": 1, "nvidia.com/mig-1g.5gb": 1})))

    assert warning == (
        "limits.nvidia.com/gpu-mem: nothing enforces it. The nearest known key is limits.nvidia.com/gpumem."
    )


def test_top_shows_used_and_limit_by_namespace():
    gold = a_quota(4000, name="gold", scopeSelector=for_classes("In", "gold"))
    world = World(a_node(), a_quota("16G", name="all", namespace="lab"), a_quota(8000, 50), gold)
    world.add(a_pod("a", 3000, cores=20), a_pod("b", 1000, spec={"priorityClassName": "gold"}))
    world.add_in_turn(
        a_pod("c", 500, namespace="lab"), a_pod("d", cards=1, namespace="lab", spec={"nodeName": "x"})
    )

    *table, warning, unknown = drawn(world)

    assert table == [
        "NAMESPACE QUOTA RESOURCE USED LIMIT UNIT SCOPES",
        "default gold nvidia.com/gpumem 1000 4000 MiB PriorityClass In gold",
        "default gpus nvidia.com/gpucores 20 50 cores",
        "default gpus nvidia.com/gpumem 4000 8000 MiB",
        "lab all nvidia.com/gpumem 500 15258 MiB",
    ]
    assert warning.startswith("! lab/all: limits.nvidia.com/gpumem: 16G is ambiguous")
    assert unknown == "! lab/all: 1 pod(s) take an unknown amount of nvidia.com/gpumem."
    assert drawn(World()) == ["No ResourceQuota limits device memory or cores."]


def test_a_quota_that_cannot_be_read_is_warned_of_once():
    world = World(a_node(), a_quota("10e1002"), a_pod("a", 1000))
    [warning] = warnings_of(world)
    assert "cannot be read" in warning and "default/gpus cannot be read" in world.message("a")

    world.change("gpus", {"metadata": {"annotations": {"allot.io/quota-warning": warning}}}, "resourcequota")

    assert warnings_of(world.wait(60)) == [warning]
