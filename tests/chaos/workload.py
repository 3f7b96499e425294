"""Pods, gangs and preemptors that come and go. Together they ask for more than the cluster has."""

import asyncio
from contextlib import suppress
from itertools import count

from allot.sandbox.kubelet import STOP_SECONDS
from allot.sandbox.plugin import PLUGIN_SECONDS
from runtime.kube import ApiError, pod_path
from tests.chaos.budgets import BUDGET, GUARDED
from tests.chaos.checker import GROUP, HIGHEST_PRIORITY, MINIMUM
from tests.chaos.controllers import PROTECTIONS
from tests.chaos.queues import LEAVES, QUEUE, queue_manifests
from tests.chaos.racks import RACK, REQUIRED
from tests.support.builders import a_node, a_pod
from tests.support.cluster import collection_of

QUOTAS = {"limited": 24576}
STAMPED_POD = pod_path("default", "stamped")

_NODES, _CARDS, _RACKS = 5, 2, 2
# No figure is a multiple of 1000, which the API server would write with a suffix.
_SIZES = ((2048, 10), (4096, 25), (6144, 30), (8192, 45), (12288, 60), (16384, 90))


class Workload:
    """A job is its pods, and then any other objects that they need."""

    most_jobs = 28

    def __init__(self, kube, random):
        self._kube, self._random = kube, random
        self._jobs, self._numbers = [], count()

    async def prepare(self):
        manifests = [a_node(f"n{i}", cards=_CARDS, labels={RACK: f"r{i % _RACKS}"}) for i in range(_NODES)]
        manifests[0]["metadata"]["annotations"][PLUGIN_SECONDS] = "0.4"
        manifests += [a_pod("stamped", cpu="1m"), BUDGET, *queue_manifests()]
        urgent = {"metadata": {"name": "urgent"}, "value": HIGHEST_PRIORITY}
        manifests.append({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", **urgent})
        for name, mib in QUOTAS.items():
            manifests.append({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
            quota = {
                "metadata": {"name": "gpu", "namespace": name},
                "spec": {"hard": {"limits.nvidia.com/gpumem": str(mib)}},
            }
            manifests.append({"apiVersion": "v1", "kind": "ResourceQuota", **quota})
        for manifest in manifests:
            await self._kube.post(collection_of(manifest), manifest)

    async def run(self, stop):
        while not stop.is_set():
            if len(self._jobs) >= self.most_jobs:
                await asyncio.sleep(0.04)
                job = self._random.choice(self._jobs)
                # Most waiting jobs stay, so that a stalled order still finds its pod.
                if self._random.random() < 0.9 and await self._waits(job[0]):
                    continue
                self._jobs.remove(job)
                await end_job(self._kube, job)
            job = self._next_job()
            await asyncio.gather(*(self._kube.post(collection_of(pod), pod) for pod in job))
            self._jobs.append(job)

    async def turn_over(self, jobs):
        """Replace jobs that run. The waiting ones stay, and each new one comes as the room is freed."""
        running = [job for job in self._jobs if not await self._waits(job[0])]
        for old in self._random.sample(running, min(jobs, len(running))):
            new = self._next_job()
            await asyncio.gather(
                end_job(self._kube, old), *(self._kube.post(collection_of(pod), pod) for pod in new)
            )
            self._jobs[self._jobs.index(old)] = new

    async def clear(self):
        while self._jobs:
            await end_job(self._kube, self._jobs.pop())

    def _next_job(self):
        random, name = self._random, f"j{next(self._numbers)}"
        (mib, cores), kind = random.choice(_SIZES), random.random()
        asks, size = {"mib": mib, "cores": cores}, 1
        notes = {STOP_SECONDS: str(random.choice((0, 0, 0.5, 2)))}
        notes |= random.choice(PROTECTIONS) if random.random() < 0.2 else {}
        if kind < 0.1:
            asks = {"cpu": "100m"}
        elif kind < 0.2:
            asks["cards"] = 2
        elif kind < 0.4:
            size = random.randint(2, 4)
            notes |= {GROUP: name, MINIMUM: str(size)} | ({REQUIRED: RACK} if kind < 0.3 else {})
        namespace = random.choice(("default", "default", *QUOTAS))
        spec = {"priorityClassName": "urgent"} if random.random() < 0.25 else {}
        # A partly bound gang must be free to end, so only lone pods are guarded.
        labels = dict(GUARDED) if kind > 0.7 else {}
        if "mib" in asks and random.random() < 0.7:
            labels[QUEUE] = random.choice(LEAVES)
        return [
            a_pod(f"{name}-{i}", namespace=namespace, labels=labels, annotations=notes, spec=spec, **asks)
            for i in range(size)
        ]

    async def _waits(self, manifest):
        pod = await self._kube.find(path_of(manifest))
        return pod and "nodeName" not in pod["spec"]


async def end_job(kube, job):
    for path in (path_of(each) for each in job if each["kind"] == "Pod"):
        while pod := await kube.find(path):
            # A real kubelet admits a pod before it acts on its deletion, and the stand-in does not.
            if "nodeName" in pod["spec"] and pod["status"]["phase"] == "Pending":
                await asyncio.sleep(0.02)
                continue
            with suppress(ApiError):
                unchanged = {"resourceVersion": pod["metadata"]["resourceVersion"]}
                await kube.request("DELETE", path, {"preconditions": unchanged})
                break


def path_of(manifest):
    return pod_path(manifest["metadata"]["namespace"], manifest["metadata"]["name"])
