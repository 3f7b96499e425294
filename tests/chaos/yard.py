"""Staged moves and loans, on a node of two cards that no other pod tolerates.

They follow each other for as long as a storm lasts. Each must come to its end, whatever strikes meanwhile.
"""

import asyncio
import time
from itertools import count

from allot.sandbox.kubelet import STOP_SECONDS
from schemas import keys
from tests.chaos.gains import YARD
from tests.chaos.workload import end_job, path_of
from tests.support.builders import CARD_MIB, a_node, a_pod
from tests.support.cluster import collection_of, waiting_condition
from tests.support.gangs import owned, sla
from tests.support.moving import EVICTABLE
from tests.support.preemption import is_terminating

_CLASS, _PRIORITY = "yard", -10  # Below every other pod's, so that one that waits here excuses no eviction.
_IN_THE_YARD = {
    "nodeSelector": {YARD: "yes"},
    "tolerations": [{"key": YARD, "operator": "Exists"}],
    "priorityClassName": _CLASS,
}
_PATIENCE_SECONDS = 120  # From the end of the storm.


class Yard:
    def __init__(self, kube, tally):
        self._kube, self._tally = kube, tally
        self._numbers, self._pods = count(), []
        self._over, self._give_up_at = asyncio.Event(), None

    async def prepare(self):
        node = a_node(
            "yard", 2, labels={YARD: "yes"}, spec={"taints": [{"key": YARD, "effect": "NoSchedule"}]}
        )
        lowest = {"metadata": {"name": _CLASS}, "value": _PRIORITY}
        for manifest in (node, {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", **lowest}):
            await self._kube.post(collection_of(manifest), manifest)

    async def run(self, over):
        self._over, self._give_up_at = over, None
        while not over.is_set():
            for scene in (self._move, self._lend):
                await scene()
                await end_job(self._kube, self._pods)
                self._pods = []

    async def _move(self):
        """Two replicas take a card each, and a third pod needs a whole one. It acts as their controller."""
        replicas = [await self._add_replica() for _ in range(2)]
        await self._until("two replicas to run", lambda: self._all_run(replicas))
        big = await self._add("big", mib=CARD_MIB)

        async def all_run_again():
            for index, replica in enumerate(replicas):
                if await self._is_leaving(replica):
                    self._tally["pods moved"] += 1
                    replicas[index] = await self._add_replica()
            return await self._all_run([big, *replicas])

        await self._until("a waiting pod and a moved pod's replacement to run", all_run_again)

    async def _lend(self):
        """One card is taken, and the other is held for a pod that needs both."""
        tenant = await self._add("tenant", mib=CARD_MIB)
        await self._until("a tenant to run", lambda: self._all_run([tenant]))
        wide = await self._add("wide", mib=CARD_MIB, cards=2, annotations=sla("1ms"))
        await self._until("an overdue pod to hold room", lambda: self._is_told(wide, "holds room"))
        guest = await self._add("guest", mib=CARD_MIB, annotations=EVICTABLE)
        await self._until("a borrower to run", lambda: self._all_run([guest]))
        # A lost ledger has no holds, and for a moment the card is anybody's.
        has_borrowed = keys.LENDER in (await self._kube.get(path_of(guest)))["metadata"]["annotations"]
        self._tally["loans of held room"] += has_borrowed
        await end_job(self._kube, [tenant] if has_borrowed else [tenant, guest])
        await self._until("the holder to run", lambda: self._all_run([wide]))

    async def _add_replica(self):
        notes = {keys.CARD_POLICY: "spread", STOP_SECONDS: "0.5"}
        return await self._add("replica", mib=6144, annotations=notes, controller="replicas")

    async def _add(self, stem, *, controller="", **fields):
        pod = a_pod(f"{stem}-{next(self._numbers)}", cores=10, spec=_IN_THE_YARD, **fields)
        pod = owned(pod, "apps/v1", "ReplicaSet", controller) if controller else pod
        await self._kube.post(collection_of(pod), pod)
        self._pods.append(pod)
        return pod

    async def _is_leaving(self, manifest):
        pod = await self._kube.find(path_of(manifest))
        return pod is None or is_terminating(pod)

    async def _all_run(self, manifests):
        pods = [await self._kube.find(path_of(each)) for each in manifests]
        return all(pod and pod["status"]["phase"] == "Running" and not is_terminating(pod) for pod in pods)

    async def _is_told(self, manifest, words):
        condition = waiting_condition(await self._kube.get(path_of(manifest)))
        return condition and words in condition["message"]

    async def _until(self, what, probe):
        while not await probe():
            if self._over.is_set():
                self._give_up_at = self._give_up_at or time.monotonic() + _PATIENCE_SECONDS
                assert time.monotonic() < self._give_up_at, f"after the storm, waited in vain for {what}"
            await asyncio.sleep(0.2)
