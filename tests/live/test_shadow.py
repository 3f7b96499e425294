"""`allot shadow` beside the real kube-scheduler, on an API server that keeps an audit log."""

import asyncio
import json
import signal
import sys
from asyncio.subprocess import PIPE

from allot.recording.reader import Recording
from allot.recording.timeline import view_at
from allot.replay.verify import verify
from allot.sandbox.install import find_programs
from allot.sandbox.processes import Child
from allot.sandbox.role_processes import child_environment
from allot.sandbox.servers import running_servers
from runtime.kube import Kube
from tests.support.builders import a_node, a_pod
from tests.support.cluster import Cluster, eventually

RBAC = "rbac.authorization.k8s.io"
META = {"name": "reader"}
READER = (
    {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRole",
        "metadata": META,
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}],
    },
    {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": META,
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", **META},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", **META}],
    },
    {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": META | {"namespace": "default"}},
)
AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Metadata", "users": ["system:serviceaccount:default:reader"]}],
}


async def test_it_only_reads_outlives_the_api_server_and_ends_whole_on_ctrl_c(tmp_path):
    policy, audit, file = tmp_path / "policy.json", tmp_path / "audit.log", tmp_path / "trial.jsonl"
    policy.write_text(json.dumps(AUDIT))
    program = (await find_programs("kube-scheduler"))["kube-scheduler"]
    async with (
        running_servers([f"--audit-policy-file={policy}", f"--audit-log-path={audit}"]) as servers,
        Kube(str(servers.kubeconfig)) as kube,
    ):
        cluster = Cluster(servers, kube)
        flags = [f"--kubeconfig={servers.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        scheduler = Child("kube-scheduler", [program, *flags], servers.folder)
        await cluster.create(*READER, a_node())
        issued = await kube.post("/api/v1/namespaces/default/serviceaccounts/reader/token", {"spec": {}})
        kubeconfig = servers.write_kubeconfig("reader", {"token": issued["status"]["token"]})
        command = (sys.executable, "-m", "allot", "shadow", "--json", "-o", file)
        shadow = await asyncio.create_subprocess_exec(
            *command, stdout=PIPE, stderr=PIPE, env=child_environment({"KUBECONFIG": str(kubeconfig)})
        )
        scheduler.start()
        try:
            assert b"Following" in await shadow.stderr.readline()
            await cluster.create(a_pod("placed", cpu=1, spec={"schedulerName": "default-scheduler"}))
            await cluster.bound("placed")
            await eventually(lambda: '"stage":"bound"' in file.read_text(), "the bind to be recorded")
            await servers.apiserver.stop(signal.SIGKILL)
            servers.apiserver.start()
            await servers.apiserver.ready()
            await cluster.create(a_pod("ignored", 1000, spec={"schedulerName": "hami-scheduler"}))
            await eventually(lambda: "ignored" in file.read_text(), "the watch to come back")
        finally:
            if shadow.returncode is None:
                shadow.send_signal(signal.SIGINT)
            output, errors = await shadow.communicate()
            await scheduler.stop(signal.SIGKILL)

    assert shadow.returncode == 0, errors
    report = json.loads(output)
    assert (report["real"]["placed"], report["allot"]["placed"]) == (1, 2)
    assert report["started_by_one"] == [{"pod": "default/ignored", "by": "allot", "node": "n"}]
    assert report["cannot_show"]
    verbs = {json.loads(line)["verb"] for line in audit.read_text().splitlines()}
    assert {"list", "watch"} <= verbs <= {"get", "list", "watch"}
    recording = Recording(file)
    assert not verify(recording).broken_promises and recording.flaw is None
    assert len(view_at(recording).pods) == 2
