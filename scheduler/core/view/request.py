"""A pod's request, parsed once for all the pods that make the same one."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace

import msgspec

from scheduler.core.view import counters
from scheduler.core.view.claim_request import ClaimRequest, check_size, extended_claim
from schemas import keys
from schemas.compatibility.differences import refusal
from schemas.errors import InputError
from schemas.pod import Pod, without_resources
from schemas.policy import Policy
from schemas.resources import Role
from schemas.rules import NodeRules
from schemas.text import comma_list, go_bool, go_int, quoted
from schemas.vendors import Vendors
from schemas.vendors.cards import CardFilter, Share
from schemas.vendors.vendor import Vendor

LEAST_WASTE = "least-waste"

_WEIGHT_NAMES = ("memory", "core", "slot")


@dataclass(frozen=True, kw_only=True)
class CardPolicy:
    name: str
    sort_keys: tuple[str, ...]  # Each is a name from `_measures`; "-" in front puts the highest first.
    weights: tuple[int, ...] = (1, 1, 1)
    unused_only: bool = False
    by_links: bool = False


def read_card_policy(annotations: Mapping[str, str], policy: Policy) -> CardPolicy:
    words = comma_list(annotations.get(keys.CARD_POLICY, "")) or (_unnamed_policy(annotations, policy),)
    numa_first = go_bool(annotations.get(keys.NUMA_FIRST, ""))
    if len(words) > 1 or words == ("numa",):
        chain = {"binpack": "-score", "spread": "score", "numa": "-numa"}
        sort_keys = (*([chain[word] for word in words if word in chain] or ["score"]), "-index")
    else:
        # HAMi sorts by spread under every word that it does not know.
        numa, score = ("numa", "-score") if words == ("binpack",) else ("-numa", "score")
        by_numa = policy.topology_aware_scoring if numa_first is None else numa_first
        sort_keys = (numa, score, "index") if by_numa else (score, numa, "index")
    known = [word for word in words if word in ("binpack", "spread", "numa", "mutex", "topology-aware")]
    return CardPolicy(
        name=LEAST_WASTE if words == (LEAST_WASTE,) else ",".join(dict.fromkeys(known)) or "spread",
        sort_keys=sort_keys,
        weights=_read_weights(annotations.get(keys.SCORING_WEIGHTS)),
        unused_only="mutex" in words,
        by_links="topology-aware" in words,
    )


def _unnamed_policy(annotations: Mapping[str, str], policy: Policy) -> str:
    default: str = policy.card_policy
    # These two tune HAMi's device score, so a pod that sets one expects HAMi's default.
    tuned = keys.NUMA_FIRST in annotations or keys.SCORING_WEIGHTS in annotations
    return "spread" if tuned and default == LEAST_WASTE else default


def _read_weights(text: str | None) -> tuple[int, ...]:
    if text is None:
        return (1, 1, 1)
    pairs = [item.partition("=") for item in text.split(",")]
    given = {name.strip(): go_int(value.strip()) for name, _, value in pairs}
    weights = tuple(
        weight for name in _WEIGHT_NAMES if (weight := given.get(name)) is not None and weight >= 0
    )
    if len(pairs) != 3 or len(weights) != 3 or not any(weights):
        raise InputError(
            f"{keys.SCORING_WEIGHTS} is {quoted(text)}. "
            "Write it like slot=1,core=1,memory=3: each key once, with whole numbers that are not all 0"
        )
    return weights


@dataclass(frozen=True, kw_only=True)
class DeviceRequest:
    """What one container asks of one vendor."""

    container: int
    role: Role
    vendor: Vendor
    share: Share
    card_filter: CardFilter
    twins: int = 0  # Other containers that run beside it, and ask as it does for whole cards.

    @property
    def at_once(self) -> int:
        """Return for how many such shares a node needs cards at one time."""
        return self.share.count * (1 + self.twins)


@dataclass(frozen=True, kw_only=True, eq=False)
class PodRequest:
    resources: dict[str, int]  # Each must fit the node's allocatable.
    vacancies: tuple[str, ...]  # Counters of the node that must be zero.
    node_rules: NodeRules
    devices: tuple[DeviceRequest, ...]
    vendors: tuple[Vendor, ...]
    node_policy: str
    card_policy: CardPolicy
    claims: tuple[ClaimRequest, ...] = ()  # Those that are yet to be allocated.
    unlisted: tuple[str, ...] = ()  # Resources that the last of them serves, on nodes that do not list them.
    otherwise: "PodRequest | None" = None  # The same pod on such nodes, if the cluster has both kinds.

    def of_node(self) -> Iterator[tuple[str, int | None]]:
        """Yield each of the node's own counters with the amount asked of it, or None if it must be zero."""
        yield from self.resources.items()
        yield from ((counter, None) for counter in self.vacancies)


def read_device_requests(pod: Pod, vendors: Vendors) -> tuple[DeviceRequest, ...]:
    asks = []
    for position, container in enumerate(pod.containers):
        for vendor in vendors.asked_by(container):
            try:
                if share := vendor.share(container, pod.annotations):
                    allowed = _card_filter(vendor.card_filter(pod.annotations), share)
                    asks.append(
                        DeviceRequest(
                            container=position,
                            role=container.role,
                            vendor=vendor,
                            share=share,
                            card_filter=allowed,
                        )
                    )
            except InputError as error:
                raise InputError(f"container {container.name}: {error}") from None
    for vendor in vendors.asked_by(*pod.containers):
        vendor.check_servable([pod.containers[ask.container] for ask in asks if ask.vendor is vendor])
    return _with_twins(asks) if len(asks) > 1 else tuple(asks)


def _with_twins(asks: list[DeviceRequest]) -> tuple[DeviceRequest, ...]:
    def kind(ask: DeviceRequest) -> Hashable:
        takes_whole_cards = ask.share.memory_percent == 100 and ask.role is not Role.INIT
        return (
            (ask.vendor.name, ask.share, ask.card_filter)
            if takes_whole_cards
            else (ask.vendor.name, ask.container)
        )

    alike = Counter(map(kind, asks))
    return tuple(replace(ask, twins=alike[kind(ask)] - 1) for ask in asks)


def _card_filter(allowed: CardFilter, share: Share) -> CardFilter:
    whole = share.memory_percent == 100 and share.cores in (0, 100)
    particular = allowed.ids or allowed.not_ids or (allowed.one_numa_node and share.count > 1)
    return msgspec.structs.replace(allowed, any_whole_card=True) if whole and not particular else allowed


def read_request(
    pod: Pod, policy: Policy, vendors: Vendors, claims: tuple[ClaimRequest, ...] = ()
) -> PodRequest:
    """Raise InputError, naming the field and the cure, for a request that cannot be honoured as written."""
    if pod.problem:
        raise InputError(f"the pod cannot be read: {pod.problem}")
    if claims:
        check_size(claims)
    if pod.rules.unsupported:
        refusals = (
            f"{what}: not supported by Allot. {cure}" for what, cure in map(refusal, pod.rules.unsupported)
        )
        raise InputError(" ".join(refusals).removesuffix("."))
    asks = read_device_requests(pod, vendors)
    asked = tuple({ask.vendor.name: ask.vendor for ask in asks}.values())
    return PodRequest(
        resources={**pod.requests, counters.PODS: 1},
        vacancies=(
            counters.UNREADABLE,
            *(counters.blind(vendor.name) for vendor in asked),
            *counters.clashing_ports(pod.ports),
        ),
        node_rules=pod.rules.node,
        devices=asks,
        vendors=asked,
        node_policy=_node_policy(pod.annotations, policy),
        card_policy=read_card_policy(pod.annotations if asks or claims else {}, policy),
        claims=claims,
    )


def served_by_claim(
    pod: Pod, request: PodRequest, classes: dict[str, str], policy: Policy, vendors: Vendors
) -> PodRequest | None:
    """Return the request with a claim in place of these resources. A class gives only whole devices."""
    replaced = [ask for ask in request.devices if ask.vendor.count_resource in classes]
    if not all(_takes_any_whole_card(ask.card_filter) for ask in replaced):
        return None
    names = {*classes, *(name for ask in replaced for name in ask.vendor.resources())}
    claim, _ = extended_claim(pod, classes)
    rest = read_request(without_resources(pod, names), policy, vendors, (*request.claims, claim))
    return replace(rest, unlisted=tuple(classes))


def _takes_any_whole_card(allowed: CardFilter) -> bool:
    return allowed.any_whole_card and not (allowed.models or allowed.not_models)


def request_fields(pod: Pod) -> tuple[object, ...]:
    """Return all that `read_request` reads of a pod."""
    annotations = {key: value for key, value in pod.annotations.items() if key not in keys.WRITTEN_BY_ALLOT}
    rules = pod.rules.node, pod.rules.unsupported
    return pod.problem, pod.requests, pod.containers, pod.ports, rules, annotations


def _node_policy(annotations: Mapping[str, str], policy: Policy) -> str:
    if keys.NODE_POLICY not in annotations:
        return policy.node_policy
    # HAMi takes every other word for binpack, and manifests rely on that.
    word = annotations[keys.NODE_POLICY]
    return word if word in ("spread", "least-waste") else "binpack"
