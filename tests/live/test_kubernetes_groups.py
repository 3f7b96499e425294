"""Kubernetes' own PodGroup, from end to end.

The API server of the tests is too old for it. So the proxy shows Allot a CRD of another group as that kind,
and each pod's `subdomain` as its `schedulingGroup`.
"""

import re

import pytest

from allot.sandbox.podgroups import minimal_crd
from tests.live.test_gangs import defined
from tests.support.builders import a_node, a_pod
from tests.support.cluster import collection_of, eventually
from tests.support.gangs import a_kubernetes_group

REAL, STAND_IN = "scheduling.k8s.io/v1beta1", "stand-in.example.com/v1beta1"
CRD = minimal_crd(STAND_IN, "PodGroup", "podgroups", status_subresource=True)
GROUP = a_kubernetes_group("g", 2) | {"apiVersion": STAND_IN}


async def redirect(call):
    call.path = call.path.replace(REAL, STAND_IN)


def disguise(answer):
    answer = answer.replace(STAND_IN.encode(), REAL.encode())
    return re.sub(rb'"subdomain":("\w+")', rb'"schedulingGroup":{"podGroupName":\1}', answer)


@pytest.fixture
async def cluster(bare_cluster, proxy):
    await bare_cluster.stop()  # Only a new watch is rewritten line by line.
    proxy.rewrite = disguise
    with proxy.rule(redirect):
        yield await bare_cluster.run(
            workers=2, binders=1, environment={"KUBECONFIG": str(proxy.kubeconfig())}
        )
    proxy.rewrite = None


async def test_a_gang_waits_for_the_api_and_for_room_and_then_starts_whole(cluster):
    async def condition_is(status):
        group = await cluster.kube.get(f"{collection_of(GROUP)}/g")
        return [each["status"] for each in group.get("status", {}).get("conditions", ())] == [status]

    await cluster.create(a_node("a"), *(a_pod(f"g-{i}", cards=1, spec={"subdomain": "g"}) for i in range(2)))
    await cluster.waiting("g-0", "GenericWorkload) was not found")

    async with defined(cluster.kube, [CRD]):
        await cluster.create(GROUP)
        await cluster.waiting("g-0", "has room for 1 of the 2")
        await eventually(lambda: condition_is("False"))

        await cluster.create(a_node("b"))
        await cluster.running("g-0")
        await cluster.running("g-1")
        await eventually(lambda: condition_is("True"))
