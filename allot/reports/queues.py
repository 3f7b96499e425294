"""The tree of queues: what each is entitled to, holds and waits for."""

from collections import defaultdict

import msgspec

from scheduler.core.pending import waiting_pods
from scheduler.core.queues.accounts import Accounts, accounts_of
from scheduler.core.queues.figures import Figures, State, figures_of, has_terms, in_units, state_of
from scheduler.core.queues.status import problem_of, remarks_on_queue
from scheduler.core.queues.tree import QueueNode
from scheduler.core.queues.wording import resource_name
from scheduler.core.view.view import View
from schemas.queues.queue import UNLIMITED


class ResourceUse(msgspec.Struct, frozen=True, kw_only=True):
    """In cards, cores, bytes or pieces, with the queues below. None is no bound."""

    resource: str  # "gpu", "cpu", "memory", "model:H100", or a name like "nvidia.com/gpu".
    title: str
    has_terms: bool  # The queue has a quota, a guarantee or a limit of it.
    quota: float | None
    guarantee: float
    limit: float | None
    share: float
    held: float
    borrowed: float
    waiting: float


class QueueUse(msgspec.Struct, frozen=True, kw_only=True):
    id: str  # DIALECT/NAME
    name: str
    dialect: str
    display_name: str
    parent: str  # Its id. It is empty at the top, and for a broken queue.
    depth: int
    is_leaf: bool
    state: State
    priority: int
    reclaimable: bool
    namespaces: list[str]
    pods: int
    waiting_pods: int
    resources: list[ResourceUse]  # Cards come first.
    problem: str  # Why it is broken.
    remark: str  # What in it has no effect.


class Refusal(msgspec.Struct, frozen=True, kw_only=True):
    """Pods whose queue is missing, or does not take them. They are in no queue's figures."""

    message: str
    pods: list[str]


class QueueUses(msgspec.Struct, frozen=True, kw_only=True):
    queues: list[QueueUse] = []  # Each is followed by those below it, and the broken ones come last.
    total: dict[str, float] = {}  # What they divide: the usable nodes, less the pods that are in no queue.
    refused: list[Refusal] = []


def queue_uses(view: View) -> QueueUses:
    refused = refusals(view)
    accounts = accounts_of(view)
    if accounts is None:
        return QueueUses(refused=refused)
    tree = accounts.tree
    ordered = sorted(
        tree.queues.values(),
        key=lambda queue: (bool(queue.problem), [each.id for each in reversed(queue.path)]),
    )
    return QueueUses(
        queues=[_queue_use(accounts, queue) for queue in ordered],
        total={name: in_units(name, accounts.total(name)) for name in tree.resources},
        refused=refused,
    )


def _queue_use(accounts: Accounts, queue: QueueNode) -> QueueUse:
    fact, balance = queue.fact, accounts.balance(queue)
    return QueueUse(
        id=queue.id,
        name=queue.name,
        dialect=fact.dialect,
        display_name=fact.display_name,
        parent=queue.parent.id if queue.parent else "",
        depth=len(queue.path[1:-1]),
        is_leaf=not queue.children,
        state=state_of(queue),
        priority=fact.priority,
        reclaimable=fact.reclaimable,
        namespaces=list(fact.namespaces),
        pods=balance.pods,
        waiting_pods=balance.waiting_pods,
        resources=[_resource_use(queue, name, each) for name, each in figures_of(accounts, queue).items()],
        problem=problem_of(queue),
        remark=" ".join(remarks_on_queue(queue)),
    )


def _resource_use(queue: QueueNode, resource: str, figures: Figures) -> ResourceUse:
    def bound(amount: int) -> float | None:
        return None if amount >= UNLIMITED else in_units(resource, amount)

    return ResourceUse(
        resource=resource,
        title=resource_name(resource),
        has_terms=has_terms(queue, resource),
        quota=bound(figures.quota),
        guarantee=in_units(resource, figures.guarantee),
        limit=bound(figures.limit),
        share=in_units(resource, figures.share),
        held=in_units(resource, figures.held),
        borrowed=in_units(resource, figures.borrowed),
        waiting=in_units(resource, figures.waiting),
    )


def refusals(view: View) -> list[Refusal]:
    pods_by_message = defaultdict(list)
    for pod in waiting_pods(view, list(view.pods)):
        accounts = accounts_of(view, pod)
        if accounts and (refusal := accounts.members.of(pod).refusal):
            pods_by_message[refusal].append(pod.path)
    return [Refusal(message=text, pods=sorted(pods)) for text, pods in sorted(pods_by_message.items())]
