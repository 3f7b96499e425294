"""A disruption budget over some of the workload's pods, and the checker's rule that Allot keeps to it.

No disruption controller runs, so the budget allows only what each storm is granted.
Like the checker, it imports nothing of Allot.
"""

import json

GUARDED = {"chaos.allot.io/guarded": "true"}
BUDGET = {
    "apiVersion": "policy/v1",
    "kind": "PodDisruptionBudget",
    "metadata": {"name": "guarded", "namespace": "default"},
    "spec": {"selector": {"matchLabels": GUARDED}},
}

_STATUS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/guarded/status"
# A pod can start between the plan and its eviction, and a stalled copy of that order can be refused again.
_MOST_REFUSALS = 2


def is_guarded(raw):
    meta = raw["metadata"]
    return meta["namespace"] == "default" and GUARDED.items() <= meta.get("labels", {}).items()


def budget_refusals(raw):
    """Count how often the pod's eviction has been refused, if a budget refused it last."""
    note = json.loads(raw["metadata"].get("annotations", {}).get("allot.io/eviction", "{}"))
    return note["count"] if "budget" in note.get("refusal", "").lower() else 0


class Disruptions:
    def __init__(self):
        self.granted = self.spent = 0

    async def grant_one(self, kube):
        self.granted += 1
        await kube.patch(_STATUS, {"status": {"observedGeneration": 1, "disruptionsAllowed": 1}})

    def see(self, before, pod):
        """Yield what is wrong, given each version of each pod and the one before it."""
        if not (before and pod.guarded):
            return
        if pod.evicted and not before.evicted and before.phase == "Running" and not before.leaving:
            self.spent += 1
            if self.spent > self.granted:
                yield f"budget broken: {pod.name} is disruption {self.spent} of {self.granted}"
        if pod.budget_refusals > max(before.budget_refusals, _MOST_REFUSALS):
            yield f"budget ignored: the eviction of {pod.name} was refused {pod.budget_refusals} times"
