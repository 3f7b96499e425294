"""Queue objects on the real API server: Allot's CRD, what is written on queues, and how they are shown."""

import json

import pytest

from runtime.kube import ApiError
from tests.support.builders import a_node
from tests.support.cluster import collection_of
from tests.support.queues import an_own_queue, pods_in

MISTAKES = {
    "spec.resources.gpu.quota": {"resources": {"gpu": {"quota": "two"}}},
    "spec.resources.gpu.limit": {"resources": {"gpu": {"limit": -1}}},
    "spec.models.H100.guarantee": {"models": {"H100": {"guarantee": -0.5}}},
    "A card model goes under models": {"resources": {"H100": {"quota": 1}}},
    "spec.reclaimMinRuntime": {"reclaimMinRuntime": "1 day"},
    "spec.namespaces": {"namespaces": ["Team A"]},
    "spec.weight": {"weight": -1},
}


async def test_the_crd_names_mistakes_and_the_command_shows_the_tree_from_either_source(cluster):
    for complaint, spec in MISTAKES.items():
        mistaken = an_own_queue("mistaken") | {"spec": spec}
        with pytest.raises(ApiError, match=complaint):
            await cluster.kube.post(collection_of(mistaken), mistaken)

    terms = {"gpu": {"quota": 0.5, "limit": 2}, "memory": {"limit": "1.5Gi"}}
    await cluster.given(an_own_queue("p"), an_own_queue("a", parent="p", resources=terms, weight=0.5))
    await cluster.create(a_node(cards=4), *pods_in("a", 3))
    await cluster.settled()

    _, drawn, _ = await cluster.allot("queues")
    assert ["a", "GPUs", "0.5", "-", "2", "2", "2", "1.5", "1"] in map(str.split, drawn.splitlines())
    _, from_ledger, _ = await cluster.allot("queues", "--json")
    _, from_kubernetes, _ = await cluster.allot("queues", "--json", "--source", "kubernetes")
    assert json.loads(from_ledger) == json.loads(from_kubernetes)
