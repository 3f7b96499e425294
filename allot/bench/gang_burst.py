"""50 gangs of 16 whole cards arrive at 200 nodes of 8 cards, which run NVIDIA's own plugin."""

from collections.abc import Iterator, Sequence

from allot.bench.arrivals import Burst, compare, on_stock_plugin
from allot.bench.figure import Figure, scaled
from allot.sandbox.manifests import node_manifest, pod_manifest
from schemas import keys
from schemas.fact import Json
from schemas.gangs.podgroups import VolcanoGroup

_MEMBERS = 16


async def run(scale: float, peer: Sequence[str] = ()) -> list[Figure]:
    return await compare(burst(scale), peer)


def burst(scale: float) -> Burst:
    gangs = scaled(50, scale)
    return Burst(
        nodes=[
            on_stock_plugin(node_manifest(f"n{i}", [], {"nvidia.com/gpu": "8"})) for i in range(4 * gangs)
        ],
        arrivals=[manifest for i in range(gangs) for manifest in _gang(f"g{i}")],
        times_the_rate=2,
        share_of_the_cpu=0.4,
    )


def _gang(name: str) -> Iterator[Json]:
    yield {
        "apiVersion": VolcanoGroup.api,
        "kind": "PodGroup",
        "metadata": {"name": name},
        "spec": {"minMember": _MEMBERS},
    }
    for i in range(_MEMBERS):
        pod = pod_manifest(f"{name}-{i}", {"nvidia.com/gpu": 1, "cpu": "1", "memory": "4Gi"})
        pod["metadata"]["annotations"] = {keys.VOLCANO_GROUP: name}
        yield pod
