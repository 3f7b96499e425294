"""Times a burst that arrives at a running scheduler, whose pods then start."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from allot.bench.arena import ALLOT, Arena, cpu_seconds, for_each, fresh_arena, resident_mib
from allot.bench.figure import Figure
from allot.sandbox.kubelet import Kubelets
from allot.sandbox.podgroups import install_crds, podgroup_crds
from allot.sandbox.processes import Child
from allot.sandbox.role_processes import OWN_COMMAND
from binders.event_recorder import EventWriter
from runtime.kube import pod_path
from schemas.errors import InputError
from schemas.fact import Json, annotations_of
from schemas.gangs.podgroups import VolcanoGroup
from schemas.policy import Policy
from schemas.vendors import vendors_of

_STOCK_PLUGIN = "stock-plugin"  # The label of nodes that run NVIDIA's own.
RATE, OWN_CPU = "pods a second", "ms of CPU a pod, with NATS and Redis"
STARTED, CARDS, NODES = "seconds until all pods run", "cards opened", "nodes opened"
_SERVERS_CPU = "ms of the API server's and etcd's CPU a pod"
_ALLOCATED = "hami.io/vgpu-devices-allocated"
_PATIENCE_SECONDS = 300
_POLICY = Policy(stock_plugin_nodes=(_STOCK_PLUGIN,))

Measures = dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Burst:
    nodes: list[Json]
    arrivals: list[Json]  # Pods, each after its PodGroup if it has one.
    times_the_rate: float  # The targets, as ratios to release 0.1.0.
    share_of_the_cpu: float

    @property
    def pods(self) -> int:
        return sum(each["kind"] == "Pod" for each in self.arrivals)


def on_stock_plugin(node: Json) -> Json:
    labels = node["metadata"]["labels"] | {_STOCK_PLUGIN: "true"}
    return node | {"metadata": node["metadata"] | {"labels": labels, "annotations": {}}}


async def compare(burst: Burst, peer: Sequence[str]) -> list[Figure]:
    ours, bare = await measure(burst, OWN_COMMAND), await _bare_loop(burst)
    theirs = await measure(burst, peer) if peer else {}
    least, most = {RATE: burst.times_the_rate}, {OWN_CPU: burst.share_of_the_cpu}
    beside_peer = [
        Figure(
            measure=name,
            value=value,
            peer="--peer",
            peer_value=theirs[name],
            at_least=least.get(name),
            at_most=most.get(name),
        )
        if theirs
        else Figure(measure=name, value=value)
        for name, value in ours.items()
    ]
    return beside_peer + [
        Figure(measure=f"{name}, again", value=ours[name], peer="bare loop", peer_value=bare[name])
        for name in (RATE, _SERVERS_CPU)
    ]


async def measure(burst: Burst, allot: Sequence[str]) -> Measures:
    async with _cluster(burst.nodes) as arena:
        await arena.start(ALLOT, allot, stock_plugin_nodes=_POLICY.stock_plugin_nodes)
        for child in arena.children:
            await child.ready()
        own = [*arena.children, arena.servers.nats, arena.servers.redis]
        bound: list[Json] = []
        arena.on_bound = bound.append
        meter = _Meter(arena, burst.pods, own)
        await for_each(burst.arrivals, lambda manifest: arena.kube.post(_collection(manifest), manifest))
        return await meter.read() | _room_opened(bound)


async def _bare_loop(burst: Burst) -> Measures:
    """Create, bind and write one Event. On NVIDIA's own plugin, its pods start without a hand-over."""
    nodes = [on_stock_plugin(node) for node in burst.nodes]
    pods = [each for each in burst.arrivals if each["kind"] == "Pod"]
    async with _cluster(nodes) as arena:
        events = EventWriter(arena.kube, "bare", is_busy=lambda: False)

        async def place(number: int) -> None:
            name, node = pods[number]["metadata"]["name"], nodes[number % len(nodes)]["metadata"]["name"]
            await arena.kube.post(_collection(pods[number]), pods[number])
            binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
            await arena.kube.post(f"{pod_path('default', name)}/binding", binding)
            events.emit({"kind": "Pod", "namespace": "default", "name": name}, "Scheduled", "Binding", node)

        meter = _Meter(arena, len(pods), [])
        await for_each(range(len(pods)), place)
        writing = asyncio.create_task(events.run())
        try:
            return await meter.read()
        finally:
            writing.cancel()


@asynccontextmanager
async def _cluster(nodes: list[Json]) -> AsyncIterator[Arena]:
    async with fresh_arena(nodes) as arena:
        if not await arena.kube.find(f"/apis/{VolcanoGroup.api}"):
            await install_crds(arena.kube, podgroup_crds())
        kubelets = asyncio.create_task(Kubelets(arena.kube, vendors_of(_POLICY)).run())
        try:
            yield arena
        finally:
            kubelets.cancel()


def _collection(manifest: Json) -> str:
    if manifest["kind"] == "Pod":
        return "/api/v1/namespaces/default/pods"
    return f"/apis/{manifest['apiVersion']}/namespaces/default/podgroups"


class _Meter:
    """Its clocks start when it is made."""

    def __init__(self, arena: Arena, pods: int, own: list[Child]) -> None:
        self._arena, self._pods, self._own = arena, pods, own
        self._servers = [arena.servers.apiserver, arena.servers.etcd]
        self._cpu_before = {child: cpu_seconds(child.pid) for child in (*own, *self._servers)}
        self._started = time.perf_counter()

    async def read(self) -> Measures:
        """Wait until every pod runs and has its Event."""
        arena = self._arena
        await arena.until_bound(self._pods)
        await arena.until_events(self._pods)
        await self._until_running()
        return {
            RATE: self._pods / (max(arena.bound_at.values()) - self._started),
            STARTED: time.perf_counter() - self._started,
            OWN_CPU: sum(map(self._cpu_ms_a_pod, self._own)),
            **{f"  of which {child.name}": self._cpu_ms_a_pod(child) for child in self._own},
            _SERVERS_CPU: sum(map(self._cpu_ms_a_pod, self._servers)),
            "MiB, with NATS and Redis": sum(resident_mib(child.pid) for child in self._own),
        }

    def _cpu_ms_a_pod(self, child: Child) -> float:
        return 1000 * (cpu_seconds(child.pid) - self._cpu_before[child]) / self._pods

    async def _until_running(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while pods := await self._not_running():
            if pods[0]["status"]["phase"] == "Failed" or time.monotonic() > deadline:
                raise InputError(f"pod {pods[0]['metadata']['name']} did not start: {pods[0]['status']}")
            await asyncio.sleep(0.2)

    async def _not_running(self) -> list[Json]:
        page = await self._arena.kube.get("/api/v1/pods", fieldSelector="status.phase!=Running", limit=1)
        return list(page["items"])


def _room_opened(bound: list[Json]) -> Measures:
    # A pod without HAMi's annotation has a whole card to itself.
    cards = {annotations_of(pod).get(_ALLOCATED, pod["metadata"]["uid"]).partition(",")[0] for pod in bound}
    return {CARDS: len(cards), NODES: len({pod["spec"]["nodeName"] for pod in bound})}
