"""`allot shadow` beside the real kube-scheduler, on an API server that keeps an audit log."""

import asyncio
import json
import signal
import sys
from asyncio.subprocess import PIPE

import pytest

from allot.recording.reader import Recording
from allot.recording.timeline import view_at
from allot.replay.verify import verify
from allot.sandbox.install import find_programs
from allot.sandbox.podgroups import install_crds, minimal_crd
from allot.sandbox.processes import Child
from allot.sandbox.role_processes import child_environment
from allot.sandbox.servers import running_servers
from runtime.kube import Kube
from schemas.gangs.podgroups import KaiGroup, VolcanoGroup
from tests.support.builders import a_node, a_pod
from tests.support.chart import token_of
from tests.support.cluster import Cluster, eventually, run_allot

RBAC = "rbac.authorization.k8s.io"
KAI_GROUP = {"apiVersion": KaiGroup.api, "kind": "PodGroup", "namespace": "default", "name": "job"}
PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
READER = "system:serviceaccount:default:reader"
AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Metadata", "users": [READER]}],
}
BUILT_IN = ["", "apps", "batch", "policy", "storage.k8s.io", "scheduling.k8s.io", "resource.k8s.io"]


@pytest.fixture(scope="module")
async def audited(tmp_path_factory):
    """A cluster of its own, where kube-scheduler runs and KAI's PodGroups are served."""
    policy = tmp_path_factory.mktemp("audit") / "policy.json"
    policy.write_text(json.dumps(AUDIT))
    program = (await find_programs("kube-scheduler"))["kube-scheduler"]
    async with (
        running_servers([f"--audit-policy-file={policy}", "--audit-log-path=audit.log"]) as servers,
        Kube(str(servers.kubeconfig)) as kube,
    ):
        flags = [f"--kubeconfig={servers.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        scheduler = Child("kube-scheduler", [program, *flags], servers.folder)
        scheduler.start()
        await install_crds(kube, [minimal_crd(KaiGroup.api, "PodGroup", KaiGroup.plural)])
        yield Cluster(servers, kube)
        await scheduler.stop(signal.SIGKILL)


async def kubeconfig_of(cluster, name, verbs, groups=("*",), resources=("*",)):
    meta = {"name": name}
    rule = {"apiGroups": groups, "resources": resources, "verbs": verbs}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", **meta},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", **meta}],
    }
    await cluster.create(
        {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": meta, "rules": [rule]},
        {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding", "metadata": meta, **binding},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta | {"namespace": "default"}},
    )
    token = await token_of(cluster.kube, "default", name)
    return str(cluster.servers.write_kubeconfig(name, {"token": token}))


async def test_it_names_the_rights_that_it_lacks(audited, tmp_path):
    async def trial(name, *rights):
        kubeconfig = await kubeconfig_of(audited, name, *rights)
        return await run_allot("shadow", "--for", "1s", "-o", tmp_path / f"{name}.gz", KUBECONFIG=kubeconfig)

    only_lists, only_pods, no_crds = await asyncio.gather(
        trial("lists", ["list"]),
        trial("pods", ["list", "watch"], [""], ["pods"]),
        trial("built-in", ["list", "watch"], BUILT_IN),
    )

    assert (only_lists[0], only_pods[0], no_crds[0]) == (2, 2, 0)
    assert "watch nodes, " in only_lists[2] and "list nodes, " in only_pods[2]
    assert " pods," not in only_pods[2]
    assert "count as empty: " in no_crds[1] and "podgroups.scheduling.run.ai." in no_crds[1]
    assert "volcano.sh" not in no_crds[1]
    assert [file.name for file in tmp_path.iterdir()] == ["built-in.gz"]


async def evict_as_volcano_and_kai_do(cluster):
    """After each one's defaultEvictor. Both write an Event `Evict` on the PodGroup, and delete the pod."""
    not_ready = {"type": "Ready", "status": "False", "reason": "Evict"}
    volcano_group = KAI_GROUP | {"apiVersion": VolcanoGroup.api}
    victims = {
        "old-volcano": ("volcano", volcano_group, [not_ready]),
        "volcano": ("volcano", volcano_group, [not_ready, PREEMPTED]),
        "kai": ("kai-scheduler", KAI_GROUP, []),
        "kai-with-its-flag": ("kai-scheduler", KAI_GROUP, [PREEMPTED]),
    }
    for name, (scheduler, group, conditions) in victims.items():
        await cluster.create(a_pod(name, spec={"schedulerName": scheduler, "nodeName": "n"}))
        event = {"metadata": {"name": name}, "involvedObject": group, "reason": "Evict", "type": "Normal"}
        await cluster.kube.post("/api/v1/namespaces/default/events", event)
        if conditions:
            await cluster.set_status(name, conditions=conditions)
        await cluster.delete(name)


async def test_it_only_reads_counts_evictions_outlives_the_api_server_and_ends_whole_on_ctrl_c(
    audited, tmp_path
):
    cluster, servers, file = audited, audited.servers, tmp_path / "trial.jsonl"
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}}
    await cluster.create(a_node(), urgent | {"value": 1000})
    kubeconfig = await kubeconfig_of(cluster, "reader", ["list", "watch"])
    command = (sys.executable, "-m", "allot", "shadow", "--json", "--every", "1s", "-o", file)
    shadow = await asyncio.create_subprocess_exec(
        *command, stdout=PIPE, stderr=PIPE, env=child_environment({"KUBECONFIG": kubeconfig})
    )

    async def until_reported(side, **figures):
        async def probe():
            interim = json.loads(await shadow.stdout.readline())
            print(interim)
            return not interim["final"] and figures.items() <= interim[side].items()

        await eventually(probe, f"an interim report with {figures}")

    def audited_calls():
        return [json.loads(line) for line in (servers.folder / "audit.log").read_text().splitlines()]

    try:
        assert b"Following" in await shadow.stderr.readline()
        usual = {"schedulerName": "default-scheduler"}
        await cluster.create(a_pod("victim", cpu=40, spec=usual | {"terminationGracePeriodSeconds": 0}))
        await cluster.bound("victim")
        await cluster.create(a_pod("urgent", cpu=40, spec=usual | {"priorityClassName": "urgent"}))
        await until_reported("real", placed=2, evictions=1)
        await evict_as_volcano_and_kai_do(cluster)
        await until_reported("real", evictions=5)

        shadow.send_signal(signal.SIGSTOP)
        await cluster.namespace("later")  # A new API server serves no watch from before etcd's last write.
        await servers.apiserver.stop(signal.SIGKILL)
        calls_before = len(audited_calls())
        servers.apiserver.start()
        await servers.apiserver.ready()
        await cluster.delete("urgent")
        await cluster.create(a_pod("ignored", 1000, spec={"schedulerName": "hami-scheduler"}))
        shadow.send_signal(signal.SIGCONT)
        await until_reported("allot", placed=3)
    finally:
        if shadow.returncode is None:
            shadow.send_signal(signal.SIGCONT)
            shadow.send_signal(signal.SIGINT)
        output, errors = await shadow.communicate()

    assert shadow.returncode == 0, errors
    report = json.loads(output.splitlines()[-1])
    assert (report["real"]["placed"], report["real"]["evictions"], report["allot"]["evictions"]) == (2, 5, 1)
    assert report["started_by_one"] == [{"pod": "default/ignored", "by": "allot", "node": "n"}]
    assert report["final"] and report["cannot_show"] and not report["unread"]
    calls = audited_calls()
    assert {"list", "watch"} <= {call["verb"] for call in calls} <= {"get", "list", "watch"}
    # The new API server answered the old watch with 410, so only a list could show that `urgent` is gone.
    assert "/api/v1/pods?limit=500" in {call["requestURI"] for call in calls[calls_before:]}
    recording = Recording(file)
    assert not verify(recording).broken_promises and recording.flaw is None
    assert [pod.name for pod in view_at(recording).pods.values()] == ["ignored"]
