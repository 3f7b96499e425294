"""Nodes and pods of any vendor."""

import json

from allot.sandbox.hardware import simulated_node
from schemas.policy import Policy
from schemas.vendors import vendors_of
from tests.support.builders import a_container, a_node, a_pod

VENDORS = vendors_of(Policy())
STOCK = ("plugin=stock",)


def vendor_node(vendor, name="n", cards=8, *, labels=None, annotations=None):
    """A card has 49,152 MiB, unless the vendor's size is fixed: Ascend, Enflame, Kunlun and whole cards."""
    node = simulated_node(VENDORS[vendor], name, cards)
    node["metadata"]["labels"] |= labels or {}
    node["metadata"]["annotations"] |= annotations or {}
    return node


def vendor_container(vendor, memory=None, cores=None, count=1, **fields):
    """`memory` is in the vendor's own units. Neuron heeds the cores only with `count=None`."""
    record = VENDORS[vendor]
    if vendor == "MLU":  # Its plugin needs both stated.
        memory, cores = memory or 192, cores or 100
    stated = (
        (record.count_resource, count),
        (record.memory_resource, memory),
        (record.cores_resource, cores),
    )
    return a_container(limits={name: amount for name, amount in stated if amount is not None}, **fields)


def vendor_pod(name, vendor, memory=None, cores=None, count=1, **fields):
    return a_pod(name, containers=[vendor_container(vendor, memory, cores, count)], **fields)


def with_entries(node, *differences):
    """Change the fields of each card in a node's JSON registration."""
    ((key, text),) = node["metadata"]["annotations"].items()
    entries = [entry | each for entry, each in zip(json.loads(text), differences, strict=True)]
    node["metadata"]["annotations"][key] = json.dumps(entries)
    return node


def a_mig_node(name="n", cards=1):
    """A100s of 40 GB, which have seven compute slices and eight of memory."""
    profiles = [
        {
            "name": f"{slices}g.{5 * size}gb",
            "memoryMB": mib,
            "core": -(-100 * slices // 7),
            "sliceCount": slices,
            "placements": [{"start": start, "size": size} for start in starts],
        }
        for slices, size, mib, starts in (
            (2, 2, 9984, (0, 2, 4)),
            (1, 1, 4864, range(7)),
            (3, 4, 20096, (0, 4)),
            (7, 8, 40320, (0,)),
        )
    ]
    card = {"mode": "mig", "count": 7, "type": "NVIDIA A100-SXM4-40GB", "migProfiles": profiles}
    return a_node(name, [card] * cards, mib=40960, allocatable={"nvidia.com/gpu": str(10 * cards)})


def a_stock_node(name="n", cards=2, labels=None):
    """It is on NVIDIA's own plugin for a policy with `stock_plugin_nodes=STOCK`."""
    labels = {"plugin": "stock", **(labels or {})}
    return a_node(name, 0, labels=labels, allocatable={"nvidia.com/gpu": str(cards)})
