"""Simulated racks, described in each way that Allot reads: by node labels, a Topology and HyperNodes."""

from allot.sandbox.podgroups import minimal_crd
from runtime.kube import Kube
from scheduler.core.trees.tree import HOSTNAME
from schemas.fact import Json
from schemas.topology.trees import TREE_KINDS, HyperNode, Topology

RACK = "example.com/rack"


def tree_crds() -> list[Json]:
    return [minimal_crd(each.api, each.__name__, each.plural, scope="Cluster") for each in TREE_KINDS]


def rack_labels(node: int, nodes: int, racks: int) -> dict[str, str]:
    """Deal the nodes out in runs of nearly equal length."""
    return {RACK: f"r{node * racks // nodes}"} if racks else {}


async def describe_racks(kube: Kube, racks: int) -> None:
    levels = [{"nodeLabel": RACK, "alias": "rack"}, {"nodeLabel": HOSTNAME}]
    specs: list[tuple[type[Topology | HyperNode], str, Json]] = [(Topology, "sandbox", {"levels": levels})]
    for name in (f"r{number}" for number in range(racks)):
        members = [{"type": "Node", "selector": {"labelMatch": {"matchLabels": {RACK: name}}}}]
        specs.append((HyperNode, name, {"tier": 1, "tierName": "rack", "members": members}))
    for kind, name, spec in specs:
        manifest = {"apiVersion": kind.api, "kind": kind.__name__, "metadata": {"name": name}, "spec": spec}
        await kube.post(f"/apis/{kind.api}/{kind.plural}", manifest)
