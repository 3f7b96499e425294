"""The filters that look at one node. Each returns why it refuses, or None."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduler.core.reasons import Cause, crowded, crowded_cards
from scheduler.core.view import counters
from scheduler.core.view.columns import Ints, Mask, allocatable, column
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View
from schemas.node import Node
from schemas.policy import Policy
from schemas.rules import NodeRules
from schemas.selectors import Taint

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_CORDONED = Cause("node(s) were unschedulable")
_OUTSIDE = Cause("node(s) didn't match Allot's node_selector")
_NOT_SELECTED = Cause("node(s) didn't match Pod's node affinity/selector")


def tolerates(rules: NodeRules, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in rules.tolerations)


def cordon_cause(node: Node, rules: NodeRules) -> Cause | None:
    return _CORDONED if node.unschedulable and not tolerates(rules, _CORDON) else None


def taint_cause(node: Node, rules: NodeRules) -> Cause | None:
    for taint in node.taints:
        if taint.effect != "PreferNoSchedule" and not tolerates(rules, taint):
            return Cause(f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}")
    return None


def affinity_cause(node: Node, rules: NodeRules) -> Cause | None:
    selected = all(node.labels.get(key) == value for key, value in rules.selector)
    if selected and (rules.affinity is None or rules.affinity.matches(node.name, node.labels)):
        return None
    return _NOT_SELECTED


def features_cause(node: Node, rules: NodeRules) -> Cause | None:
    missing = [name for name in rules.features if name not in node.features]
    return Cause(f"node(s) didn't declare the feature {missing[0]}") if missing else None


def devices_cause(state: NodeState, node: Node, request: PodRequest) -> Cause | None:
    for vendor in request.vendors:
        devices = state.devices.get(vendor.name)
        if devices is None and vendor.register_key and node.allocatable.get(vendor.count_resource):
            return Cause(
                f"node(s) offered {vendor.count_resource} without {vendor.register_key} "
                "(if their device plugin is not HAMi's, see docs/reference/vendors.md)"
            )
        if devices is None:
            return Cause(f"node(s) had no {vendor.name} cards")
        if devices.problem:
            return Cause(f"node(s) had no usable {vendor.name} cards ({devices.problem})")
    return None


def in_pool(node: Node, policy: Policy) -> bool:
    return all(map(node.passes, policy.node_selector))


def fixed_cause(state: NodeState, node: Node, request: PodRequest, policy: Policy) -> Cause | None:
    """Return the first refusal that no pod's coming or going can change."""
    if not in_pool(node, policy):
        return _OUTSIDE
    if node.problem:
        return Cause(f"node(s) could not be read ({node.problem})")
    rules = request.node_rules
    return (
        cordon_cause(node, rules)
        or taint_cause(node, rules)
        or affinity_cause(node, rules)
        or features_cause(node, rules)
        or devices_cause(state, node, request)
    )


class _CauseCodes:
    """Numbers the causes, so that a column can hold them."""

    def __init__(self, request: PodRequest, policy: Policy) -> None:
        self.request, self.policy = request, policy
        self.codes: dict[Cause, int] = {}

    def code(self, state: NodeState, node: Node) -> int:
        cause = fixed_cause(state, node, self.request, self.policy)
        return self.codes.setdefault(cause, len(self.codes) + 1) if cause else 0


class FixedCauses(NamedTuple):
    codes: Ints  # By row. 0 admits the node, and -1 is a row without one.
    causes: list[Cause]  # What the codes from 1 on stand for.


def fixed_causes(view: View, request: PodRequest) -> FixedCauses:
    """Requests that differ only in size share the answer."""
    key = ("fixed causes", request.node_rules, *(vendor.name for vendor in request.vendors))
    known = view.cached(key, lambda: _CauseCodes(request, view.policy))
    return FixedCauses(column(view, known, view.node_changes, known.code, blank=-1), list(known.codes))


def admitted(view: View, request: PodRequest, rows: Ints | slice) -> Mask:
    passing: Mask = fixed_causes(view, request).codes[rows] == 0
    return passing


def room_causes(
    view: View, state: NodeState, node: Node, request: PodRequest, plane: Plane
) -> Iterator[Cause]:
    for resource, amount in request.resources.items():
        size = allocatable(view, node, resource)
        if state.used(resource, plane) + amount > size:
            yield resource_cause(resource, evictable=amount <= size)
    for counter in request.vacancies:
        if state.used(counter, plane):
            yield vacancy_cause(view, state, counter)


def resource_cause(resource: str, *, evictable: bool, numbers: str = "") -> Cause:
    text = "Too many pods" if resource == counters.PODS else f"Insufficient {resource}{numbers}"
    return crowded(text) if evictable else Cause(text)


def vacancy_cause(view: View, state: NodeState, counter: str) -> Cause:
    family, _, detail = counter.partition(":")
    if family == "port":
        protocol, number, *_ = detail.split(":")
        return crowded(f"node(s) didn't have free ports for the requested pod ports ({number}/{protocol})")
    keys = (key for key, seat in state.seats.items() if counter in seat.amounts and key in view.pods)
    culprit = min((view.pods[key].path for key in keys), default="a pod")
    if detail:
        return crowded_cards(
            f"node(s) had their {detail} cards closed, as {culprit} has no readable assignment"
        )
    return crowded(f"node(s) were closed, as {culprit} cannot be read")
