"""A unit as its queue sees it: what it asks, whose holds it displaces, and why it waits there."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from msgspec.structs import replace

from scheduler.core import pauses
from scheduler.core.actions.trial import Failure, added_to_first
from scheduler.core.actions.unit import Unit, singling_terms
from scheduler.core.pending import signature
from scheduler.core.queues.accounts import Accounts, accounts_of
from scheduler.core.queues.limits import Room, rooms_for
from scheduler.core.queues.members import Member
from scheduler.core.queues.reclaim import is_entitled
from scheduler.core.queues.shares import shares_of
from scheduler.core.queues.tree import Bound, QueueNode
from scheduler.core.queues.wording import resource_name, show
from scheduler.core.reasons import NO_WAIT, Wait
from scheduler.core.view import signals
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas import keys
from schemas.decisions import UNSCHEDULABLE, WAITING, QueueNeed
from schemas.pod import Pod
from schemas.resources import Amounts
from schemas.seat import Seat
from schemas.text import digest

_GANG_NAMES = (keys.GANG, keys.VOLCANO_GROUP, keys.KAI_GROUP)


@dataclass
class Queued:
    accounts: Accounts
    unit: Unit
    member: Member  # Its first pod, which stands for all.
    leaf: QueueNode

    @classmethod
    def of(cls, view: View, unit: Unit) -> Self | None:
        accounts = accounts_of(view)
        member = accounts.members.of(view.pods[unit.waiting[0].key]) if accounts else None
        if accounts and member and member.queue and not member.refusal:
            return cls(accounts, unit, member, member.queue)
        return None

    @cached_property
    def pods(self) -> list[Pod]:
        return [self.accounts.view.pods[member.key] for member in self.unit.waiting]

    @cached_property
    def asked(self) -> Amounts:
        """Return the least that the unit's minimum would be charged."""
        rule = self.unit.rule
        in_splits = sum(each.size * each.minimum for each in rule.splits)
        needed = max(1, max(rule.minimum, rule.fewest_in_parts, in_splits) - len(self.unit.present))
        return self.accounts.prices.least_together(self.pods, needed)

    @property
    def may_evict(self) -> bool:
        allowed = pauses.may_evict(self.accounts.view) and self.unit.may_preempt
        return allowed and any(pod.may_preempt for pod in self.pods)

    @cached_property
    def is_entitled(self) -> bool:
        """Say whether the unit keeps its queue within its share, on any kind of card."""
        return any(is_entitled(self.accounts, self.leaf, each) for each in self.ways)

    @cached_property
    def ways(self) -> list[Amounts]:
        """Return what it asks, once for each card model that it could take."""
        prices = self.accounts.prices.of_pod(self.pods[0])
        models = [offer.amounts for offer in prices.offers if offer.amounts.keys() - prices.least.keys()]
        return [each | self.asked for each in models] or [self.asked]

    def displaces(self, key: str, hold: Seat) -> bool:
        """Priority counts only within a queue. Another's hold yields if it is borrowed and this is not."""
        other = self.accounts.tree.queues.get(hold.charge.queue) if hold.charge else None
        if other is None or other is self.leaf:
            return hold.standing > self.unit.standing
        return self.is_entitled and _is_above_share(self.accounts, other, key)

    def told(self, failures: list[Failure], *, holds_room: bool) -> list[Failure]:
        """Add what the queue has to say of a unit that waits, and what lets workers wake it."""
        first, *others = failures
        if not holds_room and first.wait.condition.reason == UNSCHEDULABLE:
            first = Failure(first.pod, self._over_limit().plus(first.wait))
        wakes = first.wait.wakes.union(*(each.wait.wakes for each in others))
        return added_to_first([first, *others], self._need(wakes, holds_room=holds_room))

    def _over_limit(self) -> Wait:
        """A gang may run out of nodes before a member meets the limit, and must not ask for more of them."""
        rooms = [] if self.unit.is_single else rooms_for(self.accounts, self.member, self.asked, Plane.BOTH)
        short = [room for room in rooms if not room.suffices and room.cap.bound is not Bound.CLUSTER]
        return _over(short, self.leaf) if short else NO_WAIT

    def _need(self, wakes: Set[str], *, holds_room: bool) -> Wait:
        may_evict = self.may_evict and not holds_room
        is_limited = any(signal.startswith(signals.QUEUE_ROOM) for signal in wakes)
        need = QueueNeed(
            kind=self._kind(),
            ways=tuple(tuple(sorted(each.items())) for each in self.ways),
            queue=self.leaf.id,
            pod=self.pods[0].key,
            priority=self.unit.priority,
            is_limited=is_limited,
            may_evict=may_evict,
            was_entitled=may_evict and self.is_entitled,
        )
        remark = self._at_share() if may_evict and not (is_limited or self.is_entitled) else ""
        return Wait.saying(remark).plus(Wait(needs=frozenset({need})))

    def _at_share(self) -> str:
        accounts, leaf, asked = self.accounts, self.leaf, self.ways[0]
        held, shares = accounts.balance(leaf).held, shares_of(accounts)
        for name in leaf.judged_by(asked, accounts.prices.of_cards):
            if held.get(name, 0) + asked[name] > (share := shares.of(leaf, name)):
                figures = f"held {show(name, held.get(name, 0))}, asked {show(name, asked[name])}"
                return (
                    f"It would take queue {leaf.name} above its fair share ({resource_name(name)}: "
                    f"{figures}, share {show(name, share)}), so nothing is reclaimed for it."
                )
        return ""

    def _kind(self) -> str:
        view, unit, kinds = self.accounts.view, self.unit, set[str]()
        for pod in self.pods:
            nameless = {key: text for key, text in pod.annotations.items() if key not in _GANG_NAMES}
            is_set_aside = pod.key in view.holds and not view.holds_room(pod.key)
            is_unlike_others = is_set_aside or singling_terms(view, pod)
            kinds.add(pod.key if is_unlike_others else signature(replace(pod, annotations=nameless)))
        # What the members that have room, or the group itself, require of the others is the gang's own.
        own = unit.shape if unit.present or self.member.group or not unit.is_single else ""
        return digest((sorted(kinds), own, unit.priority, unit.evicts_from, self.member.is_fixed))


def _over(short: list[Room], leaf: QueueNode) -> Wait:
    wakes = frozenset(signals.queue_room(room.cap.queue.id) for room in short)
    return Wait.saying(f"Its minimum {short[0].describe(leaf)}.", WAITING).plus(Wait(wakes=wakes))


def _is_above_share(accounts: Accounts, queue: QueueNode, key: str) -> bool:
    charged, held = accounts.charged(key), accounts.balance(queue).held
    names = queue.judged_by(charged.amounts, accounts.prices.of_cards) if charged else []
    return any(held.get(name, 0) > shares_of(accounts).allowance(queue, name) for name in names)
