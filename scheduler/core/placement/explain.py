"""Why no node can take a pod: every cause, with its count of nodes and its numbers."""

from collections.abc import Iterator

import numpy as np

from scheduler.core.fit.arithmetic import SHORTAGES, needs, shortages
from scheduler.core.fit.filters import fixed_causes, resource_cause, vacancy_cause
from scheduler.core.fit.screen import card_loads, card_misfits, free_amounts, most_shares
from scheduler.core.placement.attempt import Attempt
from scheduler.core.reasons import Cause, Misfit, Wait, crowded_cards, list_causes
from scheduler.core.view import columns, signals
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.node import Load
from scheduler.core.view.request import DeviceRequest
from schemas.decisions import UNSCHEDULABLE
from schemas.quantity import show_amount

MOST_CAUSES = 12  # An Event's note ends at 1024 bytes.

# A cause, and the rows that it applies to.
Findings = Iterator[tuple[Cause, Ints]]

_PLAIN_WORDS = {
    Misfit.UNHEALTHY: "node(s) had an unhealthy card",
    Misfit.CORDONED: "node(s) had a cordoned card",
    Misfit.WRONG_MODEL: "node(s) had the wrong card type",
    Misfit.WRONG_MODE: "node(s) had cards in another mode than the pod's annotation names",
    Misfit.WHOLE_ONLY: "node(s) had the stock device plugin, which gives only whole cards of its own choice",
    Misfit.WRONG_ID: "node(s) had cards excluded by UUID",
    Misfit.SLOTS_TAKEN: "node(s) had a card with no free slot",
    Misfit.SHARED: "node(s) had a card in use (needs an exclusive card)",
}


def explain(attempt: Attempt) -> Wait:
    """Call it after `best_seat` found none."""
    if cause := attempt.veto():
        return _wait([cause], cause.text, cause.reason)
    found = list(findings(attempt))
    rows_by_text: dict[str, list[Ints]] = {}
    for cause, rows in found:
        rows_by_text.setdefault(cause.text, []).append(rows)
    counts = {text: _distinct(rows) for text, rows in rows_by_text.items()}
    listed = list_causes(counts, MOST_CAUSES, alphabetical=True)
    nodes = np.count_nonzero(fixed_causes(attempt.view, attempt.request).codes >= 0)
    message = f"0/{nodes} nodes are available: {listed or 'the cluster has no nodes'}."
    # One node that is kept from the pod by something else than room means that buying another is no cure.
    others = sorted({cause.reason for cause, _ in found} - {UNSCHEDULABLE})
    watched = Cause("", wakes=tuple(signal for rule in attempt.constraints for signal in rule.watches()))
    return _wait([watched, *(cause for cause, _ in found)], message, others[0] if others else UNSCHEDULABLE)


def _distinct(rows: list[Ints]) -> int:
    return len(rows[0]) if len(rows) == 1 else int(np.count_nonzero(np.bincount(np.concatenate(rows))))


def _wait(causes: list[Cause], message: str, reason: str) -> Wait:
    return Wait.saying(message, reason).plus(
        Wait.for_cures(causes), Wait(wakes=frozenset({signals.ANY_NODE}))
    )


def findings(attempt: Attempt, among: Ints | None = None) -> Findings:
    """Yield every refusal. A node that is out for good is named once; one that lacks room, for each lack."""
    view = attempt.view
    codes, causes = fixed_causes(view, attempt.request)
    if among is not None:
        codes = np.where(np.isin(np.arange(len(codes)), among), codes, -1)
    for code in np.bincount(codes[codes > 0]).nonzero()[0].tolist():
        yield causes[code - 1], np.flatnonzero(codes == code)
    remaining: Mask = codes == 0
    for cause, rows in list(_room_findings(attempt, np.flatnonzero(remaining))):
        if len(rows):
            remaining[rows] = False
            yield cause, rows
    for cause, blocked in attempt.blocks():
        if (blocked & remaining).any():
            yield cause, np.flatnonzero(blocked & remaining)
            remaining &= ~blocked
    rows = np.flatnonzero(remaining)
    for row in rows[np.argsort(columns.name_order(view)[rows])].tolist():
        state = view.rows[row]
        if state and isinstance(outcome := attempt.seat_on(state), Cause):
            yield outcome, np.array([row])


def _room_findings(attempt: Attempt, rows: Ints) -> Findings:
    view, plane = attempt.view, attempt.plane
    for resource, amount in attempt.request.resources.items():
        free = free_amounts(view, resource, plane)[rows]
        if (short := free < amount).any():
            best = show_amount(resource, max(0, int(free[short].max())))
            numbers = f" (needs {show_amount(resource, amount)}, best node has {best})"
            too_small = columns.allocatables(view, resource)[rows] < amount
            yield resource_cause(resource, evictable=False, numbers=numbers), rows[too_small]
            yield resource_cause(resource, evictable=True, numbers=numbers), rows[short & ~too_small]
    for counter in attempt.request.vacancies:
        for row in rows[columns.usage(view, counter, plane)[rows] > 0].tolist():
            if state := view.rows[row]:
                yield vacancy_cause(view, state, counter), np.array([row])
    for ask in attempt.request.devices:
        yield from _card_findings(attempt, ask, rows)


def _card_findings(attempt: Attempt, ask: DeviceRequest, rows: Ints) -> Findings:
    load = card_loads(attempt.view, ask, attempt.plane, rows)
    misfits = card_misfits(attempt.view, ask)[rows]
    short = shortages(load, ask.share, unused_only=attempt.request.card_policy.unused_only)
    misfits = np.where(misfits, misfits, np.select(short, SHORTAGES, 0))
    fitting = most_shares(attempt.view, ask, rows, misfits == 0)
    failed = fitting < ask.at_once
    if ask.at_once > 1:
        present = most_shares(attempt.view, ask, rows, misfits != Misfit.NO_CARD)
        # Naming what their cards hold would suggest that waiting helps.
        if (narrow := (present > 0) & (present < ask.at_once)).any():
            numbers = f"needs {ask.at_once}, best node has {present[narrow].max()}"
            yield Cause(f"node(s) had too few cards ({numbers})"), rows[narrow]
            failed &= ~narrow
    occurs = np.bincount(misfits[failed].ravel(), minlength=max(Misfit) + 1)
    for misfit in Misfit:
        if occurs[misfit] and misfit is not Misfit.NO_CARD:
            cards = (misfits == misfit) & failed[:, None]
            text = _PLAIN_WORDS.get(misfit) or _in_numbers(
                misfit, ask, Load(*(np.asarray(f)[cards] for f in load))
            )
            yield crowded_cards(text) if misfit.evictable else Cause(text), rows[cards.any(axis=1)]
    if (few := failed & (fitting > 0)).any():
        best = fitting[few].max()
        yield (
            Cause(f"node(s) had too few fitting cards (needs {ask.at_once}, best node has {best})"),
            rows[few],
        )


def _in_numbers(misfit: Misfit, ask: DeviceRequest, load: Load) -> str:
    """Word a shortage, given the loads of the cards that have it."""
    share = ask.share
    if misfit is Misfit.MEMORY_TAKEN:
        free = np.asarray(load.memory_mib - load.used_memory_mib)
        # Among cards with equal room the smallest, so that the order of the rows does not show.
        needed = np.broadcast_to(needs(load, share).memory_mib, free.shape)[free == free.max()].min()
        return f"node(s) lacked free GPU memory (needs {needed} MiB, best card has {max(0, free.max())})"
    if misfit is Misfit.CORES_TAKEN:
        best = max(0, np.max(load.cores - load.used_cores))
        needed = np.min(needs(load, share).cores) or "some"
        return f"node(s) lacked free GPU cores (needs {needed}, best card has {best})"
    if share.memory_mib > (largest := np.max(load.memory_mib)):
        return f"node(s) had too little GPU memory (needs {share.memory_mib} MiB, best card has {largest})"
    memory = f"{share.memory_mib} MiB" if share.memory_mib else f"{share.memory_percent}% of the memory"
    return f"node(s) had too small a card (needs {memory}, {share.cores} cores and a slot)"
