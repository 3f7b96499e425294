"""The rule that a gang which requires one rack runs in one. Like the checker, it imports nothing of Allot."""

RACK, REQUIRED = "chaos.allot.io/rack", "allot.io/topology-required"


def racks_of_mates(pod, pods, nodes):
    """Members that are leaving no longer hold their gang to a rack."""
    mates = (each for each in pods if each.gang == pod.gang and each.occupies and not each.leaving)
    return {nodes[each.node].rack for each in mates}


def judge_rack(pod, pods, nodes):
    """Yield what is wrong with the binding of a pod, which is among `pods`."""
    racks = racks_of_mates(pod, pods, nodes) if pod.needs_one_rack else ()
    if len(racks) > 1 or "" in racks:
        yield f"outside its domain: {pod.name} on {pod.node} spreads its gang over the racks {sorted(racks)}"


def allowed_node_sets(pod, pods, nodes):
    """Return the sets of nodes, in any one of which a waiting pod and its gang may run."""
    if not pod.needs_one_rack:
        return [set(nodes)]
    racks = racks_of_mates(pod, pods, nodes) or {node.rack for node in nodes.values()} - {""}
    return [{name for name, node in nodes.items() if node.rack == rack} for rack in racks]
