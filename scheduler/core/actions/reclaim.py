"""Holds the room of pods that have borrowed the share of the unit's queue."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Self

from msgspec.structs import replace

from scheduler.core.actions.preempt import Preempt
from scheduler.core.actions.queued import Queued
from scheduler.core.actions.unit import Unit
from scheduler.core.fit.room import Room
from scheduler.core.plan import Draft, Plan
from scheduler.core.queues.reclaim import is_entitled
from scheduler.core.reasons import NO_WAIT, Wait
from scheduler.core.victims.by_share import ByShare
from scheduler.core.victims.policy import VictimPolicy
from scheduler.core.victims.room import RoomWithout
from scheduler.core.view.columns import Mask
from schemas.pod import Pod
from schemas.resources import Amounts, largest
from schemas.seat import Seat


class Reclaim(Preempt):
    """The claimant ends within its share and its victims' queues were above theirs, so none strikes back."""

    def __init__(self, draft: Draft, queued: Queued, old_holds: Mapping[str, Seat], now: float) -> None:
        super().__init__(draft, queued.unit, old_holds, now)
        self._queued, self._accounts, self._leaf = queued, queued.accounts, queued.leaf
        self._held_before = dict(self._accounts.balance(self._leaf).held)
        self._asked: Amounts = {}  # By the member that is being placed, and those that must follow it.

    @classmethod
    def of(cls, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> Self | None:
        queued = Queued.of(draft.view, unit)
        if queued is None or not queued.may_evict:
            return None
        balance = queued.accounts.balance
        has_rivals = balance(queued.accounts.tree.root).pods > balance(queued.leaf).pods
        return cls(draft, queued, old_holds, now) if has_rivals and queued.is_entitled else None

    def victim_policy(self) -> VictimPolicy:
        return ByShare(self._accounts, self._leaf, self._asked, self.spared)

    def rooms(self) -> Iterator[Room]:
        yield Room(self.view, self.plane)
        policy = ByShare(self._accounts, self._leaf, self._rest_of_unit(), self.spared)
        yield from (RoomWithout(self.view, tier) for tier in policy.tiers())

    def place(self, pod: Pod, within: Mask | None) -> Plan | Wait:
        """What a pod is charged depends on the cards, so each price is tried on its own nodes."""
        waits = []
        for amounts, rows in self._offers(pod):
            self._asked = largest(amounts, self._rest_of_unit())
            # A member asks nothing if it only joins the claim of one that is placed.
            if not self._asked or is_entitled(self._accounts, self._leaf, self._asked):
                allowed = within if rows is None else rows if within is None else rows & within
                outcome = super().place(pod, allowed)
                if isinstance(outcome, Plan):
                    return outcome
                waits.append(outcome)
        return waits[0].plus(*(each.without_words() for each in waits[1:])) if waits else NO_WAIT

    def hold(self, plan: Plan, pod: Pod, victims: Set[str] = frozenset()) -> Plan:
        if victims and (seat := plan.seats[pod.key]):
            plan += Plan(seats={pod.key: replace(seat, reclaims=True)})
        return super().hold(plan, pod, victims)

    def _offers(self, pod: Pod) -> Sequence[tuple[Amounts, Mask | None]]:
        prices = self._accounts.prices.of_pod(pod)
        if len(prices.offers) < 2:
            return [(prices.least, None)]
        hold = self.old_holds.get(pod.key)
        state = self.view.nodes.get(hold.node if hold else pod.nominated)
        # Where its victims are leaving already, no others must go.
        return sorted(prices.offers, key=lambda offer: not (state and offer.rows[state.row]))

    def _rest_of_unit(self) -> Amounts:
        held, before = self._accounts.balance(self._leaf).held, self._held_before
        rest = {name: n + before.get(name, 0) - held.get(name, 0) for name, n in self._queued.asked.items()}
        return {name: amount for name, amount in rest.items() if amount > 0}
