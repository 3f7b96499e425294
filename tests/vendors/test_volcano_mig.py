"""Nodes on Volcano's vGPU plugin in its MIG mode."""

import pytest
from msgspec.structs import replace

from allot.reports.audit import overbookings
from runtime.settings import Settings
from scheduler.core.constraints.unrecorded import discrepancy
from schemas.errors import InputError
from tests.support.builders import a_pod, assignment_of
from tests.support.world import World
from tests.vendors.test_soundness import a_second_plan_passes
from tests.vendors.test_volcano import ASSIGNMENT, KEPT, VOLCANOS_FILE, asks, placed_by_volcano, volcano_node

GEOMETRIES = """
  knownMigGeometries:
  - models: [H100]
    allowedGeometries:
    - {group: other, geometries: [{name: 1g.10gb, memory: 10240, count: 7}]}
  - models: [A100-SXM4-40GB, A100-PCIE-40GB]
    allowedGeometries:
    - {group: small, geometries: [{name: 1g.5gb, memory: 5120, count: 7}]}
    - group: mixed
      geometries: [{name: 2g.10gb, memory: 10240, count: 3}, {name: 1g.5gb, memory: 5120, count: 1}]
    - {group: whole, geometries: [{name: 7g.40gb, memory: 40960, count: 1}]}
"""


def vendors_from(tmp_path, geometries=GEOMETRIES):
    (tmp_path / "device-config.yaml").write_text(VOLCANOS_FILE + geometries)
    return Settings(hami_config=str(tmp_path / "device-config.yaml"), vendors=(KEPT,)).policy.vendors


@pytest.fixture
def vendors(tmp_path):
    return vendors_from(tmp_path)


def mig_node(cards=1, model="A100-PCIE-40GB"):
    """Its memory, like the requests, is in units of 10 MiB. The card has a little less than 40 GiB."""
    return volcano_node(cards, 4053, entry=f"10,{{units}},NVIDIA-{model},true,mig")


def asking(name, units=None, **fields):
    return a_pod(name, containers=[asks(number=1, **({"memory": units} if units else {}))], **fields)


def instances(world):
    return {name: assignment_of(world.pod(name), ASSIGNMENT)[0][0] for name in world.bound()}


def test_the_first_pod_chooses_the_geometry_and_the_others_take_its_smallest_fitting_positions(vendors):
    sizes = {"a": 900, "b": 400, "c": 400, "d": 1024, "e": 100}
    world = World(mig_node(), vendors=vendors).add_in_turn(*(asking(*each) for each in sizes.items()))

    positions = {"a": 0, "b": 3, "c": 1, "d": 2}
    assert instances(world) == {name: f"GPU-n-0[mixed-{at}]" for name, at in positions.items()}
    assert "no free MIG instance that covers the request" in world.message("e")
    assert world.rebuild().used() == (35840, 0, 4)
    assert not any(discrepancy(world.view, key) for key in world.view.pods)
    assert instances(world.remove("c"))["e"] == "GPU-n-0[mixed-1]"


def test_a_card_is_cut_anew_only_once_its_last_pod_has_ended(vendors):
    world = World(mig_node(), asking("small", 100), vendors=vendors).add(asking("large", 900), asking("all"))
    assert instances(world.terminate("small")) == {"small": "GPU-n-0[small-0]"}

    assert instances(world.remove("large").remove("small")) == {"all": "GPU-n-0[whole-0]"}
    assert list(overbookings(world.view)) == []


def test_volcanos_running_instances_keep_their_geometry_and_position(vendors):
    old = placed_by_volcano("old", "GPU-n-0[mixed-3],NVIDIA,300,0:", asks(number=1, memory=300))

    world = World(mig_node(), old, vendors=vendors).add(asking("new", 300))

    assert instances(world)["new"] == "GPU-n-0[mixed-0]"
    assert [discrepancy(world.view, key) for key in world.view.pods] == ["", ""]


@pytest.mark.parametrize("card", ["GPU-n-0", "GPU-n-0[removed-0]", "GPU-n-0[mixed]"])
def test_a_pod_that_has_no_known_instance_keeps_others_off_its_card(vendors, card):
    old = placed_by_volcano("old", f"{card},NVIDIA,300,0:", asks(number=1, memory=300))

    assert World(mig_node(), old, vendors=vendors).add(asking("new", 300)).bound() == ["old"]


def test_preemption_clears_a_card_for_another_geometry(vendors):
    world = World(mig_node(), asking("a", 100), asking("b", 100), vendors=vendors)

    world.add(asking("urgent", 900, spec={"priority": 10}))

    assert sorted(world.evicted) == ["a", "b"]
    assert instances(world.finish()) == {"urgent": "GPU-n-0[mixed-0]"}


@pytest.mark.parametrize(("units", "passes"), [(900, False), (100, True)])
def test_the_commit_refuses_a_rivals_position(vendors, units, passes):
    only_mixed = [each for each in vendors[0].mig_geometries if each.group == "mixed"]
    vendors = (replace(vendors[0], mig_geometries=tuple(only_mixed)), *vendors[1:])

    assert a_second_plan_passes(mig_node(), asking("a", 900), asking("b", units), vendors=vendors) == passes


def test_the_commit_refuses_another_geometry_than_a_rivals(tmp_path):
    # Here the second pod wants position 1 of `mixed`, and the first position 0 of `small`.
    geometries = GEOMETRIES.replace("10240, count: 3", "20480, count: 1").replace(
        "5120, count: 1", "9000, count: 1"
    )
    vendors = vendors_from(tmp_path, geometries)

    assert not a_second_plan_passes(mig_node(), asking("a", 100), asking("b", 800), vendors=vendors)


def test_a_model_without_geometries_says_so(vendors):
    world = World(mig_node(model="A30"), asking("a", 100), vendors=vendors)

    assert "no MIG geometry is known for 'NVIDIA-A30'" in world.message("a")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("count: 7", "count: 1000000000", "Expected `int` <= 16"),
        ("group: small", "group: a-b", "letters, digits and underscores"),
        ("memory: 5120", "memory: 0", "Expected `int` >= 1"),
        ("models: [H100]", "model: H100", "missing required field `models`"),
    ],
)
def test_geometries_that_cannot_be_used_stop_the_start(tmp_path, old, new, words):
    with pytest.raises(InputError, match=f"knownMigGeometries.*{words}"):
        vendors_from(tmp_path, GEOMETRIES.replace(old, new))
