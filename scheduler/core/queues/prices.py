"""What a pod is charged to its queue, before and after it has its cards."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np

from scheduler.core.fit.card_kinds import grants_on, nodes_by_cards
from scheduler.core.fit.dra.as_cards import ways_to_serve
from scheduler.core.fit.filters import admitted
from scheduler.core.view import counters
from scheduler.core.view.claim_request import named_claims
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import NodeState, add_amounts
from scheduler.core.view.request import DeviceRequest, PodRequest
from scheduler.core.view.view import View
from schemas.dra.allocation import DRA
from schemas.dra.claims import Choice, ClaimSpec
from schemas.errors import InputError
from schemas.kai_fractions import kai_fractions
from schemas.node import Node
from schemas.pod import Pod
from schemas.queues.queue import CPU, GPU, MEMORY, MODEL, ONE
from schemas.resources import Amounts, Role, largest, lowest, peak, total
from schemas.seat import Grant, Seat
from schemas.vendors.cards import Card
from schemas.vendors.dra import NVIDIAS_DRIVERS
from schemas.vendors.nvidia import NVIDIA
from schemas.vendors.vendor import Vendor
from schemas.vendors.volcano import Volcano

# As the stock device plugin names a MIG instance: by its slices, of which a card has seven.
_MIG_INSTANCE, _MIG_SLICES = re.compile(r"nvidia\.com/mig-([1-7])g\."), 7
_WORD = re.compile(r"[A-Z0-9]+")
_MOST_REMEMBERED = 4096
_GrantPrice = Callable[[Grant, Card | None], Amounts]


class Offer(NamedTuple):
    """The least that a request is charged on some nodes."""

    amounts: Amounts
    rows: Mask


class Prices(NamedTuple):
    least: Amounts  # On any node.
    most: Amounts  # While it waits, this is its demand.
    offers: list[Offer]


class PriceList:
    """Counts CPU, memory, cards, and the other resources that the queues name."""

    def __init__(self, view: View, resources: Iterable[str]) -> None:
        self._view, self._named = view, frozenset(resources)
        self._models = [name for name in self._named if name.startswith(MODEL)]
        granted = {name for vendor in view.vendors for name in _names_of(vendor)}
        self._others = self._named - granted - {CPU, MEMORY, GPU, *self._models}
        # Those that count the cards of one model or vendor.
        self.of_cards = self._named & {*self._models, *(vendor.count_resource for vendor in view.vendors)}
        self._of_replicas: dict[Hashable, Amounts] = {}

    def of_seat(self, pod: Pod, seat: Seat) -> Amounts:
        """Replicas may be given the same amounts, so nobody may change them."""
        key = self._replica_key(pod, seat)
        if key in self._of_replicas:
            return self._of_replicas[key]
        amounts = total(self._without_grants(pod.requests), self._of_cards(pod, seat, self._of_grant))
        if key:
            if len(self._of_replicas) == _MOST_REMEMBERED:
                self._of_replicas.clear()
            self._of_replicas[key] = amounts
        return amounts

    def cards_by_model(self, pod: Pod, seat: Seat) -> Amounts:
        """Return the seat's charge for cards, by their models' whole names. An unknown card has none."""

        def by_model(grant: Grant, card: Card | None) -> Amounts:
            return {card.model if card else "": self._of_grant(grant, card)[GPU]}

        instances = {"": self._without_grants(pod.requests).get(GPU, 0)}  # Of the stock plugin's MIG.
        parts = total(instances, self._of_cards(pod, seat, by_model))
        return {model: part for model, part in parts.items() if part}

    def of_pod(self, pod: Pod) -> Prices:
        try:
            return self.of_request(self._view.request(pod))
        except InputError:
            return Prices({}, {}, [])

    def least_together(self, pods: Sequence[Pod], needed: int) -> Amounts:
        """Return the least that so many of a gang's members are charged. A shared claim counts once."""
        book, shared, prices = self._view.claims, dict[str, Amounts](), []
        for pod in pods:
            price = dict(self.of_pod(pod).least)
            for entry, state in named_claims(book, pod) if pod.claims and price else ():
                if state and state.unserved and not entry.template and len(state.pods) > 1:
                    shared[entry.claim] = self._of_claim(state.unserved, lowest)
                    add_amounts(price, shared[entry.claim], -1)
            prices.append(price)
        names = sorted({name for price in prices for name in price})
        own = {name: sum(sorted(price.get(name, 0) for price in prices)[:needed]) for name in names}
        return {name: amount for name, amount in total(own, *shared.values()).items() if amount}

    def of_request(self, request: PodRequest) -> Prices:
        view = self._view
        kept: dict[object, Prices] = view.cached(("queue prices", request), dict)
        if (era := (self._named, view.node_changes.clock, view.claims.edition, len(view.rows))) not in kept:
            kept.clear()
            kept[era] = self._prices(request)
        return kept[era]

    def capacity(self, state: NodeState, node: Node) -> Amounts:
        amounts = self._without_grants(node.allocatable)
        for vendor, devices in state.devices.items():
            for card in () if devices.problem else devices.cards:
                if card.healthy and not card.cordoned:
                    amounts = total(amounts, self._of_grant(_all_of(vendor, card), card))
        return amounts

    def _replica_key(self, pod: Pod, seat: Seat) -> Hashable:
        """Return all that decides the price of a pod that is to get one share of a plugin's card, or None."""
        if pod.node or not len(seat.grants) == 1 == len(pod.containers):
            return None
        (grant,) = seat.grants
        card = _card_of(self._view.nodes[seat.node], grant)
        if card is None or grant.vendor == DRA:
            return None
        share = grant.vendor, grant.memory_mib, grant.cores
        return share, card.model, card.memory_mib, card.cores, *pod.requests.items()

    def _prices(self, request: PodRequest) -> Prices:
        view, own = self._view, self._without_grants(request.resources)
        allowed = admitted(view, request, np.arange(len(view.rows)))
        least, most, offers = own, own, []
        for vendor in request.vendors:
            asks = [ask for ask in request.devices if ask.vendor is vendor]
            found: dict[tuple[tuple[str, int], ...], Mask] = {}
            for cards, rows in nodes_by_cards(view, vendor, allowed):
                if amounts := self._on_cards(asks, cards):
                    price = tuple(sorted(amounts.items()))
                    found[price] = rows | found[price] if price in found else rows
            # Without such a card in the cluster, a limit still decides whether a node is worth adding.
            prices = [dict(price) for price in sorted(found)] or [self._unseen(asks)]
            least, most = total(least, lowest(*prices)), total(most, largest(*prices))
            offers += [Offer(total(own, dict(price)), found[price]) for price in sorted(found)]
        for claim in request.claims:
            least = total(least, self._of_claim(claim.spec, lowest))
            most = total(most, self._of_claim(claim.spec, largest))
        return Prices({name: amount for name, amount in least.items() if amount}, most, offers)

    def _of_claim(self, spec: ClaimSpec, pick: Callable[..., Amounts]) -> Amounts:
        """Add up one price for each request, as picked among the ways to serve it."""
        ways = ([price for each in choices for price in self._of_choice(each)] for choices in spec.requests)
        return total(*(pick(*prices) for prices in ways if prices))

    def _of_choice(self, choice: Choice) -> Iterator[Amounts]:
        for grant, card in ways_to_serve(self._view, choice):
            one = self._of_grant(grant, card) if grant else {}
            yield {name: amount * choice.fewest for name, amount in one.items()}

    def _on_cards(self, asks: Sequence[DeviceRequest], cards: Sequence[Card]) -> Amounts:
        """Return the least on a node with these kinds of cards, or nothing if they cannot serve the asks."""
        each = [
            lowest(*(self._of_grant(grant, card) for card in cards for grant in grants_on(card, ask)))
            for ask in asks
        ]
        return _at_once(asks, each) if all(each) else {}

    def _unseen(self, asks: Sequence[DeviceRequest]) -> Amounts:
        parts = (max(10 * max(ask.share.memory_percent, ask.share.cores_percent), 1) for ask in asks)
        return _at_once(asks, [self._of_part(asks[0].vendor, part) for part in parts])

    def _of_cards(self, pod: Pod, seat: Seat, price: _GrantPrice) -> Amounts:
        state = self._view.nodes[seat.node]

        def of_grants(grants: Iterable[Grant]) -> Amounts:
            return total(*(price(grant, _card_of(state, grant)) for grant in grants))

        if len(seat.grants) == 1 == len(pod.containers):  # Most pods, which must not pay for the rest.
            cards = price(seat.grants[0], _card_of(state, seat.grants[0]))
        else:
            cards = counters.pod_peak(pod, seat.grants, of_grants) if seat.grants else {}
        if pod.node and any(name.startswith(counters.UNREADABLE) for name in seat.amounts):
            cards = largest(cards, self._on_unknown_cards(pod, state, price))
        if pod.node and not cards and (fractions := kai_fractions(pod, state.node)):
            part = ceil(round((fractions.part or 1) * ONE, 6))
            one = price(_all_of(NVIDIA.name, None), None)
            cards = {name: amount * part // ONE * len(fractions.groups) for name, amount in one.items()}
        return cards

    def _on_unknown_cards(self, pod: Pod, state: NodeState, price: _GrantPrice) -> Amounts:
        """Whole cards, for a pod whose assignment is not known."""
        amounts: Amounts = {}
        for vendor in self._view.vendors.asked_by(*pod.containers):
            card = next(iter(state.cards(vendor.name)), None)
            one = price(_all_of(vendor.name, card), card)
            count = pod.requests.get(vendor.count_resource, 0)
            amounts = total(amounts, {name: amount * count for name, amount in one.items()})
        return amounts

    def _without_grants(self, resources: Amounts) -> Amounts:
        amounts = {name: resources[name] for name in (CPU, MEMORY) if name in resources}
        for name in self._others:
            if name in resources or name == counters.PODS:  # A pod's requests do not list itself.
                amounts[name] = resources.get(name, 1) * ONE
        for name, count in resources.items():
            if part := _mig_part(name):
                amounts[GPU] = amounts.get(GPU, 0) + part * count
        return amounts

    def _of_grant(self, grant: Grant, card: Card | None) -> Amounts:
        """A part of a card is the larger of its shares of memory and cores. An unknown card counts whole."""
        is_nvidias = grant.vendor == DRA and grant.card.partition("/")[0] in NVIDIAS_DRIVERS
        vendor = self._view.vendors[NVIDIA.name if is_nvidias else grant.vendor]
        if card is None:
            amounts = self._of_part(vendor, ONE)
        else:
            part = max(_part(grant.memory_mib, card.memory_mib), _part(grant.cores, card.cores), 1)
            amounts = self._of_part(vendor, min(part, ONE))
            for name in self._models:
                if is_model(name, card.model):
                    amounts[name] = amounts[GPU]
        if vendor.memory_resource in self._named:
            amounts[vendor.memory_resource] = _part(grant.memory_mib, vendor.limit_mib(1))
        if vendor.cores_resource in self._named:
            amounts[vendor.cores_resource] = grant.cores * ONE
        return amounts

    def _of_part(self, vendor: Vendor, part: int) -> Amounts:
        is_named = vendor.count_resource in self._named and vendor.count_resource not in self._others
        return {GPU: part, vendor.count_resource: part} if is_named else {GPU: part}


@lru_cache(maxsize=4096)
def is_model(resource: str, model: str) -> bool:
    """Match whole words of a card's model, so that A10 is neither an A100 nor an A10G."""
    wanted, words = (" ".join(_WORD.findall(each.upper())) for each in (resource.removeprefix(MODEL), model))
    return f" {wanted} " in f" {words} "


@lru_cache(maxsize=4096)
def _mig_part(resource: str) -> int:
    """It is rounded down, so that the instances of one card fit a limit of one."""
    instance = _MIG_INSTANCE.match(resource)
    return int(instance[1]) * (ONE // _MIG_SLICES) if instance else 0


def _names_of(vendor: Vendor) -> tuple[str, ...]:
    """Name the resources that are counted from grants. Volcano's queues count slices of any size as 1."""
    sizes = (vendor.memory_resource, vendor.cores_resource)
    return sizes if isinstance(vendor, Volcano) else (vendor.count_resource, *sizes)


def _part(amount: int, whole: int) -> int:
    return -(-amount * ONE // whole) if whole else 0


def _all_of(vendor: str, card: Card | None) -> Grant:
    if card is None:
        return Grant(container=0, vendor=vendor, card="", memory_mib=0, cores=0)
    return Grant(container=0, vendor=vendor, card=card.id, memory_mib=card.memory_mib, cores=card.cores)


def _card_of(state: NodeState, grant: Grant) -> Card | None:
    for card in state.cards(grant.vendor):
        if card.id == grant.card:
            return card
    return None


def _at_once(asks: Sequence[DeviceRequest], for_one_card: Sequence[Amounts]) -> Amounts:
    containers: list[tuple[Role, Amounts]] = [
        (ask.role, {name: amount * ask.share.count for name, amount in amounts.items()})
        for ask, amounts in zip(asks, for_one_card, strict=True)
    ]
    return peak(containers)
