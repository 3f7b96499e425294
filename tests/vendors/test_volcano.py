"""Nodes that stay on Volcano's vGPU plugin, and the unit of its memory."""

import pytest

from allot.reports.top import occupancy
from runtime.settings import Settings
from scheduler.core.constraints.unrecorded import discrepancy
from schemas.errors import InputError
from schemas.fact import annotations_of
from schemas.vendor_settings import VendorSettings
from tests.support.builders import a_container, a_node, a_pod, assignment_of
from tests.support.reviews import a_new_pod, admitted, limits_of
from tests.support.world import START, World

KEPT = VendorSettings(name="Volcano", rewrite_requests=False)
IN_TENS = VendorSettings(name="Volcano", mib_per_memory_unit=10)
ASSIGNMENT = "volcano.sh/vgpu-ids-new"

VOLCANOS_FILE = """
nvidia:
  resourceCountName: volcano.sh/vgpu-number
  resourceMemoryName: volcano.sh/vgpu-memory
  resourceMemoryPercentageName: volcano.sh/vgpu-memory-percentage
  resourceCoreName: volcano.sh/vgpu-cores
  defaultGPUNum: 1
  gpuMemoryFactor: 10
"""


def vgpu(**amounts):
    return {f"volcano.sh/vgpu-{word.replace('_', '-')}": str(amount) for word, amount in amounts.items()}


def volcano_node(cards=1, units=16384, *, entry="10,{units},NVIDIA-Tesla T4,true,hami-core", **offered):
    text = "".join(f"GPU-n-{i},{entry.format(units=units)}:" for i in range(cards))
    offered = {"number": 10 * cards, "memory": units * cards, "cores": 100 * cards} | offered
    return a_node(cards=0, annotations={"volcano.sh/node-vgpu-register": text}, allocatable=vgpu(**offered))


def placed_by_volcano(name, assignment, *containers):
    spec = {"nodeName": "n", "schedulerName": "volcano"}
    return a_pod(name, containers=containers, annotations={ASSIGNMENT: assignment}, spec=spec)


def asks(**amounts):
    return a_container(limits=vgpu(**amounts))


def test_the_plugin_is_handed_what_it_reads():
    pod = a_pod("a", init=[a_container()], containers=[a_container(), asks(number=2, memory=3000, cores=20)])

    (order,) = World(volcano_node(2), pod).orders

    text = ";GPU-n-0,NVIDIA,3000,20:GPU-n-1,NVIDIA,3000,20:"
    assert order.locks == ("hamivgpu",)
    assert order.annotations == {
        ASSIGNMENT: text,
        "volcano.sh/devices-to-allocate": text,
        "volcano.sh/vgpu-node": "n",
        "volcano.sh/bind-phase": "allocating",
        "volcano.sh/vgpu-time": str(START),
        "volcano.sh/bind-time": str(START),
    }


def test_volcanos_running_pods_are_counted_and_new_ones_join_them():
    # Volcano writes no entry for a container that asks for nothing, and books a card for memory alone.
    containers = a_container(), asks(number=1, memory=9000, cores=30), asks(memory=1000)
    old = placed_by_volcano("old", "GPU-n-0,NVIDIA,9000,30:;GPU-n-0,NVIDIA,1000,0:", *containers)
    world = World(volcano_node(), old)
    assert world.used() == (10000, 30, 2)

    world.add_in_turn(*(a_pod(name, containers=[asks(number=1, memory=6000)]) for name in "ab"))

    assert world.bound() == ["a", "old"]
    assert world.after_ledger_loss().used() == (16000, 30, 3)
    assert world.remove("old").node_of("b")


def test_they_still_count_once_the_node_has_moved_to_hamis_plugin():
    old = placed_by_volcano("old", "GPU-n-0,NVIDIA,9000,0:", asks(number=1, memory=9000))
    node = a_node(annotations=annotations_of(volcano_node()))

    world = World(node, old).add_in_turn(a_pod("a", 8000), a_pod("b", 7000))

    assert world.bound() == ["b", "old"]
    assert [(len(node.cards), node.problems) for node in occupancy(world.view).nodes] == [(1, [])]


@pytest.mark.parametrize(
    ("amounts", "units"),
    [({"memory": 3000}, 3000), ({}, 8192), ({"memory_percentage": 33, "memory": 5}, 2703)],
)
def test_the_memory_factor_scales_cards_requests_and_assignments_alike(amounts, units):
    pod = a_pod("a", containers=[asks(number=1, **amounts)])
    theirs = placed_by_volcano("a", f"GPU-n-0,NVIDIA,{units},0:", *pod["spec"]["containers"])

    for each in (pod, theirs):
        world = World(volcano_node(units=8192), each, vendors=(IN_TENS,))

        assert assignment_of(world.pod("a"), ASSIGNMENT) == [("GPU-n-0", units, 0)]
        assert world.used() == (10 * units, 0, 1)
        assert [discrepancy(world.view, key) for key in world.view.pods] == [""]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (volcano_node(entry="10,16384,NVIDIA-A100,true,mig"), "in the mode 'mig'"),
        (volcano_node(entry="10,16384,NVIDIA-T4,false,hami-core"), "unhealthy"),
        (volcano_node(entry="10,16384,NVIDIA-T4,true"), "does not have 6 fields"),
        (volcano_node(entry="10,much,NVIDIA-T4,true,hami-core"), "is not <id>,<slots>"),
        (volcano_node(entry="10,-1,NVIDIA-T4,true,hami-core"), "out of range"),
        (volcano_node(number=0), "offers no volcano.sh/vgpu-number"),
        (volcano_node(memory=0), "offers no volcano.sh/vgpu-memory"),
    ],
)
def test_cards_that_cannot_be_served_say_why(node, message):
    assert message in World(node, a_pod("a", containers=[asks(number=1)])).message("a")


def test_a_running_mig_share_closes_the_node():
    old = placed_by_volcano("old", "GPU-n-0[group2-1],NVIDIA,10240,0:", asks(number=1, memory=9000))

    world = World(volcano_node(2), old, a_pod("a", containers=[asks(number=1)]))

    assert "default/old has no readable assignment" in world.message("a")


def test_volcanos_annotations_choose_cards():
    def pod(name, **notes):
        return a_pod(name, containers=[asks(number=1, memory=1)], annotations=vgpu(**notes))

    world = World(volcano_node(2), pod("a", use_gpuuuid="GPU-n-1"), pod("b", mode="mig"))

    assert (assignment_of(world.pod("a"), ASSIGNMENT), world.bound()) == ([("GPU-n-1", 1, 0)], ["a"])


def test_a_pod_that_was_not_rewritten_is_refused_only_until_a_node_has_the_plugin():
    world = World(a_node("hami"), a_pod("a", containers=[asks(number=1)]))
    assert world.condition("a")["reason"] == "Refused"

    assert world.add(volcano_node()).node_of("a") == "n"


def test_for_the_plugin_admission_keeps_the_names_and_adds_the_number():
    notes = vgpu(podgroup_policy="spread")
    pod = admitted(a_new_pod(limits=vgpu(memory=3000), annotations=notes), vendors=(KEPT,))

    assert limits_of(pod) == vgpu(number=1, memory=3000)
    assert annotations_of(pod) == notes | {"hami.io/gpu-scheduler-policy": "spread"}
    assert World(volcano_node(), pod, vendors=(KEPT,)).used() == (3000, 0, 1)


@pytest.mark.parametrize(
    ("text", "own", "node"),
    [
        (VOLCANOS_FILE, (KEPT,), volcano_node(units=8192)),
        (VOLCANOS_FILE, (), a_node(mib=81920, allocatable=vgpu(number=10))),
        ("nvidia: {defaultGPUNum: 1, gpuMemoryFactor: 10}", (), a_node(mib=81920)),
        ("nvidia: {defaultGPUNum: 1}", (IN_TENS,), a_node(mib=81920)),
    ],
    ids=[
        "Volcano's plugin",
        "HAMi's under Volcano's names",
        "rewritten, by the file",
        "rewritten, by a setting",
    ],
)
def test_the_memory_factor_is_never_dropped(tmp_path, text, own, node):
    (tmp_path / "device-config.yaml").write_text(text)
    vendors = Settings(hami_config=str(tmp_path / "device-config.yaml"), vendors=own).policy.vendors

    pod = admitted(a_new_pod(limits=vgpu(number=1, memory=3000)), vendors=vendors)

    assert World(node, pod, vendors=vendors).used() == (30000, 0, 1)


def test_two_memory_factors_for_one_resource_stop_the_start(tmp_path):
    (tmp_path / "device-config.yaml").write_text(VOLCANOS_FILE + "  memoryFactor: 2\n")

    with pytest.raises(InputError, match="memoryFactor and gpuMemoryFactor disagree"):
        _ = Settings(hami_config=str(tmp_path / "device-config.yaml")).policy
