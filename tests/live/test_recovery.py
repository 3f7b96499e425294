"""What the whole system does when a watch, a role or a store is lost."""

import asyncio
import json
import signal

from allot.sandbox.role_processes import RoleProcess, start_all
from runtime.bus import EVENTS, ORDERS, connected_bus
from runtime.service import Process
from tests.support.builders import a_node, a_pod, assignment_of
from tests.support.cluster import eventually
from tests.support.proxy import failure


async def test_deletes_and_reused_names_that_the_watch_missed_are_caught_by_the_list(proxied_cluster, proxy):
    cluster = proxied_cluster
    await cluster.create(a_node(cards=8), a_node("small"), a_pod("all", cards=8))
    await cluster.running("all")
    await cluster.create(a_pod("web-0", 12000))
    await cluster.running("web-0")

    async def expire_watches(call):
        return failure(410) if call.is_watch else None

    async def no_pods(call):
        return failure(503) if call.path == "/api/v1/pods" else None

    with proxy.rule(expire_watches):
        with proxy.rule(no_pods):
            proxy.cut_watches()
            await cluster.delete("all")
            await cluster.delete("web-0")
            await cluster.create(a_pod("next", cards=8), a_pod("web-0", 8000, spec=_on("small")))
        await cluster.bound("next")
    await cluster.running("web-0")

    await cluster.until_used(*[16384] * 8, 8000)
    await cluster.assert_sound()


async def test_a_wiped_nats_costs_nothing_but_time(proxied_cluster):
    cluster = proxied_cluster
    await cluster.create(a_node(), a_pod("a", 12000))
    await cluster.running("a")

    async with connected_bus(Process(cluster.settings)) as bus:
        for stream in (EVENTS, ORDERS):
            await bus.jetstream.delete_stream(stream.name)
    await cluster.create(a_pod("b", 8000), a_pod("c", 4000))

    await cluster.running("c")
    await cluster.waiting("b", "needs 8000 MiB")
    await cluster.assert_sound()


async def test_the_ledger_is_rebuilt_while_the_api_server_is_slow_to_give_its_epoch(proxied_cluster, proxy):
    async def slow(call):
        await asyncio.sleep(0.8 if call.path.endswith("/allot-epoch") else 0)

    with proxy.rule(slow):
        await proxied_cluster.redis.flushall()
        await proxied_cluster.create(a_node(), a_pod("a", 1000))
        await proxied_cluster.running("a")


async def test_a_worker_that_slept_through_a_rebuild_discards_its_view(proxied_cluster):
    cluster, (sleeper, other) = proxied_cluster, proxied_cluster.role("scheduler")
    await cluster.given(a_node())

    async with cluster.frozen(sleeper):
        await cluster.redis.flushall()
        await cluster.create(a_pod("a", 12000))
        await cluster.running("a")
    async with cluster.frozen(other):
        await cluster.create(a_pod("b", 8000))
        await cluster.waiting("b", "needs 8000 MiB, best card has 4384")

    await cluster.until_used(12000)


async def test_after_a_cold_start_running_pods_count_before_anything_is_placed(bare_cluster):
    cluster = await bare_cluster.run(workers=1, binders=1, watchers=2)
    await cluster.create(a_node(), a_pod("a", 12000))
    await cluster.running("a")
    await cluster.stop()

    await cluster.create(a_pod("b", 8000))
    await cluster.run(workers=1, binders=1, watchers=2)

    await cluster.waiting("b", "best card has 4384")
    await cluster.until_used(12000)


async def test_a_standby_watcher_takes_over_from_one_that_is_killed(bare_cluster):
    cluster = await bare_cluster.run(workers=1, binders=1, watchers=2)

    async def active():
        watchers = [role for role in cluster.role("watcher") if role.running]
        return [role for role in watchers if "allot_watcher_active 1.0" in (await role.get("/metrics"))[1]]

    (first,) = await eventually(active)
    await first.stop(signal.SIGKILL)
    await cluster.create(a_node(), a_pod("a", 1000))

    assert assignment_of(await cluster.running("a")) == [("GPU-n-0", 1000, 0)]
    assert len(await active()) == 1


def _on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


async def test_new_settings_reach_the_pods_that_the_ledger_already_knows(bare_cluster, tmp_path):
    cluster = await bare_cluster.run(workers=1, binders=1)
    (old,) = cluster.role("scheduler")
    await cluster.given(a_node(), a_pod("a", 1000, spec={"schedulerName": "hami-scheduler"}))
    new = RoleProcess(
        "scheduler", 9, tmp_path, cluster.servers.environment, "--scheduler-name=hami-scheduler"
    )
    cluster.roles.append(new)

    await start_all([new])
    assert "standing by" in new.log.read_text()
    await old.stop()

    await cluster.running("a")


async def test_a_watcher_that_reads_other_annotations_has_every_object_read_again(bare_cluster, tmp_path):
    vendor = {"name": "Acme", "count_resource": "acme.example/npu", "register_key": "acme.example/cards"}
    cluster = await bare_cluster.run(workers=1, binders=1)
    await cluster.given(a_node(annotations={"acme.example/cards": "[]"}))
    flag = f"--vendors={json.dumps([vendor | {'allocated_key': 'acme.example/given'}])}"
    await cluster.role("watcher")[0].stop()

    cluster.roles.append(new := RoleProcess("watcher", 9, tmp_path, cluster.servers.environment, flag))
    new.start()

    await cluster.until_view(lambda view: "acme.example/cards" in view.nodes["n"].node.annotations)
