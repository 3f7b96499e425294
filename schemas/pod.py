"""Pods."""

from collections.abc import Container as Keys
from typing import Self

import msgspec
from msgspec.structs import replace

from schemas import keys
from schemas.budget import Health, read_health, unready_signal
from schemas.compatibility.differences import Difference, differences_in_fields, differences_in_marks
from schemas.compatibility.entry import On
from schemas.dra.claims import EXTENDED_RESOURCES, PodClaim, read_pod_claims
from schemas.errors import InputError
from schemas.fact import Fact, Json, Record, annotations_of, identity, shorten_texts
from schemas.memo import Memo
from schemas.resources import Role, containers_of, pod_requests
from schemas.rules import Rules, read_rules
from schemas.scopes import scopes_of
from schemas.seat import Grant, Mark, QueueCharge, read_assigned
from schemas.storage import read_mounts
from schemas.template import template_of
from schemas.text import read_seconds, read_time

_MOST_ANNOTATION_KIB = 240  # Of the 256 that Kubernetes allows.
_USUAL_GRACE_SECONDS = 30
_UNREADABLE = (ValueError, TypeError, KeyError, AttributeError)


class Container(Record, frozen=True, kw_only=True):
    name: str
    role: Role = Role.APP
    # Extended resources as written, limits before requests. Some vendors give the suffix a meaning.
    resources: dict[str, str] = {}


class Port(Record, frozen=True, kw_only=True):
    number: int
    protocol: str = "TCP"
    address: str = "0.0.0.0"


class Owner(Record, frozen=True, kw_only=True):
    api_version: str
    kind: str
    name: str
    uid: str


class Condition(Record, frozen=True, kw_only=True):
    """A pod's `PodScheduled=False` condition."""

    reason: str = ""
    message: str = ""

    def __post_init__(self) -> None:
        if self.reason or self.message:
            shorten_texts(self)


_NO_CONDITION = Condition()


class Pod(Fact, frozen=True, kw_only=True, tag="pod"):
    vital = ("assigned", "claims", "containers", "requests", "scopes")  # What it is charged by.

    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    scheduler: str = ""
    node: str = ""
    priority: int = 0
    priority_class: str = ""
    may_preempt: bool = True
    scopes: tuple[str, ...] = ()  # Those of a ResourceQuota that hold for it.
    created: int = 0
    started: int | None = None
    running: bool = False  # Kept only where a PodGroup's status counts it.
    health: Health = Health.READY  # Kept only once it is bound.
    deleted: int | None = None  # When its grace period ends.
    active_deadline_seconds: int = 0  # From its start.
    grace_seconds: int = _USUAL_GRACE_SECONDS
    gated: bool = False
    mirror: bool = False
    owner: Owner | None = None
    scheduling_group: str = ""  # The name of its PodGroup in Kubernetes' own API.
    requests: dict[str, int] = {}
    containers: tuple[Container, ...] = ()
    claims: tuple[PodClaim, ...] = ()
    initialized: bool = False  # It has ordinary init containers, and all have succeeded.
    ports: tuple[Port, ...] = ()
    rules: Rules = Rules()
    differences: tuple[Difference, ...] = ()
    condition: Condition = _NO_CONDITION
    nominated: str = ""
    assigned: Mark | None = None  # From its status.

    @property
    def recorded_grants(self) -> tuple[Grant, ...]:
        """Return what a bound pod was given, by the record that its owner cannot edit."""
        return self.assigned.grants if self.assigned and self.assigned.node == self.node else ()

    @property
    def recorded_charge(self) -> QueueCharge | None:
        """Return the queue that it was placed in. A mark counts while its bind may still land."""
        return self.assigned.charge if self.assigned and self.node in ("", self.assigned.node) else None

    @property
    def belongs_to_node(self) -> bool:
        """Say whether it would only come back to the same node."""
        return self.mirror or (self.owner is not None and self.owner.kind == "DaemonSet")

    @property
    def is_kai_reservation(self) -> bool:
        """KAI deletes every pod that shares a card if the pod that reserves it goes."""
        return keys.KAI_CARD_GROUP in self.labels and (
            keys.KAI_RESERVED_CARD in self.annotations or self.name.startswith("gpu-reservation-")
        )

    @property
    def is_named_by_version(self) -> bool:
        return not self.node

    def essence(self) -> Self:
        return replace(self, version="", condition=_NO_CONDITION, nominated="")

    def signals(self) -> tuple[str, ...]:
        # All else of a pod matters to others through its seat, which has signals of its own.
        return (unready_signal(self.namespace),) if self.health is Health.UNREADY else ()


def read_pod(raw: Json, wanted: Keys[str]) -> Pod | None:
    """Reduce a pod, or return None for one that has finished and holds nothing any more."""
    meta, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    if status.get("phase") in ("Succeeded", "Failed"):
        return _remaining_instances(raw)
    template, node = _TEMPLATES[template_of(raw)], spec.get("nodeName") or ""
    labels, notes = dict(meta.get("labels") or ()), meta.get("annotations") or {}
    labels.pop(keys.ASSIGNED_NODE, None)
    annotations, assigned = annotations_of(raw, wanted), read_assigned(meta["uid"], status)
    # Until the pod is bound, a worker of release 0.1.0 keeps its room by the annotation.
    if assigned and node:
        annotations.pop(keys.MARK, None)
    pod = replace(
        template,
        uid=meta["uid"],
        name=meta["name"],
        version=meta["resourceVersion"],
        namespace=meta.get("namespace", ""),
        labels=labels,
        annotations=annotations,
        node=node,
        created=read_time(meta.get("creationTimestamp")) or 0,
        started=read_time(status.get("startTime")),
        running=status.get("phase") == "Running" and _is_counted(raw),
        health=read_health(status) if node else Health.READY,
        deleted=read_time(meta.get("deletionTimestamp")),
        mirror="kubernetes.io/config.mirror" in notes,
        initialized="initContainerStatuses" in status and _initialized(template.containers, status),
        condition=read_condition(status),
        nominated=status.get("nominatedNodeName") or "",
        assigned=assigned,
    )
    if marked := differences_in_marks(raw, On.POD):
        pod = replace(pod, differences=tuple(sorted((*marked, *template.differences))))
    try:
        # First what it is charged by, which must not be lost with a part that its owner can still edit.
        if "resourceClaims" in spec:
            pod = replace(pod, claims=read_pod_claims(spec, status))
        if node and "extendedResourceClaimStatus" in status:
            pod = _served_by_claim(pod, status["extendedResourceClaimStatus"])
        pod = replace(pod, owner=read_owner(meta))
        if not node:
            _check_room_for_notes(notes)
        if marked:
            return replace(pod, rules=read_rules(raw, pod.differences))
        mounts = read_mounts(raw)
        return replace(pod, rules=replace(pod.rules, mounts=mounts)) if mounts else pod
    except _UNREADABLE as error:
        return _with_problem(pod, error)


def _read_template(text: bytes) -> Pod:
    raw = msgspec.json.decode(text)
    spec, containers = raw["spec"], containers_of(raw["spec"])
    pod = Pod(
        uid="",
        name="",
        version="",
        scheduler=spec.get("schedulerName", "default-scheduler"),
        priority=spec.get("priority") or 0,
        priority_class=spec.get("priorityClassName") or "",
        may_preempt=spec.get("preemptionPolicy") != "Never",
        active_deadline_seconds=read_seconds(spec.get("activeDeadlineSeconds"), 0),
        grace_seconds=read_seconds(spec.get("terminationGracePeriodSeconds"), _USUAL_GRACE_SECONDS),
        scheduling_group=(spec.get("schedulingGroup") or {}).get("podGroupName") or "",
        gated=bool(spec.get("schedulingGates")),
        containers=tuple(read_container(role, container) for role, container in containers),
        differences=differences_in_fields(raw, On.POD),
    )
    try:
        pod = replace(pod, scopes=scopes_of(spec), requests=pod_requests(spec, raw["status"] or {}))
        pod = replace(pod, ports=_ports(containers))
        return replace(pod, rules=read_rules(raw, pod.differences))
    except _UNREADABLE as error:
        return _with_problem(pod, error)


_TEMPLATES = Memo(_read_template, most_mib=2)


def _with_problem(pod: Pod, error: Exception) -> Pod:
    problem = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"[:200]
    return replace(pod, problem=pod.problem or problem)


def _served_by_claim(pod: Pod, status: Json) -> Pod:
    """Count the extended resources that no device plugin serves by their claim, as the kubelet does."""
    served = {mapping["resourceName"] for mapping in status["requestMappings"]}
    claim = PodClaim(name=EXTENDED_RESOURCES, claim=status["resourceClaimName"])
    return replace(without_resources(pod, served), claims=(*pod.claims, claim))


def without_resources(pod: Pod, names: Keys[str]) -> Pod:
    containers = (
        replace(each, resources={k: v for k, v in each.resources.items() if k not in names})
        for each in pod.containers
    )
    requests = {name: amount for name, amount in pod.requests.items() if name not in names}
    return replace(pod, containers=tuple(containers), requests=requests)


def _remaining_instances(raw: Json) -> Pod | None:
    """Enflame's plugin destroys a pod's instances only when the pod is deleted. Return just those."""
    notes, spec = annotations_of(raw), raw["spec"]
    has_instance = '"instanceID"' in notes.get(keys.ENFLAME_INSTANCES, "")
    # Its owner can remove those annotations, but neither the record nor the sign that its containers ran.
    assigned = read_assigned(raw["metadata"]["uid"], raw["status"])
    is_recorded = assigned is not None and any(grant.vendor == "Enflame" for grant in assigned.grants)
    has_run = bool(raw["status"].get("containerStatuses"))
    is_stated = has_instance and keys.ENFLAME_ASSIGNMENT in notes
    if not ((is_stated or (is_recorded and has_run)) and spec.get("nodeName")):
        return None
    containers = []
    for role, each in containers_of(spec):
        stated = read_container(role, each).resources
        own = {name: amount for name, amount in stated.items() if name == "enflame.com/drs-gcu"}
        containers.append(Container(name=each["name"], role=role, resources=own))
    # It is no victim: when a finished pod and its logs go is for its owner to say.
    kept = {keys.ENFLAME_ASSIGNMENT: notes.get(keys.ENFLAME_ASSIGNMENT, ""), keys.PREEMPTABLE: "false"}
    return Pod(
        **identity(raw),
        annotations=kept,
        node=spec["nodeName"],
        containers=tuple(containers),
        assigned=assigned,
    )


def read_container(role: Role, raw: Json) -> Container:
    resources = raw.get("resources") or {}
    stated = (resources.get("requests") or {}) | (resources.get("limits") or {})
    extended = {name: str(value) for name, value in stated.items() if "/" in name}
    return Container(name=raw["name"], role=role, resources=extended)


def read_condition(status: Json) -> Condition:
    for condition in status.get("conditions") or ():
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return Condition(reason=condition.get("reason", ""), message=condition.get("message", ""))
    return _NO_CONDITION


def _check_room_for_notes(annotations: dict[str, str]) -> None:
    """An order that can neither mark nor void its pod would keep its room, and the node's lock, for ever."""
    own = (key + text for key, text in annotations.items() if key not in keys.WRITTEN_BY_ALLOT)
    if len("".join(own).encode()) > _MOST_ANNOTATION_KIB << 10:
        raise InputError(
            f"its annotations exceed {_MOST_ANNOTATION_KIB} KiB, and leave no room for Allot's. Shorten them"
        )


def _is_counted(raw: Json) -> bool:
    labels = raw["metadata"].get("labels") or ()
    return keys.VOLCANO_GROUP in annotations_of(raw) or keys.COSCHEDULING_GROUP in labels


def read_owner(meta: Json) -> Owner | None:
    for ref in meta.get("ownerReferences") or ():
        if ref.get("controller"):
            return Owner(api_version=ref["apiVersion"], kind=ref["kind"], name=ref["name"], uid=ref["uid"])
    return None


def _initialized(containers: tuple[Container, ...], status: Json) -> bool:
    ordinary = {container.name for container in containers if container.role is Role.INIT}
    return bool(ordinary) and ordinary <= {
        entry["name"]
        for entry in status.get("initContainerStatuses") or ()
        if ((entry.get("state") or {}).get("terminated") or {}).get("exitCode") == 0
    }


def _ports(containers: list[tuple[Role, Json]]) -> tuple[Port, ...]:
    return tuple(
        Port(
            number=port["hostPort"],
            protocol=port.get("protocol") or "TCP",
            address=port.get("hostIP") or "0.0.0.0",
        )
        for role, container in containers
        if role is not Role.INIT
        for port in container.get("ports") or ()
        if port.get("hostPort")
    )
