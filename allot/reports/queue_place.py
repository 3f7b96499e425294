"""A pod's queue, its place in it, and what is ahead of it."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from scheduler.core.actions.line import Step, beyond_limits, in_line, is_limited
from scheduler.core.pending import is_pending, shape_of
from scheduler.core.queues.accounts import Accounts, accounts_of
from scheduler.core.queues.figures import figures_of, has_terms
from scheduler.core.queues.order import order_of
from scheduler.core.queues.tree import QueueNode
from scheduler.core.queues.wording import resource_name, show
from scheduler.core.view.view import View
from schemas.decisions import UNSCHEDULABLE
from schemas.pod import Pod
from schemas.queues.queue import GPU, UNLIMITED

_MOST_AHEAD, _MOST_NAMED = 20, 3


class QueuePlace(msgspec.Struct, frozen=True, kw_only=True):
    id: str  # DIALECT/NAME
    message: str
    place: int | None = None  # From 1, among the pods that wait in this queue and hold no room.
    waiting: int = 0
    ahead: list[str] = []  # The first of them.
    first_queue: str = ""  # The id of another queue that gets free room before this one.


def queue_place(view: View, pod: Pod) -> QueuePlace | None:
    accounts = accounts_of(view)
    member = accounts.members.of(pod) if accounts else None
    if not (accounts and member and member.queue) or member.queue.problem:
        return None
    leaf = member.queue
    figures = _figures(accounts, leaf)
    if member.refusal or not _is_in_line(view, pod):
        return QueuePlace(id=leaf.id, message=f"It is in queue {leaf.name} ({figures}).")
    steps = _steps(accounts, [each for each in _all_in_line(view) if accounts.members.of(each).queue is leaf])
    pods = [each for step in steps for each in step.pods]
    ahead = pods[: pods.index(pod)]
    first = _first_queue(accounts, leaf)
    sentences = (
        f"It is number {len(ahead) + 1} of {len(pods)} in queue {leaf.name} ({figures}).",
        _on_those_ahead(accounts, ahead),
        "" if first is leaf else f"Queue {first.name} gets free room first, for what its pods fit.",
    )
    return QueuePlace(
        id=leaf.id,
        message=" ".join(filter(None, sentences)),
        place=len(ahead) + 1,
        waiting=len(pods),
        ahead=[each.path for each in ahead[:_MOST_AHEAD]],
        first_queue="" if first is leaf else first.id,
    )


def beyond_its_limit(view: View, pod: Pod) -> str:
    """Say why a node would not help a pod that fits none, if the pods ahead of it would fill its limit."""
    accounts = accounts_of(view)
    if not (accounts and _is_in_line(view, pod) and is_limited(accounts.members.of(pod))):
        return ""
    own_shape = shape_of(pod, view.policy)

    def lacks_a_node(other: Pod) -> bool:
        shape = shape_of(other, view.policy)
        condition = view.verdicts[shape].condition if shape in view.verdicts else other.condition
        return shape == own_shape or condition.reason == UNSCHEDULABLE

    limited = (each for each in _all_in_line(view) if is_limited(accounts.members.of(each)))
    return beyond_limits(accounts, _steps(accounts, list(filter(lacks_a_node, limited)))).get(pod.key, "")


def _is_in_line(view: View, pod: Pod) -> bool:
    return pod.key not in view.seats and is_pending(pod, view.policy)


def _all_in_line(view: View) -> list[Pod]:
    return [pod for pod in view.pods.values() if _is_in_line(view, pod)]


def _steps(accounts: Accounts, pods: Sequence[Pod]) -> list[Step]:
    by_shape = defaultdict(list)
    for pod in pods:
        if not accounts.members.of(pod).refusal:
            by_shape[shape_of(pod, accounts.view.policy)].append(pod)
    return in_line(accounts, by_shape.values())


def _figures(accounts: Accounts, leaf: QueueNode) -> str:
    parts = []
    for name, each in figures_of(accounts, leaf).items():
        if name == GPU or has_terms(leaf, name):
            amounts = {"held": each.held, "share": each.share, "quota": each.quota, "limit": each.limit}
            stated = ", ".join(f"{word} {show(name, n)}" for word, n in amounts.items() if n < UNLIMITED)
            parts.append(f"{resource_name(name)}: {stated}")
    return "; ".join(parts)


def _on_those_ahead(accounts: Accounts, ahead: Sequence[Pod]) -> str:
    if not ahead:
        return ""
    cards = sum(accounts.prices.of_pod(pod).least.get(GPU, 0) for pod in ahead)
    names = ", ".join(pod.path for pod in ahead[:_MOST_NAMED])
    more = f" and {len(ahead) - _MOST_NAMED} more" if len(ahead) > _MOST_NAMED else ""
    return f"Ahead of it, asking for {show(GPU, cards)} GPU(s): {names}{more}."


def _first_queue(accounts: Accounts, leaf: QueueNode) -> QueueNode:
    order = order_of(accounts)
    if not order.is_contended(leaf):
        return leaf
    leaves = (each for each in accounts.tree.root.descendants() if not each.children)
    return order.first([each for each in leaves if accounts.balance(each).waiting_pods])
