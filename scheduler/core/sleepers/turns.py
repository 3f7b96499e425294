"""Whose turn it is, among the shapes that are worth an attempt. Queues go in order, and others by rank."""

from collections.abc import Container
from typing import NamedTuple

from scheduler.core.pending import rank_of
from scheduler.core.queues.accounts import Accounts, accounts_of, queue_of
from scheduler.core.queues.order import order_of
from scheduler.core.queues.tree import QueueNode
from scheduler.core.reasons import Wait
from scheduler.core.sleepers.index import Sleeper, SleeperIndex
from scheduler.core.sleepers.queued import Arrivals, QueuedSleepers
from scheduler.core.view.view import View
from schemas.decisions import InQueue, Verdict
from schemas.gangs.membership import membership
from schemas.ledger import Claim
from schemas.pod import Condition, Pod


class Turn(NamedTuple):
    """What becomes of a claim."""

    pods: int  # How many of its pods may go now. With none, it is another queue's turn.
    rival: Sleeper | None = None  # The first that competes with it by rank.


class Turns:
    def __init__(self, view: View) -> None:
        self._view, self._sleepers = view, view.index(SleeperIndex)
        self._queued: QueuedSleepers | None = None  # Until the cluster has queues.

    @property
    def has_news(self) -> bool:
        return self._sleepers.has_news or bool(self._queued and self._queued.has_news)

    @property
    def is_empty(self) -> bool:
        return self._sleepers.is_empty and not (self._queued and self._view.verdicts)

    @property
    def has_unseen_changes(self) -> bool:
        """Say whether a thorough look could show more than the last."""
        return bool(self._queued and self._queued.unseen_changes)

    def is_outdated(self, claim: Claim) -> bool:
        """Say whether the view has room that the ledger lacked when it chose among pods that wait."""
        return bool(self._view.verdicts) and self._sleepers.is_freed_since(claim.position)

    def stalest(self) -> str | None:
        """Name a sleeping shape for an idle worker to try again."""
        shapes = filter(None, (self._sleepers.stalest(), self._queued.stalest() if self._queued else None))
        return min(shapes, key=lambda shape: self._view.verdicts[shape].position, default=None)

    def first(self, now: float, but: Container[str], *, thoroughly: bool = False) -> Sleeper | None:
        """Return the sleeper to wake. Unless `thoroughly`, a unit may learn late that it can reclaim."""
        accounts = accounts_of(self._view)
        if accounts is None:
            return self._by_rank(now, but)
        firsts, unqueued = self._firsts(accounts, now, but, thoroughly=thoroughly)
        order, queued = order_of(accounts), None
        if firsts:
            arrivals = self._arrivals(accounts, order.first(firsts))
            queued = firsts.get(order.first(arrivals | firsts.keys()))
        return min(filter(None, (unqueued, queued)), default=None)

    def judge(self, claim: Claim, now: float, but: Container[str]) -> Turn:
        """Hold a claim against the sleepers, apart from those in `but`."""
        accounts = accounts_of(self._view)
        if accounts is None:
            return Turn(len(claim.keys), self._by_rank(now, but))
        firsts, unqueued = self._firsts(accounts, now, but)
        order, pod = order_of(accounts), self._competing(claim)
        member = accounts.members.of(pod) if pod else None
        if not (pod and member and member.queue and not member.refusal):
            queued = firsts[order.first(firsts)] if firsts else None
            return Turn(len(claim.keys), min(filter(None, (unqueued, queued)), default=None))
        own, pods = member.queue, len(claim.keys)
        rivals = self._arrivals(accounts, own) | firsts.keys()
        if rivals - {own}:
            is_first = order.first(rivals | {own}) is own
            pods = order.lead(own, rivals, accounts.prices.of_pod(pod).most, pods) if is_first else 0
        return Turn(pods, min(filter(None, (unqueued, firsts.get(own))), default=None))

    def deferral(self, claim: Claim) -> Verdict:
        """Return the verdict by which a shape waits for its queue's turn. Its pods are told nothing new."""
        view, earlier = self._view, self._view.verdicts.get(claim.shape)
        pod = self._competing(claim)
        assert pod
        return Verdict(
            condition=earlier.condition if earlier else Condition(),
            position=view.position,
            at=earlier.at if earlier else 0,
            in_queue=InQueue(queue=queue_of(view, pod), rank=claim.rank, is_deferred=True),
        )

    def _by_rank(self, now: float, but: Container[str]) -> Sleeper | None:
        return next((each for each in self._sleepers.worth_trying(now) if each.shape not in but), None)

    def _arrivals(self, accounts: Accounts, rival: QueueNode) -> set[QueueNode]:
        """Return the queues with pods that are yet to be tried, unless there is room for all."""
        if not order_of(accounts).is_contended(rival):
            return set()
        queues = map(accounts.tree.queues.get, self._view.index(Arrivals).queues(accounts))
        return {each for each in queues if each and not each.problem}

    def _competing(self, claim: Claim) -> Pod | None:
        """Return the claim's first pod, unless it holds its room already or its gang is only to be ranked."""
        view = self._view
        pod = next(filter(None, map(view.pods.get, claim.keys)), None)
        if pod is None or view.holds_room(pod.key) or (claim.shape not in view.verdicts and membership(pod)):
            return None
        return pod

    def _firsts(
        self, accounts: Accounts, now: float, but: Container[str], *, thoroughly: bool = False
    ) -> tuple[dict[QueueNode, Sleeper], Sleeper | None]:
        """Return the first sleeper of each queue, and the first that is in none."""
        self._queued = self._view.index(QueuedSleepers)
        hopeful = self._sleepers.worth_trying(now, True)
        firsts: dict[QueueNode | None, Sleeper] = {}
        for sleeper in (*hopeful, *self._queued.firsts(accounts, now, thoroughly=thoroughly)):
            queue = accounts.tree.queues.get(sleeper.queue)
            queue = None if queue and queue.problem else queue
            if sleeper.shape not in but and (queue not in firsts or sleeper < firsts[queue]):
                firsts[queue] = sleeper
        return {queue: each for queue, each in firsts.items() if queue}, firsts.get(None)


def place_in_queue(view: View, claim: Claim, wait: Wait, now: float) -> InQueue | None:
    """Return what a verdict says of its shape's queue."""
    if wait.needs:
        needs = tuple(sorted(wait.needs, key=lambda need: need.pod))
        rank = wait.rank or min(rank_of(view.pods[need.pod], view.policy) for need in needs)
        return InQueue(queue=min(need.queue for need in needs), rank=rank, needs=needs, rest=wait.rest)
    # A gang that has only been ranked is due at once.
    pod = view.pods.get(claim.keys[0]) if wait.rank and 0 < wait.alarm <= now else None
    queue = queue_of(view, pod) if pod else ""
    return InQueue(queue=queue, rank=wait.rank, is_deferred=True) if queue else None
