"""Volcano's labels, annotations, fields and kinds."""

from schemas import keys
from schemas.compatibility.common import (
    ANY,
    BOOLEAN,
    DURATION,
    GROUP,
    INTEGER,
    KIND,
    NAMES_QUEUE,
    NODE,
    POD,
    QUEUE,
    TASK_ORDER,
    WORKLOAD,
)
from schemas.compatibility.entry import Form, honoured, refused, reported
from schemas.fact import annotations_of
from schemas.text import go_int

_COUNT = Form(lambda text: go_int(text) is not None and 0 <= int(text) < 2**31, "a whole number from 0")
_ALLOCATION_GATE = "scheduling.volcano.sh/queue-allocation-gate"

VOLCANO = (
    honoured(f"{keys.VOLCANO_GROUP} {keys.VOLCANO_ROLE}", POD, "Its PodGroup, and its role there."),
    honoured(
        "spec.minMember spec.minTaskMember spec.subGroupPolicy",
        GROUP,
        "The gang's minimum. A Job without `minAvailable` needs all its tasks' minimums.",
    ),
    honoured(
        "Job CronJob",
        KIND,
        "Through the PodGroups and pods that Volcano's controller manager makes. Keep it running.",
    ),
    honoured(keys.VOLCANO_TASK_PRIORITY, POD, TASK_ORDER, INTEGER),
    honoured(
        keys.VOLCANO_CARD_SPREAD,
        POD,
        "It shares no card with another pod of its group.",
        Form("spread".__eq__, "spread"),
    ),
    honoured(
        "volcano.sh/resource-group",
        POD,
        "Through the nodeSelector, affinity and tolerations that Volcano's webhook adds. Keep it running.",
    ),
    honoured(keys.VOLCANO_MINIMUM, WORKLOAD, "The gang's minimum, from the first pod.", _COUNT),
    honoured("spec.priorityClassName", GROUP, "The priority of all its pods."),
    honoured(keys.PREEMPTABLE, ANY, "Whether its pods can be victims.", BOOLEAN),
    honoured(keys.COOLDOWN, ANY, "How long after its start a pod is no victim.", DURATION),
    honoured(" ".join(keys.SLA_KEYS), ANY, "When it begins to hold room."),
    honoured(
        "volcano.sh/vgpu-number volcano.sh/vgpu-memory volcano.sh/vgpu-memory-percentage "
        "volcano.sh/vgpu-cores volcano.sh/gpu-number volcano.sh/gpu-memory volcano.sh/vgpu-mode "
        "volcano.sh/vgpu-use-gpuuuid volcano.sh/vgpu-nouse-gpuuuid",
        POD,
        "The request, through the webhook or on Volcano's own plugin.",
    ),
    honoured(
        "spec.networkTopology spec.subGroupPolicy.networkTopology",
        GROUP,
        "The tier within which its pods, or each sub-group's, run.",
    ),
    honoured(
        f"{keys.VOLCANO_TOPOLOGY_MODE} {keys.VOLCANO_TIER}",
        POD + WORKLOAD,
        "The tier within which its pods run.",
    ),
    honoured("HyperNode", KIND, "The network's tree."),
    refused(
        "volcano.sh/numa-topology-policy",
        POD,
        "Allot does not align CPUs. Remove it: nvidia.com/numa-bind keeps cards on one NUMA node.",
        when=lambda policy, _: policy in ("restricted", "single-numa-node"),
        only="`restricted` or `single-numa-node`",
    ),
    reported(
        "volcano.sh/numa-topology-policy",
        POD,
        "Allot does not align CPUs. The kubelet's topology manager still does.",
        when=lambda policy, _: policy == "best-effort",
        only="`best-effort`",
    ),
    honoured("spec.queue", GROUP, NAMES_QUEUE),
    honoured("scheduling.volcano.sh/queue-name", POD + WORKLOAD, NAMES_QUEUE),
    honoured(
        "spec.minResources", GROUP, "What its queue's limit must leave for it to start, and then keeps."
    ),
    refused(
        "spec.schedulingGates.name",
        POD,
        f"Only Volcano lifts it. Remove the annotation {_ALLOCATION_GATE}, and create the pod again.",
        when=lambda name, _: name == _ALLOCATION_GATE,
        only=f"`{_ALLOCATION_GATE}`",
        noun="Volcano's scheduling gate",
    ),
    reported(
        _ALLOCATION_GATE,
        POD,
        "Allot does not lift the scheduling gate that Volcano's webhook may add for it. Remove it.",
    ),
    refused(
        "spec.containers.resources.limits",
        POD,
        "Allot does not drive MindCluster's virtual NPUs. Use HAMi's Ascend plugin and its resources.",
        when=lambda limits, _: isinstance(limits, dict) and "huawei.com/npu-core" in limits,
        only="`huawei.com/npu-core`",
        noun="huawei.com/npu-core",
    ),
    reported(
        "scheduling.volcano.sh/group-name",
        POD,
        f"It makes no pod a member, in Volcano either. Write {keys.VOLCANO_GROUP}.",
        when=lambda _, raw: keys.VOLCANO_GROUP not in annotations_of(raw),
        only=f"without `{keys.VOLCANO_GROUP}`",
    ),
    reported(
        "scheduling.volcano.sh/group-min-resources",
        WORKLOAD,
        "Volcano defines it, and does not read it either. Only the pods' requests count.",
    ),
    reported(
        "volcano.sh/task-topology-affinity volcano.sh/task-topology-anti-affinity "
        "volcano.sh/task-topology-task-order",
        GROUP,
        "Allot does not place roles by each other. Use pod affinity and anti-affinity.",
    ),
    reported(
        "volcano.sh/jdb-min-available volcano.sh/jdb-max-unavailable",
        ANY,
        "Allot keeps only a gang's minimum. Use a PodDisruptionBudget.",
    ),
    reported(
        "volcano.sh/revocable-zone",
        ANY + NODE,
        "Allot uses a node at all hours. Use a taint and tolerations.",
    ),
    reported(
        "volcano.sh/resource-strategy-scoring-type volcano.sh/resource-strategy-weight",
        POD,
        f"Allot scores nodes by its node policy. Use {keys.NODE_POLICY}.",
    ),
    reported(
        "volcano.sh/gpu-index volcano.sh/gpu-unhealthy-ids",
        POD + NODE,
        "Allot does not drive Volcano's older plugin for shared GPUs. Move the node to HAMi's.",
    ),
    reported(
        "Numatopology NodeShard ColocationConfiguration",
        KIND,
        "Allot does not read them. Its node_selector says which nodes it uses.",
    ),
    reported(
        "volcano.sh/qos-level volcano.sh/oversubscription volcano.sh/oversubscription-cpu "
        "volcano.sh/oversubscription-memory volcano.sh/offline-job-evicting",
        POD + NODE,
        "Allot gives out only what a node lists as allocatable, and to any pod. Use a taint.",
    ),
    reported(
        "volcano.sh/nodegroup-name",
        NODE,
        "Allot keeps no queue on a group of nodes. Use node affinity.",
    ),
    honoured(
        "spec.weight spec.capability spec.guarantee spec.priority spec.reclaimable",
        QUEUE,
        "The queue's share.",
    ),
    honoured("spec.deserved spec.parent", QUEUE, "Its quota and its place in the tree, as under `capacity`."),
    honoured("status.state volcano.sh/closed-by-parent", QUEUE, "A closed queue takes no pods."),
    reported(
        "spec.affinity.nodeGroupAffinity spec.affinity.nodeGroupAntiAffinity",
        QUEUE,
        "Its pods may go to any node. Give them node affinity to volcano.sh/nodegroup-name.",
        when=lambda groups, _: isinstance(groups, dict) and any(groups.values()),
        only="with a group",
    ),
    reported(
        "spec.dequeueStrategy",
        QUEUE,
        "A job that does not fit blocks no later one. Give it an SLA, so that it holds room.",
        when=lambda strategy, _: strategy != "traverse",
        only="`fifo`",
    ),
    reported(
        "spec.type spec.extendClusters",
        QUEUE,
        "Allot schedules one cluster. Remove it.",
        when=lambda value, _: value != "kube",
        only="other than the type `kube`",
    ),
    reported(
        "volcano.sh/hierarchy volcano.sh/hierarchy-weights",
        QUEUE,
        "Allot does not read the tree of the drf plugin. Use spec.parent and spec.deserved.",
    ),
    reported(
        "volcano.sh/nodegroup-resource-limits",
        QUEUE,
        "Its limits hold for all nodes together. Use spec.capability, or quotas by card model.",
    ),
    reported("volcano.sh/card.name", POD, "It may get a card of any model. Use nvidia.com/use-gputype."),
    reported(
        "volcano.sh/card.quota",
        QUEUE,
        "Only Allot's own Queue has quotas by card model. Use its spec.models.",
    ),
)
