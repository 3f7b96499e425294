"""One reflector, in this process, against the real API server and the real stream."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import msgspec
import pytest
from aiohttp import web

from allot.sandbox.podgroups import CRDS, install_crds, podgroup_crds
from runtime.bus import EVENTS, connected_bus
from runtime.epochs import Epochs
from runtime.kube import ApiError, Kube, home_namespace, pod_path
from runtime.service import Process
from schemas import keys
from schemas.events import Batch
from schemas.gangs.podgroups import POD_GROUPS
from schemas.kinds import KINDS, decode_fact
from tests.support.builders import a_container, a_node, a_pod
from tests.support.cluster import eventually
from tests.support.gangs import a_group
from tests.support.proxy import failure
from watchers import postponed, reflector
from watchers.discovery import Discovery
from watchers.pace import Pace
from watchers.publisher import Publisher

PODS = next(kind for kind in KINDS if kind.name == "pod")
NODES = next(kind for kind in KINDS if kind.name == "node")


class Heard:
    def __init__(self, kind):
        self._kind = kind
        self.raw, self.facts, self.gone, self.lists = b"", [], [], []

    async def receive(self, message):
        batch = msgspec.json.decode(message.data, type=Batch)
        self.raw += message.data
        self.facts += map(decode_fact, batch.facts)
        self.gone += batch.gone
        self.lists += [batch.end] if batch.end and batch.end.kind == self._kind.name else []

    async def of(self, name):
        return await eventually(lambda: [fact for fact in self.facts if fact.name == name])


@pytest.fixture
async def cluster(bare_cluster, proxy):
    await bare_cluster.stop()
    proxy.calls.clear()
    return bare_cluster


@asynccontextmanager
async def reflecting(cluster, kubeconfig, kind=PODS, pace=None):
    process, heard = Process(cluster.settings), Heard(kind)
    async with Kube(str(kubeconfig)) as kube, connected_bus(process) as bus:
        await bus.ensure(EVENTS)
        await bus.client.subscribe(EVENTS.subject, cb=heard.receive)
        publisher = Publisher(bus, process.health)
        epochs = Epochs(kube, home_namespace(process.settings))
        watcher = reflector.Reflector(
            kind, kube, publisher, process.health, (), "1", Discovery(kube), epochs, pace
        )
        task = asyncio.create_task(watcher.run())
        try:
            await eventually(lambda: heard.lists)
            yield heard
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


def once(matches, answer):
    left = [answer]

    async def rule(call):
        return left.pop() if left and matches(call) else None

    return rule


def watches(proxy):
    return [call for call in proxy.calls if call.is_watch]


def watch_event(kind, content):
    return web.Response(body=json.dumps({"type": kind, "object": content}).encode() + b"\n")


@pytest.mark.parametrize("token_expires", [False, True])
async def test_a_list_is_paged_and_ends_only_when_it_is_whole(cluster, proxy, monkeypatch, token_expires):
    monkeypatch.setattr(reflector, "PAGE_SIZE", 2)
    await cluster.create(*(a_pod(f"p{i}") for i in range(5)))

    with proxy.rule(once(lambda call: token_expires and "continue" in call.query, failure(410))):
        async with reflecting(cluster, proxy.kubeconfig()) as heard:
            assert {fact.name for fact in heard.facts} == {f"p{i}" for i in range(5)}
            assert len(heard.lists) == 1
    assert sum("continue" in call.query for call in proxy.calls) == (1 if token_expires else 2)


@pytest.mark.parametrize(
    ("kind", "published"), [(PODS, ["3"]), (NODES, ["1", "2", "3"])], ids=["pod", "node"]
)
async def test_of_versions_that_arrive_together_a_pod_sends_only_its_last(cluster, proxy, kind, published):
    def event(step):
        content = a_pod("a") if kind is PODS else a_node("a")
        content["metadata"] |= {"uid": "u", "resourceVersion": step, "labels": {"step": step}}
        return json.dumps({"type": "MODIFIED", "object": content}).encode() + b"\n"

    answer = web.Response(body=b"".join(map(event, "123")))
    with proxy.rule(once(lambda call: call.is_watch, answer)):
        async with reflecting(cluster, proxy.kubeconfig(), kind) as heard:
            assert [fact.version for fact in await heard.of("a")] == published


async def test_the_pods_one_watch_shows_a_rejection_even_if_its_pod_goes_at_once(cluster, proxy):
    def event(kind, version):
        pod = a_pod("a", annotations={keys.WHY: "n"}, spec={"nodeName": "n"})
        pod["metadata"] |= {"uid": "u", "resourceVersion": version}
        pod["status"] = {"phase": "Failed", "reason": "OutOfcpu"}
        return json.dumps({"type": kind, "object": pod}).encode() + b"\n"

    answer = web.Response(body=event("MODIFIED", "1") + event("DELETED", "2"))
    with proxy.rule(once(lambda call: call.is_watch, answer)):
        async with reflecting(cluster, proxy.kubeconfig()) as heard:
            await eventually(lambda: heard.gone)

    assert [fact.key for fact in heard.facts] == [gone.key for gone in heard.gone] == ["rejection/u"]
    assert not any("fieldSelector" in call.query for call in proxy.calls)


async def test_in_a_burst_a_mark_is_published_only_if_no_later_version_follows_it(cluster, monkeypatch):
    monkeypatch.setattr(Pace, "is_busy", lambda *_: True)
    monkeypatch.setattr(postponed, "LONGEST_DELAY_SECONDS", 3)
    await cluster.create(a_pod("bound"), a_pod("deleted"), a_pod("stalled"))

    async def mark(name):
        marked = await cluster.kube.patch(
            pod_path("default", name), {"metadata": {"annotations": {keys.MARK: "{}"}}}
        )
        return marked["resourceVersion"]

    async with reflecting(cluster, cluster.servers.kubeconfig, pace=Pace()) as heard:
        overtaken = {await mark("bound"), await mark("deleted")}
        await cluster.create(a_pod("later"))
        await heard.of("later")
        binding = {"metadata": {"name": "bound"}, "target": {"kind": "Node", "name": "n"}}
        await cluster.kube.post(f"{pod_path('default', 'bound')}/binding", binding)
        await cluster.delete("deleted")
        last = await mark("stalled")

        await eventually(lambda: last in (fact.version for fact in heard.facts), "the stalled mark")

    assert not overtaken & {fact.version for fact in heard.facts}
    assert [fact.node for fact in await heard.of("bound")] == ["", "n"]
    assert len(heard.gone) == 1


async def test_a_broken_watch_resumes_without_a_list_and_misses_nothing(cluster, proxy):
    async with reflecting(cluster, proxy.kubeconfig()) as heard:
        await cluster.create(a_pod("a"))
        (a,) = await heard.of("a")
        proxy.cut_watches()
        await cluster.create(a_pod("b"))
        await heard.of("b")

        await eventually(lambda: len(watches(proxy)) > 1)
        assert int(watches(proxy)[-1].query["resourceVersion"]) >= int(a.version)
        assert len(heard.lists) == 1


async def test_a_bookmark_moves_the_watch_on_and_publishes_nothing(cluster, proxy):
    marks = []

    async def bookmark(call):
        if call.is_watch and not marks:
            (made,) = await cluster.create(a_pod("skipped"))
            marks.append(made["metadata"]["resourceVersion"])
            return watch_event("BOOKMARK", {"metadata": {"resourceVersion": marks[0]}})
        return None

    with proxy.rule(bookmark):
        async with reflecting(cluster, proxy.kubeconfig()) as heard:
            await eventually(lambda: len(watches(proxy)) > 1)

    assert [watches(proxy)[1].query["resourceVersion"]] == marks
    assert heard.facts == []


@pytest.mark.parametrize("answer", [lambda: failure(410), lambda: watch_event("ERROR", {"code": 410})])
async def test_an_expired_watch_leads_to_a_new_list(cluster, proxy, answer):
    with proxy.rule(once(lambda call: call.is_watch, answer())):
        async with reflecting(cluster, proxy.kubeconfig()) as heard:
            await eventually(lambda: len(heard.lists) == 2)

    assert [call.is_watch for call in proxy.calls][:3] == [False, True, False]


async def test_too_many_requests_is_waited_out_without_a_new_list(cluster, proxy):
    with proxy.rule(once(lambda call: call.is_watch, failure(429, retry_after=1))):
        async with reflecting(cluster, proxy.kubeconfig()) as heard:
            await cluster.create(a_pod("a"))
            await heard.of("a")

    assert (len(heard.lists), len(watches(proxy))) == (1, 2)


async def test_a_rotated_token_is_read_again(cluster, proxy, tmp_path):
    token = tmp_path / "token"
    token.write_text("expired")

    async def rotate(call):
        token.write_text(cluster.servers.token)

    with proxy.rule(rotate):
        async with reflecting(cluster, proxy.kubeconfig("rotating", tokenFile=str(token))):
            assert [call.token for call in proxy.calls[:2]] == ["expired", cluster.servers.token]


async def test_only_what_scheduling_reads_reaches_the_bus(cluster, proxy):
    container = a_container() | {"env": [{"name": "KEY", "value": "s3cret"}], "command": ["s3cret"]}
    async with reflecting(cluster, proxy.kubeconfig()) as heard:
        await cluster.create(
            a_pod("a", containers=[container], annotations={"x": "s3cret"}, spec={"nodeName": "n"})
        )
        await cluster.kube.patch(pod_path("default", "a"), {"metadata": {"annotations": {"x": "s3cret too"}}})
        await cluster.set_status("a", phase="Succeeded")
        await eventually(lambda: heard.gone)

    assert b"s3cret" not in heard.raw
    assert (len(heard.facts), len(heard.gone)) == (1, 1)


async def test_a_custom_kind_that_cannot_be_listed_counts_as_empty_until_it_can(cluster, proxy, monkeypatch):
    monkeypatch.setattr(reflector, "FIRST_LIST_SECONDS", 0.2)
    kind = replace(next(kind for kind in KINDS if kind.path.endswith("/priorityclasses")), optional=True)

    async def dead_webhook(call):
        return failure(500, "conversion webhook failed") if broken and call.path == kind.path else None

    broken = True
    with proxy.rule(dead_webhook):
        async with reflecting(cluster, proxy.kubeconfig(), kind) as heard:
            assert heard.facts == []
            broken = False
            await heard.of("system-node-critical")


async def test_a_custom_kind_whose_second_page_keeps_failing_ends_its_list(cluster, proxy, monkeypatch):
    monkeypatch.setattr(reflector, "FIRST_LIST_SECONDS", 0.2)
    monkeypatch.setattr(reflector, "PAGE_SIZE", 1)
    kind = replace(next(kind for kind in KINDS if kind.path.endswith("/priorityclasses")), optional=True)

    async def dead_webhook(call):
        return failure(500, "conversion webhook failed") if "continue" in call.query else None

    with proxy.rule(dead_webhook):
        async with reflecting(cluster, proxy.kubeconfig(), kind) as heard:
            assert int(heard.lists[0].version) >= int(heard.facts[0].version)


async def test_a_crd_comes_and_goes_where_nodes_live_in_another_etcd(cluster, proxy):
    groups, crd = POD_GROUPS[0], podgroup_crds()[0]
    crd_path = f"{CRDS}/{crd['metadata']['name']}"
    epochs = Epochs(cluster.kube, home_namespace(cluster.settings))
    real_version = (await cluster.kube.get("/api/v1/nodes"))["metadata"]["resourceVersion"]

    async def another_etcd(call):
        if call.path != "/api/v1/nodes":
            return None
        if call.is_watch:
            call.query["resourceVersion"] = real_version
            return None
        return web.json_response({"metadata": {"resourceVersion": str(10**12)}, "items": []})

    async def is_gone():
        return not await cluster.kube.find(crd_path)

    with proxy.rule(another_etcd):
        await cluster.run(workers=1, binders=0, proxy=proxy)
        await cluster.until_view(lambda view: True)
        epoch = await epochs.read()
        try:
            await install_crds(cluster.kube, [crd])
            await cluster.create(a_group("late", 1))

            await cluster.until_view(lambda view: view.facts(groups), "the new kind")
            assert await epochs.read() == epoch

            (watcher,) = cluster.role("watcher")
            await watcher.stop()
        finally:
            with suppress(ApiError):
                await cluster.kube.request("DELETE", crd_path)
            await eventually(is_gone, "the CRD to go")
        watcher.start()

        await cluster.until_view(lambda view: not view.facts(groups), "the group to go with its CRD")
        await cluster.stop()
