"""5,000 waiting pods of 20 shapes, with a plain extended resource, on 5,000 nodes."""

from dataclasses import asdict

from allot.bench.arena import ALLOT, KUBE_SCHEDULER, time_scheduler
from allot.bench.figure import Figure, scaled
from allot.bench.work import plain_nodes, plain_pods


async def run(scale: float) -> list[Figure]:
    given = plain_nodes(scaled(5000, scale)) + plain_pods(scaled(5000, scale))
    ours, theirs = (
        asdict(await time_scheduler(ALLOT, given)),
        asdict(await time_scheduler(KUBE_SCHEDULER, given)),
    )

    def figure(measure: str, field: str, **target: float) -> Figure:
        return Figure(
            measure=measure, value=ours[field], peer=KUBE_SCHEDULER, peer_value=theirs[field], **target
        )

    return [
        figure("pods a second", "pods_a_second", at_least=4),
        figure("seconds from start-up to the last Binding", "seconds"),
        figure("seconds from the first Binding to the last Event", "event_seconds"),
        figure("ms of CPU a pod, with start-up, NATS and Redis", "cpu_ms_a_pod", at_most=0.4),
    ]
