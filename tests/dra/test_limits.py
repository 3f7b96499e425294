"""One pod's claims, and nodes that come and go, take a bounded amount of work and memory."""

import gc

import pytest

from allot.sandbox.dra.drivers import NVIDIA
from allot.sandbox.dra.manifests import claim_manifest, request, with_claims
from scheduler.core.view.pools import Pool
from tests.support.dra import CLASSES, a_claiming_pod, a_cpu_pod, a_dra_node, a_share, free_claims
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")


def a_world_with(*claims, kind="nvidia"):
    pod = with_claims(a_cpu_pod("p"), *(each["metadata"]["name"] for each in claims))
    return World(*CLASSES, *a_dra_node("n", 1, kind), *claims, pod)


def claims_of_shares(claims):
    shares = [a_share("1Mi", 0, name=f"r{n}") for n in range(32)]
    return [claim_manifest(f"c{n}", *shares) for n in range(claims)]


def test_a_pod_with_too_many_requests_is_told_so():
    assert a_world_with(*claims_of_shares(4), kind="hami").bound() == ["p"]
    assert "1024 requests and alternatives" in a_world_with(*claims_of_shares(32), kind="hami").message("p")


def test_a_pod_with_too_many_selectors_is_told_so():
    requests = (
        request(NVIDIA, *(f"device.driver != '{r}-{n}'" for n in range(32)), name=f"r{r}") for r in range(32)
    )

    assert "1024 different selectors" in a_world_with(claim_manifest("c", *requests)).message("p")


def test_a_pod_with_too_many_devices_is_told_so():
    claims = [claim_manifest(f"c{n}", a_share("1Mi", 0, count=32)) for n in range(9)]

    assert "288 devices" in a_world_with(*claims, kind="hami").message("p")


def test_the_pools_of_nodes_that_left_are_forgotten():
    world = World(*CLASSES)
    for n in range(40):
        node, slice_ = a_dra_node(f"passing{n}")
        assert world.add(node, slice_, *a_claiming_pod(f"p{n}")).bound() == [f"p{n}"]
        free_claims(world.remove(f"p{n}")).remove(slice_["metadata"]["name"], "resourceslice")
        world.remove(f"passing{n}", "node")

    gc.collect()
    assert len([each for each in gc.get_objects() if isinstance(each, Pool) and "passing" in each.name]) < 20
