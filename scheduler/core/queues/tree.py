"""The queues of all dialects as one tree, below a root that stands for the cluster."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.core.queues.prices import is_model
from schemas.fact import sortable
from schemas.policy import Policy
from schemas.queues.dialects import AllotQueue, VolcanoQueue
from schemas.queues.queue import CPU, GPU, MEMORY, MODEL, UNLIMITED, Queue, Terms, queue_id
from schemas.text import digest, quoted

DEEPEST = 16
VOLCANO_ROOT = queue_id(VolcanoQueue.dialect, "root")
FIXED = "fixed:"  # In front of a resource: what pods that are not preemptible take of it.
_NO_TERMS = Terms()


class Rules(StrEnum):
    """How the children of a queue divide its share, and take it back."""

    KAI = "kai"  # Allot's own queues follow these too.
    PROPORTION = "proportion"
    CAPACITY = "capacity"


class Bound(Enum):
    LIMIT = auto()
    QUOTA = auto()  # It binds the pods that are not preemptible.
    CLUSTER = auto()  # What the guarantees of others leave of it.


class Cap(NamedTuple):
    queue: "QueueNode"
    resource: str
    bound: Bound
    account: str  # What it bounds among the queue's amounts.
    counter: str  # In the ledger.


@dataclass(eq=False, kw_only=True)
class QueueNode:
    fact: Queue
    id: str = ""  # Empty at the root.
    rules: Rules = Rules.KAI
    terms: dict[str, Terms] = field(default_factory=dict)
    resources: tuple[str, ...] = ()  # Those by which its share is judged.
    parent: "QueueNode | None" = None
    children: list["QueueNode"] = field(default_factory=list)  # The oldest first.
    number: int = 0  # Its place in arrays.
    layout: str = ""  # A digest of the tree's shape: no counter keeps the pods of a branch that has moved.
    problem: str = ""  # Why it takes no pod. It follows "Queue NAME".
    sound_ancestor: "QueueNode | None" = None  # The nearest, if it has a problem itself.
    remark: str = ""  # What in it has no effect.
    guaranteed: frozenset[str] = frozenset()  # The resources of which it or a queue below has a guarantee.

    @property
    def name(self) -> str:
        return self.fact.name

    @property
    def payer(self) -> "QueueNode | None":
        """Return where its running pods count. A mistake in one queue must not lift the limits above it."""
        return self.sound_ancestor if self.problem else self

    @cached_property
    def path(self) -> tuple["QueueNode", ...]:
        """Return it and its ancestors, the root last."""
        return (self, *self.parent.path) if self.parent else (self,)

    @cached_property
    def caps(self) -> tuple[Cap, ...]:
        """Return what bounds any pod of it."""
        *queues, root = self.path
        limits = (
            each._cap(name, Bound.LIMIT)
            for each in queues
            for name in each.terms
            if each.limit(name) < UNLIMITED
        )
        return (*limits, *(root._cap(name, Bound.CLUSTER) for name in sorted(root.guaranteed)))

    @cached_property
    def fixed_caps(self) -> tuple[Cap, ...]:
        """Return what bounds a pod of it that is not preemptible."""
        queues = self.path[:-1]
        quotas = (
            each._cap(name, Bound.QUOTA)
            for each in queues
            for name in each.resources
            if each.quota(name) < UNLIMITED
        )
        return (*self.caps, *quotas)

    @cached_property
    def models(self) -> tuple[str, ...]:
        """Return the card models of which it has a quota."""
        return tuple(name for name in self.terms if name.startswith(MODEL) and self.quota(name))

    def judged_by(self, amounts: Mapping[str, int], of_cards: Container[str]) -> list[str]:
        """Name the resources in which its share bears on a pod with this charge."""
        names = [name for name in self.resources if amounts.get(name)]
        # A quota for a model or a vendor stands in for that of all cards.
        if any(name in of_cards for name in names):
            return [name for name in names if name != GPU]
        if GPU not in amounts and self.rules is Rules.KAI:
            names += [name for name in (CPU, MEMORY) if amounts.get(name) and name not in names]
        return names

    @property
    def longest_min_runtime(self) -> int:
        return max(self.inherited("preempt_min_runtime"), self.inherited("reclaim_min_runtime"))

    def inherited(self, timer: str) -> int:
        """Return the first value of a minimum runtime that is set, from it upwards."""
        stated = (getattr(each.fact, timer) for each in self.path)
        return next((seconds for seconds in stated if seconds is not None), 0)

    def _cap(self, resource: str, bound: Bound) -> Cap:
        account = FIXED + resource if bound is Bound.QUOTA else resource
        return Cap(self, resource, bound, account, f"queue/{self.layout}/{self.number}/{account}")

    def terms_for(self, resource: str) -> Terms:
        return self.terms.get(resource, _NO_TERMS)

    def quota(self, resource: str) -> int:
        terms = self.terms_for(resource)
        return max(terms.quota or 0, terms.guarantee)

    def limit(self, resource: str) -> int:
        limit = self.terms_for(resource).limit
        return UNLIMITED if limit is None else limit

    def weight(self, resource: str) -> int:
        weight = self.terms_for(resource).weight
        return self.fact.weight if weight is None else weight

    def descendants(self) -> Iterator["QueueNode"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def parting_from(self, other: "QueueNode") -> tuple["QueueNode", "QueueNode"] | None:
        """Return the siblings at which the two paths part, its own first. None if one lies on the other."""
        pairs = zip(reversed(self.path), reversed(other.path), strict=False)
        return next(((own, theirs) for own, theirs in pairs if own is not theirs), None)

    def is_open_to(self, namespace: str) -> bool:
        return all(namespace in each.fact.namespaces for each in self.path if each.fact.namespaces)

    def refusal(self, namespace: str) -> str:
        """Say why it takes no pod of this namespace, if it does not."""
        if self.problem:
            return f"Queue {self.name} {self.problem}."
        if self.children:
            example = self.children[0].name
            return (
                f"Queue {self.name} has child queues, and only a leaf takes pods. Use one, such as {example}."
            )
        for each in self.path:
            if each.fact.closed:
                subject = "" if each is self else f"is below {each.name}, which "
                return f"Queue {self.name} {subject}is closed. Open it, or use another queue."
            if each.fact.namespaces and namespace not in each.fact.namespaces:
                return (
                    f"Queue {each.name} does not list the namespace {namespace}. "
                    "Add it to spec.namespaces, or use another queue."
                )
        return ""


class QueueTree:
    """It follows from the Queue objects alone. A broken branch is left outside, and says why."""

    def __init__(self, facts: Iterable[Queue], policy: Policy) -> None:
        # A recreated queue can be seen before its namesake's deletion.
        newest = {each.id: each for each in sorted(facts, key=lambda each: sortable(each.version))}
        volcanos = [each for each in newest.values() if isinstance(each, VolcanoQueue)]
        self.volcano_rules = _volcano_rules(volcanos, policy)
        if volcanos:
            newest.setdefault(VOLCANO_ROOT, VolcanoQueue(uid="", name="root", version=""))
        self.root = QueueNode(fact=AllotQueue(uid="", name="", version=""))
        ordered = sorted(newest.values(), key=lambda each: (each.created, each.id))
        self.queues = {each.id: self._node(each, number) for number, each in enumerate(ordered, 1)}
        for node in self.queues.values():
            node.problem = self._problem(node)
        for node in self.queues.values():
            if node.problem:
                node.sound_ancestor = self._sound_ancestor(node)
            else:
                node.parent = self.queues.get(self._parent_id(node), self.root)
                node.parent.children.append(node)
        self._complete(self.root)
        self.resources = _named_by(self.queues.values())
        models = {name for name in self.resources if name.startswith(MODEL)}
        of_volcano = _named_by(node for node in self.queues.values() if node.rules is not Rules.KAI)
        for node in self.queues.values():
            node.resources = _shared_by(node, models, of_volcano)
        self._by_namespace: dict[str, QueueNode] = {}
        for node in self.queues.values():
            self._list_namespaces(node)
        layout = digest([(node.id, self._parent_id(node)) for node in self.queues.values()])[:8]
        for node in (self.root, *self.queues.values()):
            node.layout = layout

    def of_namespace(self, namespace: str) -> QueueNode | None:
        return self._by_namespace.get(namespace)

    def _node(self, fact: Queue, number: int) -> QueueNode:
        node = QueueNode(fact=fact, id=fact.id, terms=dict(fact.terms), number=number)
        if isinstance(fact, VolcanoQueue):
            node.rules = self.volcano_rules
        if node.rules is Rules.PROPORTION:
            node.terms = {name: replace(terms, quota=None) for name, terms in node.terms.items()}
            if fact.parent not in ("", "root") or node.terms != fact.terms:
                node.remark = (
                    "Its parent and its deserved have no effect under Volcano's proportion plugin. "
                    "Set volcano_queue_plugin to capacity."
                )
        return node

    def _parent_id(self, node: QueueNode) -> str:
        fact = node.fact
        if node.id == VOLCANO_ROOT:
            return ""
        if node.rules is Rules.PROPORTION or (node.rules is Rules.CAPACITY and not fact.parent):
            return VOLCANO_ROOT
        return queue_id(fact.dialect, fact.parent) if fact.parent else ""

    def _problem(self, node: QueueNode) -> str:
        trail, current = list[QueueNode](), node
        while True:
            subject = "" if current is node else f"is below {current.name}, which "
            if current.fact.problem:
                return f"{subject}cannot be read: {current.fact.problem}"
            if current in trail:
                return f"{subject}is its own ancestor. Correct its parent"
            if len(trail) == DEEPEST:
                return f"is more than {DEEPEST} levels deep. Move it up"
            trail.append(current)
            parent = self._parent_id(current)
            if not parent:
                return ""
            if parent not in self.queues:
                return (
                    f"{subject}has the parent {quoted(current.fact.parent)}, which was not found. Create that"
                )
            current = self.queues[parent]

    def _sound_ancestor(self, node: QueueNode) -> QueueNode | None:
        for _ in range(DEEPEST):
            parent = self.queues.get(self._parent_id(node))
            if parent is None or not parent.problem:
                return parent
            node = parent
        return None

    def _complete(self, node: QueueNode) -> None:
        """Work out, from the leaves up, what a queue has by its children and its models."""
        for child in node.children:
            self._complete(child)
        by_model = sum(node.quota(name) for name in node.terms if name.startswith(MODEL))
        if by_model and node.terms_for(GPU).quota is None:
            node.terms[GPU] = replace(node.terms_for(GPU), quota=by_model)
        if node.id == VOLCANO_ROOT or isinstance(node.fact, AllotQueue):
            for name in _named_by(node.children):
                below = min(_joint_quota(node.children, name), node.limit(name))
                if below and node.terms_for(name).quota is None:
                    node.terms[name] = replace(node.terms_for(name), quota=below)
        own = (name for name, terms in node.terms.items() if terms.guarantee)
        node.guaranteed = frozenset(own).union(*(child.guaranteed for child in node.children))

    def _list_namespaces(self, node: QueueNode) -> None:
        """A leaf goes before a queue with children, and otherwise the oldest wins."""
        for namespace in node.fact.namespaces:
            first = self._by_namespace.setdefault(namespace, node)
            if first.children and not node.children:
                self._by_namespace[namespace] = node
            elif first is not node and not (node.children or node.remark):
                node.remark = (
                    f"The older queue {first.name} lists the namespace {namespace} too, "
                    "and gets its pods that name no queue."
                )


def _named_by(nodes: Iterable[QueueNode]) -> tuple[str, ...]:
    return tuple(sorted({GPU, CPU, MEMORY}.union(*(node.terms for node in nodes))))


def _joint_quota(siblings: Sequence[QueueNode], resource: str) -> int:
    """A quota that lists no model may be taken in cards of any."""
    stated = sum(each.quota(resource) for each in siblings)
    if stated and resource.startswith(MODEL):
        return stated + sum(each.quota(GPU) for each in siblings if not each.models)
    return stated


def _overlap(model: str, other: str) -> bool:
    return is_model(model, other.removeprefix(MODEL)) or is_model(other, model.removeprefix(MODEL))


def _has_quota(node: QueueNode, resource: str) -> bool:
    """A parent that only adds up its children's CPU or memory must not hold those that state none to it."""
    terms, written = node.terms_for(resource), node.fact.terms.get(resource, _NO_TERMS)
    if resource in (CPU, MEMORY) and terms.quota and written.quota is None and not written.guarantee:
        return all(_has_quota(child, resource) for child in node.children)
    return terms.quota is not None or terms.guarantee > 0


def _shared_by(node: QueueNode, models: Iterable[str], of_volcano: tuple[str, ...]) -> tuple[str, ...]:
    """A queue that has a quota only of cards is not judged by the CPU that its pods need beside them."""
    if node.rules is Rules.PROPORTION:
        return of_volcano
    stated = {name for name in node.terms if _has_quota(node, name)}
    if own := [name for name in stated if name.startswith(MODEL)]:
        # Of the others' models it has a quota of 0, unless that is only another name for one of its own.
        stated.update(model for model in models if not any(_overlap(model, name) for name in own))
    is_capacitys = node.rules is Rules.CAPACITY and node.id != VOLCANO_ROOT
    return tuple(sorted(stated if is_capacitys else stated | {GPU}))


def _volcano_rules(queues: Sequence[Queue], policy: Policy) -> Rules:
    if policy.volcano_queue_plugin != "auto":
        return Rules(policy.volcano_queue_plugin)
    # Volcano's own scheduler may have filled in the root's.
    stated = (terms.quota for each in queues if each.id != VOLCANO_ROOT for terms in each.terms.values())
    return Rules.CAPACITY if any(quota is not None for quota in stated) else Rules.PROPORTION
