"""The four-step bind and the node lock, with the API server made to stall or fail at each step."""

import asyncio
import time

import pytest

from runtime.kube import node_path
from schemas.text import write_time
from tests.support.builders import a_node, a_pod, assignment_of
from tests.support.cluster import eventually
from tests.support.proxy import Gate, failure

LOCK = "hami.io/mutex.lock"


def is_lock(call):
    return call.method == "PATCH" and "/nodes/" in call.path and b'"add"' in call.body


def is_unlock(call):
    return call.method == "PATCH" and "/nodes/" in call.path and b'"remove"' in call.body


def is_mark(call):
    return call.method == "PATCH" and call.path.endswith("/status") and b'"Placed"' in call.body


def is_update(call):
    return call.method == "PATCH" and "/pods/" in call.path and not call.path.endswith("/status")


def is_binding(call):
    return call.path.endswith("/binding")


def of_pod(name, step):
    return lambda call: (
        step(call) and (f"/pods/{name}" in call.path or f",default,{name}".encode() in call.body)
    )


def lock_of(pod, age):
    return {LOCK: f"{write_time(time.time() - age)},default,{pod}"}


async def test_a_node_is_handed_one_pod_at_a_time_while_other_nodes_go_on(proxied_cluster):
    cluster = proxied_cluster
    cluster.stop_kubelets()
    await cluster.given(a_node(labels={"is": "n"}), a_node("other", labels={"is": "other"}))
    here, there = {"nodeSelector": {"is": "n"}}, {"nodeSelector": {"is": "other"}}

    await cluster.create(a_pod("a", 12000, spec=here), a_pod("b", 600, spec=here))
    first = (await eventually(cluster.lock)).rpartition(",")[2]
    await cluster.bound(first)
    await cluster.create(a_pod("c", 600, spec=there))
    await cluster.bound("c")

    assert "nodeName" not in (await cluster.pod("b" if first == "a" else "a"))["spec"]
    cluster.start_kubelets()
    assert [assignment_of(await cluster.running(name))[0][1] for name in "ab"] == [12000, 600]
    await cluster.assert_sound()


async def test_forty_pods_pass_through_one_lock_with_one_try_each(proxied_cluster, proxy):
    await proxied_cluster.given(a_node(cards=8))

    await proxied_cluster.create(*(a_pod(f"p{i}", 2000) for i in range(40)))

    bound, _ = await proxied_cluster.settled()
    assert len(bound) == 40
    assert sum(map(is_lock, proxy.calls)) < 60
    await proxied_cluster.assert_sound()


async def test_a_young_lock_is_cleared_once_its_pod_is_gone_and_not_before(proxied_cluster, proxy):
    cluster = proxied_cluster
    await cluster.create(a_pod("theirs", spec={"schedulerName": "hami-scheduler"}))
    await cluster.given(a_node(annotations=(lock := lock_of("theirs", age=10))))

    await cluster.create(a_pod("a", 1000))
    await eventually(lambda: sum(call.path.endswith("/pods/theirs") for call in proxy.calls) >= 2)
    assert await cluster.lock() == lock[LOCK]

    await cluster.delete("theirs")
    await cluster.running("a")


async def test_a_foreign_lock_expires_by_age(proxied_cluster):
    await proxied_cluster.create(a_pod("theirs", spec={"schedulerName": "hami-scheduler"}))

    await proxied_cluster.create(a_node(annotations=lock_of("theirs", age=400)), a_pod("a", 1000))

    await proxied_cluster.running("a")


async def test_a_malformed_lock_is_named_and_its_removal_wakes_the_pod(proxied_cluster):
    await proxied_cluster.create(a_node(annotations={LOCK: "junk"}), a_pod("a", 1000))

    await proxied_cluster.waiting("a", "remove hami.io/mutex.lock from n")
    await proxied_cluster.kube.patch(node_path("n"), {"metadata": {"annotations": {LOCK: None}}})

    await proxied_cluster.running("a")


@pytest.mark.parametrize("step", [is_lock, is_mark, is_binding])
async def test_a_pod_deleted_during_its_bind_leaves_no_booking_and_no_lock(proxied_cluster, proxy, step):
    cluster = proxied_cluster
    with proxy.rule(gate := Gate(of_pod("a", step))):
        await cluster.create(a_node(), a_pod("a", 16384))
        await gate.reached.wait()
        await cluster.delete("a")
        await cluster.until_used(0)
        gate.open()

    await cluster.create(a_pod("b", 16384))
    await cluster.running("b")
    await cluster.assert_sound()


@pytest.mark.parametrize("step", [is_lock, is_mark, is_binding])
async def test_a_bind_that_stalls_across_a_lost_ledger_cannot_overbook(proxied_cluster, proxy, step):
    cluster, stalled = proxied_cluster, []

    def first_try(call):
        return of_pod("a", step)(call) and not stalled and not stalled.append(call)

    with proxy.rule(gate := Gate(first_try)):
        await cluster.create(a_node(), a_pod("a", 12000))
        await gate.reached.wait()
        await cluster.redis.flushall()
        await cluster.create(a_pod("b", 12000, labels={"shape": "b"}))
        await eventually(lambda: _any_running(cluster))
        gate.open()

    bound, waiting = await cluster.settled()
    assert (len(bound), len(waiting)) == (1, 1)
    await cluster.unlocked()
    await cluster.assert_sound()


async def test_a_binding_whose_answer_is_lost_keeps_its_room(proxied_cluster, proxy):
    async def lose_answer(call):
        if is_binding(call):
            await call.forward()
            return failure(500)
        return None

    with proxy.rule(lose_answer):
        await proxied_cluster.create(a_node(), a_pod("a", 12000), a_pod("b", 12000))
        bound, waiting = await proxied_cluster.settled()

    assert (len(bound), len(waiting)) == (1, 1)
    await proxied_cluster.assert_sound()


async def test_an_order_repeated_after_its_pod_runs_gives_the_lock_back_and_changes_nothing(
    proxied_cluster, proxy
):
    """Workers that see the lock released before they see the pod bound send its order again."""
    cluster = proxied_cluster
    binding, pod_watch = Gate(is_binding), Gate(lambda call: call.is_watch and call.path == "/api/v1/pods")
    await cluster.given(a_node())

    with proxy.rule(binding):
        await cluster.create(a_pod("a", 1000))
        await binding.reached.wait()
        with proxy.rule(pod_watch):
            proxy.cut_watches()
            await pod_watch.reached.wait()
            binding.open()
            served = await cluster.running("a")
            await eventually(lambda: any(map(is_unlock, proxy.calls)), "a repeat to give the lock back")
            pod_watch.open()

    await cluster.settled()
    await cluster.unlocked()
    assert (await cluster.pod("a"))["metadata"] == served["metadata"]
    await cluster.assert_sound()


@pytest.mark.parametrize("step", [is_update, is_mark])
async def test_a_refused_write_frees_the_room_and_is_shown_on_the_pod(proxied_cluster, proxy, step):
    async def deny(call):
        return failure(403, "denied by policy") if of_pod("a", step)(call) else None

    with proxy.rule(deny):
        await proxied_cluster.create(a_node(), a_pod("a", 16384))
        condition = await proxied_cluster.waiting("a", "denied by policy")
        await proxied_cluster.create(a_pod("b", 16384))
        await proxied_cluster.running("b")

    assert condition["reason"] == "SchedulerError"
    await proxied_cluster.until_used(16384)


async def test_a_pod_edited_between_mark_and_binding_is_still_bound_once(proxied_cluster, proxy):
    with proxy.rule(gate := Gate(is_binding)):
        await proxied_cluster.create(a_node(), a_pod("a", 1000))
        await gate.reached.wait()
        await proxied_cluster.kube.patch(
            "/api/v1/namespaces/default/pods/a", {"metadata": {"labels": {"x": "y"}}}
        )
        gate.open()

    assert assignment_of(await proxied_cluster.running("a")) == [("GPU-n-0", 1000, 0)]
    await proxied_cluster.assert_sound()


async def test_placement_writes_to_one_node_however_many_rewrite_their_cards(proxied_cluster, proxy):
    cluster, full = proxied_cluster, [{"health": False}] * 8
    await cluster.given(a_node(), *(a_node(f"full{i}", cards=full) for i in range(199)))
    beat = {"metadata": {"annotations": {"hami.io/node-handshake": "Reported 2026-01-01"}}}

    async def slow_writes(call):
        await asyncio.sleep(0.2 if call.method != "GET" else 0)

    with proxy.rule(slow_writes):
        rewrites = (cluster.kube.patch(node_path(f"full{i}"), beat) for i in range(199))
        await asyncio.gather(cluster.create(a_pod("a", 1000)), *rewrites)
        await cluster.running("a")

    assert {c.path for c in proxy.calls if c.method != "GET" and "/nodes/" in c.path} == {node_path("n")}


async def test_only_the_epoch_stops_an_order_whose_room_a_new_ledger_has_given_away(proxied_cluster, proxy):
    cluster = proxied_cluster
    first = {"metadata": {"name": "first"}, "value": 1, "preemptionPolicy": "Never"}
    await cluster.given(a_node(), {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", **first})

    async def stopped():
        pages = [(await binder.get("/metrics"))[1] for binder in cluster.role("binder")]
        return [line for page in pages for line in page.splitlines() if "old_epoch" in line]

    async def has_ended():
        return await stopped() != before or (await cluster.pod("a"))["spec"].get("nodeName")

    # Telling the pod why it waits would change its version, which also stops the order.
    reports = Gate(lambda call: call.path.endswith("/pods/a/status") and not is_mark(call))
    order = Gate(of_pod("a", is_lock))
    with proxy.rule(reports), proxy.rule(order):
        await cluster.create(a_pod("a", 12000))
        await order.reached.wait()
        await cluster.given(a_pod("b", 12000, spec={"priorityClassName": "first"}))
        await cluster.redis.flushall()
        await cluster.running("b")
        await cluster.unlocked()
        before = await stopped()
        order.open()
        await eventually(has_ended, "the stalled order to end")
        reports.open()

    await cluster.waiting("a")
    await cluster.unlocked()
    await cluster.assert_sound()


async def _any_running(cluster):
    return any(pod["status"]["phase"] == "Running" for pod in await cluster.pods())
