import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.settings import Settings
from scheduler.webhook.admission import admit
from scheduler.webhook.mutation import differences
from schemas.errors import InputError
from schemas.vendor_settings import VendorSettings
from tests.support.builders import a_container, a_node
from tests.support.reviews import a_new_pod, admitted, limits_of
from tests.support.vendors import STOCK, a_stock_node, vendor_container, vendor_node
from tests.support.world import World

PRIVILEGED = {"securityContext": {"privileged": True}}


def nvidia(**fields):
    return {"vendors": (VendorSettings(name="NVIDIA", **fields),)}


def env_of(pod, position=0):
    return [(each["name"], each["value"]) for each in pod["spec"]["containers"][position].get("env", ())]


@pytest.mark.parametrize(
    ("stated", "added"),
    [
        ({"gpu": "1"}, {"gpucores": "100"}),
        ({"gpu": "2", "gpumem-percentage": "100"}, {"gpucores": "100"}),
        ({"gpu": "1", "gpucores": "0"}, {}),
        ({"gpu": "1", "gpumem": "3k"}, {}),
        ({"gpumem": "2500"}, {"gpu": "1"}),
        ({"gpumem-percentage": "50"}, {"gpu": "1"}),
        ({"gpucores": "30"}, {"gpu": "1"}),
    ],
)
def test_a_gpu_pod_is_completed_and_sent_to_allot(stated, added):
    def named(amounts):
        return {f"nvidia.com/{word}": amount for word, amount in amounts.items()}

    pod = admitted(a_new_pod(limits=named(stated)))

    assert limits_of(pod) == named(stated | added)
    assert pod["spec"]["schedulerName"] == "allot"
    assert World(a_node(cards=2), pod).node_of("a")


@pytest.mark.parametrize(
    "pod",
    [
        a_new_pod(cpu=1, spec={"nodeName": "n"}),
        a_new_pod(cards=0, spec={"nodeName": "n"}),
        a_new_pod(containers=[a_container(limits={"example.com/nic": 1}) | PRIVILEGED]),
        a_new_pod(mib="16Gi", spec={"schedulerName": "volcano"}),
        a_new_pod(mib="16Gi", labels={"hami.io/webhook": "ignore"}),
    ],
    ids=["no GPU", "0 cards", "another device", "another scheduler", "opted out"],
)
def test_other_pods_are_left_alone(pod):
    assert admitted(pod) == pod


@pytest.mark.parametrize(
    ("given_name", "settings", "result", "completed"),
    [
        ("allot", {}, "allot", True),
        ("hami-scheduler", {"scheduler_name": ("hami-scheduler",)}, "hami-scheduler", True),
        ("default-scheduler", {"webhook_scheduler_name": "extended"}, "extended", True),
        ("extended", {"webhook_scheduler_name": "extended"}, "extended", True),
        ("default-scheduler", {"webhook_scheduler_name": "default-scheduler"}, "default-scheduler", True),
        ("default-scheduler", {"webhook_overwrite_default_scheduler": False}, "default-scheduler", False),
        ("allot", {"webhook_overwrite_default_scheduler": False}, "allot", True),
    ],
)
def test_settings_say_whose_pods_are_taken(given_name, settings, result, completed):
    pod = admitted(a_new_pod(cards=1, spec={"schedulerName": given_name}), **settings)

    assert (pod["spec"]["schedulerName"], "nvidia.com/gpucores" in limits_of(pod)) == (result, completed)


def test_a_completed_pod_still_fits_a_node_of_the_stock_plugin():
    node = a_node(cards=0, labels={"stock": "yes"}, allocatable={"nvidia.com/gpu": "1"})

    assert World(node, admitted(a_new_pod(cards=1)), stock_plugin_nodes=("stock",)).node_of("a")


@pytest.mark.parametrize("defaults", [{}, {"default_cores": 30}])
def test_beside_the_stock_plugin_a_plain_pod_asks_for_nothing_that_an_autoscaler_cannot_find(defaults):
    settings = {"stock_plugin_nodes": STOCK, **nvidia(**defaults)}

    pod = admitted(a_new_pod(containers=[a_container(cards=1), a_container(1000, cores=5)]), **settings)
    plain = admitted(a_new_pod(cards=1), **settings)

    assert limits_of(plain) == limits_of(pod) == {"nvidia.com/gpu": "1"}
    assert World(a_stock_node(), plain, **settings).node_of("a")
    # On HAMi's plugin it still has its card to itself.
    world = World(a_node(cards=2), pod, **settings)
    assert sorted([world.used(card=0), world.used(card=1)]) == [(1000, 5, 1), (16384, 100, 1)]


def test_privileged_pods_that_share_no_card_are_admitted_and_placed():
    settings = {"stock_plugin_nodes": STOCK, "scheduler_name": ("volcano",)}
    fields = {"containers": [a_container(cards=4) | PRIVILEGED], "spec": {"schedulerName": "volcano"}}
    pods = (admitted(a_new_pod(name, **fields), **settings) for name in "ab")

    assert World(a_stock_node("m", 4), a_stock_node("n", 4), *pods, **settings).bound() == ["a", "b"]


@pytest.mark.parametrize(
    "vendor", ["NVIDIA", "AMD", "Ascend910B3", "Biren", "DCU", "GCU", "Metax-GPU", "kunlun"]
)
def test_whole_cards_of_any_vendor_may_go_to_a_privileged_pod(vendor):
    pod = admitted(a_new_pod(containers=[vendor_container(vendor, count=2) | PRIVILEGED]))

    assert World(vendor_node(vendor), pod).node_of("a")


def test_a_pod_may_name_its_node_where_the_kubelet_can_pick_its_cards():
    whole, part = (a_new_pod(spec={"nodeName": "n"}, **asks) for asks in ({"cards": 1}, {"mib": 1000}))

    assert admitted(whole, stock_plugin_nodes=STOCK)["spec"]["nodeName"] == "n"
    for pod, settings in ((whole, {}), (part, {"stock_plugin_nodes": STOCK})):
        with pytest.raises(InputError, match="has a node assigned"):
            admitted(pod, **settings)


def test_an_init_container_alone_makes_a_gpu_pod():
    pod = admitted(a_new_pod(init=[a_container(cards=1)]))

    assert (pod["spec"]["schedulerName"], limits_of(pod)["nvidia.com/gpucores"]) == ("allot", "100")


def test_the_plugin_gets_its_variables_and_runtime_class():
    settings = nvidia(core_policy="force", overwrite_env=True, runtime_class="nvidia")
    greedy = {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "valueFrom": {"fieldRef": {"fieldPath": "x"}}}]}
    containers = [a_container(1000, limits={"nvidia.com/priority": 0}), a_container() | greedy]

    pod = admitted(a_new_pod(containers=containers), **settings)

    assert env_of(pod) == [("GPU_CORE_UTILIZATION_POLICY", "force"), ("CUDA_TASK_PRIORITY", "0")]
    assert env_of(pod, 1) == [("NVIDIA_VISIBLE_DEVICES", "none"), ("GPU_CORE_UTILIZATION_POLICY", "force")]
    assert "valueFrom" not in pod["spec"]["containers"][1]["env"][0]
    assert pod["spec"]["runtimeClassName"] == "nvidia"
    own = admitted(a_new_pod(mib=1, spec={"runtimeClassName": "kata"}), **settings)
    assert own["spec"]["runtimeClassName"] == "kata"


def test_cards_are_hidden_from_a_pod_without_gpus_which_keeps_its_scheduler():
    pod = admitted(a_new_pod(cpu=1), **nvidia(overwrite_env=True, runtime_class="nvidia"))

    assert env_of(pod) == [("NVIDIA_VISIBLE_DEVICES", "none")]
    assert pod["spec"]["schedulerName"] == "default-scheduler" and "runtimeClassName" not in pod["spec"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({"mib": "16Gi"}, r"container app0: nvidia.com/gpumem is 16Gi.*such as 16384"),
        ({"mib": 1, "cores": -1}, r"container app0: nvidia.com/gpucores is -1\. Set it to"),
        ({"mib": 1, "cores": 101}, r"nvidia.com/gpucores is 101.*between 0 and 100"),
        ({"percent": 150}, r"nvidia.com/gpumem-percentage is 150.*between 0 and 100"),
        ({"cards": "500m"}, r"nvidia.com/gpu is 500m\. Set it to a whole number"),
        (
            {"mib": 1, "annotations": {"hami.io/device-scoring-weights": "x"}},
            r"weights is 'x'\. Write it like",
        ),
    ],
)
def test_a_malformed_request_is_denied_in_the_words_of_the_scheduler(words, message):
    with pytest.raises(InputError, match=message) as denial:
        admitted(a_new_pod(**words))

    unreviewed = a_new_pod(**words, spec={"schedulerName": "allot"})
    assert World(a_node(), unreviewed).message("a") == f"{denial.value}."


@pytest.mark.parametrize(
    ("pod", "message"),
    [
        (a_new_pod(containers=[a_container(1), a_container() | PRIVILEGED]), "container app1 is privileged"),
        (a_new_pod(mib=1, init=[a_container() | PRIVILEGED]), "container init0 is privileged"),
        (a_new_pod(containers=[a_container(cards=1) | PRIVILEGED, a_container(1)]), "app0 is privileged"),
        (a_new_pod(containers=[vendor_container("Ascend910B3", 1) | PRIVILEGED]), "app0 is privileged"),
        (a_new_pod(mib=1, spec={"nodeName": "n"}), "has a node assigned.*nodeSelector"),
        (a_new_pod(spec={"containers": []}), "has no containers"),
        (a_new_pod(spec={"containers": [None]}), "cannot be read"),
    ],
)
def test_a_pod_that_could_not_be_isolated_is_denied(pod, message):
    with pytest.raises(InputError, match=message):
        admitted(pod)


def test_a_pod_of_a_controller_has_no_name_and_may_come_with_any_status():
    pod = a_new_pod(mib=1000) | {"metadata": {"generateName": "web-"}, "status": {"phase": "Succeeded"}}

    admission = admit(pod, "lab", Settings())

    assert admission.patch == [{"op": "replace", "path": "/spec/schedulerName", "value": "allot"}]
    assert admission.pod.namespace == "lab"


_KEYS = st.sampled_from(["a", "b/c", "~", "~1"])
_VALUES = st.recursive(
    st.none() | st.sampled_from("xy"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner),
)


@given(st.dictionaries(_KEYS, _VALUES), st.dictionaries(_KEYS, _VALUES))
def test_a_patch_turns_the_old_into_the_new(old, new):
    assert jsonpatch.apply_patch(old, list(differences(old, new))) == new
