"""Keeps a pod within its queue's limits, and charges its seat to the queue."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import numpy as np
from msgspec.structs import replace

from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.queues.accounts import Accounts, accounts_of
from scheduler.core.queues.limits import Room, rooms_for
from scheduler.core.queues.members import Member
from scheduler.core.queues.tree import Bound
from scheduler.core.reasons import Cause
from scheduler.core.view import signals
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.node import NodeState, Plane
from schemas.decisions import UNSCHEDULABLE, WAITING
from schemas.ledger import Ceiling
from schemas.pod import Pod
from schemas.queues.queue import QUEUES_SIGNAL
from schemas.seat import QueueCharge, Seat

_ON_NODES = "node(s) had cards on which the pod {}"
_OUTRANKS_PREFERENCES = 10**6


class QueueLimits(Constraint):
    """The view knows what a queue holds, and the ledger only what was booked against a limit.

    So a ceiling allows the counter what the view leaves, and catches whatever rivals have booked since.
    """

    scales_penalties = False

    def __init__(self, situation: Situation, accounts: Accounts, member: Member) -> None:
        self._view, self._pod, self._plane = situation.view, situation.pod, situation.plane
        self._accounts, self._member, self._leaf = accounts, member, member.queue
        self._caps = member.caps
        self._request = situation.request
        self._judged: tuple[int, Mapping[str, int]] | None = None  # The view's clock, and the amounts.
        self._rooms: list[Room] = []  # For those.
        self.has_preferences = bool(self._leaf and self._leaf.models and self._request.devices)

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        accounts = accounts_of(situation.view, situation.pod)
        member = accounts.members.of(situation.pod) if accounts else None
        return cls(situation, accounts, member) if accounts and member else None

    @staticmethod
    def seat_signals(pod: Pod, seat: Seat) -> Iterable[str]:
        opening = (signals.GROUP_OPENED,) if seat.charge and seat.charge.opens_group else ()
        return (*opening, signals.RECLAIMED) if seat.reclaims else opening

    def veto(self) -> Cause | None:
        if self._member.refusal:
            return Cause(self._member.refusal, reason=WAITING)
        if not self._caps:
            return None
        return self._cause(self._accounts.prices.of_request(self._request).least, "The pod {}.")

    def blocks(self) -> Iterator[tuple[Cause, Mask]]:
        if self._caps:
            prices = self._accounts.prices.of_request(self._request)
            for amounts, rows in prices.offers if prices.least != prices.most else ():
                if cause := self._cause(amounts, _ON_NODES):
                    yield cause, rows

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        if self._member.refusal:
            return self.veto()
        return self._cause(self._accounts.price_of(self._pod, seat), _ON_NODES) if self._caps else None

    def heeds_other_pods(self) -> bool:
        return bool(self._caps)

    def penalties(self, candidates: Mask) -> Ints:
        """A pod that takes any model goes first where its queue has quota left."""
        assert self._leaf
        leaf, penalties = self._leaf, np.zeros(len(candidates), np.int64)
        held = self._accounts.balance(leaf).held
        for amounts, rows in self._accounts.prices.of_request(self._request).offers:
            own = [name for name in leaf.models if name in amounts]
            if not own or any(held.get(name, 0) + amounts[name] > leaf.quota(name) for name in own):
                penalties[rows] = _OUTRANKS_PREFERENCES
        return penalties

    def complete(self, seat: Seat) -> Seat:
        if self._leaf is None:
            return seat
        if not self._caps:
            return replace(seat, charge=QueueCharge(queue=self._leaf.id))
        amounts, group = self._accounts.price_of(self._pod, seat), self._member.group
        booked = {cap.counter: amounts[cap.resource] for cap in self._caps if cap.resource in amounts}
        opens_group = bool(group and self._accounts.needed_to_start(group))
        charge = QueueCharge(queue=self._leaf.id, counters=booked, opens_group=opens_group)
        return replace(seat, charge=charge, shared=seat.shared | booked)

    def ceilings(self, seat: Seat) -> Iterator[Ceiling]:
        for room in self._rooms_for(self._accounts.price_of(self._pod, seat)) if self._caps else ():
            counter = room.cap.counter
            plane = Plane.NEXT if room.cap.bound is Bound.CLUSTER else self._plane
            spare = max(0, room.size - room.used - room.kept - room.asked)
            limit = self._view.shared(counter, plane) + seat.shared.get(counter, 0) + spare
            yield Ceiling(counter=counter, limit=limit, next_only=plane is Plane.NEXT)

    def guards(self, seat: Seat) -> Iterable[str]:
        return (QUEUES_SIGNAL, signals.GROUP_OPENED) if self._caps else (QUEUES_SIGNAL,)

    def _rooms_for(self, amounts: Mapping[str, int]) -> list[Room]:
        """An attempt asks three times, and mostly about the same amounts."""
        if self._judged != (self._view.any_changes.clock, amounts):
            self._judged = self._view.any_changes.clock, amounts
            self._rooms = rooms_for(self._accounts, self._member, amounts, self._plane)
        return self._rooms

    def _cause(self, amounts: Mapping[str, int], sentence: str) -> Cause | None:
        assert self._leaf
        short = [room for room in self._rooms_for(amounts) if not room.suffices]
        if not short:
            return None
        return Cause(
            sentence.format(short[0].describe(self._leaf)),
            evictable=all(room.asked <= room.size and room.cap.bound is not Bound.QUOTA for room in short),
            wakes=tuple(signals.queue_room(room.cap.queue.id) for room in short),
            # Another node would add to what the guarantees leave, and to nothing else.
            reason=UNSCHEDULABLE if all(room.cap.bound is Bound.CLUSTER for room in short) else WAITING,
        )
