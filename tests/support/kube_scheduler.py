"""The real kube-scheduler as the judge of which nodes can take a pod.

It sends the nodes that pass its filters to an extender, which notes them and refuses them all.
"""

import asyncio
import signal

from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer

from allot.bench.arena import kube_scheduler
from tests.support.cluster import eventually, waiting_condition


async def in_fours(items, act):
    """More connections at once would time out in their handshakes on a busy machine."""
    items = list(items)
    for start in range(0, len(items), 4):
        await asyncio.gather(*map(act, items[start : start + 4]))


async def ask_kube_scheduler(arena, *flags):
    """Return the nodes that pass for each waiting pod, and its message. It starts on a finished cluster."""
    passed = {}

    async def note(request):
        body = await request.json()
        passed[body["Pod"]["metadata"]["name"]] = set(body["NodeNames"])
        return web.json_response({"NodeNames": []})

    async def all_told():
        await asyncio.sleep(0.3)  # Each list costs as much as trying many pods.
        pods = (await arena.kube.get("/api/v1/pods", fieldSelector="spec.nodeName="))["items"]
        return pods if all(map(waiting_condition, pods)) else None

    app = web.Application()
    app.router.add_post("/filter", note)
    async with LoopbackServer(app, host="127.0.0.1") as server:
        extender = {"urlPrefix": str(server.make_url("/")), "filterVerb": "filter", "nodeCacheCapable": True}
        scheduler = await kube_scheduler(arena.servers, extenders=[extender])
        scheduler.command += flags
        scheduler.start()
        try:
            pods = await eventually(all_told, "kube-scheduler to try every pod")
        finally:
            await scheduler.stop(signal.SIGKILL)
    messages = {pod["metadata"]["name"]: waiting_condition(pod)["message"] for pod in pods}
    return {name: (passed.get(name, set()), message) for name, message in messages.items()}
