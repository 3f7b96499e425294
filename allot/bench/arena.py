"""A fresh control plane, in which one scheduler does given work while it is timed."""

import asyncio
import os
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from allot.sandbox.install import find_programs
from allot.sandbox.manifests import collection_of
from allot.sandbox.processes import Child
from allot.sandbox.role_processes import OWN_COMMAND, RoleProcess, settings_environment
from allot.sandbox.servers import Servers, running_servers
from runtime.kube import Kube, pod_path
from runtime.service import together
from runtime.settings import Settings
from schemas.errors import InputError
from schemas.fact import Json
from schemas.seat import QueueCharge, assigned_condition, read_assigned

ALLOT, KUBE_SCHEDULER = "Allot", "kube-scheduler"
AT_ONCE = 64
ROLES = ("watcher", "scheduler", "binder")

_PATIENCE_SECONDS = 300
_T = TypeVar("_T")


@dataclass(frozen=True, kw_only=True)
class Result:
    pods_a_second: float  # From the first Binding to the last.
    seconds: float  # From the start of the scheduler's processes to the last Binding.
    event_seconds: float  # From the first Binding to the last Event.
    cpu_ms_a_pod: float  # Of all its processes, from their start to the last Event.


async def for_each(items: Iterable[_T], act: Callable[[_T], Awaitable[object]]) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await act(item)

    await together(*(work() for _ in range(AT_ONCE)))


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


class Arena:
    def __init__(self, servers: Servers, kube: Kube) -> None:
        self.servers, self.kube = servers, kube
        self.children: list[Child] = []
        self.on_bound: Callable[[Json], object] = lambda _: None
        self.bound_at: dict[str, float] = {}  # By the pod's name.
        self.evicted_at: dict[str, float] = {}
        self._progress = asyncio.Event()

    async def create(self, manifests: Iterable[Json]) -> list[Json]:
        created = []

        async def post(manifest: Json) -> None:
            created.append(await self.kube.post(collection_of(manifest), manifest))

        await for_each(manifests, post)
        return created

    async def create_placed(self, pod: Json, charge: QueueCharge | None = None) -> None:
        """Create a pod that runs with its record. The API server gives it a UID, and drops its status."""
        mark = read_assigned(pod["metadata"].pop("uid"), pod.pop("status"))
        assert mark
        metadata = (await self.kube.post("/api/v1/namespaces/default/pods", pod))["metadata"]
        record = assigned_condition(msgspec.structs.replace(mark, uid=metadata["uid"], charge=charge))
        status = {"phase": "Running", "conditions": [record]}
        await self.kube.patch(f"{pod_path('default', metadata['name'])}/status", {"status": status})

    async def start(self, scheduler: str, allot: Sequence[str] = OWN_COMMAND, **settings: Any) -> None:
        """Either one serves the pods whose schedulerName is allot. `allot` may be another installation."""
        servers = self.servers
        if scheduler == ALLOT:
            environment = servers.environment | settings_environment(Settings(**settings))
            self.children += (
                RoleProcess(role, 0, servers.folder, environment, allot=allot) for role in ROLES
            )
        else:
            self.children.append(await kube_scheduler(servers))
        for child in self.children:
            child.start()

    async def until_bound(self, pods: int) -> None:
        await self._until(self.bound_at, pods, "bound")

    async def until_evicted(self, pods: int) -> None:
        await self._until(self.evicted_at, pods, "evicted")

    async def _until(self, times: dict[str, float], pods: int, what: str) -> None:
        while len(times) < pods:
            self._progress.clear()
            try:
                await asyncio.wait_for(self._progress.wait(), _PATIENCE_SECONDS)
            except TimeoutError:
                logs = "\n".join(child.log_tail() for child in self.children)
                raise InputError(f"only {len(times)} of {pods} pods were {what}.\n{logs}") from None

    def pods_a_second(self) -> float:
        times = self.bound_at.values()
        return len(times) / max(max(times) - min(times), 1e-3)

    async def until_events(self, events: int) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            page = await self.kube.get("/api/v1/namespaces/default/events", limit=1)
            if len(page["items"]) + page["metadata"].get("remainingItemCount", 0) >= events:
                return
            await asyncio.sleep(0.2)

    async def watch_bindings(self, version: str) -> None:
        while True:  # The server ends a watch after some minutes.
            async for events in self.kube.watch("/api/v1/pods", version, fieldSelector="spec.nodeName!="):
                now, version = time.perf_counter(), events[-1]["object"]["metadata"]["resourceVersion"]
                for pod in (event["object"] for event in events if event["type"] == "ADDED"):
                    self.bound_at[pod["metadata"]["name"]] = now
                    self.on_bound(pod)
                for metadata in (event["object"]["metadata"] for event in events):
                    if "deletionTimestamp" in metadata:
                        self.evicted_at.setdefault(metadata["name"], now)
                self._progress.set()


@asynccontextmanager
async def fresh_arena(given: Sequence[Json] = ()) -> AsyncIterator[Arena]:
    """Bindings are noted from the moment at which the given nodes and pods exist."""
    async with running_servers() as servers, Kube(str(servers.kubeconfig)) as kube:
        await servers.controllers.stop(signal.SIGKILL)  # It would only compete for the processors.
        arena = Arena(servers, kube)
        await arena.create(given)
        version = (await kube.get("/api/v1/pods", limit=1))["metadata"]["resourceVersion"]
        watch = asyncio.create_task(arena.watch_bindings(version))
        try:
            yield arena
        finally:
            watch.cancel()
            await asyncio.gather(*(child.stop(signal.SIGKILL) for child in arena.children))


async def time_scheduler(scheduler: str, given: Sequence[Json]) -> Result:
    """Start a scheduler on a cluster in which pods wait, all of which must fit."""
    pods = sum(each["kind"] == "Pod" and "nodeName" not in each["spec"] for each in given)
    async with fresh_arena(given) as arena:
        started = time.perf_counter()
        await arena.start(scheduler)
        await arena.until_bound(pods)
        await arena.until_events(pods)
        stores = (arena.servers.nats, arena.servers.redis) if scheduler == ALLOT else ()
        return Result(
            pods_a_second=arena.pods_a_second(),
            seconds=max(arena.bound_at.values()) - started,
            event_seconds=time.perf_counter() - min(arena.bound_at.values()),
            cpu_ms_a_pod=1000 * sum(cpu_seconds(child.pid) for child in (*arena.children, *stores)) / pods,
        )


async def kube_scheduler(servers: Servers, **more_config: object) -> Child:
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(servers.kubeconfig), "qps": 100_000, "burst": 100_000},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": "allot"}],
        **more_config,
    }
    path = servers.folder / "kube-scheduler.yaml"
    path.write_text(yaml.safe_dump(config))
    program = (await find_programs(KUBE_SCHEDULER))[KUBE_SCHEDULER]
    return Child(KUBE_SCHEDULER, [program, f"--config={path}", "--secure-port=0"], servers.folder)
