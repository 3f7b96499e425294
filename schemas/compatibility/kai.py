"""KAI's labels, annotations, fields and kinds."""

from schemas import keys
from schemas.compatibility.common import (
    ANY,
    DURATION,
    GROUP,
    INTEGER,
    KIND,
    NAMES_QUEUE,
    NODE,
    POD,
    QUEUE,
    TASK_ORDER,
    TIMERS,
    WORKLOAD,
)
from schemas.compatibility.entry import Form, honoured, refused, reported
from schemas.fact import Json, annotations_of, labels_of
from schemas.gangs.duration import signed_seconds
from schemas.gangs.precedence import KAI_PREEMPTIBILITY, is_kais

_SIGNED_DURATION = Form(lambda text: signed_seconds(text) is not None, "a duration, such as 90s or -1s")
_PREEMPTIBILITY = Form(KAI_PREEMPTIBILITY.__contains__, "preemptible or non-preemptible")
_STALENESS = "How long the gang may stay partly bound. Negative: for ever."


def _is_kai_pod(raw: Json) -> bool:
    return is_kais(raw["spec"].get("schedulerName", ""), labels_of(raw), annotations_of(raw))


def _is_owned_pod(raw: Json) -> bool:
    return "containers" in (raw.get("spec") or ()) and bool(raw["metadata"].get("ownerReferences"))


KAI = (
    honoured(f"{keys.KAI_GROUP} kai.scheduler/subgroup-name", POD, "Its PodGroup, and its sub-group there."),
    honoured("spec.minMember spec.minSubGroup spec.subGroups", GROUP, "The gang's minimum."),
    honoured(
        keys.KAI_MINIMUM,
        WORKLOAD,
        "A Job's minimum, from the first pod. On a JobSet, how many of its replicated jobs are needed.",
    ),
    honoured(
        keys.KAI_SEGMENT_SIZE,
        POD + WORKLOAD,
        "In a PyTorchJob's worker template, it rounds the minimum up to whole segments.",
    ),
    honoured(
        keys.KAI_SKIP_GROUPER,
        POD + WORKLOAD,
        f"With `true`, KAI's pods wait until `{keys.KAI_GROUP}` names their PodGroup.",
    ),
    honoured(keys.KAI_TASK_PRIORITY, POD, TASK_ORDER, INTEGER),
    honoured("spec.stalenessGracePeriod", GROUP, _STALENESS),
    honoured(keys.KAI_STALENESS, ANY, _STALENESS, _SIGNED_DURATION),
    honoured(
        keys.KAI_NODE_POOL,
        ANY + NODE,
        "KAI's pods run on nodes with the same value, or with none if they have none. `allot` suits all.",
    ),
    honoured(keys.LWS_SIZE, POD, "The minimum of a LeaderWorkerSet's replica."),
    honoured("spec.priorityClassName", GROUP, "The priority of all its pods."),
    honoured(
        f"{keys.KAI_PRIORITY_CLASS} ray.io/priority-class-name", POD + WORKLOAD, "The priority of KAI's pods."
    ),
    honoured("spec.preemptibility", GROUP, "Whether its pods can be victims."),
    honoured(keys.PREEMPTIBILITY, ANY, "Whether its pods can be victims. Any no wins.", _PREEMPTIBILITY),
    honoured("spec.preemptionDelay", GROUP, "How long its pods wait before they evict."),
    honoured(keys.KAI_PREEMPTION_DELAY, ANY, "How long its pods wait before they evict.", DURATION),
    honoured(
        f"{keys.KAI_FRACTION} {keys.KAI_MEMORY} gpu-fraction-num-devices gpu-fraction-container-name",
        POD,
        "The request, through the webhook.",
    ),
    honoured(
        f"{keys.KAI_CARD_GROUP} {keys.KAI_RESERVED_CARD}", POD, "A card that KAI shares counts as taken."
    ),
    honoured("nvidia.com/mig-PROFILE", POD, "A resource that the node lists, like any other."),
    honoured("nvidia.com/gpu.memory", NODE, "The size of its cards, on NVIDIA's own plugin."),
    honoured(
        "spec.topologyConstraint spec.subGroups.topologyConstraint",
        GROUP,
        "The level within which its pods, or a sub-group's, run.",
    ),
    honoured(
        f"{keys.KAI_TOPOLOGY} {keys.KAI_REQUIRED} {keys.KAI_PREFERRED}",
        POD + WORKLOAD,
        "The level within which its pods run. Without a Topology, a level is a node label.",
    ),
    honoured(
        f"{keys.KAI_SEGMENT_REQUIRED} {keys.KAI_SEGMENT_PREFERRED}",
        POD + WORKLOAD,
        "The level within which each segment runs.",
    ),
    honoured("Topology", KIND, "The network's tree."),
    reported(
        f"{keys.KAI_REQUIRED} {keys.KAI_PREFERRED}",
        POD,
        f"KAI ignores it there too. Move it to the workload, or use {keys.TOPOLOGY_REQUIRED}.",
        when=lambda _, raw: _is_owned_pod(raw),
        only="in a pod template",
    ),
    refused(
        "grove.io/podgang",
        POD,
        "Allot does not derive Grove's gangs. Keep KAI's pod-grouper running, which marks the pod.",
        when=lambda _, raw: _is_kai_pod(raw) and keys.KAI_GROUP not in annotations_of(raw),
        only="on KAI's pod, until it names a PodGroup",
    ),
    honoured("spec.queue", GROUP, NAMES_QUEUE),
    honoured(f"{keys.KAI_QUEUE} {keys.RUNAI_QUEUE}", POD + WORKLOAD, NAMES_QUEUE),
    honoured(keys.KAI_PROJECT, POD, "On KAI's pod without a queue label, its queue."),
    reported(
        "mps",
        POD,
        "Allot shares a card as the node's plugin does. Set nvidia.com/vgpu-mode to mps.",
        when=lambda wanted, raw: wanted == "true" and _is_kai_pod(raw),
        only="`true`, on KAI's pod",
    ),
    reported(
        "node-role.kubernetes.io/cpu-worker node-role.kubernetes.io/gpu-worker "
        "node-role.kubernetes.io/mig-enabled",
        NODE,
        "Allot goes by a node's resources, whatever its role. Use a taint, or node_selector.",
    ),
    reported(
        "autoscaling.knative.dev/min-scale",
        POD,
        "Allot places a Knative revision's pods singly. Keep KAI's pod-grouper running.",
        when=lambda _, raw: _is_kai_pod(raw) and keys.KAI_GROUP not in annotations_of(raw),
        only="on KAI's pod, until it names a PodGroup",
    ),
    reported(
        "SchedulingShard Config Karta BindRequest",
        KIND,
        "Allot does not read them. Its settings replace a shard's, and Karta's gangs need the pod-grouper.",
    ),
    reported(
        "spec.markUnschedulable",
        GROUP,
        "Allot tells every waiting pod why, so an autoscaler sees it.",
        when=lambda marks, _: marks is False,
        only="false",
    ),
    reported(
        "spec.schedulingBackoff",
        GROUP,
        "Allot tries a gang again whenever room could help it.",
        when=lambda cycles, _: cycles != -1,
        only="other than -1",
    ),
    honoured(f"spec.resources spec.parentQueue spec.priority {TIMERS}", QUEUE, "The queue's share."),
    honoured("spec.displayName", QUEUE, "Its name in KAI's metrics."),
    reported(
        keys.KAI_NODE_POOL,
        QUEUE,
        "Allot divides the nodes of all pools together. Give the queue a limit that its pool can hold.",
    ),
)
