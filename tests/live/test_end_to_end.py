import asyncio

import pytest

from tests.support.builders import a_node, a_pod, assignment_of
from tests.support.cluster import eventually


async def count_bound(cluster):
    return sum("nodeName" in pod["spec"] for pod in await cluster.pods())


@pytest.mark.parametrize("flush", [False, True], ids=["undisturbed", "redis flushed midway"])
async def test_200_quarter_card_pods_on_40_cards_bind_exactly_160(cluster, flush):
    await cluster.given(*(a_node(f"n{i}", cards=4) for i in range(10)))

    async def flush_midway():
        await eventually(lambda: count_bound(cluster))
        await cluster.redis.flushall()

    pods = (a_pod(f"p{i}", 4096, cores=25, labels={"shape": str(i % 20)}) for i in range(200))
    await asyncio.gather(cluster.create(*pods), *([flush_midway()] if flush else []))
    bound, waiting = await cluster.settled()
    assert (len(bound), len(waiting)) == (160, 40)

    await cluster.delete(bound[0]["metadata"]["name"])
    if flush:
        await cluster.redis.flushall()
    bound, waiting = await cluster.settled()
    assert (len(bound), len(waiting)) == (160, 39)
    await cluster.assert_sound()


async def test_a_bound_pod_carries_all_that_hami_reads(cluster):
    await cluster.create(a_node(), a_pod("a", 3000, cores=30))

    pod = await cluster.running("a")

    notes = pod["metadata"]["annotations"]
    assert assignment_of(pod) == [("GPU-n-0", 3000, 30)]
    assert notes["hami.io/vgpu-devices-allocated"] == "GPU-n-0,NVIDIA,3000,30:;"
    assert notes["hami.io/vgpu-node"] == pod["metadata"]["labels"]["hami.io/vgpu-node"] == "n"
    assert notes["hami.io/bind-phase"] == "success"
    assert int(notes["hami.io/bind-time"]) == int(notes["hami.io/vgpu-time"]) > 0
    await cluster.unlocked()
    assert "GPU-n-0" in (await cluster.event("a", "Scheduled"))["note"]
