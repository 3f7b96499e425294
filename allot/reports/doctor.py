"""What in a cluster would get in Allot's way."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from allot.reports import hami_webhook
from allot.reports.audit import overbookings
from allot.reports.defrag import remarks_on_moving
from allot.reports.device_findings import device_problems
from allot.reports.queue_findings import excesses, queue_problems
from allot.reports.remark import Remark
from allot.reports.sources import Picture
from allot.reports.templates import PodTemplate, list_templates
from allot.reports.top import occupancy
from allot.reports.topology import topology_problems
from runtime.kube import ApiError, Kube
from scheduler.core.constraints.quota.usage import warning_on
from scheduler.core.constraints.unbindable import withdrawal_of
from scheduler.core.constraints.unrecorded import discrepancy
from scheduler.core.constraints.untranslated import unserved_request
from scheduler.core.gangs.gang import Gang, read_gang
from scheduler.core.gangs.index import GangIndex
from scheduler.core.gangs.remarks import remarks_for, remarks_on_group, remarks_on_node
from scheduler.core.pauses import pauses_in
from scheduler.core.victims.protection import ProtectionKind, protected_pods
from scheduler.core.view.view import View
from schemas.compatibility.differences import refusal
from schemas.decisions import REFUSED
from schemas.dialects import is_claimed
from schemas.dra.claims import ResourceClaim
from schemas.dra.devices import DeviceClass, ResourceSlice
from schemas.errors import InputError
from schemas.gangs.group import Group
from schemas.node import Node
from schemas.plugin_speed import USUAL_SECONDS
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.quota import Quota
from schemas.text import quoted
from schemas.vendors.volcano import VOLCANO

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_DRA_GROUP = "resource.k8s.io"

_PROTECTED = {
    ProtectionKind.NON_PREEMPTIBLE: "These are not preemptible, at any priority. `allot why` says why.",
    ProtectionKind.MIN_RUNTIME: "These cannot be preempted until their minimum runtime is over.",
}


class _Right(NamedTuple):
    verb: str
    resource: str
    subresource: str = ""
    group: str = ""


# The least that placing a pod takes, besides lists.
_RIGHTS = (
    _Right("watch", "nodes"),
    _Right("watch", "pods"),
    _Right("create", "pods", "binding"),
    _Right("create", "pods", "eviction"),
    _Right("patch", "pods"),
    _Right("patch", "pods", "status"),
    _Right("patch", "nodes"),
    _Right("create", "events", group="events.k8s.io"),
)
_DRA_RIGHTS = (
    *(_Right(verb, "resourceclaims", group=_DRA_GROUP) for verb in ("watch", "patch", "create", "delete")),
    _Right("patch", "resourceclaims", "status", _DRA_GROUP),
    _Right("patch", "resourceclaims", "binding", _DRA_GROUP),  # From Kubernetes 1.36.
    _Right("watch", "resourceslices", group=_DRA_GROUP),
    _Right("watch", "deviceclasses", group=_DRA_GROUP),
)


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    topic: str
    message: str
    subjects: list[str]
    blocking: bool  # Otherwise it is worth knowing, and needs no change to the cluster.


async def check_up(kube: Kube, picture: Picture, policy: Policy, now: float) -> list[Finding]:
    view = picture.view
    has_dra = view.claims.pools.by_id or view.claims.classes or view.claims.states
    sees_dra = all(kind.fact not in (DeviceClass, ResourceSlice, ResourceClaim) for kind in picture.denied)
    rights = (*_RIGHTS, *_DRA_RIGHTS) if has_dra else _RIGHTS
    templates = await list_templates(kube, view)
    remarks = {
        "permissions": [*_unlistable(picture, templates.denied), *await _unwritable(kube, rights)],
        "pauses": (Remark(each.sentence, each.name, blocking=False) for each in pauses_in(view)),
        "nodes": _nodes(view, now),
        "webhooks": [
            Remark(hami_webhook.WARNING, name, blocking=False)
            for name in await hami_webhook.guarding_webhooks(kube)
        ],
        "cards": _cards(view),
        "devices": device_problems(view, policy) if has_dra and sees_dra else (),
        "locks": _locks(view, now) if all(kind.fact is not Pod for kind in picture.denied) else (),
        "assignments": _assignments(view),
        "shares": (Remark(*each, blocking=False) for each in excesses(view)),
        "moving": (Remark(*each, blocking=False) for each in remarks_on_moving(view, now)),
    }
    return [*_findings(remarks), *check_manifests(view, templates.found), *check_protection(view, now)]


def check_manifests(view: View, templates: Sequence[PodTemplate] = ()) -> list[Finding]:
    """List each line that Allot would treat otherwise than its own project does."""
    gangs = [read_gang(view, name) for name in view.index(GangIndex).roles]
    return _findings(
        {
            "pods": _pods(view, templates),
            "gangs": _gangs(gangs),
            "queues": map(Remark._make, queue_problems(view)),
            "topology": _topology(view, gangs),
            "manifests": [*_lines(view, gangs), *_template_lines(view, templates)],
        }
    )


def check_protection(view: View, now: float) -> list[Finding]:
    remarks = (
        Remark(_PROTECTED[kind], path, blocking=False)
        for kind, paths in protected_pods(view, now).items()
        for path in paths
    )
    return _findings({"preemption": remarks})


def _findings(remarks: Mapping[str, Iterable[Remark]]) -> list[Finding]:
    return [finding for topic, each in remarks.items() for finding in _grouped(topic, each)]


def _grouped(topic: str, remarks: Iterable[Remark]) -> Iterator[Finding]:
    subjects = defaultdict(set)
    for message, subject, blocking in remarks:
        subjects[message, blocking].add(subject)
    for (message, blocking), names in sorted(subjects.items()):
        yield Finding(topic=topic, message=message, subjects=sorted(names), blocking=blocking)


def _unlistable(picture: Picture, workloads: Iterable[str]) -> Iterator[Remark]:
    message = "This kubeconfig may not list these, so they were not checked. Grant list on them."
    for kind in picture.denied:
        # The API server checks the right before it looks for the CRD, which may well be absent.
        yield Remark(message, kind.path.partition("?")[0].rpartition("/")[2], blocking=not kind.optional)
    for plural in workloads:
        yield Remark(message, plural, blocking=False)


async def _unwritable(kube: Kube, rights: Iterable[_Right]) -> list[Remark]:
    message = "To run Allot with this kubeconfig it would need these too. The chart's accounts have them."
    lacking = []
    for right in rights:
        try:
            # A review is a question. It stores nothing, and every account may ask it.
            review = await kube.post(_REVIEWS, {"spec": {"resourceAttributes": right._asdict()}})
        except ApiError as error:
            return [Remark(f"Its rights could not be reviewed ({error}).", "this kubeconfig", blocking=False)]
        if not review["status"]["allowed"]:
            subject = f"{right.verb} {right.resource}/{right.subresource}".rstrip("/")
            lacking.append(Remark(message, subject, blocking=False))
    return lacking


def _nodes(view: View, now: float) -> Iterator[Remark]:
    for node in occupancy(view, now).nodes:
        for problem in node.problems:
            yield Remark(f"Allot would not use these cards: {problem}.", node.name, blocking=True)
        if node.plugin_seconds and node.plugin_seconds > 2 * USUAL_SECONDS:
            message = (
                "The device plugin of these takes over twice as long for a pod as HAMi's usually does, "
                "so they get less of a burst. Check its log, and its way to the API server."
            )
            yield Remark(message, f"{node.name} ({node.plugin_seconds:g} s)", blocking=False)
    if not is_claimed(view.vendors[VOLCANO.name].count_resource, view.vendors):
        message = (
            "These run Volcano's vGPU plugin, but Allot's webhook would rewrite its requests for HAMi's. "
            "To keep the plugin, set vendors: [{name: Volcano, rewrite_requests: false}]."
        )
        for name, state in view.nodes.items():
            if state.cards(VOLCANO.name):
                yield Remark(message, name, blocking=False)


def _cards(view: View) -> Iterator[Remark]:
    for drift in overbookings(view):
        message = "These are overbooked. Allot adds nothing to them until enough pods have left."
        yield Remark(message, f"{drift.subject} ({drift.problem.partition(': ')[2]})", blocking=True)


def _locks(view: View, now: float) -> Iterator[Remark]:
    present = {pod.path for pod in view.pods.values()}
    for node in view.facts(Node).values():
        lock = node.lock
        if not lock.value:
            continue
        subject, cure = f"{node.name} ({quoted(lock.value)})", f"Remove the annotation {lock.key}."
        if lock.since is None:
            yield Remark(f"These have a malformed lock. {cure}", subject, blocking=True)
        elif lock.pod and f"{lock.namespace}/{lock.pod}" not in present:
            yield Remark(f"These are locked for a pod that is gone. {cure}", subject, blocking=True)
        elif now - lock.since > view.policy.bind_timeout_seconds:
            message = f"These have been locked for too long. Check their device plugin. {cure}"
            yield Remark(message, subject, blocking=True)


def _pods(view: View, templates: Iterable[PodTemplate]) -> Iterator[Remark]:
    for template in templates:
        yield from _request(view, template.pod, template.workload, template.refusal)
    for pod in view.pods.values():
        yield from _request(view, pod, pod.path, _refusal(view, pod))
        if void := withdrawal_of(view, pod):
            yield Remark(
                f"Admission lets Allot write nothing on these: {void.message}.", pod.path, blocking=True
            )


def _refusal(view: View, pod: Pod) -> str:
    try:
        view.request(pod)
    except InputError as error:
        return str(error)
    return ""


def _request(view: View, pod: Pod, subject: str, refused: str) -> Iterator[Remark]:
    if refused:
        yield Remark(f"Allot would refuse these: {refused}.", subject, blocking=True)
    if field := unserved_request(view, pod):
        yield Remark(f"These use {field}, which needs Allot's webhook.", subject, blocking=False)


def _template_lines(view: View, templates: Iterable[PodTemplate]) -> Iterator[Remark]:
    for template in templates:
        for remark in remarks_for(view, template.pod):
            yield Remark(remark, template.workload, blocking=False)


def _assignments(view: View) -> Iterator[Remark]:
    for key, pod in view.pods.items():
        if remark := discrepancy(view, key):
            cure = "It may use more than it is charged for. Find out who wrote them, and delete it."
            yield Remark(f"For each of these, {remark}. {cure}", pod.path, blocking=True)


def _gangs(gangs: Iterable[Gang]) -> Iterator[Remark]:
    for gang in gangs:
        if gang.obstacle and gang.obstacle.reason == REFUSED:
            yield Remark(gang.obstacle.message, gang.name.path, blocking=True)
        if gang.sla.complaint:
            yield Remark(gang.sla.complaint, gang.name.path, blocking=False)


def _topology(view: View, gangs: Iterable[Gang]) -> Iterator[Remark]:
    return map(Remark._make, topology_problems(view, gangs))


def _lines(view: View, gangs: Iterable[Gang]) -> Iterator[Remark]:
    named_by_gangs = {group.key for gang in gangs if gang.obstacle for group in gang.groups}
    for pod in view.pods.values():
        for remark in remarks_for(view, pod):
            yield Remark(remark, f"Pod {pod.path}", blocking=False)
    groups = (fact for table in view.fact_tables() for fact in table.values() if isinstance(fact, Group))
    for group in groups:
        if group.problem and group.key not in named_by_gangs:
            yield Remark(f"These cannot be read: {group.problem}. Correct them.", group.title, blocking=False)
        for remark in remarks_on_group(view, group):
            yield Remark(remark, group.title, blocking=False)
        for what, cure in map(refusal, () if group.key in named_by_gangs else group.refused_keys):
            message = f"These have {what}, which Allot does not support. {cure}"
            yield Remark(message, group.title, blocking=True)
    for node in view.facts(Node).values():
        for remark in remarks_on_node(view, node):
            yield Remark(remark, f"Node {node.name}", blocking=False)
    for quota in view.facts(Quota).values():
        if warning := warning_on(quota, view.vendors):
            yield Remark(warning, f"ResourceQuota {quota.path}", blocking=False)
