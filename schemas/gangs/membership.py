"""Which gang a pod belongs to. It follows from the pod alone, whether or not its group has been seen."""

from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

from schemas import keys
from schemas.fact import Fact, Json, Record, identity
from schemas.gangs import owners
from schemas.gangs.controllers import CONTROLLER_KINDS, follows_its_workload
from schemas.gangs.group import group_signal
from schemas.gangs.kubernetes import KubernetesGroup
from schemas.gangs.podgroups import CoschedulingGroup, KaiGroup, VolcanoGroup
from schemas.gangs.precedence import VOLCANO_SCHEDULER
from schemas.pod import Owner, Pod, read_pod
from schemas.text import quoted, read_time

ANNOTATED = "allot"  # The family of gangs that have no object of their own.
# The families of pods that only a view can rank: one without an owner, and those of a kind that is not read.
BARE, UNREAD = "Pod", "Workload"
DIALECTS = {
    VolcanoGroup.family: VolcanoGroup.api,
    KaiGroup.family: KaiGroup.api,
    CoschedulingGroup.family: CoschedulingGroup.api,
    KubernetesGroup.family: "scheduling.k8s.io, which needs the feature gate GenericWorkload",
}
FINISHED = "status.phase!=Pending,status.phase!=Running"  # A field selector has no "or".
_MEMBERS = "/members"
_LONE_FAMILIES = frozenset({BARE, UNREAD, *(family for _, family in CONTROLLER_KINDS)})
_KUBEFLOW_KINDS = frozenset(job.family for job in owners.KUBEFLOW_JOBS)


class GangName(Record, frozen=True, kw_only=True):
    family: str
    namespace: str
    name: str
    replica: str = ""  # Where one object stands for several gangs.

    @property
    def signal(self) -> str:
        """Name the ledger signal of its group."""
        return _names(self)[0]

    @property
    def shape(self) -> str:
        """Name the shape in which all its members wait."""
        return _names(self)[1]

    @property
    def seats_signal(self) -> str:
        """Name the signal that is touched when a member gains or loses its room, or finishes."""
        return f"{self.shape}/seats"

    @property
    def path(self) -> str:
        replica = f" (replica {self.replica})" if self.replica else ""
        return f"{self.namespace}/{quoted(self.name, 253)[1:-1]}{replica}"

    @property
    def is_derived(self) -> bool:
        return self.family != ANNOTATED and self.family not in DIALECTS

    @property
    def is_of_lone_pods(self) -> bool:
        """Say whether its pods are placed singly, unless their controller states a minimum."""
        return self.family in _LONE_FAMILIES

    @property
    def title(self) -> str:
        noun = self.family if self.is_derived else "Gang" if self.family == ANNOTATED else "PodGroup"
        return f"{noun} {self.path}"


@lru_cache(maxsize=4096)
def _names(name: GangName) -> tuple[str, str]:
    signal = group_signal(name.family, name.namespace, name.name)
    return signal, f"{signal}{_MEMBERS}{name.replica}"


def is_gang_shape(shape: str) -> bool:
    return _MEMBERS in shape


class Membership(Record, frozen=True, kw_only=True):
    gang: GangName
    role: str = ""


class _Found(NamedTuple):
    family: str
    name: str
    role: str = ""
    replica: str = ""

    def of(self, pod: Pod) -> Membership:
        gang = GangName(family=self.family, namespace=pod.namespace, name=self.name, replica=self.replica)
        return Membership(gang=gang, role=self.role)


def membership(pod: Pod) -> Membership | None:
    found = _named(pod) or _implied(pod)
    return found.of(pod) if found else None


def membership_by_owner(pod: Pod) -> Membership | None:
    """Return the gang that the pod would be in if it named none."""
    found = _implied(pod) if pod.owner else None
    return found.of(pod) if found else None


def _named(pod: Pod) -> _Found | None:
    notes, labels = pod.annotations, pod.labels
    if name := notes.get(keys.GANG):
        return _Found(ANNOTATED, name)
    if pod.scheduling_group:
        return _Found(KubernetesGroup.family, pod.scheduling_group)
    if name := notes.get(keys.VOLCANO_GROUP):
        return _Found(
            VolcanoGroup.family, name, notes.get(keys.VOLCANO_ROLE) or labels.get(keys.VOLCANO_ROLE, "")
        )
    if name := labels.get(keys.COSCHEDULING_GROUP):
        return _Found(CoschedulingGroup.family, name)
    if name := notes.get(keys.KAI_GROUP):
        return _Found(KaiGroup.family, name, labels.get("kai.scheduler/subgroup-name", ""))
    return None


def _implied(pod: Pod) -> _Found | None:
    owner = pod.owner
    if owner and (found := _of_operator(owner, pod.labels)):
        return found
    if not follows_its_workload(pod.scheduler, pod.labels, pod.annotations):
        return None
    if owner:
        is_read = (owner.api_version, owner.kind) in CONTROLLER_KINDS
        return _Found(owner.kind if is_read else UNREAD, owner.name)
    # Volcano gives a pod without an owner nothing that it does not say itself.
    is_only_volcanos = pod.scheduler == VOLCANO_SCHEDULER and not follows_its_workload(
        "", pod.labels, pod.annotations
    )
    return None if is_only_volcanos else _Found(BARE, pod.name)


def _of_operator(owner: Owner, labels: dict[str, str]) -> _Found | None:
    """Pods that are two owners away from their workload are known by the labels that it gives them."""
    if owner.kind in _KUBEFLOW_KINDS and owner.api_version.startswith("kubeflow.org/"):
        return _Found(owner.kind, owner.name, labels.get("training.kubeflow.org/replica-type", "").lower())
    if owner.kind == owners.RayCluster.family and owner.api_version.startswith("ray.io/"):
        is_head = labels.get("ray.io/node-type") == "head"
        return _Found(owner.kind, owner.name, owners.RAY_HEAD if is_head else labels.get("ray.io/group", ""))
    if name := labels.get("leaderworkerset.sigs.k8s.io/name"):
        is_leader = labels.get("leaderworkerset.sigs.k8s.io/worker-index") == "0"
        replica = labels.get("leaderworkerset.sigs.k8s.io/group-index", "")
        return _Found(
            owners.LeaderWorkerSet.family, name, owners.LEADER if is_leader else owners.WORKER, replica
        )
    if name := labels.get("jobset.sigs.k8s.io/jobset-name"):
        return _Found(owners.JobSet.family, name, labels.get(owners.REPLICATED_JOB, ""))
    if labels.get("training.kubeflow.org/operator-name") == "mpi-operator":
        name = labels.get("training.kubeflow.org/job-name")
        return _Found(owners.MPIJob.family, name, "launcher") if name else None
    return None


class FinishedMember(Fact, frozen=True, kw_only=True, tag="finished-member"):
    """It takes no room. But one that succeeded still counts towards its gang's minimum."""

    membership: Membership | None = None
    labels: dict[str, str] = {}
    scheduler: str = ""
    owner: str = ""  # Its UID.
    succeeded: bool = False
    ended: int = 0

    def signals(self) -> tuple[str, ...]:
        return (self.membership.gang.seats_signal,) if self.membership else ()


def read_finished_member(raw: Json, wanted: Container[str]) -> FinishedMember | None:
    status = raw.get("status") or {}
    if status.get("phase") not in ("Succeeded", "Failed"):
        return None
    pod = read_pod({"metadata": raw["metadata"], "spec": raw["spec"]}, wanted)
    if pod is None or (member := membership(pod)) is None or member.gang.family in (BARE, UNREAD):
        return None
    ends = (
        read_time(((entry.get("state") or {}).get("terminated") or {}).get("finishedAt")) or 0
        for entry in status.get("containerStatuses") or ()
    )
    return FinishedMember(
        **identity(raw),
        membership=member,
        labels=pod.labels,
        scheduler=pod.scheduler,
        owner=pod.owner.uid if pod.owner else "",
        succeeded=status["phase"] == "Succeeded",
        ended=max([pod.created, *ends]),
    )
