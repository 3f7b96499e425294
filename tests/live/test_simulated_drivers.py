"""The sandbox's DRA drivers and kubelet, with claims that the test allocates in a scheduler's place."""

from uuid import uuid4

from allot.sandbox.dra.attach import ATTACH_SECONDS, FAILING_POOL
from allot.sandbox.dra.drivers import (
    ATTACH_FAILED,
    ATTACHED,
    FABRIC,
    HAMI,
    NODE_KINDS,
    NVIDIA,
    device_classes,
    dra_node,
)
from allot.sandbox.dra.manifests import allocated, claim_manifest, request, result, with_claims
from schemas.dra.claims import claim_url
from tests.support.builders import a_pod
from tests.support.cluster import eventually

WAITS = {"bindingConditions": [ATTACHED], "bindingFailureConditions": [ATTACH_FAILED]}


def a_share(memory):
    consumed = {"memory": memory, "cores": "10"}
    return result(HAMI, "hami", "hami-gpu-0", shareID=str(uuid4()), consumedCapacity=consumed)


async def test_the_kubelet_runs_a_pod_only_on_devices_that_are_its_own(bare_cluster):
    cluster, kube = bare_cluster, bare_cluster.kube
    await cluster.stop()
    await cluster.create(
        *device_classes(), *(each for kind in NODE_KINDS for each in dra_node(kind, kind, 2))
    )
    cluster.start_kubelets()

    async def allocate(name, node, *results, **notes):
        claim = claim_manifest(name, request(NVIDIA))
        claim["metadata"]["annotations"] |= notes
        pod, claim = await cluster.create(with_claims(a_pod(name), name), claim)
        if results:
            status = allocated(claim, node, *results, pods=[pod])["status"]
            await kube.patch(claim_url(f"default/{name}") + "/status", {"status": status})

    async def bind(name, node):
        """Return why the pod fails, if it does."""
        binding = {"metadata": {"name": name}, "target": {"name": node}}
        await kube.post(f"/api/v1/namespaces/default/pods/{name}/binding", binding)
        pod = await cluster.until_pod(name, lambda pod: pod["status"]["phase"] != "Pending")
        return pod["status"].get("message")

    async def run(name, node, *results, **notes):
        await allocate(name, node, *results, **notes)
        return await bind(name, node)

    async def condition_of(name):
        statuses = (await kube.get(claim_url(f"default/{name}")))["status"].get("devices")
        return statuses and statuses[0]["conditions"][0]["type"]

    assert await run("first", "nvidia", result(NVIDIA, "nvidia", "gpu-0")) is None
    assert "2 times, to first, second" in await run("second", "nvidia", result(NVIDIA, "nvidia", "gpu-0"))
    assert "not allocated" in await run("bare", "nvidia")
    assert "no slice has" in await run("far", "nvidia", result(NVIDIA, "mig", "gpu-0"))
    await cluster.create(a_pod("plain", cards=1))
    assert "serves nvidia.com/gpu" in await bind("plain", "nvidia")

    assert await run("most", "hami", a_share("12Gi")) is None
    assert "less memory" in await run("more", "hami", a_share("5Gi"))
    assert await run("rest", "hami", a_share("4Gi")) is None

    assert await run("small", "mig", result(NVIDIA, "mig", "gpu-0-mig-1g10gb-19-0")) is None
    assert "less memory-slice-0" in await run("over", "mig", result(NVIDIA, "mig", "gpu-0-mig-3g40gb-9-0"))
    assert await run("beside", "mig", result(NVIDIA, "mig", "gpu-0-mig-3g40gb-9-4")) is None

    card = result(FABRIC, "fabric", "gpu-0", **WAITS)
    assert "not Attached" in await run("early", "fabric", card, **{ATTACH_SECONDS: "1000"})
    await allocate("unlucky", "fabric", card, **{FAILING_POOL: "fabric"})
    assert await eventually(lambda: condition_of("unlucky")) == ATTACH_FAILED
    await allocate("patient", "fabric", card)
    assert await eventually(lambda: condition_of("patient")) == ATTACHED
    assert await bind("patient", "fabric") is None

    # Else the claim controller would add the bound pod to the claim's users.
    async with cluster.frozen(cluster.servers.controllers):
        await cluster.create(with_claims(a_pod("stranger"), "first"))
        assert "not reserved" in await bind("stranger", "nvidia")
