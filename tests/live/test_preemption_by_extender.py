"""`allot extender`, called by the real kube-scheduler with the configuration that is shipped."""

import asyncio
import io
import ssl
import time
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest
import yaml

from allot.sandbox.certificates import write_certificate
from allot.sandbox.install import find_programs
from allot.sandbox.processes import Child, free_port
from allot.sandbox.role_processes import RoleProcess, settings_environment, start_all
from runtime.kube import node_path
from schemas.text import write_time
from tests.support.builders import a_node, a_pod, assignment_of
from tests.support.preemption import is_terminating, with_priority_classes
from tests.support.quotas import a_quota

SHIPPED = Path(__file__).parents[2] / "deploy/extender/kube-scheduler.yaml"
WHOLE = 16384


@pytest.fixture
async def cluster(bare_cluster):
    return await with_priority_classes(bare_cluster)


def kube_pod(name, mib, rank="low", **fields):
    return a_pod(name, mib, spec={"schedulerName": "default-scheduler", "priorityClassName": rank}, **fields)


@asynccontextmanager
async def extender(cluster, *flags):
    servers, address = cluster.servers, f"127.0.0.1:{free_port()}"
    variables = servers.environment | settings_environment(cluster.settings)
    role = RoleProcess("extender", 0, servers.folder, variables, f"--extender-address={address}", *flags)
    try:
        await start_all([role])
        yield role, address
    finally:
        await role.stop()
        print(role.log_tail(15))
    assert "Traceback" not in role.log.read_text()


@asynccontextmanager
async def kube_scheduler(cluster, **changes):
    config, folder = yaml.safe_load(SHIPPED.read_text()), cluster.servers.folder
    config["clientConnection"]["kubeconfig"] = str(cluster.servers.kubeconfig)
    config["leaderElection"] = {"leaderElect": False}
    config["extenders"][0] |= changes
    (folder / "extended.yaml").write_text(yaml.safe_dump(config))
    program = (await find_programs("kube-scheduler"))["kube-scheduler"]
    child = Child("kube-scheduler", [program, "--config=extended.yaml", "--secure-port=0"], folder)
    child.start()
    try:
        yield
    finally:
        await child.stop()
        print(child.log_tail(15))


async def calls(role, verb):
    counter = f'allot_extender_seconds_count{{verb="{verb}"}} '
    lines = (await role.get("/metrics"))[1].splitlines()
    return sum(float(line.removeprefix(counter)) for line in lines if line.startswith(counter))


async def use_all_four_verbs(cluster, role):
    await cluster.given(*(a_node(name, allocatable={"cpu": "4"}) for name in ("n1", "n2")))
    await cluster.create(kube_pod("hungry", 1000, cpu=3))
    node = (await cluster.running("hungry"))["spec"]["nodeName"]
    # Left to itself, kube-scheduler would spread these over the nodes.
    await cluster.create(kube_pod("large", 12000), kube_pod("small", 1000))
    for name, mib in (("large", 12000), ("small", 1000)):
        assert assignment_of(await cluster.running(name)) == [(f"GPU-{node}-0", mib, 0)]
    await cluster.create(kube_pod("peer", WHOLE, "high", cpu=3))
    await cluster.running("peer")

    await cluster.create(kube_pod("cards-only", 8000, "high"))
    await cluster.waiting("cards-only", "lacked free GPU memory (needs 8000 MiB, best card has 2384)")
    assert await calls(role, "preempt") == 0
    await cluster.delete("cards-only")

    await cluster.create(kube_pod("h", 8000, "high", cpu=2))
    assert (await cluster.running("h"))["spec"]["nodeName"] == node
    pods = await cluster.pods()
    assert [pod["metadata"]["name"] for pod in pods if not is_terminating(pod)] == ["h", "peer", "small"]
    assert all([await calls(role, verb) for verb in ("filter", "prioritize", "bind", "preempt")])
    await cluster.assert_sound()


async def test_with_a_node_cache_on_loopback(cluster):
    async with extender(cluster) as (role, address), kube_scheduler(cluster, urlPrefix=f"http://{address}"):
        await use_all_four_verbs(cluster, role)

        # kube-scheduler does not watch quotas, so the extender has to bring the pod back.
        await cluster.given(a_quota(100))
        await cluster.create(kube_pod("capped", 1000))
        await cluster.waiting("capped", "exceeds quota default/gpus")
        await cluster.kube.request("DELETE", "/api/v1/namespaces/default/resourcequotas/gpus")
        await cluster.running("capped")


async def test_without_a_node_cache_and_with_client_certificates(cluster, tmp_path):
    (cert, key), (client_cert, client_key) = (
        write_certificate(tmp_path, name) for name in ("server", "client")
    )
    flags = (
        f"--extender-cert-file={cert}",
        f"--extender-key-file={key}",
        f"--extender-client-ca-file={client_cert}",
    )
    tls = {"caFile": str(cert), "certFile": str(client_cert), "keyFile": str(client_key)}
    async with extender(cluster, *flags) as (role, address):
        url = f"https://{address}"
        async with kube_scheduler(
            cluster, urlPrefix=url, enableHTTPS=True, tlsConfig=tls, nodeCacheCapable=False
        ):
            await use_all_four_verbs(cluster, role)
        with pytest.raises(aiohttp.ClientError):
            async with aiohttp.ClientSession() as session:
                await session.post(f"{url}/filter", ssl=ssl.create_default_context(cafile=cert))


async def post(address, verb, **content):
    async with aiohttp.request("POST", f"http://{address}/{verb}", **content) as response:
        return response.status, await (response.json() if response.status == 200 else response.text())


async def bind(address, pod, node):
    meta = pod["metadata"]
    call = {"PodName": meta["name"], "PodNamespace": "default", "PodUID": meta["uid"], "Node": node}
    return (await post(address, "bind", json=call))[1]["Error"]


async def test_binds_that_race_stall_or_are_malformed(cluster):
    async with (
        extender(cluster, "--extender-bind-seconds=30") as (_, patient),
        extender(cluster, "--extender-bind-seconds=2") as (_, hasty),
    ):
        await cluster.given(a_node(), a_node("locked"))
        *rivals, late = await cluster.given(*(kube_pod(f"p{i}", 8000) for i in range(5)))

        errors = await asyncio.gather(*(bind(patient, pod, "n") for pod in rivals))
        assert sorted("lacked free GPU memory" in error for error in errors) == [False, False, True, True]
        winner = rivals[errors.index("")]
        assert (await cluster.pod(winner["metadata"]["name"]))["spec"]["nodeName"] == "n"
        assert await bind(patient, winner, "n") == ""
        assert await bind(patient, winner, "locked") == "the pod is already bound to n"

        lock = {"hami.io/mutex.lock": write_time(time.time())}
        await cluster.kube.patch(node_path("locked"), {"metadata": {"annotations": lock}})
        assert await bind(hasty, late, "locked") == "node locked did not take the pod in 2 s"
        await cluster.until_used(0, 16000)
        await cluster.waiting("p4", "did not take the pod")

        for body in (b"", b"[]", b"\xff", b'{"Pod": 1}', b'{"Pod":' + b"[" * 100_000):
            assert (await post(hasty, "filter", data=body))[0] == 400
        assert "cannot be read" in (await post(hasty, "filter", json={"Pod": {}}))[1]["Error"]
        assert (await post(hasty, "filter", data=io.BytesIO(bytes(65 << 20))))[0] == 413
