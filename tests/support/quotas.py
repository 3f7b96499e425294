"""ResourceQuota manifests."""


def a_quota(mib=None, cores=None, *, name="gpus", namespace="default", limits=None, **spec):
    """`limits` adds other resources. `spec` adds fields, such as scopes."""
    amounts = {"nvidia.com/gpumem": mib, "nvidia.com/gpucores": cores, **(limits or {})}
    hard = {f"limits.{resource}": str(amount) for resource, amount in amounts.items() if amount is not None}
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"hard": hard, **spec},
    }


def for_classes(operator, *values):
    """Return a scopeSelector on priority classes."""
    return {
        "matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": list(values)}]
    }
