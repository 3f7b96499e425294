from itertools import count

from runtime.kube import node_path
from schemas import keys
from schemas.fact import annotations_of
from tests.support.builders import a_pod
from tests.support.cluster import eventually
from tests.support.plugins import a_node_taking


async def test_a_slow_plugin_is_measured_shown_and_passed_over(cluster):
    await cluster.given(a_node_taking(0.8, "slow"))
    numbers = count()

    async def burst(size):
        names = [f"p{next(numbers)}" for _ in range(size)]
        await cluster.create(*(a_pod(name, 1024) for name in names))
        return [await cluster.running(name) for name in names]

    async def noted_after_a_burst():
        """A hand-over is not timed while the API server is busy, so one burst may not be enough."""
        await burst(6)
        return annotations_of(await cluster.kube.get(node_path("slow"))).get(keys.PLUGIN_SECONDS)

    noted = float(await eventually(noted_after_a_burst, "a measurement"))
    assert noted > 0.25
    assert f"plugin {noted:g} s a pod" in (await cluster.allot("top"))[1]

    await cluster.kube.patch(node_path("slow"), {"metadata": {"annotations": {keys.PLUGIN_SECONDS: "20"}}})
    await cluster.given(a_node_taking(0, "spare", noted=0))
    moved = [pod["metadata"]["name"] for pod in await burst(4) if pod["spec"]["nodeName"] == "spare"]
    reasons = [annotations_of(await cluster.pod(name))[keys.WHY] for name in moved]
    assert any("slow was better, but its device plugin had" in each for each in reasons)
    await cluster.assert_sound()
