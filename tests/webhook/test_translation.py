import json

import pytest

from runtime.settings import Settings
from scheduler.webhook.admission import admit
from schemas.errors import InputError
from schemas.vendor_settings import VendorSettings
from tests.support.builders import a_container, a_node, assignment_of
from tests.support.reviews import a_new_pod, admitted, limits_of
from tests.support.world import World


def volcano(**amounts):
    return {f"volcano.sh/{word.replace('_', '-')}": amount for word, amount in amounts.items()}


def shares(pod, **policy):
    """Run the reviewed pod, and return the MiB and cores that the plugin is told to enforce."""
    world = World(a_node(cards=2), admitted(pod, **policy), **policy)
    assert world.node_of("a"), world.message("a")
    return [(mib, cores) for _, mib, cores in assignment_of(world.pod("a"))]


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({"gpu-fraction": "0.5"}, [(8192, 0)]),
        ({"gpu-fraction": ".25", "gpu-fraction-num-devices": "2"}, [(4096, 0), (4096, 0)]),
        ({"gpu-fraction": "5e-1", "mps": "true"}, [(8192, 0)]),
        ({"gpu-fraction": "0.29"}, [(4751, 0)]),  # In floating point, 0.29 * 100 is below 29.
        ({"gpu-fraction": "0.001"}, [(163, 0)]),
        ({"gpu-memory": "2000"}, [(2000, 0)]),
    ],
)
def test_a_kai_pod_runs_with_its_share(annotations, expected):
    assert shares(a_new_pod(annotations=annotations)) == expected


@pytest.mark.parametrize(("fraction", "pods"), [("0.333", 3), ("0.125", 8)])
def test_as_many_fractions_share_a_card_as_under_kai_and_the_rounding_is_told(fraction, pods):
    manifests = [a_new_pod(f"p{i}", annotations={"gpu-fraction": fraction}) for i in range(pods)]

    assert len(World(a_node(), *map(admitted, manifests)).bound()) == pods
    assert "use gpu-memory" in admit(manifests[0], "default", Settings()).warnings[0]


@pytest.mark.parametrize(("name", "position"), [(None, 1), ("app1", 2), ("init0", 0)])
def test_one_container_gets_the_fraction(name, position):
    annotations = {"gpu-memory": "2000"} | ({"gpu-fraction-container-name": name} if name else {})
    pod = a_new_pod(
        annotations=annotations | {"other": "x"},
        init=[a_container()],
        containers=[a_container(), a_container()],
    )

    pod = admitted(pod)

    assert [i for i in range(3) if limits_of(pod, i)] == [position]
    notes = pod["metadata"]["annotations"]
    assert json.loads(notes.pop("allot.io/rewritten-from")) == annotations
    assert notes == {"other": "x"}


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        (volcano(vgpu_number=2, vgpu_memory="3k", vgpu_cores=30), [(3000, 30), (3000, 30)]),
        (volcano(vgpu_memory=3000), [(3000, 0)]),
        (volcano(vgpu_number=1, vgpu_memory_percentage=50), [(8192, 0)]),
        (volcano(vgpu_number=1), [(16384, 100)]),
        (volcano(vgpu_number=1, vgpu_cores=10), [(16384, 10)]),
        (volcano(gpu_memory=1024), [(1024, 0)]),
        (volcano(gpu_number=2), [(16384, 100), (16384, 100)]),
    ],
)
def test_a_volcano_pod_runs_with_its_share(limits, expected):
    assert shares(a_new_pod(limits=limits)) == expected
    assert not [name for name in limits_of(admitted(a_new_pod(limits=limits))) if "volcano" in name]


def test_zero_volcano_cards_are_no_request():
    pod = admitted(a_new_pod(limits=volcano(vgpu_number=0, vgpu_memory=0)))

    assert (limits_of(pod), pod["spec"]["schedulerName"]) == ({}, "default-scheduler")


def test_volcanos_choice_of_cards_is_kept():
    annotations = volcano(vgpu_nouse_gpuuuid="GPU-n-0", vgpu_mode="hami-core", vgpu_podgroup_policy="spread")
    pod = a_new_pod(limits=volcano(vgpu_memory=1000), annotations=annotations)

    assert World(a_node(cards=2), admitted(pod)).cards_of("a") == [1]
    assert admitted(pod)["metadata"]["annotations"]["nvidia.com/vgpu-mode"] == "hami-core"
    assert admit(pod, "default", Settings()).warnings == []


def test_the_rewrite_follows_the_configured_names_units_and_defaults():
    nvidia = VendorSettings(
        name="NVIDIA", memory_resource="x.io/mem", mib_per_memory_unit=10, default_memory_mib=7
    )

    assert shares(a_new_pod(annotations={"gpu-memory": "2001"}), vendors=(nvidia,)) == [(2010, 0)]
    assert shares(a_new_pod(limits=volcano(vgpu_number=1)), vendors=(nvidia,)) == [(16384, 100)]


def test_names_that_the_settings_give_to_a_vendor_are_not_rewritten():
    nvidia = VendorSettings(name="NVIDIA", memory_resource="volcano.sh/vgpu-memory")

    assert shares(a_new_pod(cards=1, limits=volcano(vgpu_memory=500)), vendors=(nvidia,)) == [(500, 0)]


@pytest.mark.parametrize("scheduler", ["kai-scheduler", "volcano"])
def test_pods_that_name_their_old_scheduler_are_taken_once_allot_serves_it(scheduler):
    pod = a_new_pod(annotations={"gpu-memory": "2000"}, spec={"schedulerName": scheduler})

    assert admitted(pod) == pod
    assert shares(pod, scheduler_name=(scheduler,)) == [(2000, 0)]


@pytest.mark.parametrize(
    "text", ["NaN", "1.5", "1", "0", "-0.5", "Inf", "", "0,5", "50%", " 0.5", "1/2", "1e999"]
)
def test_a_fraction_that_is_none_is_denied(text):
    with pytest.raises(InputError, match=r"annotation gpu-fraction is .*above 0 and below 1, such as 0\.5"):
        admitted(a_new_pod(annotations={"gpu-fraction": text}))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({"annotations": {"gpu-memory": "2Gi"}}, "gpu-memory is '2Gi'.*MiB, without a suffix"),
        ({"annotations": {"gpu-memory": "0"}}, "gpu-memory is '0'"),
        ({"annotations": {"gpu-memory": "1", "gpu-fraction": "0.5"}}, "Give exactly one"),
        ({"annotations": {"gpu-fraction-num-devices": "2"}}, "Give exactly one"),
        ({"annotations": {"gpu-memory": "1", "gpu-fraction-num-devices": "0"}}, "num-devices is '0'"),
        ({"annotations": {"gpu-memory": "1", "gpu-fraction-container-name": "x"}}, "Name one of app0"),
        (
            {"annotations": {"gpu-fraction": "0.5"}, "init": [a_container(cards=1)]},
            "annotation gpu-fraction and nvidia.com/gpu both ask",
        ),
        ({"limits": volcano(vgpu_memory="16Gi")}, "container app0: volcano.sh/vgpu-memory is 16Gi.*16384"),
        ({"limits": volcano(vgpu_number=1, vgpu_cores=-1)}, "volcano.sh/vgpu-cores is -1"),
        (
            {"limits": volcano(vgpu_number=1), "cards": 1},
            "volcano.sh/vgpu-number and nvidia.com/gpu both ask",
        ),
        (
            {
                "limits": volcano(vgpu_number=1),
                "annotations": {"volcano.sh/vgpu-mode": "mig", "nvidia.com/vgpu-mode": "mps"},
            },
            "disagree",
        ),
    ],
)
def test_a_request_without_a_meaning_is_denied_in_its_own_words(words, message):
    with pytest.raises(InputError, match=message):
        admitted(a_new_pod(**words))


@pytest.mark.parametrize("annotations", [{"gpu-fraction": "0.25"}, {"gpu-memory": "4096"}])
def test_a_pod_whose_manifest_is_applied_again_still_runs_and_can_be_copied(annotations):
    pod = admitted(a_new_pod(annotations=annotations))
    pod["metadata"]["annotations"] |= annotations

    assert World(a_node(), pod).used()[0] == 4096
    assert shares(pod) == [(4096, 0)]
    pod["metadata"]["annotations"]["gpu-fraction-num-devices"] = "2"
    with pytest.raises(InputError, match="both ask for a GPU"):
        admitted(pod)
