"""Which pods wait in the queue, in what order, and which of them are alike."""

from scheduler.core.demand import demand_fields
from schemas import keys
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.text import digest

# Controllers give each replica its own value of these, which would give each its own shape.
_PER_REPLICA_LABELS = frozenset(
    {
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/job-completion-index",
        "statefulset.kubernetes.io/pod-name",
    }
)


def is_queued(pod: Pod, policy: Policy) -> bool:
    return not pod.node and not pod.gated and pod.deleted is None and policy.serves(pod.scheduler)


def shape_of(pod: Pod, policy: Policy) -> str:
    """Digest all that decides a pod's outcome. When one pod of a shape does not fit, none does."""
    labels = {key: value for key, value in pod.labels.items() if key not in _PER_REPLICA_LABELS}
    precedence = (pod.priority, pod.priority_class, pod.may_preempt)
    return "like/" + digest(
        (pod.namespace, labels, precedence, demand_fields(pod), pod.annotations.get(keys.SETBACK))
    )


def solo_shape(pod: Pod) -> str:
    """Name the shape of a pod that holds room, and so is unlike any other."""
    return f"solo/{pod.uid}"


def rank_of(pod: Pod, policy: Policy) -> str:
    """Return "<tier>:<rest>", which sorts the pods that go first to the front."""
    return f"{standing_of(pod, policy)}:{pod.created:011}/{pod.path}"


def standing_of(pod: Pod, policy: Policy) -> str:
    """Return the part of the rank that entitles a pod to displace holds. Age alone does not."""
    return f"{2**31 - pod.priority:010}"
