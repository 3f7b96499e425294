"""Bound pods whose assignment is not recorded in their status, so that only annotations speak for them.

A seat follows from the pod's fact alone. Whether its cards exist, and what a percentage of one comes to,
takes the node too. Until that is recorded, nothing is placed where it could matter.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.constraints.quota.usage import covering
from scheduler.core.fit.floor import at_least_on_card, share_asked
from scheduler.core.reasons import Cause
from scheduler.core.view import counters
from scheduler.core.view.claim_seats import without_claims
from scheduler.core.view.columns import Mask
from scheduler.core.view.indexes import drained
from scheduler.core.view.node import NodeState, add_amounts
from scheduler.core.view.view import Index, View
from schemas.decisions import WAITING
from schemas.fact import Fact
from schemas.node import Node
from schemas.pod import Pod
from schemas.quota import quotas_signal
from schemas.seat import Grant, Seat, plugin_grants
from schemas.text import quoted
from schemas.vendors.nvidia import is_reserved

UNDERSTATED = "its annotations state less than its spec asks"


class Assessment(NamedTuple):
    """What an unrecorded pod's seat comes to on its node."""

    grants: tuple[Grant, ...] = ()  # What is to be recorded. Empty if that cannot be known.
    doubt: str = ""  # Why the seat books too little, or on the wrong cards.
    affects_quota: bool = False


def assess(view: View, pod: Pod, seat: Seat) -> Assessment:
    state, due, seat = view.nodes[seat.node], [], without_claims(seat)
    for grant in seat.grants:
        cards = state.cards(grant.vendor)
        if not cards or (is_reserved(seat.grants) and cards[0].anonymous):
            return Assessment()
        vendor = view.vendors[grant.vendor]
        share = share_asked(vendor, pod, grant.container)
        card = next((card for card in cards if card.id == grant.card), None)
        if card is None and cards[0].anonymous:
            card = cards[0]  # A pool's pods are counted, whichever cards they name.
        if card is None:
            doubt = f"its annotations name the card {quoted(grant.card)}, which its node lacks"
            return Assessment(doubt=doubt, affects_quota=not share.memory_mib)
        if _times_named(seat, grant) > card.most_per_container:
            doubt = f"its annotations name the card {quoted(grant.card)} twice for one container"
            return Assessment(doubt=doubt, affects_quota=not share.memory_mib)
        due.append(at_least_on_card(vendor, share, grant, card))
    # A record is written once, so it must not lack a vendor whose annotations cannot be read.
    unread = {name for name in seat.amounts if name.startswith(counters.UNREADABLE)}
    unread -= {counters.UNREADABLE, *(counters.blind(grant.vendor) for grant in due)}
    grants = () if unread else tuple(due)
    # A reservation pod of KAI's states no size, and its tag keeps other pods off its card.
    if tuple(due) == seat.grants or is_reserved(seat.grants):
        return Assessment(grants)
    return Assessment(grants, UNDERSTATED, affects_quota=True)


def _times_named(seat: Seat, grant: Grant) -> int:
    return sum(each.container == grant.container and each.card == grant.card for each in seat.grants)


class UnrecordedPods(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._node_of: dict[str, str] = {}
        self._count_on: Counter[str] = Counter()
        self._stale: set[str] = set()
        self._doubted: dict[str, Assessment] = {}

    def take_in(self) -> None:
        for key, pod in self.view.pods.items():
            if pod.node and not pod.recorded_grants:
                self._review(key)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        fact = new or old
        if isinstance(fact, Pod) and fact.node:
            self._review(fact.key)
        elif isinstance(fact, Node) and self._count_on[fact.name]:
            only_its_lock = old and new and old.essence() == new.essence()
            self._stale.update(() if only_its_lock else self.on_node(fact.name))

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        pod = self.view.pods.get(key)
        if pod and pod.node:
            self._review(key)

    def __contains__(self, key: str) -> bool:
        return key in self._node_of

    def on_node(self, name: str) -> list[str]:
        seats = self.view.nodes[name].seats if self._count_on[name] else ()
        return [key for key in seats if key in self._node_of]

    def doubted(self) -> Mapping[str, Assessment]:
        for key in drained(self._stale):
            self._doubted.pop(key, None)
            assessment = assess(self.view, self.view.pods[key], self.view.seats[key])
            if assessment.doubt:
                self._doubted[key] = assessment
        return self._doubted

    def _review(self, key: str) -> None:
        if key in self._node_of:
            add_amounts(self._count_on, {self._node_of.pop(key): 1}, -1)
            self._stale.discard(key)
            self._doubted.pop(key, None)
        pod, seat = self.view.pods.get(key), self.view.seats.get(key)
        if pod and seat and not pod.recorded_grants and pod.containers and plugin_grants(seat.grants):
            self._node_of[key] = seat.node
            self._count_on[seat.node] += 1
            self._stale.add(key)


def discrepancy(view: View, key: str) -> str:
    """Say what is wrong with a bound pod's assignment annotations, if anything."""
    assessment, seat = view.index(UnrecordedPods).doubted().get(key), view.seats.get(key)
    if assessment:
        return assessment.doubt
    return seat.edited if seat else ""


class DoubtedAssignments(Constraint):
    """Closes a doubted pod's node for its vendor and, if its size is in doubt, its namespace's quotas."""

    def __init__(self, situation: Situation, doubted: Mapping[str, Assessment]) -> None:
        view, pod = situation.view, situation.pod
        asked = {vendor.name for vendor in situation.request.vendors}
        self._rows = len(view.rows)
        self._causes: dict[int, Cause] = {}
        self._veto: Cause | None = None
        for key in sorted(doubted, key=lambda key: (view.pods[key].path, key)):
            other, seat, assessment = view.pods[key], view.seats[key], doubted[key]
            if asked.isdisjoint(grant.vendor for grant in seat.grants):
                continue
            remark = f"{other.path}: {assessment.doubt}"
            cause = Cause(
                f"node(s) had a pod whose cards are in doubt ({remark})", wakes=(key,), reason=WAITING
            )
            self._causes.setdefault(view.nodes[seat.node].row, cause)
            shares_quota = other.namespace == pod.namespace and covering(view, pod)
            if assessment.affects_quota and shares_quota and not self._veto:
                text = f"The pod waits for its quota, whose use is in doubt ({remark})."
                self._veto = Cause(text, wakes=(key, quotas_signal(pod.namespace)), reason=WAITING)

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        doubted = situation.view.index(UnrecordedPods).doubted() if situation.request.devices else None
        return cls(situation, doubted) if doubted else None

    def veto(self) -> Cause | None:
        return self._veto

    def blocks(self) -> Iterable[tuple[Cause, Mask]]:
        return [(cause, np.arange(self._rows) == row) for row, cause in self._causes.items()]

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        return self._veto or self._causes.get(state.row)
