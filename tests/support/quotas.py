"""ResourceQuota manifests."""

from typing import NamedTuple

from tests.support.vendors import VENDORS, vendor_node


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


def vendor_quota(vendor, memory=None, cores=None, **fields):
    """`memory` is in the vendor's own units."""
    record = VENDORS[vendor]
    limits = {record.memory_resource: memory, record.cores_resource: cores}
    return a_quota(limits=limits, **fields)


class Portion(NamedTuple):
    """A request that a vendor serves, and what it costs in the unit of the quota."""

    vendor: str
    limited: str  # "memory" or "cores"
    cost: int
    request: dict


def _portions(vendor):
    """The figures are written out, so that they do not come from the code under test."""
    name, soft = vendor.name, {"annotations": {"huawei.com/vnpu-mode": "hami-core"}}
    if name.startswith("Ascend"):
        template = {"Ascend910A": 2184, "Ascend910B2": 8192, "Ascend910B4": 8192, "Ascend310P": 3072}
        yield "memory", template.get(name, 16384), {"memory": 2000}
        yield "cores", 20, {"memory": 2000, "cores": 20, **soft}
    elif name == "XPU":
        yield "memory", 24576, {"memory": 20000}
    elif name == "Enflame":
        yield "memory", 20, {"count": 3}
        yield "cores", 50, {"count": 3}
    elif name == "AWSNeuron":
        yield "cores", 1, {"cores": 1, "count": None}
    else:
        yield "memory", 8, {"memory": 8, "cores": 4}
        yield "cores", 4, {"memory": 8, "cores": 4}


def node_for_portions(vendor, name="n"):
    return vendor_node(vendor, name, annotations={"hami-vnpu-core": "true"})  # Ascend's cores need it.


PORTIONS = [
    Portion(vendor.name, *portion)
    for vendor in VENDORS
    if vendor.quota_resources()
    for portion in _portions(vendor)
]
