"""Admission policies that deny Allot's writes to a pod, and kubelets that reject pods."""

import json

import pytest

from allot.sandbox.node_checks import REJECTION
from binders.locks import take_lock
from runtime.kube import MERGE_PATCH, ApiError, node_path, pod_path
from schemas import keys
from schemas.withdrawals import read_withdrawals
from tests.support.admission import REFUSAL, denying_by_name
from tests.support.builders import CARD_MIB, a_node, a_pod
from tests.support.cluster import collection_of, eventually, waiting_condition
from tests.support.preemption import is_terminating, reasons_told, with_priority_classes
from tests.support.quotas import a_quota

COMBINATIONS = [
    "no-update",
    "no-status",
    "no-binding",
    "no-update-no-status",
    "no-update-no-binding",
    "no-status-no-binding",
    "no-update-no-status-no-binding",
]


@pytest.fixture
async def cluster(bare_cluster):
    return await with_priority_classes(bare_cluster)


def ranked(rank, name, node=None, mib=CARD_MIB):
    on_node = {"nodeSelector": {"kubernetes.io/hostname": node}} if node else {}
    return a_pod(name, mib, spec={"priorityClassName": rank, **on_node})


async def deny(cluster):
    """Return the policies, once all are in force."""
    policies = await cluster.create(*denying_by_name())
    name = "probe-no-update-no-status-no-binding"
    await cluster.create(a_pod(name, spec={"schedulerName": "nobody"}))
    path, patch = pod_path("default", name), {"Content-Type": MERGE_PATCH}
    binding = {"metadata": {"name": name}, "target": {"name": "n"}}
    calls = [("PATCH", path, {}, patch), ("PATCH", f"{path}/status", {}, patch)]
    calls.append(("POST", f"{path}/binding", binding, None))

    async def refused(call):
        try:
            await cluster.kube.request(*call, query={"dryRun": "All"})
        except ApiError as error:
            return REFUSAL in error.message
        return False

    for call in calls:
        await eventually(lambda call=call: refused(call), "the policies to be in force")
    return policies


async def until_told(cluster, name):
    """The condition gives the refusal wherever it can be written, and an Event always does."""
    uid = (await cluster.pod(name))["metadata"]["uid"]

    async def told():
        events = await cluster.kube.get("/apis/events.k8s.io/v1/events", fieldSelector=f"regarding.uid={uid}")
        return any(REFUSAL in event["note"] for event in events["items"])

    await eventually(told, f"an Event of {name}")
    if "no-status" not in name:
        await cluster.waiting(name, REFUSAL)


async def annotations_of_node(cluster, name):
    return (await cluster.kube.get(node_path(name)))["metadata"]["annotations"]


async def test_nobody_is_evicted_for_a_pod_that_is_denied_in_any_way(cluster):
    await deny(cluster)
    await cluster.create(*map(a_node, COMBINATIONS))
    await cluster.create(*(ranked("low", f"low{i}", node) for i, node in enumerate(COMBINATIONS)))
    for i in range(len(COMBINATIONS)):
        await cluster.running(f"low{i}")

    await cluster.create(*(ranked("high", name, name) for name in COMBINATIONS))

    for name in COMBINATIONS:
        await until_told(cluster, name)
    await cluster.until_view(lambda view: not view.preemptors, "the holds to end")
    for i in range(len(COMBINATIONS)):
        assert not is_terminating(await cluster.pod(f"low{i}"))


async def test_a_denied_pod_keeps_neither_room_nor_lock_and_is_bound_when_the_policy_goes(cluster):
    policies = await deny(cluster)
    await cluster.create(*map(a_node, COMBINATIONS))
    await cluster.create(*(ranked("low", name, name) for name in COMBINATIONS))
    for name in COMBINATIONS:
        await until_told(cluster, name)

    await cluster.create(*(ranked("high", f"next{i}", node) for i, node in enumerate(COMBINATIONS)))
    for i in range(len(COMBINATIONS)):
        await cluster.running(f"next{i}")

    frozen = "no-update-no-status"
    await cluster.unlocked(frozen)
    (void,) = read_withdrawals(await annotations_of_node(cluster, frozen))
    assert not await take_lock(cluster.kube, frozen, void.ticket), "a late copy of the order would go on"
    await cluster.unlocked(frozen)

    for each in policies:
        await cluster.kube.request("DELETE", f"{collection_of(each)}/{each['metadata']['name']}")
    for i in range(len(COMBINATIONS)):
        await cluster.delete(f"next{i}")
    for name in COMBINATIONS:
        await cluster.running(name)

    async def unlisted():
        return keys.WITHDRAWN not in await annotations_of_node(cluster, frozen)

    await eventually(unlisted, "the node's list to be empty")
    await cluster.assert_sound()


async def test_a_refusal_that_no_dry_run_shows_costs_one_victim(cluster):
    await deny(cluster)
    await cluster.create(a_node("m"), a_node("n"), ranked("low", "a"), ranked("low", "b"))
    lows = [await cluster.running(name) for name in "ab"]

    await cluster.create(ranked("high", "no-real-binding"))

    pod = await cluster.until_pod(
        "no-real-binding", lambda pod: "It evicts nobody" in (waiting_condition(pod) or {}).get("message", "")
    )
    assert REFUSAL in waiting_condition(pod)["message"]
    assert json.loads(pod["metadata"]["annotations"][keys.SETBACK])["evicts_from"]
    left = [await cluster.pod(low["metadata"]["name"]) for low in lows]
    assert len([pod for pod in left if pod and not is_terminating(pod)]) == 1


async def test_a_victim_for_quota_is_told_so(cluster):
    await cluster.given(a_node("m"), a_node("n"), a_quota(CARD_MIB))
    await cluster.create(ranked("low", "low", "m"))
    uid = (await cluster.running("low"))["metadata"]["uid"]

    await cluster.create(ranked("high", "h", "n"))

    async def told():
        return (await reasons_told(cluster, uid)).get("Preempted")

    assert "to free quota default/gpus for it" in await eventually(told, "the Event")


async def test_replacements_leave_a_node_whose_kubelet_rejects_them(cluster):
    bad = a_node("bad", annotations={REJECTION: "UnexpectedAdmissionError"})
    await cluster.given(bad, a_node("good"))

    for name in ("a", "b", "c"):
        await cluster.create(a_pod(name, 1000))
        failed = await cluster.until_pod(name, lambda pod: pod["status"]["phase"] == "Failed")
        assert failed["spec"]["nodeName"] == "bad"
        await cluster.delete(name)

    async def warned():
        events = await cluster.kube.get("/apis/events.k8s.io/v1/events", fieldSelector="reason=RejectingPods")
        return events["items"]

    (event,) = await eventually(warned, "the node's Event")
    assert (event["regarding"]["kind"], event["regarding"]["name"]) == ("Node", "bad")
    await cluster.redis.flushall()
    await cluster.create(a_pod("d", 1000))
    assert (await cluster.running("d"))["spec"]["nodeName"] == "good"
