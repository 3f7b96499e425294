"""What `doctor` says of queues: which are broken, and who would lose pods once they take effect."""

from collections.abc import Iterator

from allot.reports.queues import refusals
from scheduler.core.queues.accounts import Accounts, accounts_of
from scheduler.core.queues.shares import shares_of
from scheduler.core.queues.status import problem_of, remarks_on_queue
from scheduler.core.queues.tree import QueueNode
from scheduler.core.queues.wording import resource_name, show
from scheduler.core.view.view import View

_OVER_LIMIT = "These hold more than their limit, and start no pod until enough have ended."
_OVER_SHARE = (
    "These hold more than their fair share, and lose pods to the queues that wait for theirs. "
    "To prevent that, raise their quota or set preemption to false."
)
_BORROWING = "These hold more than their quota, and can lose pods as soon as other queues ask for theirs."


def queue_problems(view: View) -> Iterator[tuple[str, str, bool]]:
    """Yield each message, its subject, and whether it keeps pods from starting."""
    for refusal in refusals(view):
        yield from ((refusal.message, pod, True) for pod in refusal.pods)
    accounts = accounts_of(view)
    for queue in accounts.tree.queues.values() if accounts else ():
        if queue.problem:
            yield problem_of(queue), queue.fact.title, True
        yield from ((remark, queue.fact.title, False) for remark in remarks_on_queue(queue))


def excesses(view: View) -> Iterator[tuple[str, str]]:
    """Yield each message, with the queue and its figures."""
    accounts = accounts_of(view)
    if accounts:
        for queue in accounts.tree.root.descendants():
            yield from _excesses_of(accounts, queue)


def _excesses_of(accounts: Accounts, queue: QueueNode) -> Iterator[tuple[str, str]]:
    held = accounts.balance(queue).held

    def subject(name: str, word: str, bound: int) -> str:
        return (
            f"{queue.id} ({resource_name(name)}: held {show(name, held[name])}, {word} {show(name, bound)})"
        )

    for name in queue.terms:
        if held.get(name, 0) > queue.limit(name):
            yield _OVER_LIMIT, subject(name, "limit", queue.limit(name))
    has_rivals = queue.parent and len(queue.parent.children) > 1
    if has_rivals and queue.fact.reclaimable and accounts.view.policy.preemption:
        for name in queue.judged_by(held, accounts.prices.of_cards):
            allowance = shares_of(accounts).allowance(queue, name)
            if held[name] > allowance and _is_awaited(accounts, queue, name):
                yield _OVER_SHARE, subject(name, "share", allowance)
            elif held[name] > queue.quota(name) and name in queue.resources:
                yield _BORROWING, subject(name, "quota", queue.quota(name))


def _is_awaited(accounts: Accounts, queue: QueueNode, resource: str) -> bool:
    """Say whether a pod of another queue waits for the resource."""
    everywhere, own = (
        accounts.balance(each).waiting.get(resource, 0) for each in (accounts.tree.root, queue)
    )
    return everywhere > own
