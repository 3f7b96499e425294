"""The default policy on a fresh cluster: 32 pods behind slow plugins, and 1,000 behind instant ones."""

from dataclasses import replace
from math import ceil

from allot.bench import fraction_burst
from allot.bench.arrivals import CARDS, NODES, STARTED, Burst, measure
from allot.bench.figure import Figure, scaled
from allot.bench.work import gpu_nodes
from allot.sandbox.plugin import PLUGIN_SECONDS
from allot.sandbox.role_processes import OWN_COMMAND
from schemas import keys
from schemas.fact import Json, annotations_of

_CARD_MIB, _CARDS_ON_A_NODE = 16384, 8


async def run(scale: float) -> list[Figure]:
    burst = fraction_burst.burst(scale)
    nodes = [_annotated(node, PLUGIN_SECONDS, "2") for node in gpu_nodes(scaled(4, scale))]
    slow = replace(burst, nodes=nodes, arrivals=burst.arrivals[: scaled(32, scale)])
    spread = replace(slow, arrivals=[_annotated(pod, keys.NODE_POLICY, "spread") for pod in slow.arrivals])
    by_default, by_spread, instant = [await measure(each, OWN_COMMAND) for each in (slow, spread, burst)]
    cards = _cards_needed(burst)
    return [
        Figure(
            measure=f"{STARTED}, with a plugin of 2 s",
            value=by_default[STARTED],
            peer="spread",
            peer_value=by_spread[STARTED],
            at_most=1.4,
        ),
        Figure(
            measure=f"{CARDS}, with an instant plugin",
            value=instant[CARDS],
            peer="needed",
            peer_value=cards,
            at_most=1.03,
        ),
        Figure(
            measure=f"{NODES}, where {ceil(cards / _CARDS_ON_A_NODE)} suffice",
            value=instant[NODES],
            at_most=scaled(50, scale),
        ),
    ]


def _annotated(manifest: Json, key: str, value: str) -> Json:
    annotations = annotations_of(manifest) | {key: value}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def _cards_needed(burst: Burst) -> int:
    limits = (pod["spec"]["containers"][0]["resources"]["limits"] for pod in burst.arrivals)
    return ceil(sum(int(each["nvidia.com/gpumem"]) for each in limits) / _CARD_MIB)
