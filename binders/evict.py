"""Evicts a set of victims, and none of them if one is known to be refused."""

import asyncio
import logging
from collections import Counter as Tally
from collections.abc import Sequence

from prometheus_client import Counter

from binders.bind import would_bind
from binders.context import Context
from binders.event_recorder import pod_reference
from binders.pods import find_pod
from runtime.kube import ApiError, Kube, pod_path
from schemas import keys
from schemas.budget import read_budget
from schemas.evictions import MOVED, RECLAIMED, EvictionNote, Victim, note_in
from schemas.fact import Json, annotations_of
from schemas.lock import Ticket
from schemas.orders import ClearNomination, Evict
from schemas.text import to_json

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 5, 300

EVICTIONS = Counter("allot_evictions_total", "Evictions asked of Kubernetes, by result.", ["result"])
MOVES = Counter("allot_moves_total", "Evictions of pods for whose replacement room was held.")
RECLAIMS = Counter("allot_reclaimed_pods_total", "Evictions by which a queue took its share back.")
log = logging.getLogger(__name__)

# A victim, and its pod as it is now.
_Running = Sequence[tuple[Victim, Json]]


async def evict(context: Context, order: Evict) -> None:
    """A refusal is written on the victim. That fact ends the hold, and spares the pod for a while."""
    kube = context.kube
    pods = await asyncio.gather(*(find_pod(kube, victim.ticket) for victim in order.victims))
    running = [(victim, pod) for victim, pod in zip(order.victims, pods, strict=True) if pod and _runs(pod)]
    if not running or any(_was_refused(pod, context.clock.now()) for _, pod in running):
        return
    if len(running) > 1 and (refusals := await _rehearse(kube, running)):
        await _note_refusals(context, order, running, refusals)
        return
    if not await _is_awaited(kube, order.preemptor):
        return
    if not all(await asyncio.gather(*(would_bind(context, each) for each in order.binds))):
        EVICTIONS.labels("no_gain").inc()
        return
    if not await context.epochs.confirm(order.epoch):
        return
    for victim, _ in running:
        if await context.pauses.stop_evictions(order.pauses):
            EVICTIONS.labels("paused").inc()
            return
        ticket, message = victim.ticket, victim.message or order.message
        if refusal := await post_eviction(kube, ticket):
            await _note_refusals(context, order, running, {ticket.uid: refusal})
            return
        if refusal is not None:
            EVICTIONS.labels("evicted").inc()
            MOVES.inc(1 if order.reason == MOVED else 0)
            RECLAIMS.inc(1 if order.reason == RECLAIMED else 0)
            related = pod_reference(order.preemptor) if order.preemptor else None
            context.events.emit(pod_reference(ticket), order.reason, "Evicting", message, related=related)
            log.info("evicted a pod", extra={"pod": f"{ticket.namespace}/{ticket.name}", "why": message})
            await _write_note(
                kube, ticket, EvictionNote(uid=ticket.uid, message=message, reason=order.reason)
            )


async def clear_nomination(context: Context, order: ClearNomination) -> None:
    await _patch_status(context.kube, order.ticket, status={"nominatedNodeName": None})


def _runs(pod: Json) -> bool:
    return not pod["metadata"].get("deletionTimestamp") and pod["status"]["phase"] not in (
        "Succeeded",
        "Failed",
    )


def _was_refused(pod: Json, now: float) -> bool:
    """A late copy of the order must not go on with a plan that a refusal has ended."""
    note = note_in(annotations_of(pod), pod["metadata"]["uid"])
    return note is not None and note.until > now


async def _is_awaited(kube: Kube, preemptor: Ticket | None) -> bool:
    if preemptor is None:
        return True
    pod = await find_pod(kube, preemptor)
    return pod is not None and _runs(pod) and not pod["spec"].get("nodeName")


async def _rehearse(kube: Kube, running: _Running) -> dict[str, str]:
    """Return the refusals, by UID. A dry run spends no budget, so the sum is checked here."""
    answers = await asyncio.gather(*(post_eviction(kube, v.ticket, dry_run=True) for v, _ in running))
    refusals = {victim.ticket.uid: text for (victim, _), text in zip(running, answers, strict=True) if text}
    covered = [victim for victim, _ in running if victim.budget]
    for (namespace, name), count in Tally((v.ticket.namespace, v.budget) for v in covered).items():
        raw = count > 1 and await kube.find(
            f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets/{name}"
        )
        if raw:
            budget = read_budget(raw)
            own = [v.ticket for v in covered if (v.ticket.namespace, v.budget) == (namespace, name)]
            for ticket in own[budget.allowed :]:
                refusals[ticket.uid] = f"PodDisruptionBudget {budget.path} allows {budget.allowed} of {count}"
    return refusals


async def post_eviction(kube: Kube, ticket: Ticket, *, dry_run: bool = False) -> str | None:
    """Return "" if the pod is evicted, None if it was gone, or else the refusal."""
    options: Json = {"preconditions": {"uid": ticket.uid}} | ({"dryRun": ["All"]} if dry_run else {})
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": ticket.name, "namespace": ticket.namespace},
        "deleteOptions": options,
    }
    try:
        # Here 429 is a budget's answer, and waiting would not change it.
        await kube.request("POST", f"{pod_path(ticket.namespace, ticket.name)}/eviction", eviction, tries=1)
    except ApiError as error:
        if error.status == 404 or (error.status == 409 and not await find_pod(kube, ticket)):
            return None
        # 500 is the answer to overlapping budgets, and to an admission webhook that is down.
        if error.status == 409 or not (error.refused or error.status in (429, 500)):
            raise
        return error.message or f"status {error.status}"
    return ""


async def _note_refusals(context: Context, order: Evict, running: _Running, refusals: dict[str, str]) -> None:
    for victim, pod in running:
        ticket = victim.ticket
        if refusal := refusals.get(ticket.uid):
            EVICTIONS.labels("refused").inc()
            earlier = note_in(annotations_of(pod), ticket.uid)
            count = min(max(earlier.count, 0), 100) if earlier else 0
            until = int(context.clock.now()) + min(_FIRST_PAUSE_SECONDS << count, _LONGEST_PAUSE_SECONDS)
            note = EvictionNote(
                uid=ticket.uid,
                message=victim.message or order.message,
                refusal=refusal[:200],
                until=until,
                count=count + 1,
            )
            await _write_note(context.kube, ticket, note)
            text = f"The eviction of {ticket.namespace}/{ticket.name} was refused: {refusal}"
            context.events.emit(
                pod_reference(order.preemptor or ticket), "FailedEviction", "Evicting", text, warning=True
            )


async def _write_note(kube: Kube, ticket: Ticket, note: EvictionNote) -> None:
    await _patch_status(kube, ticket, annotations={keys.EVICTION: to_json(note)})


async def _patch_status(
    kube: Kube, ticket: Ticket, *, annotations: Json | None = None, status: Json | None = None
) -> None:
    body = {"metadata": {"uid": ticket.uid, "annotations": annotations or {}}, "status": status or {}}
    try:
        await kube.patch(f"{pod_path(ticket.namespace, ticket.name)}/status", body)
    except ApiError as error:
        if error.status not in (404, 409, 422):  # The pod is gone, or a namesake has its place.
            raise
