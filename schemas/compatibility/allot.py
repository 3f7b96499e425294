"""Allot's own labels, annotations and kinds."""

from schemas import keys
from schemas.compatibility.common import (
    ANY,
    BOOLEAN,
    DURATION,
    POD,
    QUEUE,
    TIMERS,
)
from schemas.compatibility.entry import Form, honoured

ALLOT = (
    honoured(f"{keys.GANG} {keys.GANG_MINIMUM}", POD, "A gang without a PodGroup."),
    honoured(
        keys.FOLLOW_WORKLOAD,
        POD,
        "With `true`, its owner's minimum and priority count.",
        Form(("true", "false").__contains__, "true or false"),
    ),
    honoured(keys.QUEUE, ANY, "The Queue of `allot.io` that its pods are in."),
    honoured(
        "spec.resources spec.models spec.weight spec.priority spec.parent spec.namespaces spec.reclaimable "
        f"spec.closed {TIMERS}",
        QUEUE,
        "The team's share.",
    ),
    honoured(keys.PRIORITY_CLASS, ANY, "The priority of all its pods."),
    honoured(keys.PREEMPTIBLE, ANY, "Whether its pods can be victims.", BOOLEAN),
    honoured(keys.MIN_RUNTIME, ANY, "How long after its start a pod is no victim.", DURATION),
    honoured(keys.PREEMPTION_DELAY, ANY, "How long its pods wait before they evict.", DURATION),
    honoured(
        keys.BACKFILL,
        POD,
        "With `evictable` it may run in held room, and is evicted when that is needed.",
        Form(keys.EVICTABLE.__eq__, keys.EVICTABLE),
    ),
    honoured(keys.MOVABLE, POD, "Whether consolidation may move it, whatever its controller.", BOOLEAN),
    honoured(
        f"{keys.TOPOLOGY_REQUIRED} {keys.TOPOLOGY_PREFERRED}", ANY, "Node labels whose values its pods share."
    ),
)
