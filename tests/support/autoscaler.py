"""What Cluster Autoscaler and Karpenter make of a pod. It follows their source, and uses nothing of Allot."""

from collections import Counter

GPU = "nvidia.com/gpu"


def is_unschedulable(pod):
    status = pod.get("status", {})
    conditions = {(each["type"], each["status"], each.get("reason")) for each in status.get("conditions", ())}
    is_placed = pod["spec"].get("nodeName") or status.get("nominatedNodeName")
    return not is_placed and ("PodScheduled", "False", "Unschedulable") in conditions


def nodes_to_add(pods, cards_each):
    """Pack the unschedulable pods on copies of a node whose only extended resource is whole cards."""
    free = []
    for pod in filter(is_unschedulable, pods):
        asked = Counter()
        for container in pod["spec"]["containers"]:
            asked.update(
                {name: int(n) for name, n in container["resources"]["limits"].items() if "/" in name}
            )
        if asked.keys() == {GPU} and asked[GPU] <= cards_each:
            if not free or free[-1] < asked[GPU]:
                free.append(cards_each)
            free[-1] -= asked[GPU]
    return len(free)
