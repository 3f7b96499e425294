"""Runs the chart's containers as local processes, with their variables, files and service accounts."""

import asyncio
import base64
import re
import signal
from contextlib import suppress
from functools import partial
from itertools import count

from allot.sandbox.install import find_programs
from allot.sandbox.processes import Child, accepts_connections, free_port
from allot.sandbox.role_processes import RoleProcess, child_environment
from runtime.kube import STRATEGIC_PATCH, ApiError, pod_path
from tests.support.chart import token_of

STORE_PORTS = ("4222", "6379")
FRONT_PORTS = ("9443", "8888", "8787")


class Containers:
    """Stands in for the container runtime and the Services: each port has a free one on loopback."""

    def __init__(self, cluster, folder, namespace):
        self.cluster, self.kube, self.folder, self.namespace = cluster, cluster.kube, folder, namespace
        self.ports = {port: free_port() for port in (*STORE_PORTS, *FRONT_PORTS)}
        self.sources = {}  # By an image's tag, the folder of its code. Any other is today's.
        self._numbers = count()

    async def data(self, collection, name):
        data = (await self.kube.get(f"/api/v1/namespaces/{self.namespace}/{collection}/{name}"))["data"]
        if collection == "secrets":
            return {key: base64.b64decode(value).decode() for key, value in data.items()}
        return data

    async def kubeconfig(self, account):
        token = await token_of(self.kube, self.namespace, account)
        name = f"{account}-{next(self._numbers)}"
        return str(self.cluster.servers.write_kubeconfig(name, {"token": token}))

    async def process(self, pod, root, ports):
        """Prepare the process of a pod's spec, with its volumes below `root`."""
        (container,) = pod["containers"]
        await self._mount(pod, container, root)
        variables = {}

        def local(text):
            text = re.sub(r"//[\w-]+-(nats|redis):", "//127.0.0.1:", text)
            text = re.sub(r"^/(etc|data)", rf"{root}/\1", text)
            text = re.sub(r"\b\d{4}$", lambda port: str(ports.get(port[0], port[0])), text)
            return re.sub(r"\$\((\w+)\)", lambda word: variables[word[1]], text)

        for each in container["env"]:
            if source := each.get("valueFrom", {}).get("secretKeyRef"):
                variables[each["name"]] = (await self.data("secrets", source["name"]))[source["key"]]
            else:
                variables[each["name"]] = local(each.get("value", "127.0.0.1"))
        program, *arguments = map(local, container["command"])
        if program != "allot":
            is_ready = partial(accepts_connections, ports[str(container["ports"][0]["containerPort"])])
            command = [(await find_programs(program))[program], *arguments]
            command += ["--bind" if program == "redis-server" else "--addr", "127.0.0.1"]  # This is no pod.
            return Child(container["name"], command, self.folder, is_ready, child_environment(variables))
        del variables["POD_IP"]  # It has served. Without it the role can be forked.
        has_token = pod["automountServiceAccountToken"]
        variables["KUBECONFIG"] = (
            await self.kubeconfig(pod["serviceAccountName"]) if has_token else str(root / "none")
        )
        if source := self.sources.get(container["image"].rpartition(":")[2]):
            variables["PYTHONPATH"] = str(source)
        return RoleProcess(arguments[0], next(self._numbers), self.folder, variables, *arguments[1:])

    async def _mount(self, pod, container, root):
        volumes = {each["name"]: each for each in pod["volumes"]}
        for mount in container["volumeMounts"]:
            volume, place, files = volumes[mount["name"]], root / mount["mountPath"][1:], {}
            if "configMap" in volume:
                files = await self.data("configmaps", volume["configMap"]["name"])
            elif "secret" in volume:
                files = await self.data("secrets", volume["secret"]["secretName"])
            place.mkdir(parents=True, exist_ok=True)
            for file, text in files.items():
                (place / file).write_text(text)


class SystemNode:
    """Stands in for kube-scheduler and a kubelet, so that the real controllers roll the release."""

    NAME = "system"

    def __init__(self, containers):
        self._containers, self._kube = containers, containers.kube
        self.processes = {}  # By the name of the pod. Those that have ended stay.
        self.crashed = []

    async def run(self, kubelet_port):
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        }
        node = {"metadata": {"name": self.NAME}, "spec": {"unschedulable": True}, "status": status}
        await self._kube.post("/api/v1/nodes", node)
        path = f"/api/v1/namespaces/{self._containers.namespace}/pods"
        try:
            while True:
                listed = await self._kube.get(path, fieldSelector="spec.schedulerName=default-scheduler")
                await asyncio.gather(*map(self._tend, listed["items"]))
                await asyncio.sleep(0.5)
        finally:
            for process in self.processes.values():
                await process.stop(signal.SIGKILL)

    async def _tend(self, pod):
        name, namespace = pod["metadata"]["name"], self._containers.namespace
        path, process = pod_path(namespace, name), self.processes.get(name)
        with suppress(ApiError):  # Such as a ConfigMap that is not there yet.
            if "deletionTimestamp" in pod["metadata"]:
                if process:
                    await process.stop()
                await self._containers.cluster.delete(name, namespace)
            elif not pod["spec"].get("nodeName"):
                await self._kube.post(
                    f"{path}/binding", {"metadata": {"name": name}, "target": {"name": self.NAME}}
                )
            elif process is None:
                ports = self._containers.ports | {port: free_port() for port in FRONT_PORTS}
                process = await self._containers.process(pod["spec"], self._containers.folder / name, ports)
                self.processes[name] = process
                process.start()
            elif not process.running:
                self.crashed.append(name)
                process.start()
            elif pod["status"]["phase"] == "Pending" and await process._is_ready():
                status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                await self._kube.patch(f"{path}/status", {"status": status}, STRATEGIC_PATCH)
