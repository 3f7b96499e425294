"""A pod's request, parsed once for all the pods that make the same one."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from scheduler.core import counters
from scheduler.core.card_order import CardPolicy, read_card_policy
from schemas import keys
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.resources import Role
from schemas.rules import NodeRules
from schemas.vendors import Vendors
from schemas.vendors.cards import CardFilter, Share
from schemas.vendors.vendor import Vendor


@dataclass(frozen=True, kw_only=True)
class Ask:
    """What one container asks of one vendor."""

    container: int
    role: Role
    vendor: Vendor
    share: Share
    card_filter: CardFilter


@dataclass(frozen=True, kw_only=True, eq=False)
class Demand:
    requests: dict[str, int]  # Each must fit the node's allocatable.
    vacancies: tuple[str, ...]  # Counters of the node that must be zero.
    node_rules: NodeRules
    asks: tuple[Ask, ...]
    vendors: tuple[Vendor, ...]
    node_policy: str
    card_policy: CardPolicy


def read_asks(pod: Pod, vendors: Vendors) -> tuple[Ask, ...]:
    asks = []
    for position, container in enumerate(pod.containers):
        for vendor in vendors.asked_by(container):
            try:
                if share := vendor.share(container, pod.annotations):
                    allowed = _card_filter(vendor.card_filter(pod.annotations), share)
                    asks.append(
                        Ask(
                            container=position,
                            role=container.role,
                            vendor=vendor,
                            share=share,
                            card_filter=allowed,
                        )
                    )
            except InputError as error:
                raise InputError(f"container {container.name}: {error}") from None
    return tuple(asks)


def _card_filter(allowed: CardFilter, share: Share) -> CardFilter:
    whole = share.memory_percent == 100 and share.cores in (0, 100)
    particular = allowed.ids or allowed.not_ids or (allowed.one_numa_node and share.count > 1)
    return msgspec.structs.replace(allowed, any_whole_card=True) if whole and not particular else allowed


def read_demand(pod: Pod, policy: Policy, vendors: Vendors) -> Demand:
    """Raise InputError, naming the field and the cure, for a request that cannot be honoured as written."""
    if pod.problem:
        raise InputError(f"the pod cannot be read: {pod.problem}")
    if pod.rules.unsupported:
        features = ", ".join(pod.rules.unsupported)
        raise InputError(f"{features}: not supported by Allot. Remove it, or use another schedulerName")
    asks = read_asks(pod, vendors)
    asked = tuple({ask.vendor.name: ask.vendor for ask in asks}.values())
    return Demand(
        requests={**pod.requests, counters.PODS: 1},
        vacancies=(
            counters.UNREADABLE,
            *(counters.blind(vendor.name) for vendor in asked),
            *counters.clashing_ports(pod.ports),
        ),
        node_rules=pod.rules.node,
        asks=asks,
        vendors=asked,
        node_policy=_node_policy(pod.annotations, policy),
        card_policy=read_card_policy(pod.annotations if asks else {}, policy),
    )


def demand_fields(pod: Pod) -> tuple[object, ...]:
    """Return all that `read_demand` reads of a pod."""
    annotations = {key: value for key, value in pod.annotations.items() if key not in keys.WRITTEN_BY_ALLOT}
    rules = pod.rules.node, pod.rules.unsupported
    return pod.problem, pod.requests, pod.containers, pod.ports, rules, annotations


def _node_policy(annotations: Mapping[str, str], policy: Policy) -> str:
    if keys.NODE_POLICY not in annotations:
        return policy.node_policy
    # HAMi takes every other word for binpack, and manifests rely on that.
    word = annotations[keys.NODE_POLICY]
    return word if word in ("spread", "least-waste") else "binpack"
