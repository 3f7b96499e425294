"""All that a fault run runs on.

Allot reaches one API server, through the proxy. The workload, the nodes, the claim controller and the checker
use a second on the same etcd, which no fault touches, so that the history has no gap.
"""

import asyncio
import json
import shutil
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from allot.sandbox.crds import own_crds
from allot.sandbox.dra.manifests import CLAIMS
from allot.sandbox.install import find_programs
from allot.sandbox.podgroups import install_crds
from allot.sandbox.processes import Child, free_port
from allot.sandbox.role_processes import role_processes, start_all
from allot.sandbox.servers import running_servers
from runtime.kube import ApiError, Kube
from tests.chaos.faults import LEASE_SECONDS
from tests.chaos.stores import NatsCluster, SentinelRedis, kill
from tests.support.cluster import eventually
from tests.support.proxy import running_proxy

_LEADING = {"watcher": "allot_watcher_active 1.0", "scheduler": "allot_dispatching 1.0"}


class Rig:
    def __init__(self, servers, proxy, programs, without):
        self.servers, self.proxy, folder = servers, proxy, servers.folder
        self.redis = SentinelRedis(folder, programs["redis-server"])
        self.nats = NatsCluster(folder, programs["nats-server"])
        port = free_port()
        command = [*servers.apiserver.command, f"--secure-port={port}"]
        self.steady_api = Child("steady-apiserver", command, folder)
        kubeconfig = servers.write_kubeconfig("steady", {"token": servers.token}, f"https://127.0.0.1:{port}")
        only_claims = (f"--kubeconfig={kubeconfig}", "--controllers=resourceclaim-controller")
        program_and_flags = [word for word in servers.controllers.command if "--controllers" not in word]
        self.claim_controller = Child("claim-controller", [*program_and_flags, *only_claims], folder)
        self.kube = Kube(str(kubeconfig))
        self.environment = {
            "KUBECONFIG": str(kubeconfig),
            "ALLOT_NATS_URL": self.nats.url,
            "ALLOT_NATS_REPLICAS": "3",
            "ALLOT_REDIS_URL": self.redis.url,
            "ALLOT_LEASE_SECONDS": str(LEASE_SECONDS),
            "ALLOT_CONSOLIDATION": "true",
            "ALLOT_USAGE_SAVE_SECONDS": "5",
            "ALLOT_PARTIAL_GANG_SECONDS": "10",
            "ALLOT_PLUGIN_WAIT_SECONDS": "0.5",  # Its nodes are too small for a longer line.
        }
        proxied = self.environment | {"KUBECONFIG": str(proxy.kubeconfig())}
        self.roles = role_processes(folder, proxied, watcher=2, scheduler=3, binder=2)
        for role in self.roles if without else ():
            role.command[1:3] = [str(Path(__file__).with_name("sabotage.py")), without]

    @property
    def stores(self):
        return [*self.redis.children, *self.nats.children]

    async def choose(self, role, random):
        """Pick a process of a role: more often than not, the one that leads."""
        processes = [process for process in self.roles if process.role == role]
        random.shuffle(processes)
        if random.random() < 0.6 and role in _LEADING:
            for process in processes:
                if _LEADING[role] in (await process.get("/metrics"))[1]:
                    return process
        return processes[0]

    async def keep_logs(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for path in ("/api/v1/pods", "/api/v1/nodes", CLAIMS):
            (folder / f"{path.rpartition('/')[2]}.json").write_text(json.dumps(await self.kube.get(path)))
        for log in self.servers.folder.glob("*.log"):
            shutil.copy(log, folder)

    async def _api_answers(self):
        with suppress(ApiError):
            return await self.kube.get("/api/v1/namespaces/default")
        return None


@asynccontextmanager
async def running_rig(without=None):
    """`without` names a safeguard to remove."""
    async with AsyncExitStack() as stack:
        servers = await stack.enter_async_context(running_servers())
        await kill(servers.nats, servers.redis, servers.controllers)
        proxy = await stack.enter_async_context(running_proxy(servers))
        rig = Rig(servers, proxy, await find_programs("redis-server", "nats-server"), without)
        stack.push_async_callback(lambda: kill(*rig.roles, *rig.stores, rig.steady_api, rig.claim_controller))
        await stack.enter_async_context(rig.kube)
        await start_all([rig.steady_api, *rig.stores])
        # Before the watcher looks: where it has seen no such CRD, a pod's queue means nothing.
        async with Kube(str(servers.kubeconfig)) as kube:
            await install_crds(kube, own_crds())
        await asyncio.gather(start_all(rig.roles), eventually(rig._api_answers, "the second API server"))
        rig.claim_controller.start()
        yield rig
