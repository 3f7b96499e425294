"""The status that each Queue should show, in its own dialect."""

from collections.abc import Mapping
from typing import TypeVar

from scheduler.core.queues.accounts import Accounts
from scheduler.core.queues.figures import figures_of, state_of
from scheduler.core.queues.tree import FIXED, QueueNode
from scheduler.core.queues.wording import show
from schemas.compatibility.differences import remarks_on
from schemas.fact import Json
from schemas.queues.dialects import KaiQueue, VolcanoQueue
from schemas.queues.queue import GPU, MEMORY, MODEL, ONE, UNLIMITED
from schemas.queues.status import VALID
from schemas.resources import total
from schemas.text import shortened

_T = TypeVar("_T")

_MIXED_CARDS = "allot.io/gpu"


def problem_of(queue: QueueNode) -> str:
    return f"Queue {queue.name} {queue.problem}." if queue.problem else ""


def remarks_on_queue(queue: QueueNode) -> list[str]:
    """Say what in it has no effect."""
    return [*filter(None, [queue.remark]), *remarks_on(queue.fact.differences)]


def notice_of(queue: QueueNode) -> str:
    return shortened(" ".join(filter(None, (problem_of(queue), *remarks_on_queue(queue)))))


class PeerNames:
    """KAI and Volcano know resources only by their names in Kubernetes, where Allot also sums all cards."""

    def __init__(self, accounts: Accounts) -> None:
        view = accounts.view
        vendors = {vendor for state in view.nodes.values() for vendor in state.devices}
        self._cards = view.vendors[vendors.pop()].count_resource if len(vendors) == 1 else _MIXED_CARDS
        self._named = [name for name in accounts.tree.resources if name != GPU and not name.startswith(MODEL)]

    def of(self, amounts: Mapping[str, _T]) -> dict[str, _T]:
        cards = {self._cards: amounts[GPU]} if GPU in amounts else {}
        return cards | {name: amounts[name] for name in self._named if name in amounts}


class Statuses:
    def __init__(self, accounts: Accounts) -> None:
        self._accounts, self._names = accounts, PeerNames(accounts)

    def of(self, queue: QueueNode, generation: int) -> Json:
        if isinstance(queue.fact, KaiQueue):
            return self._kai(queue)
        if isinstance(queue.fact, VolcanoQueue):
            return self._volcano(queue)
        return self._own(queue, generation)

    def _kai(self, queue: QueueNode) -> Json:
        balance = self._accounts.balance(queue)
        fixed = {name.removeprefix(FIXED): n for name, n in balance.held.items() if name.startswith(FIXED)}
        return {
            "allocated": self._resource_list(balance.held),
            "allocatedNonPreemptible": self._resource_list(fixed),
            "requested": self._resource_list(total(balance.held, balance.waiting)),
            "childQueues": sorted(child.name for child in queue.children),
        }

    def _volcano(self, queue: QueueNode) -> Json:
        """Its state is left to Volcano's queue controller."""
        balance = self._accounts.balance(queue)
        return {"allocated": self._resource_list(balance.held) | {"pods": str(balance.pods)}}

    def _resource_list(self, amounts: Mapping[str, int]) -> dict[str, str]:
        return {name: _exactly(name, amount) for name, amount in self._names.of(amounts).items()}

    def _own(self, queue: QueueNode, generation: int) -> Json:
        balance, notice = self._accounts.balance(queue), notice_of(queue)
        resources, models = {}, {}
        for name, figures in figures_of(self._accounts, queue).items():
            shown = {field: show(name, n) for field, n in figures._asdict().items() if n < UNLIMITED}
            if name.startswith(MODEL):
                models[name.removeprefix(MODEL)] = shown
            else:
                resources[name] = shown
        if queue.problem:
            verdict = {"status": "False", "reason": "Broken"}
        else:
            verdict = {"status": "True", "reason": "PartlyIgnored" if notice else "Accepted"}
        return {
            "state": state_of(queue).value,
            "pods": balance.pods,
            "waitingPods": balance.waiting_pods,
            "resources": resources,
            **({"models": models} if models else {}),
            "conditions": [{"type": VALID, **verdict, "message": notice, "observedGeneration": generation}],
        }


def _exactly(resource: str, amount: int) -> str:
    """Write a quantity as Kubernetes' Go types do, and lose no byte."""
    if resource == MEMORY:
        return show(MEMORY, amount) if amount % 2**20 == 0 else str(amount)
    return f"{amount}m" if amount % ONE else str(amount // ONE)
