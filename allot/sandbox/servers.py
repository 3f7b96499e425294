"""The real servers, on free loopback ports, with their data in a temporary folder."""

import asyncio
import secrets
import signal
import ssl
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import aiohttp
import yaml

from allot.sandbox.certificates import write_certificate
from allot.sandbox.install import find_programs
from allot.sandbox.processes import Child, accepts_connections, free_port

_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "nats-server", "redis-server")
# Without node-lifecycle, which would taint nodes that send no heartbeats.
_CONTROLLERS = (
    "cronjob,daemonset,deployment,disruption,ephemeral-volume,garbagecollector,job,namespace,"
    "persistentvolume-binder,podgc,pv-protection,pvc-protection,replicaset,resourcequota,serviceaccount,statefulset,"
    "resourceclaim-controller"
)
# What Kubernetes 1.36 has on. Without its gate, the API server drops a field and says nothing.
DRA_GATES = (
    "--feature-gates=DRAConsumableCapacity=true,DRAPartitionableDevices=true,DRADeviceTaints=true,"
    "DRADeviceBindingConditions=true,DRAExtendedResource=true"
)


class Servers:
    def __init__(self, folder: Path, programs: dict[str, Path], more_api_flags: Sequence[str] = ()) -> None:
        self.folder, self.token = folder, secrets.token_hex(16)
        etcd, peer, api, nats, redis = (free_port() for _ in range(5))
        self.api_url = f"https://127.0.0.1:{api}"
        self.nats_url, self.redis_url = f"nats://127.0.0.1:{nats}", f"redis://127.0.0.1:{redis}"
        self.certificate, key = write_certificate(folder, "apiserver")
        self.kubeconfig = self.write_kubeconfig("kubeconfig", {"token": self.token})
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")

        def child(program: str, port: int | None, *flags: str) -> Child:
            return Child(
                program,
                [programs[program], *flags],
                folder,
                partial(accepts_connections, port) if port else None,
            )

        self.etcd = child(
            "etcd",
            etcd,
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls=http://127.0.0.1:{etcd}",
            f"--advertise-client-urls=http://127.0.0.1:{etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{peer}",
        )
        api_flags = (
            f"--etcd-servers=http://127.0.0.1:{etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={api}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={key}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--allow-privileged",
            DRA_GATES,
            "--runtime-config=resource.k8s.io/v1alpha3=true",  # kube-scheduler needs it for device taints.
            "--enable-aggregator-routing",  # Or it would dial a Service's address, which is not ours.
            *more_api_flags,
        )
        self.apiserver = Child(
            "kube-apiserver", [programs["kube-apiserver"], *api_flags], folder, self._api_is_ready
        )
        self.controllers = child(
            "kube-controller-manager",
            None,
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={_CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        )
        self.nats = child(
            "nats-server", nats, "--addr=127.0.0.1", f"--port={nats}", "--jetstream", "--store_dir=nats"
        )
        self.redis = child("redis-server", redis, "--bind", "127.0.0.1", "--port", str(redis), "--save", "")
        self.children = [self.etcd, self.apiserver, self.controllers, self.nats, self.redis]

    @property
    def environment(self) -> dict[str, str]:
        return {
            "KUBECONFIG": str(self.kubeconfig),
            "ALLOT_NATS_URL": self.nats_url,
            "ALLOT_REDIS_URL": self.redis_url,
        }

    def write_kubeconfig(self, name: str, user: dict[str, str], server: str = "") -> Path:
        cluster = {"server": server or self.api_url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        (self.folder / name).write_text(yaml.safe_dump(config))
        return self.folder / name

    async def _api_is_ready(self) -> bool:
        context = ssl.create_default_context(cafile=self.certificate)
        try:
            async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {self.token}"}) as session:
                for path in ("/readyz", "/api/v1/namespaces/default"):
                    async with session.get(self.api_url + path, ssl=context) as response:
                        response.raise_for_status()
        except (aiohttp.ClientError, OSError):
            return False
        return True


@asynccontextmanager
async def running_servers(more_api_flags: Sequence[str] = ()) -> AsyncIterator[Servers]:
    programs = await find_programs(*_PROGRAMS)
    with tempfile.TemporaryDirectory(prefix="allot-sandbox-") as folder:
        servers = Servers(Path(folder), programs, more_api_flags)
        try:
            for child in (servers.nats, servers.redis, servers.etcd, servers.apiserver, servers.controllers):
                child.start()
                await child.ready()
            yield servers
        finally:
            # Their data is thrown away, so there is nothing to shut down gracefully.
            await asyncio.gather(*(child.stop(signal.SIGKILL) for child in servers.children))
