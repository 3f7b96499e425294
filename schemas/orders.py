"""What workers tell binders to do. Every order is safe to carry out late, or more than once."""

from schemas.dra.writes import ClaimWrite
from schemas.evictions import PREEMPTED, Victim
from schemas.fact import Json, Record
from schemas.gangs.group import Progress
from schemas.gangs.quorum import Quorum
from schemas.lock import Ticket
from schemas.pod import Condition, Pod
from schemas.queues.dialects import VolcanoQueue
from schemas.queues.status import Told
from schemas.queues.usage import Sums, Usage
from schemas.seat import Mark, VolumeChoice
from schemas.vendors.cards import ANONYMOUS


class Order(Record, frozen=True, kw_only=True, tag_field="do", forbid_unknown_fields=True):
    """An older binder sets a newer order aside: carrying out a part of it could skip a safeguard."""


class Bind(Order, frozen=True, kw_only=True, tag="bind"):
    ticket: Ticket
    epoch: str
    node: str
    why: str
    note: str = ""  # For the pod's Event. Release 0.1.0 sends none.
    locks: tuple[str, ...] = ()  # The node annotations to take first.
    mark: Mark | None = None  # None for a pod that has neither devices nor a queue.
    annotations: dict[str, str] = {}
    quorum: Quorum | None = None
    claims: tuple[ClaimWrite, ...] = ()
    only_allocates: bool = False  # It stops before the Binding, which must wait for the claims' drivers.

    @property
    def has_devices(self) -> bool:
        return bool(self.mark and self.mark.grants)

    @property
    def is_updated_by_plugin(self) -> bool:
        """NVIDIA's own plugin, whose cards the kubelet picks from a pool, never writes to a pod."""
        return self.mark is not None and any(ANONYMOUS not in grant.tags for grant in self.mark.grants)


class Void(Order, frozen=True, kw_only=True, tag="void"):
    """Make sure that a bind order never lands, then free the lock that it may hold."""

    ticket: Ticket
    node: str
    message: str
    avoid_node: bool = False


class ClaimVolumes(Order, frozen=True, kw_only=True, tag="claim-volumes"):
    """Start the binding of claims that wait for their first pod."""

    ticket: Ticket
    epoch: str
    node: str
    choices: tuple[VolumeChoice, ...]
    mark: Mark | None = None  # With it the pod is nominated to the node, and keeps its reservation.


class ReleaseClaim(Order, frozen=True, kw_only=True, tag="release-claim"):
    """Take back what orders that will never bind have written on a ResourceClaim, or may yet write."""

    claim: str  # As NAMESPACE/NAME.
    uid: str
    version: str  # Nothing is done if it has changed since.
    pods: tuple[Ticket, ...] = ()  # Those that it is no longer to be reserved for.
    deletes: bool = False


class Unlock(Order, frozen=True, kw_only=True, tag="unlock"):
    """Clear the node's lock if nobody needs it any more."""

    node: str
    lock: str = ""  # A digest of the value that the worker saw, and its age then.
    age_seconds: int = 0


class Report(Order, frozen=True, kw_only=True, tag="report"):
    """Tell a pod why it waits."""

    ticket: Ticket
    condition: Condition
    first: bool  # The pod has no such condition yet, so its status flips.
    nominated: str = ""


class Evict(Order, frozen=True, kw_only=True, tag="evict"):
    """Evict pods that are of use only if they all go, and tell each why in an Event."""

    epoch: str
    victims: tuple[Victim, ...]
    message: str
    reason: str = PREEMPTED
    preemptor: Ticket | None = None  # Nobody is evicted once this pod is bound or gone.
    binds: tuple[Bind, ...] = ()  # What the victims go for. Nobody does if a dry run of one is refused.
    pauses: tuple[str, ...] = ()  # Their editions. Nobody is evicted if anything was paused or resumed since.


class TellGroup(Order, frozen=True, kw_only=True, tag="tell-group"):
    """Write a PodGroup's status, unless it has changed from `seen`."""

    kind: str
    namespace: str
    name: str
    uid: str
    seen: Progress
    progress: Progress


class TellQueue(Order, frozen=True, kw_only=True, tag="tell-queue"):
    """Write a Queue's notice and status, unless they have changed from `seen`."""

    kind: str
    name: str
    uid: str
    seen: Told
    status: Json | None  # None leaves it as it is.
    notice: str
    is_broken: bool = False


class WarnQuota(Order, frozen=True, kw_only=True, tag="warn-quota"):
    """Write on a ResourceQuota what is doubtful in it. An empty warning clears that."""

    namespace: str
    name: str
    uid: str
    warning: str


class ClearNomination(Order, frozen=True, kw_only=True, tag="clear-nomination"):
    """Before Kubernetes 1.35 a Binding leaves nominatedNodeName as it is."""

    ticket: Ticket


class RecordAssignment(Order, frozen=True, kw_only=True, tag="record-assignment"):
    """Write a bound pod's assignment or queue into its status, where that lacks it."""

    ticket: Ticket
    mark: Mark


class Annotate(Order, frozen=True, kw_only=True, tag="annotate"):
    """Keep in an annotation what must outlive the ledger, unless it has changed from `seen`."""

    namespace: str  # Of a pod, and empty for a node.
    name: str
    uid: str
    key: str
    seen: str
    text: str  # Empty to remove it.
    reason: str = ""  # With these, the object also gets a warning Event.
    message: str = ""


class CreateQueue(Order, frozen=True, kw_only=True, tag="create-queue"):
    """Create one of Volcano's two standard queues, unless it exists."""

    name: str
    reclaimable: bool

    @property
    def manifest(self) -> Json:
        spec = {"reclaimable": self.reclaimable, "weight": 1}
        return {
            "apiVersion": VolcanoQueue.api,
            "kind": "Queue",
            "metadata": {"name": self.name},
            "spec": spec,
        }


class SaveUsage(Order, frozen=True, kw_only=True, tag="save-usage"):
    """Replace the sums of what was used, if they still reach until `seen`. That is 0 if there are none."""

    seen: int
    sums: Sums

    def follows(self, saved: Usage | None) -> bool:
        return not saved.problem and saved.sums.until == self.seen if saved else self.seen == 0


AnyOrder = (
    Annotate
    | Bind
    | ClaimVolumes
    | ClearNomination
    | CreateQueue
    | Evict
    | RecordAssignment
    | ReleaseClaim
    | Void
    | Unlock
    | Report
    | SaveUsage
    | TellGroup
    | TellQueue
    | WarnQuota
)


def ticket_for(pod: Pod, order: str = "", version: str = "") -> Ticket:
    return Ticket(
        order=order, namespace=pod.namespace, name=pod.name, uid=pod.uid, version=version or pod.version
    )
