import json

import pytest

from allot.sandbox.kubelet import STOP_SECONDS
from binders.context import Context, EpochChecker
from binders.event_recorder import EventWriter
from binders.evict import evict
from runtime.epochs import Epochs
from runtime.kube import ApiError, home_namespace, pod_path
from schemas.evictions import Victim
from schemas.lock import Ticket
from schemas.orders import Evict
from tests.support.builders import a_node, a_pod, assignment_of
from tests.support.cluster import eventually
from tests.support.preemption import is_terminating, reasons_told, with_priority_classes

WHOLE = 16384
SLOW = {STOP_SECONDS: "600"}
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


@pytest.fixture
async def cluster(bare_cluster):
    return await with_priority_classes(bare_cluster)


def ranked(rank, name, mib, *, spec=None, **fields):
    return a_pod(name, mib, spec={"priorityClassName": rank, **(spec or {})}, **fields)


def on(node, **spec):
    return {"nodeSelector": {"kubernetes.io/hostname": node}, **spec}


async def start(cluster, *pods):
    await cluster.create(*pods)
    return [await cluster.running(pod["metadata"]["name"]) for pod in pods]


async def nominated(cluster, name, node):
    await cluster.until_pod(name, lambda pod: pod["status"].get("nominatedNodeName") == node)


async def start_replicas(cluster, replicas, mib, min_available):
    labels = {"app": "web"}
    pod, selector = ranked("low", "web", mib), {"matchLabels": labels}
    template = {"metadata": {"labels": labels}, "spec": pod["spec"]}
    meta = {"name": "web", "namespace": "default"}
    await cluster.create(
        {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": meta,
            "spec": {"replicas": replicas, "selector": selector, "template": template},
        },
        {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": meta,
            "spec": {"minAvailable": min_available, "selector": selector},
        },
    )

    async def counted():
        return (await cluster.kube.get(f"{BUDGETS}/web"))["status"]["currentHealthy"] == replicas

    await eventually(counted, "the controller manager to count the replicas")
    return await cluster.pods()


async def test_a_preemption_from_start_to_end_and_across_a_lost_ledger(cluster):
    await cluster.create(a_node(cards=2))
    on_card = [{"nvidia.com/use-gpuuuid": f"GPU-n-{card}"} for card in (0, 1)]
    victim, *_ = await start(
        cluster,
        ranked("low", "a", 10000, annotations=on_card[0] | SLOW),
        ranked("low", "b", 4000, annotations=on_card[1]),
        ranked("high", "k", 12000, annotations=on_card[1]),
    )
    await cluster.create(ranked("low", "replacement", 10000), ranked("high", "h", 12000))

    await nominated(cluster, "h", "n")
    await cluster.until_pod("a", lambda pod: "allot.io/eviction" in pod["metadata"]["annotations"])

    async def told():
        return (await reasons_told(cluster, victim["metadata"]["uid"])).get("Preempted")

    assert "default/h" in await eventually(told)
    await cluster.redis.flushall()
    await cluster.until_view(lambda view: view.holds, "the hold to be made again")
    _, output, _ = await cluster.allot("why", "a", "--json")
    assert "Preempted by default/h" in json.loads(output)["preemption"]

    await cluster.delete("a")
    assert assignment_of(await cluster.running("h")) == [("GPU-n-0", 12000, 0)]
    await nominated(cluster, "h", None)
    bound, waiting = await cluster.settled()
    assert [pod["metadata"]["name"] for pod in (*bound, *waiting)] == ["b", "h", "k", "replacement"]
    assert not any(map(is_terminating, bound))
    await cluster.assert_sound()


async def test_two_preemptors_keep_a_budget_of_the_controller_manager(cluster):
    await cluster.create(a_node(cards=3))
    replicas = await start_replicas(cluster, 3, WHOLE, min_available=2)

    await cluster.create(*(ranked("high", name, WHOLE, labels={"shape": name}) for name in ("h1", "h2")))

    async def winners():
        return [name for name in ("h1", "h2") if (await cluster.pod(name))["spec"].get("nodeName")]

    (loser,) = {"h1", "h2"}.difference(await eventually(winners))
    await cluster.waiting(loser, "PodDisruptionBudget default/web")
    survivors = [await cluster.pod(pod["metadata"]["name"]) for pod in replicas]
    assert sum(pod is not None and not is_terminating(pod) for pod in survivors) == 2


async def test_a_pod_is_protected_until_it_is_unready_under_a_budget_that_always_allows_that(cluster):
    await cluster.create(a_node())
    (replica,) = await start_replicas(cluster, 1, WHOLE, min_available=1)
    await cluster.kube.patch(f"{BUDGETS}/web", {"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}})
    await cluster.create(ranked("high", "h", WHOLE))
    await cluster.waiting("h", "PodDisruptionBudget default/web")

    await cluster.set_status(replica["metadata"]["name"], conditions=[{"type": "Ready", "status": "False"}])

    await cluster.running("h")


async def test_a_victim_that_hangs_is_given_up_for_another_node(cluster):
    await cluster.create(a_node("n1"), a_node("n2"))
    hangs = ranked("low", "a", WHOLE, annotations=SLOW, spec=on("n1", terminationGracePeriodSeconds=1))
    await start(
        cluster,
        ranked("low", "b", WHOLE // 2, spec=on("n2")),
        ranked("low", "c", WHOLE // 2, spec=on("n2")),
        hangs,
    )

    await cluster.create(ranked("high", "h", WHOLE))

    assert (await cluster.running("h"))["spec"]["nodeName"] == "n2"
    assert is_terminating(await cluster.pod("a"))


async def test_a_refused_victim_spares_the_others_and_leaves_no_hold(cluster):
    admission = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "keep"}}
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["pods/eviction"],
    }
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "request.name != 'kept'", "message": "it is checkpointing"}],
    }
    binding = {"policyName": "keep", "validationActions": ["Deny"]}
    await cluster.create(
        a_node(),
        admission | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        admission | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    await start(cluster, ranked("low", "first", 8000), ranked("low", "kept", 8000))

    async def refuses():
        eviction = {"metadata": {"name": "kept"}, "deleteOptions": {"dryRun": ["All"]}}
        try:
            await cluster.kube.post(f"{pod_path('default', 'kept')}/eviction", eviction)
        except ApiError as error:
            return "checkpointing" in error.message
        return False

    await eventually(refuses, "the policy to be in force")
    await cluster.create(ranked("high", "h", WHOLE))

    await cluster.waiting("h", "it is checkpointing")
    await nominated(cluster, "h", None)
    await cluster.until_view(lambda view: not view.holds and not view.preemptors)
    assert not any(map(is_terminating, await cluster.pods()))


async def test_the_binder_evicts_nobody_on_an_order_that_is_out_of_date(cluster):
    await cluster.create(a_node())
    first, second, _ = await start_replicas(cluster, 3, 1000, min_available=2)
    epochs = Epochs(cluster.kube, home_namespace(cluster.settings))
    events = EventWriter(cluster.kube, "test", lambda: False)
    context, epoch = (
        Context(cluster.settings, cluster.kube, EpochChecker(epochs), events),
        await epochs.read(),
    )

    def victim(pod, **changes):
        fields = {field: pod["metadata"][field] for field in ("namespace", "name", "uid")} | changes
        return Victim(ticket=Ticket(order="", version="", **fields), budget="web")

    for outdated in (
        {"epoch": "an earlier one", "victims": (victim(first),)},
        {"epoch": epoch, "victims": (victim(first, uid="a namesake's"),)},
        {"epoch": epoch, "victims": (victim(first),), "preemptor": victim(second, name="gone").ticket},
        {"epoch": epoch, "victims": (victim(first), victim(second))},
    ):
        await evict(context, Evict(message="test", **outdated))

    pods = [await cluster.pod(pod["metadata"]["name"]) for pod in (first, second)]
    assert not any(map(is_terminating, pods))
    assert "allows 1 of 2" in pods[1]["metadata"]["annotations"]["allot.io/eviction"]
