"""The rules that no DRA device is allocated twice, taken from a running pod or leaked.

Like the checker, it imports nothing of Allot. It is handed the sandbox's inventory, to add devices up.
"""

from dataclasses import dataclass, field

DRA = "chaos.allot.io/dra"  # Labels and taints the nodes with drivers. On a pod, it names one of WANTS.
ONE_CLAIM_FOR_ALL = "shared-claim"
PLENTY = 8  # More copies than any gang has members.


@dataclass(frozen=True)
class Want:
    """All that a pod asks of DRA."""

    device_class: str
    type: str  # The attribute that the class tests.
    driver: str = ""  # If the class is not named after it.
    count: int = 1
    profile: str = ""
    capacity: dict = field(default_factory=dict)


_NVIDIA, _HAMI = "gpu.nvidia.com", "hami-core-gpu.project-hami.io"
WANTS = {
    "card": Want(_NVIDIA, "gpu"),
    "pair": Want(_NVIDIA, "gpu", count=2),
    "extended": Want(_NVIDIA, "gpu"),
    ONE_CLAIM_FOR_ALL: Want(_NVIDIA, "gpu"),
    "small-mig": Want("mig.nvidia.com", "mig", _NVIDIA, profile="2g.20gb"),
    "large-mig": Want("mig.nvidia.com", "mig", _NVIDIA, profile="3g.40gb"),
    "small-share": Want(_HAMI, "hami-gpu", capacity={"memory": "5Gi", "cores": "40"}),
    "large-share": Want(_HAMI, "hami-gpu", capacity={"memory": "10Gi", "cores": "20"}),
    "attached": Want("fabric.example.com", "gpu"),
    "channel": Want("compute-domain-default-channel.nvidia.com", "channel", "compute-domain.nvidia.com"),
    "stage": Want("stage.example.com", "gpu"),
}


@dataclass(frozen=True, slots=True)
class Claim:
    uid: str
    name: str
    node: str  # Where it is allocated, if it is.
    users: frozenset  # The UIDs that it is reserved for.
    raw: dict


def read_claim(raw):
    meta, status = raw["metadata"], raw["status"]
    terms = status.get("allocation", {}).get("nodeSelector", {}).get("nodeSelectorTerms")
    return Claim(
        uid=meta["uid"],
        name=meta["name"],
        node=terms[0]["matchFields"][0]["values"][0] if "allocation" in status else "",
        users=frozenset(user["uid"] for user in status.get("reservedFor", ())),
        raw=raw,
    )


class Devices:
    def __init__(self, inventory, tally):
        self._inventory, self._tally = inventory, tally
        self._allocated = {}  # By UID.

    def see(self, claim, gone, pods):
        """Yield what is wrong with a version of a claim. `pods` are by UID."""
        before = self._allocated.pop(claim.uid, None)
        if claim.node and not gone:
            self._allocated[claim.uid] = claim
        if claim.node and not before:
            self._tally["claims allocated"] += 1
            yield from (f"overbooked: {fault}" for fault in self._faults(claim.node))
        kept = claim.users if claim.uid in self._allocated else frozenset()
        for uid in before.users - kept if before else ():
            if uid in pods and pods[uid].occupies:
                yield f"wrong hand-over: {pods[uid].name} lost the claim {claim.name} while it ran"

    def judge_binding(self, pod):
        nodes = [claim.node for claim in self._allocated.values() if pod.uid in claim.users]
        if pod.wants and nodes != [pod.node]:
            yield f"wrong hand-over: {pod.name} was bound to {pod.node} with claims reserved on {nodes}"

    def unfinished(self, pods):
        running = {pod.uid for pod in pods if pod.occupies}
        for claim in self._allocated.values():
            if not claim.users or claim.users - running:
                yield f"leaked: {claim.name} is allocated, but not just for running pods"

    def copies(self, pod, node):
        """Count the pods like this one whose claims the node could still serve."""
        want, taken = WANTS[pod.wants], []
        if pod.wants == ONE_CLAIM_FOR_ALL:
            for claim in self._allocated.values():
                if claim.name == pod.gang:
                    return PLENTY if claim.node == node else 0
        for result in self._matches(want, node) * (PLENTY if want.capacity else 1):
            trial = {"allocation": {"devices": {"results": [*taken, result]}}}
            if not any(self._faults(node, {"metadata": {"name": "trial"}, "status": trial})):
                taken.append(result)
        return PLENTY if taken and pod.wants == ONE_CLAIM_FOR_ALL else len(taken) // want.count

    def _matches(self, want, node):
        share = {"shareID": "trial", "consumedCapacity": want.capacity} if want.capacity else {}
        return [
            {"driver": driver, "pool": pool, "device": name, **share}
            for (driver, pool, name), device in self._inventory.devices.items()
            if (driver, pool) == (want.driver or want.device_class, node)
            and device["attributes"]["type"]["string"] == want.type
            and device["attributes"].get("profile", {}).get("string", "") == want.profile
        ]

    def _faults(self, node, *more):
        return self._inventory.faults([*(c.raw for c in self._allocated.values() if c.node == node), *more])
