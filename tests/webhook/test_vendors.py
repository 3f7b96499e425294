import pytest

from allot.offline.cluster import at_once
from runtime.settings import Settings
from scheduler.core.constraints.quota import charges
from scheduler.webhook.admission import admit
from scheduler.webhook.quota import QuotaView, excess
from schemas.errors import InputError
from schemas.seat import Seat, Stage
from schemas.vendor_settings import VendorSettings
from tests.support.builders import a_container, a_node, a_pod
from tests.support.quotas import PORTIONS, a_quota, node_for_portions, vendor_quota
from tests.support.reviews import a_new_pod, admitted, limits_of, unscheduled
from tests.support.vectors import vectors
from tests.support.vendors import VENDORS, vendor_node, vendor_pod
from tests.support.world import World

AS_WRITTEN = {"vendors": (VendorSettings(name="Volcano", rewrite_requests=False),)}


def as_the_webhook_sees(world):
    view = QuotaView(world.view.policy)
    view.follow(at_once(world.offline.ledger.snapshot()))
    return view


def over_quota(view, pod):
    admission = admit(pod, "default", Settings(**AS_WRITTEN))
    return excess(view, admission.pod, admission.requests)


@pytest.mark.parametrize("vendor", [vendor.name for vendor in VENDORS])
@pytest.mark.parametrize("count", [1, 2])
def test_a_reviewed_pod_of_any_vendor_goes_to_allot_and_is_placed(vendor, count):
    count = {("AWSNeuron", 2): 4, ("Enflame", 2): 3, ("MLU", 2): 1}.get((vendor, count), count)
    pod = admitted(unscheduled(vendor_pod("a", vendor, count=count)), **AS_WRITTEN)

    assert pod["spec"]["schedulerName"] == "allot"
    world = World(vendor_node(vendor), pod)
    assert world.node_of("a"), world.message("a")


@pytest.mark.parametrize(
    ("vendor", "request_", "limits"),
    [
        ("BI-V150", {"count": 2, "cores": 10}, {"iluvatar.ai/BI-V150.vCore": "200"}),
        ("Mthreads", {"count": 2}, {"mthreads.com/sgpu-core": "32", "mthreads.com/sgpu-memory": "192"}),
        ("Ascend910B3", {"memory": 17001}, {"huawei.com/Ascend910B3-memory": "32768"}),
        ("Ascend910B3", {}, {"huawei.com/Ascend910B3-memory": "65536"}),
        ("Ascend910C", {}, {"huawei.com/Ascend910C": "2"}),
        ("XPU", {"memory": 30000}, {"kunlunxin.com/vxpu-memory": "49152"}),
    ],
)
def test_a_vendors_own_rounding_is_written_to_limits_and_requests(vendor, request_, limits):
    assert limits_of(admitted(unscheduled(vendor_pod("a", vendor, **request_)))).items() >= limits.items()


def test_vendors_get_their_variables_and_annotations():
    def reviewed(vendor, count=1, **settings):
        return admitted(unscheduled(vendor_pod("a", vendor, count=count)), **settings)

    assert reviewed("BI-V150")["spec"]["containers"][0]["env"] == [
        {"name": "SOL_CONTINER_NAME", "value": "app0"}
    ]
    assert reviewed("Mthreads", 2)["metadata"]["annotations"] == {"mthreads.com/request-gpu-num": "2"}
    assert reviewed("Metax-SGPU")["metadata"]["annotations"] == {
        "metax-tech.com/sgpu-qos-policy": "best-effort"
    }

    hiding = {"vendors": (VendorSettings(name="Ascend310P", overwrite_env=True),)}
    other = reviewed("DCU", **hiding)
    [variable] = other["spec"]["containers"][0]["env"]
    assert variable.pop("value") == "" and variable == {"name": "ASCEND_VISIBLE_DEVICES"}
    assert admitted(other, **hiding) == other  # The API server drops an empty value.


@pytest.mark.parametrize(
    ("vendor", "request_", "message"),
    [
        ("Mthreads", {"count": 0}, "mthreads.com/vgpu is 0"),
        ("Mthreads", {"memory": 3}, "one of 2, 4, 8"),
        ("AMD", {"cores": 0}, "between 1 and 100"),
        ("Ascend910B3", {"memory": 70000}, "a card has 65536"),
        ("Ascend910B3", {"memory": 16384, "count": 2}, "only whole cards can be combined"),
        ("Ascend910B3", {"cores": 10}, "needs the annotation huawei.com/vnpu-mode"),
        ("Ascend910C", {"count": 3}, "1 or to an even number"),
        ("Enflame", {"count": None, "cores": 101}, "gcu-core is 101"),
        ("Enflame", {"count": 0}, "drs-gcu is 0"),
        ("AWSNeuron", {"count": None, "cores": 3}, "multiple of 2"),
        ("Metax-SGPU", {"annotations": {"metax-tech.com/sgpu-qos-policy": "x"}}, "Use one of best-effort"),
        ("MLU", {"memory": "16Gi"}, "units of 256 MiB, not bytes.*such as 64"),
    ],
)
def test_a_vendors_own_rules_deny_with_the_cure(vendor, request_, message):
    with pytest.raises(InputError, match=f"container app0: .*{message}"):
        admitted(unscheduled(vendor_pod("a", vendor, **request_)))


# What Enflame's slices cost depends on the card, which the webhook does not know.
STATED_PORTIONS = [each for each in PORTIONS if each.vendor != "Enflame"]


@pytest.mark.parametrize("portion", STATED_PORTIONS, ids=lambda each: f"{each.vendor} {each.limited}")
def test_the_webhook_denies_for_quota_just_what_the_scheduler_would_not_place(portion):
    vendor, limited, cost, request = portion
    world = World(node_for_portions(vendor), vendor_quota(vendor, **{limited: 2 * cost}))
    cards = 2 if vendor == "Ascend910C" else 1  # Admission makes it a pair.

    for number in range(3):
        pod = unscheduled(vendor_pod(f"p{number}", vendor, **request))
        denied = over_quota(as_the_webhook_sees(world), pod)
        assert bool(denied) == (number * cards >= 2)
        assert bool(denied) == (not world.add(admitted(pod, **AS_WRITTEN)).node_of(f"p{number}"))


def test_the_webhook_heeds_scopes_and_does_not_count_a_pod_that_is_leaving():
    world = World(a_node(), a_quota(6000, scopes=["NotTerminating"]), a_pod("old", 6000), a_pod("cpu", cpu=1))
    view = as_the_webhook_sees(world)

    assert [pod.name for pod in view.pods.values()] == ["old"] and len(view.seats) == 1
    assert "used 6000, asked 1000, limit 6000" in over_quota(view, a_new_pod(mib=1000))
    assert "used 6000, asked at least 1, limit 6000" in over_quota(view, a_new_pod(cards=1))
    assert not over_quota(view, a_new_pod(mib=1000, spec={"activeDeadlineSeconds": 9}))
    assert not over_quota(as_the_webhook_sees(world.terminate("old")), a_new_pod(mib=6000))


@pytest.mark.parametrize(("given", "expected"), vectors("hami", "mutate_limits"))
def test_hamis_mutations(given, expected):
    assert limits_of(admitted(a_new_pod(limits=given["limits"]))) == expected["limits"]


@pytest.mark.parametrize(("given", "expected"), vectors("hami", "quota_admission"))
def test_hamis_quota_verdicts(given, expected):
    view = as_the_webhook_sees(World(a_node(), a_quota() | {"spec": {"hard": given["hard"]}}))
    used = {charges.counter("default", resource): amount for resource, amount in given["used"].items()}
    view.set_seat("pod/others", Seat(stage=Stage.BOUND, node="n", amounts={}, shared=used))
    init, apps = ([a_container(limits=limits) for limits in given[role]] for role in ("init", "app"))

    assert (not over_quota(view, a_new_pod(init=init, containers=apps))) == expected["allowed"]
