"""The table, by project. docs/reference/compatibility.md is written from it: see tests/test_docs.py."""

from schemas import keys
from schemas.compatibility.entry import Entry, Form, On, honoured, refused, reported
from schemas.fact import Json, annotations_of, labels_of
from schemas.gangs.duration import positive_seconds, signed_seconds
from schemas.gangs.precedence import KAI_PREEMPTIBILITY, is_kais
from schemas.text import go_bool, go_int

POD, WORKLOAD, GROUP, NODE = (On.POD,), (On.WORKLOAD,), (On.POD_GROUP,), (On.NODE,)
QUEUE, QUOTA, KIND = (On.QUEUE,), (On.QUOTA,), (On.OWN_KIND,)
ANY = POD + WORKLOAD + GROUP

_DURATION = Form(
    lambda text: bool(positive_seconds(text)) or text in ("0", "0s"), "a duration, such as 90s or 1h30m"
)
_BOOLEAN = Form(lambda text: go_bool(text) is not None, "true or false. It counts as false")
_COUNT = Form(lambda text: go_int(text) is not None and 0 <= int(text) < 2**31, "a whole number from 0")
_INTEGER = Form(lambda text: go_int(text) is not None, "a whole number")
_SIGNED_DURATION = Form(lambda text: signed_seconds(text) is not None, "a duration, such as 90s or -1s")
_PREEMPTIBILITY = Form(KAI_PREEMPTIBILITY.__contains__, "preemptible or non-preemptible")


def _is_kai_pod(raw: Json) -> bool:
    return is_kais(raw["spec"].get("schedulerName", ""), labels_of(raw), annotations_of(raw))


def _is_owned_pod(raw: Json) -> bool:
    return "containers" in (raw.get("spec") or ()) and bool(raw["metadata"].get("ownerReferences"))


_NAMES_QUEUE = "Its queue. Where this project's Queue CRD is absent, any but the default is reported."
_TIMERS = "spec.preemptMinRuntime spec.reclaimMinRuntime"
_MIN_RESOURCES = reported(
    "spec.minResources",
    GROUP,
    "Allot admits a group whether or not these are free. Only its pods' requests count.",
    when=lambda _, raw: raw.get("apiVersion", "").startswith("scheduling.x-k8s.io/"),
    only="of this dialect",
)
_TASK_ORDER = "Which of a gang's members start first. Victims among them go by priority and age."
_STALENESS = "How long the gang may stay partly bound. Negative: for ever."
_ALLOCATION_GATE = "scheduling.volcano.sh/queue-allocation-gate"

_ALLOT = (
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
        f"spec.closed {_TIMERS}",
        QUEUE,
        "The team's share.",
    ),
    honoured(keys.PRIORITY_CLASS, ANY, "The priority of all its pods."),
    honoured(keys.PREEMPTIBLE, ANY, "Whether its pods can be victims.", _BOOLEAN),
    honoured(keys.MIN_RUNTIME, ANY, "How long after its start a pod is no victim.", _DURATION),
    honoured(keys.PREEMPTION_DELAY, ANY, "How long its pods wait before they evict.", _DURATION),
    honoured(
        keys.BACKFILL,
        POD,
        "With `evictable` it may run in held room, and is evicted when that is needed.",
        Form(keys.EVICTABLE.__eq__, keys.EVICTABLE),
    ),
    honoured(keys.MOVABLE, POD, "Whether consolidation may move it, whatever its controller.", _BOOLEAN),
    honoured(
        f"{keys.TOPOLOGY_REQUIRED} {keys.TOPOLOGY_PREFERRED}", ANY, "Node labels whose values its pods share."
    ),
)

_HAMI = (
    honoured(
        "nvidia.com/gpu nvidia.com/gpumem nvidia.com/gpumem-percentage nvidia.com/gpucores",
        POD,
        "The request. So are the other vendors' resources.",
    ),
    honoured("nvidia.com/priority", POD, "The webhook passes it to the container."),
    honoured(
        "nvidia.com/use-gputype nvidia.com/nouse-gputype nvidia.com/use-gpuuuid nvidia.com/nouse-gpuuuid "
        "nvidia.com/numa-bind nvidia.com/vgpu-mode",
        POD,
        "Which cards it may get. So are the other vendors' annotations.",
    ),
    honoured(
        f"{keys.NODE_POLICY} {keys.CARD_POLICY} {keys.SCORING_WEIGHTS} {keys.NUMA_FIRST}",
        POD,
        "Which node and card it prefers.",
    ),
    honoured("hami.io/webhook", POD, "With `ignore`, here or on the namespace, the webhook leaves it alone."),
    honoured(
        keys.CARD_CORDON,
        NODE,
        "These cards, by id or index, take no new pods. An entry that names no card is reported.",
    ),
    reported(
        "cambricon.com/use-mlutype cambricon.com/nouse-mlutype birentech.com/use-biren "
        "birentech.com/nouse-biren vastaitech.com/use-va vastaitech.com/nouse-va",
        POD,
        "HAMi defines it, and does not read it either. Use a nodeSelector, or the cards' ids.",
    ),
    reported(
        "hami.io/numa-alignment",
        POD,
        "Allot does not choose a card again for the plugin. Use nvidia.com/numa-bind.",
    ),
    reported(
        "hami.io/overwrite-env",
        POD,
        "Allot's webhook hides cards from all containers that ask for none, or from none. Set overwrite_env.",
    ),
    honoured(keys.NODE_LOCK, NODE, "A node takes one pod with devices at a time."),
    honoured(
        "limits.nvidia.com/gpumem limits.nvidia.com/gpucores",
        QUOTA,
        "The namespace's limit. So are the other vendors'.",
    ),
    reported(
        "limits.nvidia.com/gpu limits.nvidia.com/gpumem-percentage "
        "limits.nvidia.com/gpumem-MODEL limits.nvidia.com/gpu-memory",
        QUOTA,
        "Nothing enforces them. Limit memory or cores, or write `requests.` for a count.",
    ),
)

_VOLCANO = (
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
    honoured(keys.VOLCANO_TASK_PRIORITY, POD, _TASK_ORDER, _INTEGER),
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
    honoured(keys.PREEMPTABLE, ANY, "Whether its pods can be victims.", _BOOLEAN),
    honoured(keys.COOLDOWN, ANY, "How long after its start a pod is no victim.", _DURATION),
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
    honoured("spec.queue", GROUP, _NAMES_QUEUE),
    honoured("scheduling.volcano.sh/queue-name", POD + WORKLOAD, _NAMES_QUEUE),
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

_KAI = (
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
    honoured(keys.KAI_TASK_PRIORITY, POD, _TASK_ORDER, _INTEGER),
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
    honoured(keys.KAI_PREEMPTION_DELAY, ANY, "How long its pods wait before they evict.", _DURATION),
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
    honoured("spec.queue", GROUP, _NAMES_QUEUE),
    honoured(f"{keys.KAI_QUEUE} {keys.RUNAI_QUEUE}", POD + WORKLOAD, _NAMES_QUEUE),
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
    honoured(f"spec.resources spec.parentQueue spec.priority {_TIMERS}", QUEUE, "The queue's share."),
    honoured("spec.displayName", QUEUE, "Its name in KAI's metrics."),
    reported(
        keys.KAI_NODE_POOL,
        QUEUE,
        "Allot divides the nodes of all pools together. Give the queue a limit that its pool can hold.",
    ),
)

_COSCHEDULING = (
    honoured(keys.COSCHEDULING_GROUP, POD, "Its PodGroup."),
    honoured("spec.minMember", GROUP, "The gang's minimum."),
    _MIN_RESOURCES,
    reported(
        "spec.scheduleTimeoutSeconds",
        GROUP,
        "Allot reserves a gang's minimum at once, so no member waits for another.",
    ),
)

_KUBERNETES = (
    honoured("spec.schedulerName spec.nodeName spec.schedulingGates", POD, "Whether Allot places it."),
    honoured(
        "spec.activeDeadlineSeconds spec.terminationGracePeriodSeconds",
        POD,
        "When it is gone, for backfill. The deadline of its Job counts too.",
    ),
    honoured(
        "spec.containers.resources spec.initContainers.resources spec.resources spec.overhead "
        "spec.containers.ports.hostPort",
        POD,
        "What it takes of a node.",
    ),
    honoured(
        "status.resources status.allocatedResources status.containerStatuses status.initContainerStatuses",
        POD,
        "What it takes while it is resized. Nobody is evicted to make room for a resize.",
    ),
    honoured(
        "spec.hostNetwork spec.hostUsers spec.containers.restartPolicyRules "
        "spec.containers.volumeMounts.bindMountOptions",
        POD,
        "Which features its node must declare.",
    ),
    honoured(
        "status.phase status.conditions status.startTime kubernetes.io/config.mirror",
        POD,
        "Whether it takes room, and whether it can be a victim.",
    ),
    honoured(
        "status.nominatedNodeName",
        POD,
        "Allot sets it while the pod waits for victims or volumes, and clears any other nomination.",
    ),
    honoured(
        "spec.nodeSelector spec.affinity spec.tolerations spec.topologySpreadConstraints spec.volumes "
        "spec.runtimeClassName",
        POD,
        "Where it may run, and would like to.",
    ),
    honoured(
        "spec.priority spec.priorityClassName spec.preemptionPolicy", POD, "Its rank, and whom it evicts."
    ),
    honoured(
        "spec.unschedulable spec.taints status.allocatable status.declaredFeatures",
        NODE,
        "Which pods it takes.",
    ),
    honoured("spec.podPreemptionPolicy", NODE, "Allot evicts for a resize on no node."),
    honoured(
        "topology.kubernetes.io/zone topology.kubernetes.io/region "
        "failure-domain.beta.kubernetes.io/zone failure-domain.beta.kubernetes.io/region",
        NODE,
        "Which volumes with these labels it can mount.",
    ),
    honoured("PodDisruptionBudget", KIND, "As the Eviction API reads it."),
    honoured("RuntimeClass LimitRange", KIND, "Through what the API server adds to the pod."),
    honoured(
        "PriorityClass PersistentVolumeClaim PersistentVolume StorageClass CSIDriver "
        "CSINode CSIStorageCapacity VolumeAttachment",
        KIND,
        "As kube-scheduler reads them. docs/reference/kubernetes.md has each feature.",
    ),
    honoured("spec.schedulingGroup", POD, "Its PodGroup of `scheduling.k8s.io`."),
    honoured("spec.schedulingPolicy", GROUP, "The gang's minimum. Under `basic` it is one."),
    honoured(
        "spec.priorityClassName spec.priority spec.preemptionPolicy",
        GROUP,
        "The priority of all its pods, and whether they evict. Allot reads both from the class.",
    ),
    honoured(
        "spec.disruptionMode",
        GROUP,
        "With `all`, no member is evicted alone. Otherwise only those above the minimum are.",
    ),
    honoured("Workload", KIND, "Through the PodGroups that controllers make from its templates."),
    honoured("spec.schedulingConstraints.topology", GROUP, "The node label whose value its pods share."),
    refused(
        "spec.parentCompositePodGroupName",
        GROUP,
        "Allot does not read CompositePodGroups. Put the pods in one PodGroup.",
    ),
    refused(
        "spec.resourceClaims",
        POD + GROUP,
        "Remove it, or use another schedulerName.",
        noun="DRA resourceClaims",
    ),
    refused(
        "spec.workloadRef",
        POD,
        f"Only Kubernetes 1.35 has it. Replace it with {keys.GANG} and {keys.GANG_MINIMUM}.",
    ),
    reported(
        "spec.evictionResponders",
        POD,
        f"Allot evicts through the Eviction API, which asks no responder. Set {keys.PREEMPTIBLE} to false.",
    ),
    reported(
        "CompositePodGroup ResourceClaim ResourceSlice DeviceClass",
        KIND,
        "Allot does not read them. A pod that refers to one is refused.",
    ),
)

TABLE: dict[str, tuple[Entry, ...]] = {
    "Allot": _ALLOT,
    "HAMi": _HAMI,
    "Volcano": _VOLCANO,
    "KAI": _KAI,
    "coscheduling": _COSCHEDULING,
    "Kubernetes": _KUBERNETES,
}
