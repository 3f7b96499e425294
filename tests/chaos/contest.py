"""A staged contest for one card, on a node that no other pod tolerates.

Half of the contestants wait through a storm, and half come after it. Each fits the card, but no two do.
So whenever it is freed, exactly one of them is entitled to it.
"""

from itertools import count

from tests.chaos.order import ARENA
from tests.chaos.workload import end_job, path_of
from tests.support.builders import CARD_MIB, a_node, a_pod
from tests.support.cluster import collection_of, eventually

# Below every other pod's, so that a waiting contestant excuses no eviction.
_PRIORITIES = {"contest-high": -1, "contest-middle": -2, "contest-low": -3}
_IN_THE_ARENA = {"nodeSelector": {ARENA: "yes"}, "tolerations": [{"key": ARENA, "operator": "Exists"}]}
_SIZES = [mib for mib in range(CARD_MIB // 2 + 1, CARD_MIB) if mib % 1000]  # Those are written with a suffix.


class Contest:
    def __init__(self, kube, random):
        self._kube, self._random = kube, random
        self._numbers = count()
        self._holder, self._waiting = None, []

    async def prepare(self):
        taint = {"key": ARENA, "effect": "NoSchedule"}
        manifests = [a_node("arena", labels={ARENA: "yes"}, spec={"taints": [taint]})]
        for name, value in _PRIORITIES.items():
            polite = {"metadata": {"name": name}, "value": value, "preemptionPolicy": "Never"}
            manifests.append({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", **polite})
        for manifest in manifests:
            await self._kube.post(collection_of(manifest), manifest)

    async def enter(self):
        """Add a contestant of each priority, once the card is taken."""
        if self._holder is None:
            await self._add("contest-low")
            await self._await_winner()
        for priority_class in self._random.sample(list(_PRIORITIES), len(_PRIORITIES)):
            await self._add(priority_class)

    async def hold(self):
        """Free the card until each contestant has had it. The last one keeps it."""
        await self.enter()
        await eventually(self._all_are_told, "the contestants to be told that they wait")
        while self._waiting:
            await end_job(self._kube, [self._holder])
            await self._await_winner()

    async def clear(self):
        await end_job(self._kube, [self._holder])

    async def _add(self, priority_class):
        spec = _IN_THE_ARENA | {"priorityClassName": priority_class}
        pod = a_pod(f"contestant-{next(self._numbers)}", self._random.choice(_SIZES), cores=10, spec=spec)
        await self._kube.post(collection_of(pod), pod)
        self._waiting.append(pod)

    async def _all_are_told(self):
        return all(
            [(await self._kube.get(path_of(pod)))["status"].get("conditions") for pod in self._waiting]
        )

    async def _await_winner(self):
        self._holder = await eventually(self._winner, "a contestant to be bound")
        self._waiting.remove(self._holder)

    async def _winner(self):
        for pod in self._waiting:
            if "nodeName" in (await self._kube.get(path_of(pod)))["spec"]:
                return pod
        return None
