"""Each benchmark runs at its smallest, and yields figures. What they come to is not tested."""

import math
from contextlib import asynccontextmanager
from importlib import import_module

import nats
import pytest
from redis.asyncio import Redis

from allot.bench import BENCHMARKS, arena
from allot.sandbox.dra.manifests import API, CLAIMS, CLASSES, SLICES
from allot.sandbox.podgroups import install_crds, podgroup_crds
from allot.sandbox.servers import running_servers
from runtime.kube import Kube
from schemas.dra.claims import claim_url
from tests.released.streams import delete_streams

SMALLEST_SCALE = 0.001
LEFT_BEHIND = (
    "/api/v1/namespaces/default/pods",
    "/api/v1/namespaces/default/events",
    "/api/v1/nodes",
    f"/apis/{API}/namespaces/default/resourceclaims",
    CLASSES,
    SLICES,
    "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups",
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases",
)


@pytest.fixture(scope="module")
async def own_servers():
    async with running_servers() as running:
        async with Kube(str(running.kubeconfig)) as kube:
            await install_crds(kube, podgroup_crds())
        yield running


@pytest.fixture(autouse=True)
def one_control_plane(own_servers, monkeypatch):
    """Starting a control plane for every run would take longer than all the benchmarks."""

    @asynccontextmanager
    async def emptied_servers():
        async with Kube(str(own_servers.kubeconfig)) as kube:
            for claim in (await kube.get(CLAIMS))["items"]:  # No controller runs.
                path = claim_url(f"default/{claim['metadata']['name']}")
                await kube.patch(path, {"metadata": {"finalizers": None}})
            for collection in LEFT_BEHIND:
                await kube.request("DELETE", collection, {"gracePeriodSeconds": 0})
        async with Redis.from_url(own_servers.redis_url, protocol=2) as redis:
            await redis.flushall()
        async with await nats.connect(own_servers.nats_url) as client:
            await delete_streams(client)
        yield own_servers

    monkeypatch.setattr(arena, "running_servers", emptied_servers)


@pytest.mark.parametrize("name", BENCHMARKS)
async def test_it_yields_its_figures(name):
    figures = await import_module(f"allot.bench.{name}").run(SMALLEST_SCALE)

    assert any(figure.value > 0 for figure in figures)
    assert len({figure.measure for figure in figures}) == len(figures)
    for figure in figures:
        assert 0 <= figure.value < math.inf, figure
        assert bool(figure.peer) == (figure.peer_value is not None), figure
