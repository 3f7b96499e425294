"""Many gangs go through the node locks at once."""

import asyncio
import json

from tests.support.builders import a_node
from tests.support.gangs import a_gang

GANGS = 24


async def test_on_a_busy_api_server_gangs_become_whole_one_after_another(proxied_cluster, proxy):
    cluster, one_at_a_time = proxied_cluster, asyncio.Lock()
    partly_bound, counts = set(), []

    async def slow_bindings(call):
        """Each waits for the last one's plugin, so the server is the bottleneck on any machine."""
        if not call.path.endswith("/binding"):
            return None
        binding = json.loads(call.body)
        async with one_at_a_time:
            response = await call.forward()
            if response.status == 201:
                partly_bound.symmetric_difference_update({binding["metadata"]["name"].partition("-")[0]})
                counts.append(len(partly_bound))
                await cluster.running(binding["metadata"]["name"])
        return response

    await cluster.given(*(a_node(f"n{i}", cards=2) for i in range(GANGS)))
    pods = [pod for i in range(GANGS) for pod in a_gang(f"g{i}", 2)]
    with proxy.rule(slow_bindings):
        await cluster.create(*pods)
        for pod in pods:
            await cluster.running(pod["metadata"]["name"])

    assert max(counts) <= GANGS * 2 // 3
    await cluster.assert_sound()
