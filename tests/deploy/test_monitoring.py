"""The metrics, and the alerts and the dashboard that rest on them."""

import asyncio
import json
import math
import re
from pathlib import Path

import pytest
import yaml
from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families

from allot.commands import auditor
from runtime.exposition import Page
from runtime.service import Process
from runtime.settings import Settings
from scheduler.telemetry.cluster_metrics import fill_page
from schemas.errors import InputError
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.chart import CHART, run_tool
from tests.support.gangs import a_gang
from tests.support.preemption import a_low_pod
from tests.support.vendors import vendor_node, vendor_pod, with_entries
from tests.support.world import World

ROOT = CHART.parents[2]
PACKAGES = ("allot", "binders", "runtime", "scheduler", "watchers")
SOURCE = "".join(path.read_text() for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
MIB = 2**20
CARD = {
    "node": "n",
    "device_uuid": "GPU-n-0",
    "device_index": "0",
    "device_type": "NVIDIA A10",
    "zone": "vGPU",
}


def scrape(world, legacy=False):
    """Return each metric's samples, as Prometheus's own parser reads them."""
    page = Page()
    list(fill_page(page, world.view, world.now, legacy=legacy))
    families = text_string_to_metric_families(page.render().decode())
    return {family.name: [(sample.labels, sample.value) for sample in family.samples] for family in families}


def a_quota(name, mib):
    hard = {"limits.nvidia.com/gpumem": str(mib)}
    return {
        "kind": "ResourceQuota",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"hard": hard},
    }


@pytest.fixture
def world():
    return World(a_node(), a_quota("wide", 90000), a_quota("tight", 20000), a_pod("a", 4096, cores=30))


def test_hamis_metrics_have_its_names_labels_and_scales(world):
    found = scrape(world)

    pod = {
        "namespace": "default",
        "node": "n",
        "pod": "a",
        "container_index": "0",
        "device_uuid": "GPU-n-0",
        "zone": "vGPU",
    }
    quota = {"namespace": "default", "quota_name": "nvidia.com/gpumem", "zone": "vGPU"}
    sized = CARD | {"device_cores": "100"}
    assert {name: samples for name, samples in found.items() if re.match("hami_(?!build)", name)} == {
        "hami_gpu_memory_limit_bytes": [(CARD, 16384 * MIB)],
        "hami_gpu_memory_allocated_bytes": [(sized, 4096 * MIB)],
        "hami_gpu_core_limit_ratio": [(CARD, 100)],
        "hami_gpu_core_allocated_ratio": [(CARD, 30)],
        "hami_gpu_shared_count": [(CARD, 1)],
        "hami_node_gpu_overview": [(sized | {"device_memory_limit": "16384"}, 4096 * MIB)],
        "hami_node_gpu_memory_allocated_ratio": [(CARD, 0.25)],
        "hami_node_gpu_mig_instance_info": [],
        "hami_vgpu_memory_allocated_bytes": [(pod, 4096 * MIB)],
        "hami_vgpu_core_allocated_ratio": [(pod, 30)],
        "hami_resource_quota_used": [(quota | {"limit": "20000"}, 4096)],
        "hami_resource_quota_limit": [(quota, 20000)],
    }
    ((build, one),) = found["hami_build_info"]
    assert (set(build), one) == (
        {"version", "revision", "build_date", "go_version", "compiler", "platform"},
        1,
    )


def test_the_older_names_come_only_when_asked_for(world):
    assert "GPUDeviceMemoryLimit" not in scrape(world)

    found = scrape(world, legacy=True)

    short = {"nodeid": "n", "deviceuuid": "GPU-n-0", "deviceidx": "0", "zone": "vGPU"}
    old = short | {"devicetype": "NVIDIA A10"}
    assert found["GPUDeviceSharedNum"] == [(old, 1)]
    assert found["nodeGPUOverview"] == [
        (old | {"devicecores": "100", "devicememorylimit": "16384"}, 4096 * MIB)
    ]
    assert found["nodeGPUMemoryPercentage"] == [(short, 0.25)]
    pod = {
        "podnamespace": "default",
        "nodename": "n",
        "podname": "a",
        "containeridx": "0",
        "deviceuuid": "GPU-n-0",
    }
    assert found["vGPUCoreAllocated"] == [(pod | {"zone": "vGPU"}, 30)]
    quota = {"quotanamespace": "default", "quotaName": "nvidia.com/gpumem", "limit": "20000", "zone": "vGPU"}
    assert found["QuotaUsed"] == [(quota, 4096)]


def test_a_mig_instance_shows_once_the_plugin_has_made_it():
    planned = {"containerIndex": 0, "deviceIndex": 0, "gpuUUID": "GPU-n-0", "profile": "1g.5gb"}
    planned["placement"] = {"start": 6, "size": 1}
    made = planned | {"migUUID": "MIG-1", "gpuInstanceID": 13, "computeInstanceID": 0}
    pods = (
        a_running_pod(name, 4864, annotations={"hami.io/vgpu-mig-allocations": json.dumps([entry])})
        for name, entry in (("planned", planned), ("made", made))
    )

    ((labels, value),) = scrape(World(a_node(), *pods))["hami_node_gpu_mig_instance_info"]

    assert (labels["mig_uuid"], labels["gpu_instance_id"], labels["placement_start"], value) == (
        "MIG-1",
        "13",
        "6",
        1,
    )


def test_compute_units_are_shown_in_percent():
    found = scrape(
        World(
            with_entries(vendor_node("AMD", cards=1), {"devcore": 304}),
            vendor_pod("a", "AMD", 1024, cores=50),
        )
    )

    assert [
        value for name in ("limit", "allocated") for _, value in found[f"hami_gpu_core_{name}_ratio"]
    ] == [100, 50]
    assert found["hami_gpu_memory_allocated_bytes"][0][0]["device_cores"] == "304"


def test_a_nodes_own_text_stays_inside_its_label():
    model = 'A"10\\\n} 1\nallot_drift 9'

    found = scrape(World(a_node(cards=[{"type": model}])))

    assert found["hami_gpu_shared_count"] == [(CARD | {"device_type": model}, 0)]


def test_waiting_held_and_overbooked_room_is_counted():
    hami_pods = (a_running_pod(name, 10000, spec={"priority": 10}) for name in "ab")
    world = World(a_node(), *hami_pods, a_pod("huge", 99999), a_pod("urgent", 9000, spec={"priority": 100}))

    found = scrape(world.wait(40))

    assert found["allot_overbooked_cards"] == [({}, 1)]
    assert ({"reason": "Unschedulable"}, 40) in found["allot_oldest_pending_seconds"]
    assert sum(count for _, count in found["allot_pending_pods"]) == 2
    held = {"namespace": "default", "pod": "urgent", "node": "n", "cause": "preemption"}
    assert found["allot_held_memory_bytes"] == [(held, 9000 * MIB)]


async def test_drift_is_unknown_and_not_zero_until_an_audit_has_finished(monkeypatch):
    tried = asyncio.Event()

    async def fail(_):
        tried.set()
        raise InputError("cannot list pods")

    monkeypatch.setattr(auditor, "lasting_drift", fail)
    task = asyncio.create_task(auditor._audit_forever(Process(Settings())))
    await tried.wait()
    task.cancel()

    assert math.isnan(REGISTRY.get_sample_value("allot_drift"))


async def test_each_alert_fires_when_it_should_and_not_otherwise():
    await run_tool("promtool", "check", "rules", "--lint-fatal", CHART / "files/alerts.yaml")

    assert "SUCCESS" in await run_tool(
        "promtool", "test", "rules", Path(__file__).with_name("alerts_test.yaml")
    )


async def test_the_dashboards_queries_parse(tmp_path):
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query:{i}", "expr": query} for i, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))

    assert f"{len(queries)} rules found" in await run_tool(
        "promtool", "check", "rules", tmp_path / "rules.yaml"
    )


@pytest.mark.parametrize("file", ["files/alerts.yaml", "files/dashboard.json", "templates/roles.yaml"])
def test_every_metric_that_the_chart_names_exists(file):
    named = set(re.findall(r"\b(?:allot|hami)_\w+", (CHART / file).read_text()))

    assert named
    assert not [name for name in named if f'"{name.removesuffix("_bucket")}"' not in SOURCE]


def test_every_metric_is_documented():
    declared = set(re.findall(r'"((?:allot|hami)_\w+_(?:total|seconds|bytes|pods|ratio|info))"', SOURCE))

    assert declared <= set(re.findall(r"\w+", (ROOT / "docs/reference/monitoring.md").read_text()))


def test_every_member_of_a_preempting_gang_holds_its_room_for_preemption():
    lows = (a_low_pod(f"low-{card}", 16384, card=card) for card in range(2))
    world = World(a_node(cards=2), *lows, *a_gang("g", 2, spec={"priority": 100}))

    samples = scrape(world)["allot_held_memory_bytes"]

    assert {named["pod"]: named["cause"] for named, _ in samples} == {
        "g-0": "preemption",
        "g-1": "preemption",
    }
