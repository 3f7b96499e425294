"""`allot sandbox` with every role beside it, and pods that make Allot show all that it can."""

import asyncio
import json
import sys
import time
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

from allot.sandbox.processes import free_port
from allot.sandbox.role_processes import RoleProcess, child_environment, start_all, stop_all
from runtime.kube import Kube, node_path
from schemas.text import write_time
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.cluster import Cluster, eventually, run_allot
from tests.support.gangs import a_gang, a_group, members
from tests.support.history import a_priority_class
from tests.support.quotas import a_quota
from tests.support.vendors import VENDORS, vendor_node, vendor_pod


@asynccontextmanager
async def serving(*arguments, **variables):
    """Run a command that prints one line of JSON and then serves. Give what it printed."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "allot", *arguments, "--json"),
        stdout=asyncio.subprocess.PIPE,
        env=child_environment(variables),
    )
    try:
        yield json.loads(await process.stdout.readline())
    finally:
        process.terminate()
        await process.wait()


class Scene:
    def __init__(self, sandbox, kube, folder):
        self.sandbox, self.kube, self.environment = sandbox, kube, sandbox["environment"]
        servers = SimpleNamespace(
            kubeconfig=self.environment["KUBECONFIG"],
            nats_url=self.environment["ALLOT_NATS_URL"],
            redis_url=self.environment["ALLOT_REDIS_URL"],
        )
        self.cluster = Cluster(servers, kube)
        self.extender_address = f"127.0.0.1:{free_port()}"
        self.more_roles = [
            RoleProcess("auditor", 0, folder, self.environment),
            RoleProcess(
                "extender", 0, folder, self.environment, f"--extender-address={self.extender_address}"
            ),
        ]
        self.addresses = {name.split("-")[0]: role["http_address"] for name, role in sandbox["roles"].items()}
        self.addresses |= {role.role: role.address for role in self.more_roles}
        self.dashboard = {}
        self.written = set()  # Annotations and labels that were added to an object after its manifest.
        self._stated = {}

    async def allot(self, *arguments):
        code, output, errors = await run_allot(*arguments, "--json", **self.environment)
        assert code in (0, 1) and output, errors
        return json.loads(output)

    async def create(self, *manifests):
        for manifest in manifests:
            self._stated[manifest["kind"], manifest["metadata"]["name"]] = keys_of(manifest)
        await self.cluster.create(*manifests)

    def note_writes(self, found):
        stated = self._stated.get((found["kind"], found["metadata"]["name"]))
        if stated is not None:
            self.written |= keys_of(found) - stated

    async def follow(self, collection, version):
        """Some annotations, such as a lock, are there only for a moment."""
        while True:  # The server ends a watch after a while.
            async for events in self.kube.watch(collection, version):
                for event in events:
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        self.note_writes(event["object"])

    async def until_annotated(self, path, key):
        async def probe():
            self.note_writes(found := await self.kube.get(path))
            return key in found["metadata"].get("annotations", {})

        await eventually(probe, f"{key} on {path}")


def keys_of(manifest):
    kind, metadata = manifest["kind"], manifest["metadata"]
    return {f"{kind} {field} {key}" for field in ("annotations", "labels") for key in metadata.get(field, ())}


def on(node, **spec):
    return {"nodeSelector": {"kubernetes.io/hostname": node}, **spec}


async def place_a_pod_of_every_vendor(scene):
    names = {vendor.name: vendor.name.lower().replace("_", "-") for vendor in VENDORS}
    names["Volcano"] = "volcano-vgpu"  # A test has a node named after the scheduler.
    await scene.create(*(vendor_node(vendor, name) for vendor, name in names.items()))
    labels = {"Volcano": {"hami.io/webhook": "ignore"}}  # The webhook would rewrite its request.
    await scene.create(
        *(
            vendor_pod(name, vendor, spec=on(name), labels=labels.get(vendor))
            for vendor, name in names.items()
        )
    )
    for name in names.values():
        await scene.cluster.bound(name)


async def preempt_a_pod_that_is_slow_to_stop(scene):
    slow = {"allot.io/simulated-stop-seconds": "600"}
    victim = a_pod("victim", 9000, annotations=slow, spec=on("full", terminationGracePeriodSeconds=600))
    await scene.create(a_node("full"), victim)
    await scene.cluster.running("victim")
    await scene.create(a_pod("urgent", 12000, spec=on("full", priorityClassName="urgent")))
    await scene.cluster.until_pod("victim", lambda pod: "deletionTimestamp" in pod["metadata"])
    await scene.cluster.waiting("urgent")


async def cordon_a_node_under_a_reservation(scene):
    await scene.create(a_pod("theirs", spec={"schedulerName": "another"}))
    lock = {"hami.io/mutex.lock": f"{write_time(time.time())},default,theirs"}
    await scene.create(a_node("locked", annotations=lock), a_pod("set-back", 1000, spec=on("locked")))
    await scene.cluster.until_view(lambda view: any(seat.node == "locked" for seat in view.seats.values()))
    await scene.kube.patch(node_path("locked"), {"spec": {"unschedulable": True}})
    await scene.until_annotated("/api/v1/namespaces/default/pods/set-back", "allot.io/setback")


async def add_the_rest(scene):
    instance = {"containerIndex": 0, "deviceIndex": 0, "gpuUUID": "GPU-real-0", "profile": "1g.5gb"}
    instance |= {"placement": {"start": 6, "size": 1}, "migUUID": "MIG-1"}
    instance |= {"gpuInstanceID": 13, "computeInstanceID": 0}
    unserved = a_node("real")
    del unserved["metadata"]["labels"]["allot.io/simulated"]
    await scene.create(
        unserved,
        a_running_pod(
            "mig", 4864, "real", annotations={"hami.io/vgpu-mig-allocations": json.dumps([instance])}
        ),
        a_node("n", cards=4),
        a_node("junk", annotations={"hami.io/mutex.lock": "junk"}),
        a_quota(900_000, limits={"nvidia.com/gpumemory": 1}),
        a_group("short", 2, "kai", queue="research"),
        *members("short", 1, "kai"),
        *a_gang("train", 2, spec=on("n")),
        a_pod("huge", 99_999),
        a_pod("rewritten", annotations={"gpu-fraction": "0.5"}, spec=on("n")),
    )
    for name in ("train-0", "train-1", "rewritten"):
        await scene.cluster.running(name)
    await scene.cluster.waiting("huge")
    await scene.until_annotated("/api/v1/namespaces/default/resourcequotas/gpus", "allot.io/quota-warning")
    group = "/apis/scheduling.run.ai/v2alpha2/namespaces/default/podgroups/short"
    await scene.until_annotated(group, "allot.io/notice")


@asynccontextmanager
async def running_scene(folder):
    flags = ("--workers=1", "--nodes=0", "--legacy-metrics", "--extender-scheduler-name=by-extender")
    async with serving("sandbox", *flags) as sandbox, Kube(sandbox["environment"]["KUBECONFIG"]) as kube:
        scene = Scene(sandbox, kube, folder)
        watches = []
        for collection in ("/api/v1/pods", "/api/v1/nodes"):
            version = (await kube.get(collection))["metadata"]["resourceVersion"]
            watches.append(asyncio.create_task(scene.follow(collection, version)))
        try:
            await scene.create(a_priority_class("urgent", 1000))
            await start_all(scene.more_roles)
            await place_a_pod_of_every_vendor(scene)
            await cordon_a_node_under_a_reservation(scene)
            await add_the_rest(scene)
            await preempt_a_pod_that_is_slow_to_stop(scene)
            async with serving("dashboard", "--address=127.0.0.1:0", **scene.environment) as scene.dashboard:
                yield scene
        finally:
            for watch in watches:
                watch.cancel()
            await stop_all(scene.more_roles)
            await scene.cluster.redis.aclose()
            for watch in watches:
                with suppress(asyncio.CancelledError):
                    await watch
