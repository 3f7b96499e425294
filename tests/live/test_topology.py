"""Topology on a real API server, with several workers. It takes the upstream CRDs if they are at hand."""

import json

import pytest
import yaml

from allot.sandbox.podgroups import podgroup_crds
from allot.sandbox.racks import tree_crds
from runtime.kube import Kube
from schemas import keys
from tests.live.test_gangs import UPSTREAM_CRDS, defined
from tests.support.builders import a_pod
from tests.support.gangs import a_gang, a_group, members
from tests.support.rules import HOST, ZONE
from tests.support.topology import IN_ONE_RACK, RACK, a_hypernode, a_rack, a_topology, kai_levels, rack_of

UPSTREAM = ("kai-topologies", "kai-podgroups", "volcano-hypernodes", "volcano-podgroups")


@pytest.fixture
async def crds(servers):
    definitions = [*podgroup_crds(), *tree_crds()]
    if UPSTREAM_CRDS.exists():
        definitions = [yaml.safe_load((UPSTREAM_CRDS / f"{name}.yaml").read_text()) for name in UPSTREAM]
    async with Kube(str(servers.kubeconfig)) as kube, defined(kube, definitions):
        yield


async def racks_of(cluster, pods):
    return {rack_of((await cluster.running(pod["metadata"]["name"]))["spec"]["nodeName"]) for pod in pods}


async def test_rival_gangs_of_each_dialect_get_a_rack_each_and_keep_it_through_a_rebuild(crds, cluster):
    nodes = [node for name in "abc" for node in a_rack(name, 1, 1)] + a_rack("d", 1)
    tree = [
        a_topology(ZONE, RACK, HOST),
        a_hypernode("a", 1, nodes=["a-0", "a-1"], tierName="leaf"),
        a_hypernode("b", 1, pattern="^b-", tierName="leaf"),
        *(a_hypernode(name, 1, labels={RACK: name}, tierName="leaf") for name in "cd"),
        a_hypernode("spine", 2, children="abcd"),
    ]
    groups = [
        a_group("kai", 2, "kai", topologyConstraint=kai_levels(RACK)),
        a_group("volcano", 2, networkTopology={"highestTierName": "leaf"}),
        a_group("typo", 1, networkTopology={"highestTierName": "lef"}),
    ]
    gangs = [members("kai", 2, "kai"), members("volcano", 2), a_gang("own", 2, annotations=IN_ONE_RACK)]
    await cluster.given(*nodes, *tree, *groups)

    await cluster.create(*(pod for gang in gangs for pod in gang), *members("typo", 1))

    taken = [await racks_of(cluster, gang) for gang in gangs]
    assert sorted(map(sorted, taken)) == [["a"], ["b"], ["c"]]
    await cluster.waiting("typo-0", "there is no level 'lef' in the HyperNodes")
    code, output, _ = await cluster.allot("doctor")
    assert code == 1 and "there is no level 'lef'" in output
    domains = json.loads((await cluster.allot("top", "--json"))[1])["domains"]
    assert [(each["name"], each["idle_cards"]) for each in domains] == list(
        zip("zabcd", (1, 0, 0, 0, 1), strict=True)
    )

    (rack,) = taken[0]
    await cluster.delete("kai-1")
    await cluster.create(a_pod("squatter", cards=1, spec={"nodeSelector": {RACK: rack}}))
    await cluster.running("squatter")
    await cluster.redis.flushall()
    await cluster.create(gangs[0][1])
    await cluster.waiting("kai-1", f"It needs 1 more GPU in rack {rack}, where its other members are")
    await cluster.delete("squatter")

    assert await racks_of(cluster, gangs[0]) == {rack}
    assert f"in rack {rack}." in (await cluster.pod("kai-1"))["metadata"]["annotations"][keys.WHY]
    await cluster.assert_sound()
