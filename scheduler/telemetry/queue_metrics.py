"""Each queue's figures under Allot's names, and those of KAI's and Volcano's queues under theirs too."""

from collections.abc import Iterator, Mapping

from runtime.exposition import Page, labels
from scheduler.core.queues.accounts import accounts_of
from scheduler.core.queues.figures import Figures, figures_of, in_units, state_of
from scheduler.core.queues.status import PeerNames
from scheduler.core.queues.tree import QueueNode
from scheduler.core.view.view import View
from schemas.queues.dialects import KaiQueue, VolcanoQueue
from schemas.queues.queue import CPU, GPU, MEMORY, ONE, UNLIMITED

_OWN = {
    "allot_queue_quota": "What a queue can always take back.",
    "allot_queue_guarantee": "What is kept idle for a queue.",
    "allot_queue_limit": "The most that a queue may hold. Absent if there is no bound.",
    "allot_queue_share": "A queue's fair share, given what all queues want now.",
    "allot_queue_held": "What a queue's pods have.",
    "allot_queue_borrowed": "What a queue holds beyond its quota.",
    "allot_queue_waiting": "What a queue's waiting pods ask for.",
    "allot_queue_pods": "A queue's pods that have room.",
    "allot_queue_waiting_pods": "A queue's pods that wait for room.",
    "allot_queue_info": "1 for each queue, with its parent and its state.",
}
_KAI_UNLIMITED = -1
# Each with its figure, its resource, and the amount that counts as 1.
_KAI = {
    "kai_queue_fair_share_gpu": ("share", GPU, ONE),
    "kai_queue_fair_share_cpu_cores": ("share", CPU, ONE),
    "kai_queue_fair_share_memory_gb": ("share", MEMORY, 10**9),
    "kai_queue_deserved_gpus": ("quota", GPU, ONE),
    "kai_queue_quota_cpu_cores": ("quota", CPU, ONE),
    "kai_queue_quota_memory_bytes": ("quota", MEMORY, 1),
    "kai_queue_allocated_gpus": ("held", GPU, ONE),
    "kai_queue_allocated_cpu_cores": ("held", CPU, ONE),
    "kai_queue_allocated_memory_bytes": ("held", MEMORY, 1),
}
_VOLCANO_AMOUNTS = ("allocated", "request", "deserved", "capacity")
_VOLCANO_UNITS, _SCALARS = {CPU: "milli_cpu", MEMORY: "memory_bytes"}, "scalar_resources"
_PEERS = (
    "kai_queue_info",
    *_KAI,
    *(
        f"volcano_queue_{name}_{unit}"
        for name in _VOLCANO_AMOUNTS
        for unit in (*_VOLCANO_UNITS.values(), _SCALARS)
    ),
    *(f"volcano_queue_{name}" for name in ("share", "weight", "overused")),
)
_QUEUES_A_STEP = 5


def add_queue_metrics(page: Page, view: View) -> Iterator[None]:
    """Yield after each short step. The view may change between two, so all figures are read in the first."""
    accounts = accounts_of(view)
    if accounts is None:
        return
    for name, description in (_OWN | dict.fromkeys(_PEERS, "As the queue's own project gives it.")).items():
        page.declare(name, description)
    names, figures = PeerNames(accounts), {}
    for queue in accounts.tree.queues.values():
        named, balance = labels(_own_labels(queue)), accounts.balance(queue)
        page.add("allot_queue_pods", named, balance.pods)
        page.add("allot_queue_waiting_pods", named, balance.waiting_pods)
        figures[queue] = figures_of(accounts, queue)
    for number, (queue, own) in enumerate(figures.items()):
        _add_own(page, queue, own)
        if isinstance(queue.fact, KaiQueue):
            _add_kai(page, queue, own)
        elif isinstance(queue.fact, VolcanoQueue):
            _add_volcano(page, queue, own, names)
        if number % _QUEUES_A_STEP == 0:
            yield


def _own_labels(queue: QueueNode) -> dict[str, str]:
    return {"queue": queue.name, "dialect": queue.fact.dialect}


def _add_own(page: Page, queue: QueueNode, figures: Mapping[str, Figures]) -> None:
    place = {"parent": queue.parent.name if queue.parent else "", "state": state_of(queue)}
    page.add("allot_queue_info", labels(_own_labels(queue) | place), 1)
    for resource, each in figures.items():
        named = labels(_own_labels(queue) | {"resource": resource})
        for figure, amount in each._asdict().items():
            if amount < UNLIMITED:
                page.add(f"allot_queue_{figure}", named, in_units(resource, amount))


def _add_kai(page: Page, queue: QueueNode, figures: Mapping[str, Figures]) -> None:
    shown = queue.fact.display_name
    names = {"queue_metadata_name": queue.name, "queue_display_name": shown}
    # KAI's scheduler gives the shares, and prefers the display name. Its queue controller gives the rest.
    of_scheduler, of_controller = (
        labels({"queue_name": n} | names) for n in (shown or queue.name, queue.name)
    )
    page.add("kai_queue_info", of_controller, 1)
    for metric, (figure, resource, unit) in _KAI.items():
        amount = getattr(figures[resource], figure)
        value = amount / unit if amount < UNLIMITED else _KAI_UNLIMITED
        page.add(metric, of_scheduler if figure == "share" else of_controller, value)


def _add_volcano(page: Page, queue: QueueNode, figures: Mapping[str, Figures], names: PeerNames) -> None:
    """Volcano counts in thousandths too, of all but memory."""
    own = {"queue_name": queue.name}
    for resource, each in names.of(figures).items():
        unit = _VOLCANO_UNITS.get(resource, _SCALARS)
        named = labels(own | {"resource": resource} if unit == _SCALARS else own)
        amounts = (each.held, each.held + each.waiting, each.share, each.limit)
        for name, amount in zip(_VOLCANO_AMOUNTS, amounts, strict=True):
            if amount < UNLIMITED:
                page.add(f"volcano_queue_{name}_{unit}", named, amount)
    judged = [figures[name] for name in queue.resources if name in figures and figures[name].held]
    fullness = [each.held / each.share if each.share else 1 for each in judged]
    page.add("volcano_queue_share", labels(own), max(fullness, default=0))
    page.add("volcano_queue_overused", labels(own), 1 if fullness and min(fullness) >= 1 else 0)
    page.add("volcano_queue_weight", labels(own), queue.fact.weight / ONE)
