"""The tools on a cluster that HAMi schedules, with only an account that can read."""

import asyncio
import json
import time

import pytest

from schemas.text import write_time
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.cluster import eventually, run_allot
from tests.support.gangs import a_workload
from tests.support.vendors import vendor_node, vendor_pod

HAMI = {"schedulerName": "hami-scheduler"}
RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
async def reader(bare_cluster):
    """Run `allot` as an account that may list these resources, and do nothing else."""
    cluster = bare_cluster
    cluster.stop_kubelets()
    await cluster.stop()

    async def grant(*resources):
        meta = {"name": "reader"}
        rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["list"]}
        await cluster.create(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta | {"namespace": "default"}},
            {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": meta, "rules": [rule]},
            {
                "apiVersion": f"{RBAC}/v1",
                "kind": "ClusterRoleBinding",
                "metadata": meta,
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", **meta},
                "subjects": [{"kind": "ServiceAccount", "namespace": "default", **meta}],
            },
        )

        async def in_force():
            asked = {"verb": "list", "resource": resources[0]}
            review = {"spec": {"user": "system:serviceaccount:default:reader", "resourceAttributes": asked}}
            answer = await cluster.kube.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
            return answer["status"]["allowed"]

        await eventually(in_force, "the rights to be in force")
        issued = await cluster.kube.post(
            "/api/v1/namespaces/default/serviceaccounts/reader/token", {"spec": {}}
        )
        kubeconfig = str(cluster.servers.write_kubeconfig("reader", {"token": issued["status"]["token"]}))
        return lambda *arguments: run_allot(*arguments, KUBECONFIG=kubeconfig)

    return grant


async def test_top_and_why_need_neither_nats_nor_redis(bare_cluster, reader):
    allot = await reader("nodes", "pods")
    await bare_cluster.create(a_node(), a_running_pod("theirs", 12384), a_pod("waits", 8000, spec=HAMI))

    top, why, doctor, defrag = await asyncio.gather(
        allot("top", "--json", "--source=kubernetes"),
        allot("why", "waits", "--source=kubernetes"),
        allot("doctor"),
        allot("defrag", "--source=kubernetes"),
    )

    assert defrag[0] == 0 and "1 pod(s) cannot move: it has no controller" in defrag[1]
    picture = json.loads(top[1])
    assert picture["nodes"][0]["cards"][0]["used_memory_mib"] == 12384
    assert [each["pod"] for each in picture["pending"]] == ["default/waits"]
    assert "without a ledger" in top[2] and "quota" in top[2]
    assert "It waits for hami-scheduler" in why[1] and "needs 8000 MiB, best card has 4000" in why[1]
    assert doctor[0] == 1 and "may not list" in doctor[1] and "persistentvolumeclaims" in doctor[1]


WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


def hamis_webhook(name, operations):
    """It selects no pod, so it is never called."""
    webhook = {
        "name": "vgpu.hami.io",
        "clientConfig": {"service": {"namespace": "default", "name": "hami"}},
        "rules": [
            {"operations": operations, "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        ],
        "objectSelector": {"matchLabels": {"reviewed-by": "hami"}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    return {"metadata": {"name": name}, "webhooks": [webhook]}


async def test_doctor_lists_what_would_get_in_the_way(bare_cluster, reader):
    allot = await reader("*")
    await bare_cluster.create(a_node(), a_running_pod("a", 12000))
    code, output, _ = await allot("doctor")
    assert code == 0 and "Nothing is in Allot's way" in output and "create pods/binding" in output

    await bare_cluster.create(
        a_running_pod("b", 12000),
        a_node("broken", annotations={"hami.io/node-nvidia-register": "[{"}),
        a_node("stock", cards=0, allocatable={"nvidia.com/gpu": "8"}),
        vendor_node("Volcano", "vgpu"),
        vendor_pod("vgpu", "Volcano", spec={"schedulerName": "volcano"}),
        a_node("locked", annotations={"hami.io/mutex.lock": f"{write_time(time.time())},default,gone"}),
        a_pod("dra", spec={"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}], **HAMI}),
        a_pod("kai", annotations={"gpu-fraction": "0.5"}, spec={"schedulerName": "kai-scheduler"}),
    )
    pod = a_pod("", annotations={"volcano.sh/qos-level": "-1"}, spec={"restartPolicy": "Never"})
    template = {"metadata": {"annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]}
    nightly = {"schedule": "@daily", "suspend": True, "jobTemplate": {"spec": {"template": template}}}
    await bare_cluster.create(a_workload("batch/v1", "CronJob", **nightly))
    for name, operations in (("older", ["CREATE"]), ("newer", ["CREATE", "UPDATE"])):
        await bare_cluster.kube.post(WEBHOOKS, hamis_webhook(name, operations))
    code, output, _ = await allot("doctor", "--json")

    findings = [each for each in json.loads(output)["findings"] if each["topic"] != "permissions"]
    found = {
        (each["topic"], name.split(" (")[0], each["blocking"])
        for each in findings
        for name in each["subjects"]
    }
    assert code == 1
    assert found == {
        ("nodes", "broken", True),
        ("nodes", "stock", True),
        ("nodes", "vgpu", False),
        ("cards", "card GPU-n-0 of n", True),
        ("locks", "locked", True),
        ("webhooks", "newer", False),
        ("pods", "default/kai", False),
        ("manifests", "CronJob default/job", False),
    }
