"""1,000 fractions of a card arrive at 200 nodes of 8 cards, which run HAMi's plugin."""

from collections.abc import Sequence

from allot.bench.arrivals import Burst, compare
from allot.bench.figure import Figure, scaled
from allot.bench.work import gpu_nodes, gpu_pod

_SIZES_MIB = (2048, 4096, 8192)


async def run(scale: float, peer: Sequence[str] = ()) -> list[Figure]:
    return await compare(burst(scale), peer)


def burst(scale: float) -> Burst:
    return Burst(
        nodes=gpu_nodes(scaled(200, scale)),
        arrivals=[gpu_pod(f"p{i}", _SIZES_MIB[i % len(_SIZES_MIB)], 0) for i in range(scaled(1000, scale))],
        times_the_rate=1.5,
        share_of_the_cpu=0.5,
    )
