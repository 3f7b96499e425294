"""2,000 waiting pods with required anti-affinity, then with a hard zone spread, on 5,000 nodes."""

from allot.bench.arena import ALLOT, KUBE_SCHEDULER, time_scheduler
from allot.bench.figure import Figure, scaled
from allot.bench.work import plain_nodes, plain_pods
from schemas.fact import Json

_ZONE, _ZONES = "topology.kubernetes.io/zone", 5
_LABELS = {"app": "server"}
_OWN_KIND = {"labelSelector": {"matchLabels": _LABELS}}
_ONE_A_NODE = {
    "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname", **_OWN_KIND}]
}
_EVEN_ZONES = {"topologyKey": _ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **_OWN_KIND}
_RULES: dict[str, Json] = {
    "anti-affinity": {"affinity": {"podAntiAffinity": _ONE_A_NODE}},
    "spread": {"topologySpreadConstraints": [_EVEN_ZONES]},
}


async def run(scale: float) -> list[Figure]:
    figures = []
    for name, rule in _RULES.items():
        given = _cluster(scaled(5000, scale), scaled(2000, scale), rule)
        ours, theirs = await time_scheduler(ALLOT, given), await time_scheduler(KUBE_SCHEDULER, given)
        figures += [
            Figure(
                measure=f"{name}: pods a second",
                value=ours.pods_a_second,
                peer=KUBE_SCHEDULER,
                peer_value=theirs.pods_a_second,
                at_least=1,
            ),
            Figure(
                measure=f"{name}: ms of CPU a pod, with start-up, NATS and Redis",
                value=ours.cpu_ms_a_pod,
                peer=KUBE_SCHEDULER,
                peer_value=theirs.cpu_ms_a_pod,
            ),
        ]
    return figures


def _cluster(nodes: int, pods: int, rule: Json) -> list[Json]:
    """The pods have 20 shapes, and all count for each other's rule."""
    zoned, ruled = plain_nodes(nodes), plain_pods(pods)
    for number, node in enumerate(zoned):
        node["metadata"]["labels"][_ZONE] = f"zone-{number % _ZONES}"
    for pod in ruled:
        pod["metadata"]["labels"] = _LABELS
        pod["spec"] |= rule
    return zoned + ruled
