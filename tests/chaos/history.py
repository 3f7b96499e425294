"""Feeds the checker from three watches, merged into the order of their resource versions."""

import asyncio
import heapq

from allot.sandbox.dra.manifests import CLAIMS
from runtime.service import together
from tests.chaos.checker import read_node, read_pod
from tests.chaos.devices import read_claim
from tests.support.cluster import eventually

_READERS = {"/api/v1/nodes": read_node, "/api/v1/pods": read_pod, CLAIMS: read_claim}


class History:
    def __init__(self, kube, checker):
        self.lock_taken = asyncio.Event()
        self._kube, self._checker = kube, checker
        self._waiting, self._reached = [], {}

    async def start(self):
        for path, read in _READERS.items():
            listed = await self._kube.get(path)
            self._reached[path] = version = int(listed["metadata"]["resourceVersion"])
            for raw in listed["items"]:
                self._checker.see(version, read(raw))

    async def run(self):
        """A watch that cannot resume raises: a history with a gap proves nothing."""
        await together(*map(self._follow, _READERS))

    async def catch_up(self, pod, claim):
        """Wait until the checker has seen all that was written so far, given paths that it may touch."""
        node = f"/api/v1/nodes/{min(self._checker.nodes)}"
        # A quiet watch does not say how far it has come, so each is given something to say.
        for path in (node, pod, claim, node):
            stamp = {"allot.io/chaos-stamp": str(asyncio.get_running_loop().time())}
            written = await self._kube.patch(path, {"metadata": {"annotations": stamp}})
            if path == pod:
                version = int(written["resourceVersion"])
        await eventually(lambda: min(self._reached.values()) >= version, "the watches")

    async def _follow(self, path):
        while True:
            async for events in self._kube.watch(path, str(self._reached[path])):
                for event in events:
                    self._reached[path] = version = int(event["object"]["metadata"]["resourceVersion"])
                    if event["type"] != "BOOKMARK":
                        state = _READERS[path](event["object"])
                        heapq.heappush(self._waiting, (version, state, event["type"] == "DELETED"))
                        if getattr(state, "lock", ""):
                            self.lock_taken.set()
                while self._waiting and self._waiting[0][0] <= min(self._reached.values()):
                    self._checker.see(*heapq.heappop(self._waiting))
