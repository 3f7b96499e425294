"""A stand-in for the kubelets of the simulated nodes. It runs no containers."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress

from allot.sandbox.dra.attach import attach_devices
from allot.sandbox.dra.prepare import prepare, read_claims
from allot.sandbox.manifests import SIMULATED
from allot.sandbox.node_checks import RejectionError, admit
from allot.sandbox.plugin import PLUGIN_SECONDS, Throttle
from runtime.health import Backoff
from runtime.kube import STRATEGIC_PATCH, ApiError, Kube, node_path, pod_path
from runtime.service import together
from schemas.fact import Json, annotations_of
from schemas.pod import read_container
from schemas.resources import Role, containers_of
from schemas.text import write_time
from schemas.vendors import Vendors

# On a pod: how long its init containers run, it runs before it succeeds, and it takes to stop.
INIT_SECONDS = "allot.io/simulated-init-seconds"
RUN_SECONDS = "allot.io/simulated-run-seconds"
STOP_SECONDS = "allot.io/simulated-stop-seconds"

_BOUND = "spec.nodeName!="

log = logging.getLogger(__name__)


class Kubelets:
    def __init__(self, kube: Kube, vendors: Vendors) -> None:
        self.rejections: list[str] = []
        self._kube, self._vendors = kube, vendors
        self._pods: dict[str, Json] = {}
        self._admitted: defaultdict[str, set[str]] = defaultdict(set)  # node -> UIDs
        self._prepared: dict[str, list[Json]] = {}  # A pod's claims, as they were when it was admitted.
        self._admitting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._throttle = Throttle()
        self._lives: dict[str, asyncio.Task[None]] = {}
        self._stops: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        await together(self._follow_pods(), attach_devices(self._kube))

    async def _follow_pods(self) -> None:
        backoff = Backoff()
        try:
            while True:
                with suppress(ApiError):
                    await self._list_and_watch()
                await backoff.wait()
        finally:
            for uid in list(self._pods):
                self._forget(uid)

    async def _list_and_watch(self) -> None:
        listed = await self._kube.get("/api/v1/pods", fieldSelector=_BOUND)
        for uid in self._pods.keys() - {pod["metadata"]["uid"] for pod in listed["items"]}:
            self._forget(uid)
        for pod in listed["items"]:
            self._see(pod)
        async for events in self._kube.watch(
            "/api/v1/pods", listed["metadata"]["resourceVersion"], fieldSelector=_BOUND
        ):
            for event in events:
                if event["type"] == "DELETED":
                    self._forget(event["object"]["metadata"]["uid"])
                elif event["type"] != "BOOKMARK":
                    self._see(event["object"])

    def _see(self, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        self._pods[uid] = pod
        if pod["status"]["phase"] in ("Succeeded", "Failed"):
            self._admitted[pod["spec"]["nodeName"]].discard(uid)
        elif uid not in self._lives:
            self._lives[uid] = asyncio.create_task(self._live(pod))
        if "deletionTimestamp" in pod["metadata"] and uid not in self._stops:
            self._stops[uid] = asyncio.create_task(self._stop(pod))

    def _forget(self, uid: str) -> None:
        if pod := self._pods.pop(uid, None):
            self._admitted[pod["spec"]["nodeName"]].discard(uid)
        self._prepared.pop(uid, None)
        for tasks in (self._lives, self._stops):
            if task := tasks.pop(uid, None):
                task.cancel()

    async def _live(self, pod: Json) -> None:
        if not await self._admit(pod):
            return
        notes = annotations_of(pod)
        inits = [raw for role, raw in containers_of(pod["spec"]) if role is Role.INIT]
        await asyncio.sleep(float(notes.get(INIT_SECONDS, 0)))
        ended = {"ready": True, "restartCount": 0, "imageID": "", "state": {"terminated": {"exitCode": 0}}}
        await self._set_status(
            pod,
            phase="Running",
            startTime=write_time(time.time()),
            conditions=[{"type": "Ready", "status": "True"}],
            initContainerStatuses=[{"name": raw["name"], "image": raw["image"], **ended} for raw in inits],
        )
        if RUN_SECONDS in notes:
            await asyncio.sleep(float(notes[RUN_SECONDS]))
            await self._set_status(pod, phase="Succeeded", conditions=[{"type": "Ready", "status": "False"}])

    async def _admit(self, pod: Json) -> bool:
        name, uid = pod["spec"]["nodeName"], pod["metadata"]["uid"]
        async with self._admitting[name]:
            if (node := await self._simulated_node(name)) is None:
                return False
            await self._await_plugin(node, pod)
            try:
                claims = await read_claims(self._kube, pod)
                if pod["status"]["phase"] == "Pending":
                    in_use = [claim for other in self._admitted[name] for claim in self._prepared[other]]
                    await prepare(self._kube, node, pod, claims, in_use)
                    await admit(
                        self._kube, self._vendors, node, pod, [self._pods[u] for u in self._admitted[name]]
                    )
            except (RejectionError, ApiError) as error:
                # The real plugin does not retry either: a failed Allocate ends the pod.
                if isinstance(error, RejectionError):
                    self.rejections.append(f"{pod['metadata']['name']}: {error}")
                    log.warning("rejected %s", self.rejections[-1])
                reason = getattr(error, "reason", "UnexpectedAdmissionError")
                await self._set_status(pod, phase="Failed", reason=reason, message=str(error))
                return False
            self._admitted[name].add(uid)
            self._prepared[uid] = claims
        return bool(pod["status"]["phase"] == "Pending")

    async def _await_plugin(self, node: Json, pod: Json) -> None:
        if PLUGIN_SECONDS in annotations_of(node) and pod["status"]["phase"] == "Pending":
            containers = (read_container(role, raw) for role, raw in containers_of(pod["spec"]))
            if self._vendors.asked_by(*containers):
                await asyncio.sleep(self._throttle.delay(node, time.time()))

    async def _stop(self, pod: Json) -> None:
        meta = pod["metadata"]
        if await self._simulated_node(pod["spec"]["nodeName"]):
            await asyncio.sleep(float(annotations_of(pod).get(STOP_SECONDS, 0)))
            self._admitted[pod["spec"]["nodeName"]].discard(meta["uid"])
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
            await self._insist("DELETE", pod_path(meta["namespace"], meta["name"]), options)

    async def _simulated_node(self, name: str) -> Json | None:
        node = await self._insist("GET", node_path(name))
        return node if node and SIMULATED in node["metadata"].get("labels", {}) else None

    async def _set_status(self, pod: Json, **status: object) -> None:
        meta = pod["metadata"]
        if status["phase"] != "Running":
            self._admitted[pod["spec"]["nodeName"]].discard(meta["uid"])
        body = {"metadata": {"uid": meta["uid"]}, "status": status}
        path = f"{pod_path(meta['namespace'], meta['name'])}/status"
        await self._insist("PATCH", path, body, {"Content-Type": STRATEGIC_PATCH})

    async def _insist(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> Json | None:
        """Repeat a request until it is answered. Return None if it is refused, as when its object is gone."""
        backoff = Backoff()
        while True:
            try:
                return await self._kube.request(method, path, body, headers)
            except ApiError as error:
                if error.refused:
                    return None
            await backoff.wait()
