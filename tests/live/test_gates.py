"""Allot under Kueue, for which the test stands in: it gates pods, tightens their spec, and lets them go."""

from runtime.kube import pod_path
from tests.support.autoscaler import is_unschedulable
from tests.support.builders import a_node, a_pod
from tests.support.cluster import waiting_condition
from tests.support.gangs import a_gang

ADMISSION, TOPOLOGY = {"name": "kueue.x-k8s.io/admission"}, {"name": "kueue.x-k8s.io/topology"}
GATED = {"spec": {"schedulingGates": [ADMISSION, TOPOLOGY]}, "labels": {"kueue.x-k8s.io/managed": "true"}}
SPOT = {"key": "spot", "effect": "NoSchedule"}


def a_spot_node(name, cards):
    return a_node(name, cards, labels={"flavor": "spot"}, spec={"taints": [SPOT]})


async def test_a_pod_is_left_alone_while_gated_and_placed_by_the_spec_that_it_has_at_the_end(cluster):
    async def edit(name, **spec):
        await cluster.kube.patch(pod_path("default", name), {"spec": spec})

    names = ["g-0", "g-1", "lone"]
    await cluster.given(
        a_node("other", 8), a_spot_node("spot1", 2), *a_gang("g", 2, **GATED), a_pod("lone", cards=1, **GATED)
    )
    for name in names:
        tolerations = [*(await cluster.pod(name))["spec"]["tolerations"], SPOT]
        await edit(name, schedulingGates=[TOPOLOGY], tolerations=tolerations)
    admitted = {"schedulingGates": None, "nodeSelector": {"flavor": "spot"}}

    await edit("g-0", **admitted)
    assert (await cluster.waiting("g-0", "has 1 of the 2"))["reason"] == "Waiting"
    for name in names[1:]:
        assert waiting_condition(await cluster.pod(name))["reason"] == "SchedulingGated"
        assert await cluster.events(name) == []

    await edit("g-1", **admitted)
    assert [(await cluster.running(name))["spec"]["nodeName"] for name in names[:2]] == ["spot1"] * 2

    await edit("lone", **admitted)
    await cluster.until_pod("lone", is_unschedulable)
    await cluster.create(a_spot_node("spot2", 1))
    assert (await cluster.running("lone"))["spec"]["nodeName"] == "spot2"
    await cluster.assert_sound()
