"""The sandbox as a fixture: real servers, Allot's roles as processes, and simulated nodes."""

import asyncio
import inspect
import json
import signal
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from redis.asyncio import Redis

from allot.reports.audit import lasting_drift
from allot.reports.sources import live_mirror
from allot.reports.top import occupancy
from allot.sandbox.cluster import pointed_at
from allot.sandbox.dra.manifests import CLAIMS
from allot.sandbox.kubelet import Kubelets
from allot.sandbox.manifests import collection_of
from allot.sandbox.role_processes import (
    child_environment,
    role_processes,
    settings_environment,
    start_all,
    stop_all,
)
from runtime.kube import STRATEGIC_PATCH, ApiError, node_path, pod_path
from runtime.settings import Settings
from schemas.errors import InputError
from schemas.kinds import KINDS
from schemas.vendors import vendors_of
from tests.support.builders import a_pod, assignment_of
from tests.support.chart import token_of
from tests.support.fork_server import ALLOT, Forked, can_fork

PATIENCE_SECONDS = 90
LOCKS = ("hami.io/mutex.lock", "cambricon.com/dsmlu.lock", "hamivgpu")


async def eventually(probe, what="the condition", pause=0.05):
    """Poll a function or coroutine function until it returns something true, and return that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        result = probe()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(pause)


def waiting_condition(pod):
    conditions = pod["status"].get("conditions", ())
    return next((c for c in conditions if c["type"] == "PodScheduled" and c["status"] == "False"), None)


class Cluster:
    """Roles stay up from one test to the next, unless a test asks for others or has stopped some."""

    def __init__(self, servers, kube):
        self.servers, self.kube = servers, kube
        self.redis = Redis.from_url(servers.redis_url, protocol=2)
        self.settings = pointed_at(servers, Settings())
        self.roles, self.kubelets = [], None
        self._layout, self._kubelet_task, self._created = None, None, {}

    async def run(self, workers=3, binders=2, watchers=1, environment=None, proxy=None, **settings):
        """Each role runs under its service account of the chart, unless `environment` has a KUBECONFIG."""
        layout = (workers, binders, watchers, environment, proxy, settings)
        if layout != self._layout or not all(role.running for role in self.roles):
            await self.stop()
            self.settings = pointed_at(self.servers, Settings(**{"lease_seconds": 5, **settings}))
            for role, count in (("watcher", watchers), ("scheduler", workers), ("binder", binders)):
                user = {"token": await token_of(self.kube, "kube-system", f"allot-{role}")}
                account = self.servers.write_kubeconfig(f"{role}-account", user, proxy.url if proxy else "")
                variables = self.servers.environment | settings_environment(self.settings)
                variables |= {"KUBECONFIG": str(account)} | (environment or {})
                self.roles += role_processes(self.servers.folder, variables, **{role: count})
            await start_all(self.roles)
            self._layout = layout
        self.start_kubelets()
        return self

    async def stop(self):
        await stop_all(self.roles)
        await self.redis.flushall()
        self.roles, self._layout = [], None

    def role(self, name):
        return [role for role in self.roles if role.role == name]

    def start_kubelets(self):
        self.stop_kubelets()
        self.kubelets = Kubelets(self.kube, vendors_of(self.settings.policy))
        self._kubelet_task = asyncio.create_task(self.kubelets.run())

    def stop_kubelets(self):
        if self._kubelet_task:
            self._kubelet_task.cancel()

    async def clear(self):
        """Remove what a test created, and wait until the ledger has seen it go."""
        self.stop_kubelets()
        gone = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        created, self._created = self._created, {}
        for path in reversed(created):
            with suppress(ApiError):
                await self.kube.request("DELETE", path, gone)
        while pods := (await self.kube.get("/api/v1/pods"))["items"]:
            for pod in pods:
                if pod["metadata"].get("finalizers"):
                    with suppress(ApiError):
                        path = pod_path(pod["metadata"]["namespace"], pod["metadata"]["name"])
                        await self.kube.patch(path, {"metadata": {"finalizers": None}})
            for namespace in {pod["metadata"]["namespace"] for pod in pods}:
                await self.kube.request("DELETE", f"/api/v1/namespaces/{namespace}/pods", gone)
        await self.kube.request("DELETE", "/api/v1/nodes")

        async def finalized():
            claims = (await self.kube.get(CLAIMS))["items"]  # Those made for a pod follow it.
            return not claims and not any([await self.kube.find(path) for path in created])

        def is_empty(view):
            # Each kind has a watch of its own, so a quota or a budget can outlast the pods.
            return not view.pods and not view.nodes and _uids(view).isdisjoint(created.values())

        await eventually(finalized, "the test's objects to go")
        if self.role("scheduler") and self.role("watcher") and all(role.running for role in self.roles):
            await self.until_view(is_empty, "an empty ledger")
        else:
            await self.stop()

    async def create(self, *manifests):
        """Create objects all at once. They are deleted after the test, namespaces apart."""
        created = await asyncio.gather(*(self.kube.post(collection_of(each), each) for each in manifests))
        for manifest, made in zip(manifests, created, strict=True):
            if manifest["kind"] not in ("Pod", "Node", "Namespace"):
                path = f"{collection_of(manifest)}/{made['metadata']['name']}"
                self._created[path] = made["metadata"]["uid"]
        for made in created:
            if made["kind"] == "PriorityClass":
                await self._until_admitted(made)
        return created

    async def _until_admitted(self, priority_class):
        """Admission learns of a class a moment after it is created, and until then refuses its pods."""
        pod = a_pod("probe", spec={"priorityClassName": priority_class["metadata"]["name"]})

        async def probe():
            with suppress(ApiError):
                tried = await self.kube.request("POST", collection_of(pod), pod, query={"dryRun": "All"})
                return tried["spec"]["priority"] == priority_class["value"]
            return False

        await eventually(probe, "admission to know the priority class")

    async def given(self, *manifests):
        """Create objects, and wait until the ledger has those of the kinds that it follows."""
        created = await self.create(*manifests)
        followed = {kind.path.rpartition("/")[2] for kind in KINDS}
        uids = {
            made["metadata"]["uid"] for made in created if collection_of(made).rpartition("/")[2] in followed
        }
        await self.until_view(lambda view: uids <= _uids(view))
        return created

    async def namespace(self, name):
        with suppress(ApiError):
            await self.kube.post("/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    async def delete(self, name, namespace="default", grace=0):
        await self.kube.request("DELETE", pod_path(namespace, name), {"gracePeriodSeconds": grace})

    async def set_status(self, name, namespace="default", **status):
        await self.kube.patch(f"{pod_path(namespace, name)}/status", {"status": status}, STRATEGIC_PATCH)

    async def pod(self, name, namespace="default"):
        return await self.kube.find(pod_path(namespace, name))

    async def pods(self):
        return (await self.kube.get("/api/v1/pods"))["items"]

    async def locks(self, node="n"):
        annotations = (await self.kube.get(node_path(node)))["metadata"].get("annotations", {})
        return {key: annotations[key] for key in LOCKS if key in annotations}

    async def lock(self, node="n"):
        return (await self.locks(node)).get("hami.io/mutex.lock")

    async def unlocked(self, node="n"):
        """A running pod's node can be locked once more, for a moment, by a repeat of the pod's order."""

        async def probe():
            return not await self.locks(node)

        await eventually(probe, f"the locks of {node} to be released")

    async def until_pod(self, name, test, namespace="default"):
        last = [None]

        async def probe():
            last[0] = pod = await self.pod(name, namespace)
            return pod if pod and test(pod) else None

        try:
            return await eventually(probe, f"pod {name}")
        except AssertionError as error:
            raise AssertionError(f"{error}; its status is {last[0] and last[0]['status']}") from None

    async def bound(self, name, namespace="default"):
        return await self.until_pod(name, lambda pod: pod["spec"].get("nodeName"), namespace)

    async def running(self, name, namespace="default"):
        pod = await self.until_pod(name, lambda pod: pod["status"]["phase"] != "Pending", namespace)
        assert pod["status"]["phase"] == "Running", pod["status"]
        return pod

    async def waiting(self, name, saying="", namespace="default"):
        """Return the condition of a pod, once it says this. Fail if the pod is bound instead."""

        def told(pod):
            condition = waiting_condition(pod)
            return pod["spec"].get("nodeName") or (condition and saying in condition["message"])

        pod = await self.until_pod(name, told, namespace)
        assert not pod["spec"].get("nodeName"), f"{name} was bound to {pod['spec']['nodeName']}"
        return waiting_condition(pod)

    async def settled(self):
        """Wait until each pod has started or sleeps in the ledger. Return the bound pods and the others."""

        async def probe():
            pods = await self.pods()
            bound = [pod for pod in pods if pod["spec"].get("nodeName")]
            others = [pod for pod in pods if not pod["spec"].get("nodeName")]
            if any(pod["status"]["phase"] == "Pending" for pod in bound) or not all(
                map(waiting_condition, others)
            ):
                return None
            active = {
                pod["metadata"]["uid"] for pod in pods if pod["status"]["phase"] in ("Pending", "Running")
            }
            async with live_mirror(self.settings) as mirror:
                view = mirror.view
                quiet = not await self.redis.exists("{allot}:ready", "{allot}:claims")
                seated = {view.pods[key].uid for key in view.seats.keys() - view.holds.keys()}
                same = {pod.uid for pod in view.pods.values()} >= active >= seated
                caught_up = seated == active & {pod["metadata"]["uid"] for pod in bound}
                unchanged = (await mirror.ledger.status()).position == view.position
                return (bound, others) if quiet and same and caught_up and unchanged else None

        # Listing every pod is dear, and the state that is waited for lasts.
        return await eventually(lambda: _or_none(probe()), "every pod to be decided", pause=0.2)

    async def until_view(self, test, what="the ledger"):
        async def probe():
            async with live_mirror(self.settings) as mirror:
                return mirror.view if test(mirror.view) else None

        return await eventually(lambda: _or_none(probe()), what)

    async def until_used(self, *mib):
        """Wait until the ledger books exactly this much on each card, in the order of nodes and indices."""

        def used(view):
            return tuple(card.used_memory_mib for node in occupancy(view).nodes for card in node.cards)

        await self.until_view(lambda view: used(view) == mib, f"the cards to show {mib}")

    async def assert_sound(self):
        """Check, from the API server alone, that no card is overbooked; then that the ledger agrees."""
        used = {"devmem": Counter(), "devcore": Counter(), "count": Counter()}
        for pod in await self.pods():
            if pod["spec"].get("nodeName") and pod["status"]["phase"] in ("Pending", "Running"):
                for card, mib, cores in assignment_of(pod):
                    for field, amount in (("devmem", mib), ("devcore", cores), ("count", 1)):
                        used[field][card] += amount
        for node in (await self.kube.get("/api/v1/nodes"))["items"]:
            for card in json.loads(
                node["metadata"].get("annotations", {}).get("hami.io/node-nvidia-register", "[]")
            ):
                assert all(used[field][card["id"]] <= card[field] for field in used), (
                    f"{card['id']} is overbooked"
                )
        assert self.kubelets.rejections == []
        assert await lasting_drift(self.settings) == []

    async def events(self, name, namespace="default"):
        uid = (await self.pod(name, namespace))["metadata"]["uid"]
        path = f"/apis/events.k8s.io/v1/namespaces/{namespace}/events"
        return (await self.kube.get(path, fieldSelector=f"regarding.uid={uid}"))["items"]

    async def event(self, name, reason, namespace="default"):
        """Wait for a pod's first Event of this reason. Events are written after what they tell of."""

        async def probe():
            return next(
                (each for each in await self.events(name, namespace) if each["reason"] == reason), None
            )

        return await eventually(probe, f"the Event {reason} of {name}")

    async def allot(self, *arguments):
        """Run the command against this cluster."""
        return await run_allot(*arguments, **self.servers.environment, **settings_environment(self.settings))

    @asynccontextmanager
    async def frozen(self, *roles):
        for role in roles:
            role.send(signal.SIGSTOP)
        try:
            yield
        finally:
            for role in roles:
                role.send(signal.SIGCONT)


async def run_allot(*arguments, **variables):
    """Return the exit code, the output and the errors."""
    command, environment = [*ALLOT, *map(str, arguments)], child_environment({"COLUMNS": "160", **variables})
    with TemporaryFile() as output, TemporaryFile() as errors:
        if can_fork(command, environment):
            process = Forked(0, command, environment, Path.cwd(), output, errors)
            code = await asyncio.to_thread(process.wait)
        else:
            process = await asyncio.create_subprocess_exec(
                *command, stdout=output, stderr=errors, env=environment
            )
            code = await process.wait()
        output.seek(0)
        errors.seek(0)
        return code, output.read().decode(), errors.read().decode()


def _uids(view):
    return {fact.uid for kind in KINDS for fact in view.facts(kind.fact).values()}


async def _or_none(call):
    with suppress(InputError):  # The ledger is being rebuilt.
        return await call
    return None
