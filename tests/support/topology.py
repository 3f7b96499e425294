"""Racks, and the objects that describe them."""

from collections import Counter

from allot.sandbox.racks import RACK
from schemas import keys
from schemas.topology.trees import HyperNode, Topology
from tests.support.builders import CARD_MIB, a_node
from tests.support.preemption import a_low_pod
from tests.support.rules import HOST, ZONE

IN_ONE_RACK, NEAR = {keys.TOPOLOGY_REQUIRED: RACK}, {keys.TOPOLOGY_PREFERRED: RACK}


def a_rack(name, *cards, zone="z"):
    """Nodes NAME-0, NAME-1 and so on, with so many cards each."""
    return [a_node(f"{name}-{i}", count, labels={ZONE: zone, RACK: name}) for i, count in enumerate(cards)]


def a_topology(*labels, name="network", aliases=None):
    levels = [{"nodeLabel": label} for label in labels or (ZONE, RACK, HOST)]
    for level in levels:
        level |= {"alias": aliases[level["nodeLabel"]]} if level["nodeLabel"] in (aliases or ()) else {}
    return {
        "apiVersion": Topology.api,
        "kind": "Topology",
        "metadata": {"name": name},
        "spec": {"levels": levels},
    }


def a_hypernode(name, tier, *, children=(), nodes=(), pattern=None, labels=None, **spec):
    selectors = [{"exactMatch": {"name": node}} for node in nodes]
    selectors += [{"regexMatch": {"pattern": pattern}}] if pattern else []
    selectors += [] if labels is None else [{"labelMatch": {"matchLabels": labels}}]
    members = [{"type": "Node", "selector": selector} for selector in selectors]
    members += [{"type": "HyperNode", "selector": {"exactMatch": {"name": child}}} for child in children]
    return {
        "apiVersion": HyperNode.api,
        "kind": "HyperNode",
        "metadata": {"name": name},
        "spec": {"tier": tier, "members": members, **spec},
    }


def kai_levels(required=None, preferred=None, topology="network"):
    levels = {"requiredTopologyLevel": required, "preferredTopologyLevel": preferred, "topology": topology}
    return {field: value for field, value in levels.items() if value}


def filled(*nodes, **fields):
    """Low pods on all cards of these nodes."""
    return [
        a_low_pod(f"low-{node}-{card}", CARD_MIB, node, card, **fields)
        for node, cards in nodes
        for card in range(cards)
    ]


def rack_of(node):
    return node and node.rpartition("-")[0]


def racks(world, stem="g"):
    """Count the bound pods STEM-* in each rack."""
    return Counter(rack_of(world.node_of(name)) for name in world.bound() if name.startswith(f"{stem}-"))
