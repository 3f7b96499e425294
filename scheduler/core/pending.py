"""Which pods are pending, in what order, and which of them are alike."""

from collections.abc import Sequence

from scheduler.core.sla import lone_sla
from scheduler.core.view.indexes import FactIndex, Grouped
from scheduler.core.view.request import request_fields
from scheduler.core.view.view import View
from schemas import keys
from schemas.fact import Fact
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.seat import BY_DEADLINE, ORDINARY, standing_for
from schemas.text import digest

# Controllers give each replica, Job or revision its own value of these, which would give each its own shape.
GENERATED_LABELS = frozenset(
    {
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/controller-uid",
        "batch.kubernetes.io/job-completion-index",
        "batch.kubernetes.io/job-name",
        "controller-revision-hash",
        "controller-uid",
        "job-name",
        "pod-template-hash",
        "statefulset.kubernetes.io/pod-name",
    }
)

# A member cannot know its gang's rank. So a new gang comes first, and that round only ranks it.
_UNRANKED = f"{0:010}"


def is_pending(pod: Pod, policy: Policy) -> bool:
    return not pod.node and not pod.gated and pod.deleted is None and policy.serves(pod.scheduler)


def shape_of(pod: Pod, policy: Policy) -> str:
    """Name the pods that are decided together: a gang's members, or pods that are alike."""
    return member.gang.shape if (member := membership(pod)) else signature(pod)


def signature(pod: Pod) -> str:
    """Digest all that decides a pod's outcome. When one such pod does not fit, none does."""
    # Whether a pod's own rules select itself bears on where it fits.
    selected = [term.pods for term in pod.rules.affinity] + [spread.pods for spread in pod.rules.spread]
    read = {label.key for pods in selected for label in pods.labels}
    labels = {key: value for key, value in pod.labels.items() if key in read or key not in GENERATED_LABELS}
    precedence = (pod.priority, pod.priority_class, pod.may_preempt, pod.scopes)
    whose = (pod.namespace, pod.scheduler, labels)  # These name its queue.
    # Each replica gets a claim of its own from a template. `claims_fate` tells where those differ.
    claims = [
        (each.name, each.template, bool(each.claim) if each.template else each.claim) for each in pod.claims
    ]
    return "like/" + digest(
        (whose, precedence, request_fields(pod), pod.rules, pod.annotations.get(keys.SETBACK), *claims)
    )


def solo_shape(pod: Pod) -> str:
    """Name the shape of a pod that holds room, and so is unlike any other."""
    return f"solo/{pod.uid}"


def rank_of(pod: Pod, policy: Policy) -> str:
    """Return "<tier>:<rest>", which sorts the pods that go first to the front."""
    if membership(pod):
        return f"{_UNRANKED}:{pod.created:011}/{pod.path}"
    return rank_for(pod.priority, urgency_of(lone_sla(pod, policy).deadline), pod.created, pod.path)


def rank_for(priority: int, urgency: str, created: int, path: str) -> str:
    return f"{standing_for(priority, urgency)}:{created:011}/{path}"


def standing_in(rank: str) -> str:
    return rank.rpartition(":")[0]


def is_behind(rank: str, other: str) -> bool:
    """Kubernetes gives ages in seconds. Pods of one second are equally old, whatever their names."""
    return rank.partition("/")[0] > other.partition("/")[0]


def urgency_of(deadline: float | None) -> str:
    return ORDINARY if deadline is None else f"{BY_DEADLINE}{int(deadline * 1000):015}"


def standing_of(pod: Pod, policy: Policy) -> str:
    """Return what entitles a pod that is not overdue to displace holds. Age alone does not."""
    return standing_for(pod.priority, ORDINARY)


class PendingIndex(FactIndex):
    """The pending pods by shape. A pod's shape is worked out only once the index is asked."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._pods = Grouped[str, Pod]()
        self._shape_of: dict[str, str] = {}
        self._unfiled: dict[str, Pod] = {}

    def file(self, fact: Fact, *, present: bool) -> None:
        if not isinstance(fact, Pod) or not is_pending(fact, self.view.policy):
            return
        if present:
            self._unfiled[fact.key] = fact
        elif not self._unfiled.pop(fact.key, None):
            self._pods.put(self._shape_of.pop(fact.key), fact.key, None)

    def without_seat(self, shape: str) -> list[Pod]:
        """Return the shape's pods that have no reservation and no hold, in no order."""
        while self._unfiled:
            key, pod = self._unfiled.popitem()
            self._shape_of[key] = shape_of(pod, self.view.policy)
            self._pods.put(self._shape_of[key], key, pod)
        return [pod for key, pod in self._pods.of(shape).items() if key not in self.view.seats]


def waiting_pods(view: View, keys: Sequence[str]) -> list[Pod]:
    """Return the pods that still wait. The view may be ahead of the claim that named them."""
    pods = (
        view.pods[key] for key in keys if key in view.pods and (key not in view.seats or key in view.holds)
    )
    return [pod for pod in pods if is_pending(pod, view.policy)]
