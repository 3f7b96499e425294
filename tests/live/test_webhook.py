"""`allot webhook`, as the real API server calls it."""

import asyncio
import io
import signal
import ssl
from contextlib import asynccontextmanager

import aiohttp
import pytest

from allot.sandbox.certificates import write_certificate
from allot.sandbox.install import find_programs
from allot.sandbox.processes import Child, free_port
from allot.sandbox.role_processes import start_all
from allot.sandbox.webhook import REGISTRATIONS, WebhookProcess, is_called
from runtime.kube import ApiError, Kube
from scheduler.webhook.role import LARGEST_REVIEW
from tests.support.builders import a_node, assignment_of
from tests.support.cluster import eventually, run_allot
from tests.support.quotas import a_quota
from tests.support.reviews import a_new_pod, limits_of

PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture(scope="module")
async def webhook(servers):
    process = WebhookProcess(servers.folder, servers.environment)
    await start_all([process])
    async with Kube(str(servers.kubeconfig)) as kube:
        await process.register(kube)
        yield process
        await kube.request("DELETE", f"{REGISTRATIONS}/allot")
    await process.stop()
    assert "Traceback" not in process.log.read_text()


async def denial(cluster, pod):
    """Return why the pod would be denied, or None. Nothing is created."""
    try:
        await cluster.kube.request("POST", PODS, pod, query={"dryRun": "All"})
    except ApiError as error:
        return error
    return None


@asynccontextmanager
async def another_webhook(servers, folder, **variables):
    process = WebhookProcess(folder, servers.environment | variables)
    try:
        await start_all([process])
        yield process
    finally:
        await process.stop()


async def post(process, body):
    context = ssl.create_default_context(cafile=process.certificate)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    content = {"json": body} if isinstance(body, dict) else {"data": body}
    async with aiohttp.ClientSession() as session, session.post(process.url, ssl=context, **content) as reply:
        return reply.status, await (reply.json() if reply.ok else reply.text())


async def review(process, pod, operation="CREATE"):
    request = {"uid": "7", "operation": operation, "resource": {"resource": "pods"}, "namespace": "default"}
    _, reply = await post(
        process, {"apiVersion": "admission.k8s.io/v1", "request": request | {"object": pod}}
    )
    assert (reply["kind"], reply["response"]["uid"]) == ("AdmissionReview", "7")
    return reply["response"]


async def test_hami_kai_and_volcano_manifests_run_unchanged(cluster, webhook):
    volcano = {"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-memory": 3000, "volcano.sh/vgpu-cores": 20}
    await cluster.create(
        a_node(cards=4),
        a_new_pod("bare", cards=1),
        a_new_pod("hami", limits={"nvidia.com/gpumem": 2500}),
        a_new_pod("kai", annotations={"gpu-fraction": "0.25"}),
        a_new_pod("volcano", limits=volcano),
    )

    shares = {"bare": (16384, 100), "hami": (2500, 0), "kai": (4096, 0), "volcano": (3000, 20)}
    for name, share in shares.items():
        pod = await cluster.running(name)
        assert [each[1:] for each in assignment_of(pod)] == [share]
        assert limits_of(pod)["nvidia.com/gpu"] == "1"
    await cluster.assert_sound()


async def test_the_pods_of_a_controller_are_rewritten_too(cluster, webhook):
    pod = a_new_pod(annotations={"gpu-memory": "2000"}, labels={"app": "web"})
    template = {"metadata": {k: pod["metadata"][k] for k in ("annotations", "labels")}, "spec": pod["spec"]}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    metadata = {"name": "web", "namespace": "default"}
    await cluster.create(
        a_node(), {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}
    )

    await cluster.until_used(4000)


async def test_a_malformed_request_is_denied_with_the_field_and_the_cure(cluster, webhook):
    for words, field, cure in [
        ({"mib": "16Gi"}, "nvidia.com/gpumem is 16Gi", "such as 16384"),
        ({"mib": 1, "cores": -1}, "nvidia.com/gpucores is -1", "0 or more"),
        ({"annotations": {"gpu-fraction": "NaN"}}, "gpu-fraction is 'NaN'", "such as 0.5"),
        ({"annotations": {"gpu-fraction": "1.5"}}, "gpu-fraction is '1.5'", "below 1"),
    ]:
        error = await denial(cluster, a_new_pod(**words))
        assert error.status == 400 and field in error.message and cure in error.message


async def test_a_kai_pod_that_bypasses_the_webhook_waits(cluster, webhook):
    words = {"annotations": {"gpu-fraction": "0.5"}, "labels": {"hami.io/webhook": "ignore"}}
    await cluster.create(a_node(), a_new_pod(**words, spec={"schedulerName": "allot"}))

    await cluster.waiting("a", "gpu-fraction was not rewritten")


async def test_a_pod_over_quota_is_denied_with_numbers_or_queued_by_a_setting(cluster, webhook, tmp_path):
    await cluster.given(a_node(), a_quota("10k"), a_new_pod("a", 6000))
    await cluster.running("a")

    error = await eventually(lambda: denial(cluster, a_new_pod("b", 4001)))
    assert error.status == 403
    assert "default/gpus (limits.nvidia.com/gpumem: used 6000, asked 4001, limit 10000 MiB)" in error.message
    assert await denial(cluster, a_new_pod("b", 4000)) is None
    async with another_webhook(cluster.servers, tmp_path, ALLOT_WEBHOOK_OVER_QUOTA="queue") as queueing:
        assert (await review(queueing, a_new_pod("b", 4001)))["allowed"]

    await cluster.delete("a")
    await cluster.until_used(0)
    assert await denial(cluster, a_new_pod("b", 10000)) is None


async def test_while_redis_hangs_or_is_wiped_it_mutates_and_leaves_quota_to_the_scheduler(cluster, webhook):
    await cluster.given(a_node(), a_quota(1000))
    await eventually(lambda: denial(cluster, a_new_pod("a", 2000)))

    async with cluster.frozen(cluster.servers.redis):
        [pod] = await cluster.create(a_new_pod("a", 2000))
    assert pod["spec"]["schedulerName"] == "allot"
    await cluster.waiting("a", "asked 2000, limit 1000")

    await cluster.redis.flushall()
    await eventually(lambda: denial(cluster, a_new_pod("b", 2000)))


async def test_without_redis_it_is_ready_and_takes_up_a_new_certificate(servers, tmp_path):
    nowhere = f"redis://127.0.0.1:{free_port()}"
    async with another_webhook(servers, tmp_path, ALLOT_REDIS_URL=nowhere) as process:
        assert (await review(process, a_new_pod(cards=1)))["patchType"] == "JSONPatch"

        write_certificate(tmp_path, "webhook")

        await eventually(lambda: "loaded a new certificate" in process.log.read_text())
        assert (await review(process, a_new_pod(cards=1)))["allowed"]
        assert 'allot_admissions_total{result="mutated"} 2' in (await process.get("/metrics"))[1]


async def test_what_is_no_new_pod_gets_a_plain_answer(webhook):
    assert await review(webhook, a_new_pod(mib="16Gi"), "UPDATE") == {"uid": "7", "allowed": True}
    for pod in (None, {}, {"metadata": [], "spec": {"containers": 1}}):
        assert "cannot be read" in (await review(webhook, pod))["status"]["message"]
    for body in (b"", b"\xff", b"{}", b'{"request": {"object": {"a": ' + b"[" * 100_000):
        status, text = await post(webhook, body)
        assert status == 400 and "not an AdmissionReview" in text
    assert (await post(webhook, io.BytesIO(b" " * (LARGEST_REVIEW + 1))))[0] == 413


async def test_it_does_not_start_without_a_certificate_or_with_bad_settings(webhook):
    files = [flag for flag in webhook.command if "-file=" in flag]
    bare, misconfigured = await asyncio.gather(
        run_allot("webhook"), run_allot("webhook", *files, ALLOT_VENDORS='[{"name": "NVIDEA"}]')
    )

    assert bare[0] == 2 and "--webhook-cert-file" in bare[2]
    assert misconfigured[0] == 2 and "Did you mean NVIDIA?" in misconfigured[2]


async def test_with_all_of_allot_stopped_a_plain_pod_is_created_and_placed(bare_cluster, webhook):
    servers = bare_cluster.servers
    program = (await find_programs("kube-scheduler"))["kube-scheduler"]
    flags = [f"--kubeconfig={servers.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    default_scheduler = Child("kube-scheduler", [program, *flags], servers.folder)
    await bare_cluster.stop()
    await webhook.stop()
    default_scheduler.start()
    try:
        assert not await is_called(bare_cluster.kube)
        await bare_cluster.create(a_node(), a_new_pod(cpu=1))

        assert (await bare_cluster.bound("a"))["spec"]["schedulerName"] == "default-scheduler"
    finally:
        await default_scheduler.stop(signal.SIGKILL)
        await start_all([webhook])
