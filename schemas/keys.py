"""The annotations and labels that do not belong to one vendor."""

# What a pod may ask for.
NODE_POLICY = "hami.io/node-scheduler-policy"
CARD_POLICY = "hami.io/gpu-scheduler-policy"
SCORING_WEIGHTS = "hami.io/device-scoring-weights"
NUMA_FIRST = "hami.io/topology-aware-scoring"

# On a node: the ids of cards that take no new pods.
CARD_CORDON = "hami.io/device-cordon"

# How KAI's pods ask for part of a card. The webhook rewrites these.
KAI_FRACTION = "gpu-fraction"
KAI_MEMORY = "gpu-memory"

# How KAI keeps a card for such pods: by a reservation pod, which learns the card's UUID once it runs.
KAI_CARD_GROUP = "runai-gpu-group"
KAI_RESERVED_CARD = "run.ai/reserve_for_gpu_index"

# How a pod names its gang. The first two need no PodGroup.
GANG = "allot.io/gang"
GANG_MINIMUM = "allot.io/gang-minimum"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
VOLCANO_ROLE = "volcano.sh/task-spec"
KAI_GROUP = "pod-group-name"
COSCHEDULING_GROUP = "scheduling.x-k8s.io/pod-group"
SLA_KEYS = ("volcano.sh/sla-waiting-time", "sla-waiting-time")

# How a pod or its workload names its queue.
QUEUE = "allot.io/queue"
KAI_QUEUE = "kai.scheduler/queue"
RUNAI_QUEUE = "runai/queue"
KAI_PROJECT = "project"
KAI_NODE_POOL = "kai.scheduler/node-pool"
VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"

# How a workload states its gang's size.
VOLCANO_MINIMUM = "scheduling.volcano.sh/group-min-member"
KAI_MINIMUM = "kai.scheduler/batch-min-member"
KAI_SEGMENT_SIZE = "kai.scheduler/segment-size"
KAI_SKIP_GROUPER = "kai.scheduler/skip-podgrouper"  # Another controller names the pods' PodGroup.
FOLLOW_WORKLOAD = "allot.io/follow-workload"  # On a pod: read its owner, as Volcano and KAI would.
LWS_SIZE = "leaderworkerset.sigs.k8s.io/size"  # On its pods.

# Which of a gang's members go first, where they may run, and how long it may stay partly bound.
VOLCANO_TASK_PRIORITY = "volcano.sh/task-priority"
KAI_TASK_PRIORITY = "kai.scheduler/task-priority"
VOLCANO_CARD_SPREAD = "volcano.sh/vgpu-podgroup-policy"
KAI_NODE_POOL = "kai.scheduler/node-pool"
KAI_STALENESS = "kai.scheduler/staleness-grace-period"

# Whom a pod, a PodGroup or a workload may evict, and when it may be a victim.
PRIORITY_CLASS = "allot.io/priority-class"
PREEMPTIBLE = "allot.io/preemptible"
MIN_RUNTIME = "allot.io/min-runtime"
PREEMPTION_DELAY = "allot.io/preemption-delay"
COOLDOWN = "volcano.sh/cooldown-time"
KAI_PRIORITY_CLASS = "priorityClassName"
KAI_PREEMPTION_DELAY = "kai.scheduler/preemption-delay"
PREEMPTABLE = "volcano.sh/preemptable"
PREEMPTIBILITY = "kai.scheduler/preemptibility"

# On a pod that may run in held room, and be evicted when that is needed.
BACKFILL, EVICTABLE = "allot.io/backfill", "evictable"
MOVABLE = "allot.io/movable"  # On a pod: whether it may be evicted to start again elsewhere.

# Which members of a gang are to share a domain of the network.
TOPOLOGY_REQUIRED = "allot.io/topology-required"
TOPOLOGY_PREFERRED = "allot.io/topology-preferred"
KAI_TOPOLOGY = "kai.scheduler/topology"
KAI_REQUIRED = "kai.scheduler/topology-required-placement"
KAI_PREFERRED = "kai.scheduler/topology-preferred-placement"
KAI_SEGMENT_REQUIRED = "kai.scheduler/segment-topology-required-placement"
KAI_SEGMENT_PREFERRED = "kai.scheduler/segment-topology-preferred-placement"
VOLCANO_TOPOLOGY_MODE = "volcano.sh/network-topology-mode"
VOLCANO_TIER = "volcano.sh/network-topology-highest-tier"
TOPOLOGY_KEYS = frozenset({TOPOLOGY_REQUIRED, TOPOLOGY_PREFERRED, VOLCANO_TOPOLOGY_MODE, VOLCANO_TIER})
TOPOLOGY_KEYS |= {KAI_TOPOLOGY, KAI_REQUIRED, KAI_PREFERRED}
TOPOLOGY_KEYS |= {KAI_SEGMENT_SIZE, KAI_SEGMENT_REQUIRED, KAI_SEGMENT_PREFERRED}

# The hand-over to HAMi's device plugins.
ASSIGNED_NODE = "hami.io/vgpu-node"
ASSIGNED_TIME = "hami.io/vgpu-time"
BIND_PHASE = "hami.io/bind-phase"
BIND_TIME = "hami.io/bind-time"
NODE_LOCK = "hami.io/mutex.lock"
TIME_LOCK = "cambricon.com/dsmlu.lock"  # It holds a time, and names no pod.

# The hand-over to Volcano's vGPU plugin.
VOLCANO_BIND_PHASE = "volcano.sh/bind-phase"
VOLCANO_LOCK = "hamivgpu"  # It too holds only a time.
VOLCANO_NODE = "volcano.sh/vgpu-node"
VOLCANO_TO_ALLOCATE = "volcano.sh/devices-to-allocate"

TIME_LOCKS = (TIME_LOCK, VOLCANO_LOCK)

# The hand-over to Enflame's plugin, which outlasts its pod and frees no lock.
ENFLAME_ASSIGNMENT = "hami.io/enflame-vgpu-devices-allocated"
ENFLAME_INSTANCES = "assigned-containers"
ENFLAME_SERVED = "enflame.com/gcu-assigned"

# Allot's own.
ASSIGNED = "allot.io/Assigned"  # The type of a pod's condition.
EVICTION = "allot.io/eviction"
GANG_SHORT = "allot.io/gang-short"
GANG_START = "allot.io/gang-start"
LENDER = "allot.io/borrowed-from"
LOCK_TICKET = "allot.io/lock-ticket"
MARK = "allot.io/mark"
NOTICE = "allot.io/notice"
PLUGIN_SECONDS = "allot.io/plugin-seconds"  # On a node.
REJECTIONS = "allot.io/rejections"  # On a node.
SETBACK = "allot.io/setback"
WHY = "allot.io/why"
WITHDRAWN = "allot.io/withdrawn"  # On a node.

RELEASED = "allot.io/released"  # Changes a claim or its pod, so that no stalled write of either can land.

WRITTEN_BY_ALLOT = frozenset({ASSIGNED_NODE, EVICTION, GANG_SHORT, GANG_START, LENDER, MARK, SETBACK, WHY})
READ_ON_PODS = WRITTEN_BY_ALLOT | {NODE_POLICY, CARD_POLICY, SCORING_WEIGHTS, NUMA_FIRST}
READ_ON_PODS |= {KAI_FRACTION, KAI_MEMORY}
READ_ON_PODS |= {PRIORITY_CLASS, PREEMPTIBLE, MIN_RUNTIME, PREEMPTION_DELAY, COOLDOWN, KAI_PREEMPTION_DELAY}
READ_ON_PODS |= {FOLLOW_WORKLOAD, LWS_SIZE}
READ_ON_PODS |= {BACKFILL, MOVABLE}
READ_ON_PODS |= {KAI_SKIP_GROUPER, KAI_STALENESS, VOLCANO_CARD_SPREAD, VOLCANO_TASK_PRIORITY}
READ_ON_PODS |= {QUEUE, VOLCANO_QUEUE}
READ_ON_PODS |= {GANG, GANG_MINIMUM, VOLCANO_GROUP, VOLCANO_ROLE, KAI_GROUP, PREEMPTABLE, *SLA_KEYS}
READ_ON_PODS |= TOPOLOGY_KEYS
READ_ON_NODES = frozenset({NOTICE, PLUGIN_SECONDS, REJECTIONS, WITHDRAWN})
