"""Why one pod waits, why it is where it is, or who evicts it."""

import time
from collections.abc import Iterable, Iterator

import msgspec

from allot.reports.defrag import to_start
from allot.reports.devices import ClaimedDevice, awaited_conditions, seated_devices, sharers_of
from allot.reports.kai_shares import kai_shares
from allot.reports.queue_place import QueuePlace, beyond_its_limit, queue_place
from allot.reports.sources import Picture
from allot.reports.subject import Subject
from runtime.settings import Settings
from runtime.tracing import trace_link
from scheduler.core.actions.line import held_back
from scheduler.core.constraints.unrecorded import discrepancy
from scheduler.core.decide import preview
from scheduler.core.gangs.index import groups_of
from scheduler.core.gangs.precedence import precedence_of
from scheduler.core.gangs.remarks import remarks_for, remarks_on_group
from scheduler.core.pauses import binds_pause
from scheduler.core.victims.grounds import eviction_message
from scheduler.core.victims.policy import outranks_any
from scheduler.core.victims.protection import protection_of
from scheduler.core.view.claim_request import named_claims
from scheduler.core.view.view import View
from scheduler.dispatch.volumes import awaits_volumes
from schemas import keys
from schemas.decisions import REFUSED, UNSCHEDULABLE
from schemas.evictions import read_eviction_note, show_names
from schemas.gangs.podgroups import PodGroup
from schemas.pod import Pod
from schemas.seat import Grant, Seat, Stage, plugin_grants
from schemas.storage import name_claim


class Portion(msgspec.Struct, frozen=True, kw_only=True):
    container: str
    card: str
    memory_mib: int
    cores: int


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    pod: str
    uid: str
    state: str  # A seat's stage, or "pending", "gated", "deleting", "foreign", "finished" or "evicted".
    message: str
    reason: str = ""  # That of the pod's condition, while it waits.
    node: str = ""
    cards: list[Portion] = []  # From device plugins.
    devices: list[ClaimedDevice] = []  # From its ResourceClaims.
    preemption: str = ""  # Who evicts it, or why it evicts nobody.
    moves: str = ""  # Which pods would have to move for it to start.
    trace_url: str = ""
    warning: str = ""  # What is wrong with its assignment annotations.
    protection: str = ""  # Why it cannot be a victim now.
    notes: list[str] = []  # What the message leaves out: lines that are not enforced, and KAI's shares.
    # If a gang or a workload was asked about: the node of each other pod, if any.
    others: dict[str, str] = {}
    queue: QueuePlace | None = None


def find_pod(view: View, path: str) -> Pod:
    """Find a pod by NAMESPACE/NAME, or by NAME in the default namespace."""
    return Subject(path, ["default"]).find(view)[0]


def explain_in(picture: Picture, path: str, settings: Settings, now: float) -> Explanation:
    pod = find_pod(picture.view, path)
    explanation = _beside_its_scheduler(explain_pod(picture.view, pod, now), pod, picture, settings)
    return msgspec.structs.replace(explanation, trace_url=trace_link(settings, pod.uid))


def explain_briefly(picture: Picture, pod: Pod, settings: Settings, now: float) -> Explanation:
    """Leave out the remarks, some of which take a search."""
    return _beside_its_scheduler(_placement(picture.view, pod, now), pod, picture, settings)


def _beside_its_scheduler(
    explanation: Explanation, pod: Pod, picture: Picture, settings: Settings
) -> Explanation:
    if picture.surveyed and explanation.state == "pending" and not settings.serves(pod.scheduler):
        told = f', which says "{pod.condition.message}"' if pod.condition.message else ""
        message = f"It waits for {pod.scheduler}{told}. Allot would say: {explanation.message}"
        return msgspec.structs.replace(explanation, message=message)
    return explanation


def explain_pod(view: View, pod: Pod, now: float | None = None) -> Explanation:
    now = now or time.time()
    explanation, protection = _placement(view, pod, now), protection_of(view, pod, now)
    remark = discrepancy(view, pod.key)
    return msgspec.structs.replace(
        explanation,
        preemption=preemption_remark(view, pod, explanation.reason, now),
        moves=_helpful_moves(view, pod, now) if explanation.reason == UNSCHEDULABLE else "",
        warning=f"Warning: {remark}." if remark else "",
        protection=protection.message if protection else "",
        notes=[note for note in dict.fromkeys(_notes(view, pod)) if note not in explanation.message],
        queue=queue_place(view, pod),
    )


def _notes(view: View, pod: Pod) -> Iterator[str]:
    yield from remarks_for(view, pod)
    for group in groups_of(view, pod):
        if isinstance(group, PodGroup):
            yield from remarks_on_group(view, group)
    for share in kai_shares(view, view.nodes[pod.node]) if pod.node in view.nodes else ():
        if share.pod == pod.path:
            yield f"KAI gave it {share.size} of {share.card}, which is booked whole for {share.reservation}."
    for use in view.seats[pod.key].claims if pod.key in view.seats else ():
        if sharers := sharers_of(view, pod.key, [use]):
            yield f"It shares claim {use.claim.partition('/')[2]} with {show_names(sharers)}."


def _helpful_moves(view: View, pod: Pod, now: float) -> str:
    moved = [move.pod for move in to_start(view, pod, now).goal.moves]
    return f"Moving {show_names(moved)} would let it start: see `allot defrag {pod.path}`." if moved else ""


def _placement(view: View, pod: Pod, now: float) -> Explanation:
    seat = view.seats.get(pod.key)
    states = (state for _, state in named_claims(view.claims, pod))
    awaited = awaited_conditions(pod, (state.claim for state in states if state and state.claim))
    if seat and seat.stage is not Stage.HELD:
        why = (
            seat.why
            or pod.annotations.get(keys.WHY)
            or f"Allot did not place it; its scheduler is {pod.scheduler}."
        )
        if awaits_volumes(view, pod.key):
            claims = ", ".join(name_claim(each.claim) for each in seat.volumes)
            why = f"It waits for {claims} to be bound. {why}"
        return _seated(view, pod, seat, f"{awaited} {why}".lstrip())
    if awaited:  # Without a ledger, only its claims show that it has been placed.
        return Explanation(pod=pod.path, uid=pod.uid, state="pending", message=awaited)
    if untouched := _left_alone(view, pod):
        return Explanation(pod=pod.path, uid=pod.uid, state=untouched[0], message=untouched[1])
    reason, message = _prospect(view, pod, now)
    if seat and seat.node:
        return _seated(view, pod, seat, message, reason)
    return Explanation(pod=pod.path, uid=pod.uid, state="pending", message=message, reason=reason)


def _prospect(view: View, pod: Pod, now: float) -> tuple[str, str]:
    """Return the reason and the message of a pod that has no reservation."""
    foreseen = preview(view, pod, now)
    seat = foreseen.seats.get(pod.key)
    if seat and seat.stage is Stage.RESERVED:
        return "", f"It is in the queue, and would go to {seat.node} now."
    running = [view.pods[key].path for key in foreseen.victims if key not in view.preemptors]
    if seat and seat.node and running:
        verb = (
            "moving" if any(each.move for plan in foreseen.plans for each in plan.new_seats()) else "evicting"
        )
        return "", f"It is in the queue, and would go to {seat.node} after {verb} {show_names(running)}."
    if foreseen.wait:
        condition = foreseen.wait.condition
        if condition.reason == UNSCHEDULABLE:
            condition = held_back(condition, beyond_its_limit(view, pod))
        return condition.reason, condition.message
    return "", "It is in the queue."


def _left_alone(view: View, pod: Pod) -> tuple[str, str] | None:
    if pod.scheduler in view.policy.extender_scheduler_name:
        told = f" It last said: {pod.condition.message}" if pod.condition.message else ""
        return "pending", f"{pod.scheduler} places it, with Allot as its extender.{told}"
    if not view.policy.serves(pod.scheduler):
        return (
            "foreign",
            f"Its schedulerName is {pod.scheduler}. Set it to allot, or add it with --scheduler-name.",
        )
    if pod.deleted is not None:
        return "deleting", "It is being deleted."
    if pod.gated:
        return "gated", "It has schedulingGates, and waits until they are removed."
    return None


def portions(pod: Pod, grants: Iterable[Grant]) -> list[Portion]:
    return [
        Portion(
            container=pod.containers[g.container].name, card=g.card, memory_mib=g.memory_mib, cores=g.cores
        )
        for g in grants
    ]


def _seated(view: View, pod: Pod, seat: Seat, message: str, reason: str = "") -> Explanation:
    return Explanation(
        pod=pod.path,
        uid=pod.uid,
        state=seat.stage,
        message=message,
        reason=reason,
        node=seat.node,
        cards=portions(pod, plugin_grants(seat.grants)),
        devices=list(seated_devices(view, seat)),
    )


def _on_possible_victims(view: View, pod: Pod, now: float) -> str:
    priority = precedence_of(view, pod).priority
    if not outranks_any(view, priority):
        return f"Preemption cannot help: no pod has a priority below {priority}."
    protected = sorted(
        other.path
        for other in view.pods.values()
        if protection_of(view, other, now) and precedence_of(view, other).priority < priority
    )
    if not protected:
        return ""
    return f"Lower pods that are not preemptible, or within their minimum runtime: {show_names(protected)}."


def preemption_remark(view: View, pod: Pod, reason: str, now: float) -> str:
    """`reason` is why the pod waits, if it does. Its message has the obstacles that depend on the nodes."""
    if pod.key not in view.seats:
        return "" if reason in ("", REFUSED) or binds_pause(view) else _on_possible_victims(view, pod, now)
    holds = sorted(
        key for key in view.preemptors.get(pod.key, ()) if key in view.pods or key in view.placeholders
    )
    remarks = [eviction_message(view, key, pod.key) for key in holds]
    if not remarks and (note := read_eviction_note(pod)):
        remarks.append(
            f"It was to be evicted, but that was refused ({note.refusal}). {note.message}"
            if note.refusal
            else note.message
        )
    if view.seats[pod.key].stage is Stage.LINGERING:
        remarks.append("It is long past its grace period, so no pod counts on its room.")
    return " ".join(remarks)
