"""A queue's state and figures, as its status, the metrics and the tools show them."""

from enum import StrEnum
from typing import NamedTuple

from scheduler.core.queues.accounts import Accounts
from scheduler.core.queues.shares import shares_of
from scheduler.core.queues.tree import QueueNode
from schemas.queues.queue import CPU, GPU, MEMORY, ONE, UNLIMITED

_ALWAYS_SHOWN = (GPU, CPU, MEMORY)


class State(StrEnum):
    OPEN = "Open"
    CLOSED = "Closed"
    BROKEN = "Broken"


class Figures(NamedTuple):
    """Of one resource, with the queues below."""

    quota: int
    guarantee: int
    limit: int
    share: int
    held: int
    borrowed: int  # Held beyond the quota.
    waiting: int


def state_of(queue: QueueNode) -> State:
    if queue.problem:
        return State.BROKEN
    return State.CLOSED if any(each.fact.closed for each in queue.path) else State.OPEN


def figures_of(accounts: Accounts, queue: QueueNode) -> dict[str, Figures]:
    """Return those of cards, CPU and memory, and then of what else the queue states or uses."""
    balance, shares = accounts.balance(queue), shares_of(accounts)
    others = (
        name
        for name in accounts.tree.resources
        if name not in _ALWAYS_SHOWN and (name in queue.terms or balance.demand(name))
    )
    return {
        name: Figures(
            quota=queue.quota(name),
            guarantee=queue.terms_for(name).guarantee,
            limit=queue.limit(name),
            share=shares.of(queue, name),
            held=balance.held.get(name, 0),
            borrowed=max(0, balance.held.get(name, 0) - queue.quota(name)),
            waiting=balance.waiting.get(name, 0),
        )
        for name in (*_ALWAYS_SHOWN, *others)
    }


def has_terms(queue: QueueNode, resource: str) -> bool:
    """Say whether a quota, a guarantee or a limit bounds the resource. KAI's -1 does not."""
    return 0 < queue.quota(resource) < UNLIMITED or queue.limit(resource) < UNLIMITED


def in_units(resource: str, amount: int) -> float:
    """Return cards, cores, bytes or pieces."""
    return amount if resource == MEMORY else amount / ONE
