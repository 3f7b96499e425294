"""A pod's owner edits its annotations, on a cluster without the chart's admission policy."""

import json

from runtime.kube import pod_path
from schemas import keys
from tests.live.test_handover import is_binding, of_pod
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.proxy import Gate

ALLOCATED = "hami.io/vgpu-devices-allocated"


def recorded(pod):
    return next(
        (c["reason"] for c in pod["status"].get("conditions", ()) if c["type"] == keys.ASSIGNED), None
    )


async def annotate(cluster, name, notes):
    await cluster.kube.patch(pod_path("default", name), {"metadata": {"annotations": notes}})


async def test_edited_pods_keep_their_room_through_a_rebuild_and_are_named(proxied_cluster):
    cluster = proxied_cluster
    cluster.stop_kubelets()
    theirs = a_running_pod("theirs", 16384, card=1)
    theirs["status"] = {"conditions": [{"type": keys.ASSIGNED, "status": "True", "reason": "Forged"}]}
    await cluster.given(a_node(cards=2), theirs)
    assert recorded(await cluster.until_pod("theirs", recorded)) == "FirstSeen"
    await cluster.set_status("theirs", phase="Running")
    cluster.start_kubelets()
    await cluster.create(a_pod("ours", 16384))
    assert recorded(await cluster.running("ours")) == "Placed"
    await cluster.assert_sound()

    await annotate(cluster, "ours", {ALLOCATED: "GPU-n-0,NVIDIA,1,0:;", keys.MARK: None})
    await annotate(cluster, "theirs", {ALLOCATED: "GPU-n-0,NVIDIA,16384,0:;"})
    await cluster.redis.flushall()
    await cluster.create(a_pod("next", 15000))

    await cluster.waiting("next")
    await cluster.until_used(16384, 16384)
    code, output, _ = await cluster.allot("audit", "--json")
    named = [each["subject"] for each in json.loads(output)["drift"]]
    assert (code, named) == (1, ["pod default/ours", "pod default/theirs"])
    code, output, _ = await cluster.allot("doctor")
    assert code == 1
    assert "default/ours\n  default/theirs" in output


async def test_an_owner_cannot_revive_a_voided_order_by_putting_its_mark_back(proxied_cluster, proxy):
    cluster = proxied_cluster
    with proxy.rule(gate := Gate(of_pod("a", is_binding))):
        await cluster.create(
            a_node(), a_pod("a", 12000, spec={"nodeSelector": {"kubernetes.io/hostname": "n"}})
        )
        await gate.reached.wait()
        mark = (await cluster.pod("a"))["metadata"]["annotations"][keys.MARK]
        await cluster.kube.patch("/api/v1/nodes/n", {"metadata": {"labels": {"kubernetes.io/hostname": "x"}}})
        voided = await cluster.until_pod("a", lambda pod: keys.SETBACK in pod["metadata"]["annotations"])
        assert not recorded(voided)
        await cluster.create(a_pod("b", 12000))
        await cluster.running("b")
        async with cluster.frozen(*cluster.role("scheduler")):
            await annotate(cluster, "a", {keys.MARK: mark})
            gate.open()
            pod = await cluster.until_pod(
                "a",
                lambda pod: pod["spec"].get("nodeName") or keys.MARK not in pod["metadata"]["annotations"],
            )

    assert "nodeName" not in pod["spec"]
    await cluster.waiting("a")
    await cluster.assert_sound()


async def test_an_order_that_a_binder_of_0_1_0_has_voided_does_not_bind(proxied_cluster, proxy):
    """That binder removes only the annotation, and a worker of 0.1.0 then frees the room."""
    cluster = proxied_cluster
    with proxy.rule(gate := Gate(of_pod("a", is_binding))):
        await cluster.create(a_node(), a_pod("a", 12000))
        await gate.reached.wait()
        async with cluster.frozen(*cluster.role("scheduler")):
            await annotate(cluster, "a", {keys.MARK: None})
            gate.open()
            pod = await cluster.until_pod("a", lambda pod: pod["spec"].get("nodeName") or not recorded(pod))

    assert "nodeName" not in pod["spec"]
    await cluster.running("a")
    await cluster.assert_sound()
