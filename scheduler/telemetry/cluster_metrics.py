"""The metrics that describe the whole cluster. Only the leading worker gives them, so that sums are right."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from runtime.bus import BUS_ERRORS, ORDERS
from runtime.clock import LedgerClock
from runtime.exposition import EXPORTERS, Page, labels
from scheduler.core.constraints.rejections import MOST_REJECTIONS, Rejections, rejections_on
from scheduler.core.constraints.unrecorded import discrepancy
from scheduler.core.fit.dra.excess import counters_of, excesses
from scheduler.core.pauses import pauses_in
from scheduler.core.pending import waiting_pods
from scheduler.core.trees.tree import tree_named, tree_names
from scheduler.core.trees.use import idle_card_counts
from scheduler.core.view.node import NodeState
from scheduler.core.view.pools import Pool
from scheduler.core.view.view import View
from scheduler.dispatch.binding import needs_lock
from scheduler.ledger.connection import REDIS_ERRORS
from scheduler.sending import orders_in
from scheduler.session import Session
from scheduler.telemetry import device_metrics, metrics, workload_metrics
from scheduler.telemetry.hami_metrics import HamiMetrics
from scheduler.telemetry.queue_metrics import add_queue_metrics
from scheduler.telemetry.usage_metrics import add_usage_metrics
from schemas.dra.allocation import DRA
from schemas.errors import InputError
from schemas.ledger import Entry, Table
from schemas.pause import Activity
from schemas.plugin_speed import plugin_seconds
from schemas.seat import HoldKind, Stage

GAUGES = {
    "allot_ready_shapes": "Shapes that await a decision. Those that wait for room are not counted.",
    "allot_orders_pending": "Orders that no binder has finished.",
    "allot_pending_pods": "Pods without a reservation, by their condition's reason.",
    "allot_oldest_pending_seconds": "The age of the oldest of those pods.",
    "allot_reserved_pods": "Pods that have their room and are not bound yet.",
    "allot_oldest_lock_seconds": "The age of the oldest node lock.",
    "allot_plugin_seconds": "What a node's device plugin takes for each pod of a burst, once measured.",
    "allot_held_memory_bytes": "Card memory that is kept for a waiting pod.",
    "allot_backfilled_pods": "Pods that have borrowed held room, and still run.",
    "allot_moving_pods": "Pods that are moved, and whose replacement has not come yet.",
    "allot_overbooked_cards": "Cards with more booked than they have, whoever placed the pods.",
    "allot_edited_pods": "Bound pods whose assignment annotations are not what they were given or ask for.",
    "allot_largest_idle_domain_cards": "The most idle cards in any one domain of a level of the network.",
    "allot_paused": "1 while an operator has paused this activity.",
    "allot_rejecting_nodes": "Nodes whose kubelet has rejected three pods or more in a row.",
    **workload_metrics.GAUGES,
    **device_metrics.GAUGES,
}
_PODS_A_STEP = 100
_STEPS_A_TURN = 10


async def export_cluster_metrics(session: Session) -> None:
    view, clock = session.mirror.view, session.ledger.clock

    async def export() -> bytes:
        page = Page()
        steps = fill_page(page, view, clock.now(), legacy=session.process.settings.legacy_metrics)
        while list(islice(steps, _STEPS_A_TURN)):  # noqa: ASYNC110  Pods are placed between the turns.
            await asyncio.sleep(0)
        with suppress(*REDIS_ERRORS, *BUS_ERRORS):
            page.add("allot_ready_shapes", "", await session.ledger.ready_shapes())
            messages = (await session.bus.ensure(ORDERS)).state.messages
            page.add("allot_orders_pending", "", orders_in(messages))
        return page.render()

    timer = BindTimer(view, clock)
    EXPORTERS.append(export)
    session.mirror.listeners.append(timer.follow)
    try:
        await asyncio.Event().wait()
    finally:
        EXPORTERS.remove(export)
        session.mirror.listeners.remove(timer.follow)


def fill_page(page: Page, view: View, now: float, *, legacy: bool) -> Iterator[None]:
    """Yield after each short step. The view may change between two."""
    for name, description in GAUGES.items():
        page.declare(name, description)
    hami = HamiMetrics(page, view, legacy=legacy)
    reserved = overbooked = edited = 0
    locked_at = now
    for state in list(view.nodes.values()):
        edited += sum(1 for key in state.seats if discrepancy(view, key))
        hami.add_node(state)
        reserved += sum(1 for seat in state.seats.values() if seat.stage is Stage.RESERVED)
        overbooked += _overbooked_cards(state) + _overbooked_devices(
            view, view.claims.pools.local_to(state.name) if state.name else ()
        )
        if state.node and state.node.locked_since:
            locked_at = min(locked_at, state.node.locked_since)
        if state.node and (seconds := plugin_seconds(state.node)) is not None:
            page.add("allot_plugin_seconds", labels({"node": state.name}), seconds)
        yield
    overbooked += _overbooked_devices(view, view.claims.pools.spanning)
    hami.add_quotas()
    page.add("allot_reserved_pods", "", reserved)
    page.add("allot_overbooked_cards", "", overbooked)
    page.add("allot_edited_pods", "", edited)
    page.add("allot_oldest_lock_seconds", "", round(now - locked_at))
    notes = (rejections_on(view, name, now) for name in view.index(Rejections).suspects(now))
    page.add("allot_rejecting_nodes", "", sum(1 for note in notes if note.count >= MOST_REJECTIONS))
    page.add("allot_backfilled_pods", "", len(view.borrowers))
    page.add("allot_moving_pods", "", sum(1 for hold in view.placeholders.values() if hold.move))
    paused = {each.name for each in pauses_in(view)}
    for activity in Activity:
        page.add("allot_paused", labels({"activity": activity}), 1 if activity in paused else 0)
    add_usage_metrics(page, view)
    _add_holds(page, view)
    _add_domains(page, view)
    yield from _add_pending(page, view, now)
    yield from workload_metrics.add_workload_metrics(page, view, now)
    yield from add_queue_metrics(page, view)
    yield from device_metrics.add_device_metrics(page, view)


def _overbooked_cards(state: NodeState) -> int:
    overbooked = 0
    for card in (card for vendor in state.devices if vendor != DRA for card in state.cards(vendor)):
        sizes = zip(card.counters, (card.memory_mib, card.cores, card.slots), strict=True)
        if any(state.now.get(counter, 0) > size for counter, size in sizes):
            overbooked += 1
    return overbooked


def _overbooked_devices(view: View, pools: Iterable[Pool]) -> int:
    return sum(len(list(excesses(pool, pool.devices, counters_of(view, pool)))) for pool in pools)


def _add_holds(page: Page, view: View) -> None:
    for key, hold in view.holds.items():
        if hold.node and (pod := view.pods.get(key)):
            cause = "preemption" if hold.hold_kind is HoldKind.PREEMPTING else "waiting"
            named = labels({"namespace": pod.namespace, "pod": pod.name, "node": hold.node, "cause": cause})
            page.add("allot_held_memory_bytes", named, sum(grant.memory_mib for grant in hold.grants) << 20)


def _add_domains(page: Page, view: View) -> None:
    for name in tree_names(view):
        with suppress(InputError):
            for level in tree_named(view, name).levels[:-1]:
                most = int(level.sums(idle_card_counts(view)).max())
                page.add(
                    "allot_largest_idle_domain_cards",
                    labels({"tree": name.title, "level": level.name.noun}),
                    most,
                )


def _add_pending(page: Page, view: View, now: float) -> Iterator[None]:
    keys = list(view.pods)
    counts = Counter({"Undecided": 0})
    oldest: dict[str, float] = {}
    for start in range(0, len(keys), _PODS_A_STEP):
        for pod in waiting_pods(view, keys[start : start + _PODS_A_STEP]):
            reason = pod.condition.reason or "Undecided"
            counts[reason] += 1
            oldest[reason] = max(oldest.get(reason, 0), now - pod.created)
        yield
    for reason, count in counts.items():
        page.add("allot_pending_pods", labels({"reason": reason}), count)
        page.add("allot_oldest_pending_seconds", labels({"reason": reason}), round(oldest.get(reason, 0)))


class BindTimer:
    """Times each reservation until its pod is seen bound."""

    def __init__(self, view: View, clock: LedgerClock) -> None:
        self._view, self._clock = view, clock
        self._reserved = {key: seat for key, seat in view.seats.items() if seat.stage is Stage.RESERVED}

    def follow(self, entry: Entry) -> None:
        view, now = self._view, self._clock.now()
        for change in entry.changes:
            if change.table is not Table.BOOKING:
                continue
            before, seat = self._reserved.pop(change.key, None), view.seats.get(change.key)
            if seat and seat.stage is Stage.RESERVED:
                self._reserved[change.key] = seat
            elif before and seat and (pod := view.pods.get(change.key)) and pod.node:
                metrics.POD_WAITS.observe(max(0, now - pod.created))
                if needs_lock(view, before):
                    metrics.LOCK_WAITS.observe(max(0, now - before.at))
