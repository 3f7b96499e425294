"""2,000 waiting pods of 20 shapes, each with a claim for one card, on 1,000 nodes of 8 DRA devices."""

from allot.bench.arena import ALLOT, KUBE_SCHEDULER, time_scheduler
from allot.bench.figure import Figure, scaled
from allot.bench.work import SHAPES, claiming_pod, dra_nodes


async def run(scale: float) -> list[Figure]:
    given = dra_nodes(scaled(1000, scale))
    for number in range(scaled(2000, scale)):
        given += claiming_pod(f"p{number}", millicores=100 * (1 + number % SHAPES))
    ours, theirs = await time_scheduler(ALLOT, given), await time_scheduler(KUBE_SCHEDULER, given)
    return [
        Figure(
            measure="pods a second",
            value=ours.pods_a_second,
            peer=KUBE_SCHEDULER,
            peer_value=theirs.pods_a_second,
            at_least=2,
        ),
        Figure(
            measure="ms of CPU a pod, with start-up, NATS and Redis",
            value=ours.cpu_ms_a_pod,
            peer=KUBE_SCHEDULER,
            peer_value=theirs.cpu_ms_a_pod,
        ),
    ]
