"""The chart, installed by Helm on the real API server. No image is run: its commands are, as processes."""

import asyncio
import base64
import json
import shutil
import signal
import ssl
from functools import partial

import aiohttp
import nats
import pytest
from prometheus_client.parser import text_string_to_metric_families
from redis.asyncio import Redis
from redis.exceptions import AuthenticationError

from allot.sandbox.kubelet import RUN_SECONDS
from allot.sandbox.podgroups import CRDS
from allot.sandbox.role_processes import start_all
from allot.sandbox.webhook import registration
from runtime.kube import ApiError, Kube
from tests.released.kept import RELEASES
from tests.support.builders import a_node, a_pod
from tests.support.chart import CHART, run_tool, token_of
from tests.support.cluster import eventually, run_allot
from tests.support.containers import Containers
from tests.support.port_forward import forwarding_kubelet

HOME = "installed"
QUEUE_CRD = f"{CRDS}/queues.allot.io"
VALUES = {
    "webhook": {"enabled": True},
    "extender": {"enabled": True},
    "dashboard": {"enabled": True},
    "nats": {"persistence": {"enabled": True}},
    "test": {"podAnnotations": {RUN_SECONDS: "0"}},
    "binder": {"autoscaling": {"enabled": True}},
    "monitoring": {"dashboard": True},
    "settings": {"node_policy": "spread", "lease_seconds": 5, "audit_seconds": 0.5, "log_level": "debug"},
    "hamiConfig": "nvidia:\n  defaultMemory: 1234\n",
}


class Release(Containers):
    """One process for each Deployment."""

    def __init__(self, cluster, folder):
        super().__init__(cluster, folder, HOME)
        self.processes = {}

    async def helm(self, *arguments):
        connection = ("--kubeconfig", self.cluster.servers.kubeconfig, "--namespace", HOME)
        return await run_tool("helm", *arguments, *connection, given=json.dumps(VALUES))

    async def install(self):
        await self.helm("upgrade", "--install", "gpu", CHART, "--values", "-")

    async def start(self):
        for deployment in (await self.kube.get(f"/apis/apps/v1/namespaces/{HOME}/deployments"))["items"]:
            pod = deployment["spec"]["template"]["spec"]
            name = pod["containers"][0]["name"]
            self.processes[name] = await self.process(pod, self.folder / name, self.ports)
        await start_all(self.processes.values())

    async def metrics(self, role):
        families = text_string_to_metric_families((await self.processes[role].get("/metrics"))[1])
        return {sample.name: sample.value for family in families for sample in family.samples}


@pytest.fixture(scope="module")
async def release(_shared_cluster, tmp_path_factory):
    cluster = _shared_cluster
    await cluster.stop()
    strictest = {"pod-security.kubernetes.io/enforce": "restricted"}
    await cluster.kube.post("/api/v1/namespaces", {"metadata": {"name": HOME, "labels": strictest}})
    release = Release(cluster, tmp_path_factory.mktemp("release"))
    await cluster.kube.request("DELETE", QUEUE_CRD)  # As in a cluster that has only seen 0.1.0.

    async def crd_is_gone():
        return not await cluster.kube.find(QUEUE_CRD)

    await eventually(crd_is_gone)
    await release.install()
    try:
        await release.start()
        cluster.start_kubelets()
        yield release
    finally:
        for process in release.processes.values():
            await process.stop(signal.SIGKILL)
        await release.helm("uninstall", "gpu")
        for collection in ("deployments", "replicasets"):
            await cluster.kube.request("DELETE", f"/apis/apps/v1/namespaces/{HOME}/{collection}")
        await cluster.clear()
        assert "deletionTimestamp" not in (await cluster.kube.get(QUEUE_CRD))["metadata"]


async def test_every_pod_passes_the_strictest_pod_security_level(release):
    async def components():
        pods = (await release.kube.get(f"/api/v1/namespaces/{HOME}/pods"))["items"]
        return {pod["spec"]["containers"][0]["name"] for pod in pods} == release.processes.keys()

    await eventually(components, "a pod of each Deployment")


async def test_the_roles_place_pods_with_the_charts_settings_credentials_and_rights(release):
    cluster = release.cluster
    await cluster.create(a_node("m"), a_node("n"), a_pod("huge", 99999))
    await cluster.waiting("huge")
    await cluster.create(a_pod("a", cards=1), a_pod("b", cards=1))

    pods = [await cluster.running(name) for name in "ab"]

    assert {pod["spec"]["nodeName"] for pod in pods} == {"m", "n"}
    assert ",1234," in pods[0]["metadata"]["annotations"]["hami.io/vgpu-devices-allocated"]
    await eventually(lambda: cluster.events("a"), "an Event")
    await eventually(partial(_has_metric, release, "scheduler", "allot_lock_wait_seconds_count", 2))
    found = await release.metrics("scheduler")
    assert (found["hami_gpu_memory_allocated_bytes"], found["allot_pod_wait_seconds_count"]) == (
        1234 << 20,
        2,
    )
    assert {"allot_ready_shapes", "allot_orders_pending"} <= found.keys()
    logs = "".join(process.log.read_text() for process in release.processes.values())
    for store in ("nats", "redis"):
        assert (await release.data("secrets", f"gpu-allot-{store}"))["password"] not in logs
    assert "Traceback" not in logs


async def test_helm_test_has_allot_place_a_pod_and_the_dashboard_shows_the_cluster(release):
    await release.helm("test", "gpu", "--timeout", "90s")

    async with aiohttp.request("GET", f"http://127.0.0.1:{release.ports['8787']}/api/state") as response:
        state = await response.json()
    assert ([node["name"] for node in state["nodes"]], state["notice"]) == (["m", "n"], "")


async def test_the_tools_reach_the_release_with_only_a_kubeconfig(release, tmp_path):
    kube, admin = release.kube, str(release.cluster.servers.kubeconfig)
    tool = partial(run_allot, KUBECONFIG=admin)
    async with forwarding_kubelet(tmp_path, release.ports) as port:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        await kube.patch("/api/v1/nodes/n/status", {"status": status})
        selector = "app.kubernetes.io/component in (nats,redis)"
        for pod in (await kube.get(f"/api/v1/namespaces/{HOME}/pods", labelSelector=selector))["items"]:
            name = pod["metadata"]["name"]
            binding = {"metadata": {"name": name}, "target": {"name": "n"}}
            await kube.post(f"/api/v1/namespaces/{HOME}/pods/{name}/binding", binding)
            await release.cluster.running(name, HOME)

        code, output, errors = await tool("top", "--json", "--source", "ledger")
        assert (code, errors) == (0, "")  # Other settings than the scheduler's would bring a warning.
        assert [node["name"] for node in json.loads(output)["nodes"]] == ["m", "n"]

        code, output, errors = await tool("record", "-o", tmp_path / "history.jsonl", "--json")
        assert code == 0, errors
        assert json.loads(output)["decisions"] >= 2

        assert "runs with other settings" in (await tool("top", "--node-policy", "binpack"))[2]

        # By the release's hamiConfig, this pod asks for 1234 MiB, and not for a whole card.
        await release.cluster.create(a_pod("later", cards=1, spec={"schedulerName": "hami-scheduler"}))
        answers = await asyncio.gather(
            tool("why", "a"),
            tool("why", "later", "--source", "kubernetes"),
            tool("audit"),
            tool("doctor", "--json"),
            tool("queues"),
            tool("usage", "--json"),
            tool("defrag"),
        )
        assert [code for code, _, _ in answers] == [0] * len(answers), answers
        assert not any("release" in errors or "other settings" in errors for _, _, errors in answers)
        assert "1234 MiB" in answers[0][1] and "would go to" in answers[1][1]
        assert json.loads(answers[5][1])["rows"]
        await release.cluster.delete("later")
        for command, told in (("cordon", ") cordoned"), ("uncordon", ") uncordoned")):
            code, output, errors = await tool(command, "n", "0")
            assert (code, errors, told in output) == (0, "", True)

        password = (await release.data("secrets", "gpu-allot-redis"))["password"]
        async with Redis(
            host="127.0.0.1", port=release.ports["6379"], password=password, protocol=2
        ) as redis:
            await redis.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
            assert "(redis)" in (await tool("doctor"))[1]
            await redis.config_set("maxmemory", "0", "maxmemory-policy", "noeviction")

    code, _, errors = await tool("top", KUBECONFIG=await release.kubeconfig("gpu-allot-auditor"))
    assert code == 0
    assert errors.startswith("No installed release is used: 403")
    assert "ask an administrator for that right" in errors
    assert "without a ledger" in errors


async def _has_metric(release, role, name, value):
    return (await release.metrics(role)).get(name) == value


async def test_the_auditor_shows_drift_until_the_ledger_is_rebuilt(release):
    password = (await release.data("secrets", "gpu-allot-redis"))["password"]
    async with Redis(host="127.0.0.1", port=release.ports["6379"], password=password, protocol=2) as redis:
        await redis.hincrby("{allot}:counters", "gap:node/n/cpu", 1)
        await eventually(partial(_has_metric, release, "auditor", "allot_drift", 1), "the drift to show")

        await redis.flushall()

        await eventually(partial(_has_metric, release, "auditor", "allot_drift", 0), "the drift to go")


async def test_the_bundled_stores_refuse_a_client_without_the_password(release):
    async with Redis(host="127.0.0.1", port=release.ports["6379"], protocol=2, retry=None) as redis:
        with pytest.raises(AuthenticationError):
            await redis.ping()
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        await nats.connect(f"nats://127.0.0.1:{release.ports['4222']}", allow_reconnect=False)


async def test_the_queue_crd_is_upgraded_by_its_own_release_and_left_alone_by_another(release):
    await release.kube.patch(QUEUE_CRD, {"spec": {"names": {"shortNames": None}}})

    await release.helm("install", "other", CHART, "--dry-run=server")
    await release.install()

    assert (await release.kube.get(QUEUE_CRD))["spec"]["names"]["shortNames"] == ["aq"]


async def test_an_upgrade_from_the_first_release_replaces_neither_store(release, tmp_path):
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: allot, version: 0.1.0}")
    (tmp_path / "templates").mkdir()
    shutil.copy(RELEASES[0] / "stores.yaml", tmp_path / "templates")
    upgrade = ("upgrade", "old", CHART, "--set", "admissionPolicy.enabled=false")

    async def pod_template(name):
        deployment = await release.kube.get(f"/apis/apps/v1/namespaces/{HOME}/deployments/{name}")
        return deployment["spec"]["template"]

    async def nats_image():
        return (await pod_template("old-allot-nats"))["spec"]["containers"][0]["image"]

    await release.helm("install", "old", tmp_path)
    try:
        before = {name: await pod_template(name) for name in ("old-allot-nats", "old-allot-redis")}
        notes = await release.helm(*upgrade)
        assert {name: await pod_template(name) for name in before} == before
        code, _, errors = await run_allot("top", KUBECONFIG=str(release.cluster.servers.kubeconfig))
        assert code == 2
        assert f"several releases are installed: {HOME}/gpu, {HOME}/old" in errors
        assert "NATS stays at nats:2.9.25-alpine" in notes

        notes = await release.helm(*upgrade, "--set", "nats.persistence.enabled=true")
        assert await nats_image() == "nats:2.15-alpine"
        assert "NATS stays" not in notes
    finally:
        await release.helm("uninstall", "old")


async def test_an_upgrade_keeps_the_generated_secrets(release):
    names = [f"gpu-allot-{name}" for name in ("nats", "redis", "webhook", "extender")]
    before = [await release.data("secrets", name) for name in names]

    await release.install()

    assert [await release.data("secrets", name) for name in names] == before


@pytest.mark.parametrize(
    ("role", "method", "path"),
    [
        ("watcher", "GET", "/api/v1/secrets"),
        ("watcher", "POST", "/api/v1/namespaces/default/pods/a/binding"),
        ("watcher", "GET", f"/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases/another"),
        ("binder", "GET", "/api/v1/pods"),
        ("binder", "DELETE", "/api/v1/namespaces/default/pods/a"),
        ("binder", "PUT", f"/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases/allot-epoch"),
        ("scheduler", "GET", "/api/v1/nodes"),
    ],
)
async def test_a_role_may_do_no_more_than_its_job(release, role, method, path):
    async with Kube(await release.kubeconfig(f"gpu-allot-{role}")) as kube:
        with pytest.raises(ApiError, match="403"):
            await kube.request(method, path, {})


@pytest.mark.parametrize(
    ("role", "path", "schema"),
    [
        ("watcher", f"/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases/allot-watcher", "leases"),
        ("watcher", "/api/v1/pods", "scheduling"),
        ("binder", "/api/v1/nodes/n", "scheduling"),
    ],
)
async def test_calls_fall_under_the_charts_flow_schemas(release, role, path, schema):
    servers, token = release.cluster.servers, await token_of(release.kube, HOME, f"gpu-allot-{role}")
    made = await release.kube.get(f"/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/gpu-allot-{schema}")
    context = ssl.create_default_context(cafile=servers.certificate)

    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as session:
        reply = await session.get(servers.api_url + path, ssl=context)

    assert reply.headers["X-Kubernetes-PF-FlowSchema-UID"] == made["metadata"]["uid"]


async def call_front(release, role, port, path, body, context):
    """Call it under the name of its Service."""
    url, name = f"https://127.0.0.1:{release.ports[port]}{path}", f"gpu-allot-{role}.{HOME}.svc"
    async with aiohttp.ClientSession() as session:
        reply = await session.post(url, json=body, ssl=context, server_hostname=name)
        assert reply.ok, await reply.text()
        return await reply.json()


async def test_the_webhook_is_registered_as_the_sandboxs_is_and_with_its_own_certificate(release):
    path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/gpu-allot-webhook"
    (hook,) = (await release.kube.get(path))["webhooks"]
    context = ssl.create_default_context(cadata=base64.b64decode(hook["clientConfig"]["caBundle"]).decode())
    pod = a_pod("c", 1000, spec={"schedulerName": "default-scheduler"})
    request = {
        "uid": "1",
        "operation": "CREATE",
        "kind": {"kind": "Pod"},
        "namespace": "default",
        "object": pod,
    }
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}

    reply = await call_front(
        release, "webhook", "9443", hook["clientConfig"]["service"]["path"], review, context
    )

    assert b"/spec/schedulerName" in base64.b64decode(reply["response"]["patch"])
    assert hook.items() >= registration(hook["clientConfig"])["webhooks"][0].items()


async def test_the_extender_answers_the_generated_client_certificate(release):
    serving = release.folder / "extender/etc/allot/serving"
    context = ssl.create_default_context(cafile=serving / "ca.crt")
    context.load_cert_chain(serving / "client.crt", serving / "client.key")
    (pod,) = await release.cluster.create(a_pod("d", 1000, spec={"schedulerName": "default-scheduler"}))

    reply = await call_front(
        release, "extender", "8888", "/filter", {"Pod": pod, "NodeNames": ["absent"]}, context
    )

    assert not reply["NodeNames"]
    assert "absent" in json.dumps(reply)
