"""Nodes and pods of any vendor."""

from allot.sandbox.hardware import simulated_node
from schemas.policy import Policy
from schemas.vendors import vendors_of
from tests.support.builders import a_container, a_pod

VENDORS = vendors_of(Policy())


def vendor_node(vendor, name="n", cards=8, *, labels=None, annotations=None):
    """A card has 49,152 MiB, unless the vendor's size is fixed: Ascend, Enflame, Kunlun and whole cards."""
    node = simulated_node(VENDORS[vendor], name, cards)
    node["metadata"]["labels"] |= labels or {}
    node["metadata"]["annotations"] |= annotations or {}
    return node


def vendor_container(vendor, memory=None, cores=None, count=1, **fields):
    """`memory` is in the vendor's own units. Enflame and Neuron heed the rest only with `count=None`."""
    record = VENDORS[vendor]
    stated = (
        (record.count_resource, count),
        (record.memory_resource, memory),
        (record.cores_resource, cores),
    )
    return a_container(limits={name: amount for name, amount in stated if amount is not None}, **fields)


def vendor_pod(name, vendor, memory=None, cores=None, count=1, **fields):
    return a_pod(name, containers=[vendor_container(vendor, memory, cores, count)], **fields)
