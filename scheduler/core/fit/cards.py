"""The one fit routine: which cards of a node can hold which containers, for every vendor.

A card must pass `card_misfit` and `shortages`, which the screen applies to all cards at once. A vendor's
hooks are asked after those, so they cannot accept a card that the screen refused.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from scheduler.core.fit.card_order import CardCost, Offer, card_sets, cheapest_first, in_order
from scheduler.core.reasons import Cause, Misfit, crowded_cards
from scheduler.core.view import counters
from scheduler.core.view.node import Load, NodeState, Plane
from scheduler.core.view.request import DeviceRequest, PodRequest
from schemas.quantity import LARGEST_AMOUNT
from schemas.resources import Role
from schemas.seat import Grant
from schemas.vendors.cards import Card, CardFilter, Cut, Share, tag_counter

# The search over a pod's containers gives a node up after trying this many sets of cards.
MOST_STEPS = 2000

SHORTAGES = (Misfit.TOO_SMALL, Misfit.SLOTS_TAKEN, Misfit.SHARED, Misfit.MEMORY_TAKEN, Misfit.CORES_TAKEN)


def card_misfit(card: Card, allowed: CardFilter) -> Misfit | None:
    """Return why the pod may not use the card, however empty it is."""
    if not card.healthy:
        return Misfit.UNHEALTHY
    if card.cordoned:
        return Misfit.CORDONED
    if allowed.models or allowed.not_models:
        model = card.model.upper()
        wanted = not allowed.models or any(part in model for part in allowed.models)
        if not wanted or any(part in model for part in allowed.not_models):
            return Misfit.WRONG_MODEL
    if allowed.modes is not None and card.mode not in allowed.modes:
        return Misfit.WRONG_MODE
    if card.anonymous and not allowed.any_whole_card:
        return Misfit.WHOLE_ONLY
    if (allowed.ids and card.id not in allowed.ids) or card.id in allowed.not_ids:
        return Misfit.WRONG_ID
    return None


def memory_needed(share: Share, card_memory_mib: Any) -> Any:
    return share.memory_mib or card_memory_mib * share.memory_percent // 100


def cores_needed(share: Share, card_cores: Any) -> Any:
    if not share.cores_percent:
        return share.cores
    cores = card_cores * share.cores_percent // 100
    return cores + (cores == 0)


def shortages(load: Load, share: Share, *, unused_only: bool) -> tuple[Any, ...]:
    """Say, in the order of `SHORTAGES`, which of them keep the share off the card.

    Only operators are used, so the load's fields may be numbers for one card or arrays for all.
    """
    memory, cores = memory_needed(share, load.memory_mib), cores_needed(share, load.cores)
    alone = (unused_only or share.exclusive) | ((cores == 100) & (load.cores == 100))
    too_small = (memory > load.memory_mib) | (cores > load.cores) | (load.slots == 0)
    if share.memory_percent:
        too_small |= memory == 0
    if not (share.cores or share.cores_percent or share.overrides_cores):
        cores = load.cores > 0  # It reserves none, but needs some to be left.
    return (
        too_small,
        load.used_slots >= load.slots,
        alone & (load.used_slots > 0),
        load.used_memory_mib + memory > load.memory_mib,
        load.used_cores + cores > load.cores,
    )


class Usage:
    """What a node's cards hold, with the grants that the pod has been given so far. It serves as `Held`."""

    def __init__(self, state: NodeState, plane: Plane, own: tuple[Grant, ...] = ()) -> None:
        self.state, self.plane, self.own = state, plane, own
        self._extra = counters.grant_amounts(own) if own else {}

    def __call__(self, card: Card, tag: str = "") -> int:
        counter = tag_counter(card.id, tag) if tag else card.counters[2]
        return self.state.used(counter, self.plane) + self._extra.get(counter, 0)

    def load(self, card: Card) -> Load:
        load = self.state.load(card, self.plane)
        if not self._extra:
            return load
        memory, cores, slots = (self._extra.get(name, 0) for name in card.counters)
        return Load(
            *load[:3], load.used_memory_mib + memory, load.used_cores + cores, load.used_slots + slots
        )

    def plus(self, grants: Iterable[Grant]) -> "Usage":
        return Usage(self.state, self.plane, (*self.own, *grants))


def assignments(
    state: NodeState, request: PodRequest, plane: Plane, cost: CardCost | None = None
) -> Iterator[tuple[Grant, ...]]:
    """Yield ways to give every container its cards, the preferred first.

    The first is HAMi's greedy choice. Where that strands a later container, earlier choices are revisited.
    """

    def extend(done: int, grants: tuple[Grant, ...], usage: Usage) -> Iterator[Any]:
        ask = request.devices[done]
        for new in _choices(ask, request, usage, cost):
            yield None  # One step.
            if done + 1 == len(request.devices):
                yield grants + new
            else:
                # An ordinary init container has ended before the next container starts.
                lasting = (grant for grant in new if grant.lasting or ask.role is not Role.INIT)
                yield from extend(done + 1, grants + new, usage.plus(lasting))

    if not request.devices:
        return iter([()])
    steps = islice(extend(0, (), Usage(state, plane)), MOST_STEPS)
    return (grants for grants in steps if grants is not None)


def _choices(
    ask: DeviceRequest, request: PodRequest, usage: Usage, cost: CardCost | None
) -> Iterator[tuple[Grant, ...]]:
    """Yield what one container could be given, the best first."""
    offers, cuts = _offers(ask, request, usage)
    count, policy = ask.share.count, request.card_policy
    sets: Iterable[Sequence[Card]]
    if ask.vendor.set_rule:
        ordered = cheapest_first(offers, count, cost) if cost else in_order(offers, policy)
        sets = ask.vendor.card_sets([offer.card for offer in ordered], ask.share, usage)
    else:
        chosen = card_sets(offers, count, policy, one_numa_node=ask.card_filter.one_numa_node, cost=cost)
        sets = ([offer.card for offer in each] for each in chosen)
    for cards in sets:
        unused = {card.id: iter(cuts[card.id]) for card in cards}
        yield tuple(_grant(ask, card, next(unused[card.id])) for card in cards)


def _offers(
    ask: DeviceRequest, request: PodRequest, usage: Usage
) -> tuple[list[Offer], dict[str, list[Cut]]]:
    """Return an offer for each share that a card can hold, and by card the cuts that go with them."""
    offers: list[Offer] = []
    cuts: dict[str, list[Cut]] = {}
    share, unused_only = ask.share, request.card_policy.unused_only
    judged: dict[Load, Cut | None] = {}  # A node's cards are often loaded alike.
    for card in _candidates(ask, usage, unused_only=unused_only):
        load = usage.load(card)
        if load not in judged:
            judged[load] = (
                None if any(shortages(load, share, unused_only=unused_only)) else _asked(share, load)
            )
        if not ((asked := judged[load]) and (cut := _cut(ask, card, asked, load, usage))):
            continue
        offers.append(Offer(card, load, cut.memory_mib, cut.cores))
        cuts[card.id] = found = [cut]
        while len(found) < share.count and len(found) < card.most_per_container:
            fuller = usage.plus(_grant(ask, card, each) for each in found)
            if fuller(card) >= card.slots or not (
                further := _cut(ask, card, asked, fuller.load(card), fuller)
            ):
                break
            found.append(further)
            # Equal offers stay together in any order, so a container fills one card before the next.
            offers.append(Offer(*offers[-1]))
    return offers, cuts


def _candidates(ask: DeviceRequest, usage: Usage, *, unused_only: bool) -> list[Card]:
    vendor = ask.vendor
    all_cards = usage.state.cards(vendor.name)
    cards = [card for card in all_cards if not card_misfit(card, ask.card_filter)]
    if vendor.one_card_per_pod:
        earlier = {grant.card for grant in usage.own if grant.vendor == vendor.name}
        cards = [card for card in cards if earlier <= {card.id}]
    if unused_only and vendor.mutex_spans_group:
        busy = {card.group for card in all_cards if card.group and usage(card)}
        cards = [card for card in cards if card.group not in busy]
    return cards


def _asked(share: Share, load: Load) -> Cut:
    return Cut(memory_needed(share, load.memory_mib), cores_needed(share, load.cores), share.tags)


def _cut(ask: DeviceRequest, card: Card, asked: Cut, load: Load, usage: Usage) -> Cut | None:
    vendor = ask.vendor
    for cut in vendor.cuts(card, ask.share, asked, usage):
        if (
            load.used_memory_mib + cut.memory_mib > load.memory_mib
            or load.used_cores + cut.cores > load.cores
        ):
            continue
        if not (cut.tags and any(usage(card, tag) for tag in vendor.clashes(cut.tags))):
            return cut
    return None


def _grant(ask: DeviceRequest, card: Card, cut: Cut) -> Grant:
    return Grant(
        container=ask.container,
        vendor=ask.vendor.name,
        card=card.id,
        memory_mib=cut.memory_mib,
        cores=cut.cores,
        tags=cut.tags,
        details=cut.details,
        lasting=cut.lasting,
    )


def fit_cause(state: NodeState, request: PodRequest, plane: Plane) -> Cause:
    """Say why a node that passed the screen has no assignment."""
    usage = Usage(state, plane)
    for ask in request.devices:
        if any(_choices(ask, request, usage, None)):
            continue
        if ask.vendor.cut_rule and len(_offers(ask, request, usage)[0]) < ask.share.count:
            return crowded_cards(f"node(s) had no {ask.vendor.cut_rule}")
        if ask.vendor.set_rule:
            return crowded_cards(f"node(s) had no {ask.vendor.set_rule}")
        if ask.card_filter.one_numa_node:
            return crowded_cards("node(s) had too few fitting cards on one NUMA node")
    return crowded_cards("node(s) had no set of cards for all the containers at once")


def card_limits(
    state: NodeState, request: PodRequest, grants: tuple[Grant, ...], own: dict[str, int]
) -> dict[str, int]:
    """Return the ceilings under which the grants still fit, whatever other workers have added."""
    limits: dict[str, int] = {}
    for grant in grants:
        ask = _ask_of(request, grant)
        for counter, limit in _limits(state.cards(grant.vendor), request, ask, grant, own):
            limits[counter] = min(limit, limits.get(counter, limit))
    return limits


def grants_fit(
    state: NodeState, request: PodRequest, plane: Plane, grants: tuple[Grant, ...], own: dict[str, int]
) -> bool:
    """Say whether cards that were chosen earlier are still there, usable and free enough."""
    for grant in grants:
        card = next((card for card in state.cards(grant.vendor) if card.id == grant.card), None)
        if card is None or card_misfit(card, _ask_of(request, grant).card_filter):
            return False
    limits = card_limits(state, request, grants, own)
    return all(state.used(counter, plane) + own.get(counter, 0) <= limit for counter, limit in limits.items())


def _ask_of(request: PodRequest, grant: Grant) -> DeviceRequest:
    return next(
        ask for ask in request.devices if ask.container == grant.container and ask.vendor.name == grant.vendor
    )


def _limits(
    all_cards: Sequence[Card], request: PodRequest, ask: DeviceRequest, grant: Grant, own: dict[str, int]
) -> Iterator[tuple[str, int]]:
    card = next(card for card in all_cards if card.id == grant.card)
    memory, cores, slots = card.counters
    unused_only = request.card_policy.unused_only
    alone = unused_only or ask.share.exclusive or grant.cores == card.cores == 100
    # Some cores must be left, unless it is the pod's own other containers that take the last.
    needs_spare = card.cores and not (own.get(cores) or ask.share.overrides_cores)
    yield memory, card.memory_mib
    yield cores, card.cores - 1 if needs_spare else card.cores
    yield slots, own[slots] if alone else card.slots
    for tag in ask.vendor.clashes(grant.tags):
        yield tag_counter(card.id, tag), own.get(tag_counter(card.id, tag), 0)
    if unused_only and ask.vendor.mutex_spans_group and card.group:
        yield from (
            (mate.counters[2], own.get(mate.counters[2], 0)) for mate in all_cards if mate.group == card.group
        )
    if card.anonymous:
        # The count resource guards a pool, so pods without an assignment do not close it.
        yield counters.blind(grant.vendor), LARGEST_AMOUNT


def card_deficits(load: Load, ask: DeviceRequest, request: PodRequest) -> tuple[Any, Any, Any]:
    """Say by how much `fit.shortages` finds each counter too high. The load may hold numbers or arrays."""
    share = ask.share
    cores = cores_needed(share, load.cores)
    alone = (request.card_policy.unused_only or share.exclusive) | ((cores == 100) & (load.cores == 100))
    if not (share.cores or share.cores_percent or share.overrides_cores):
        cores = load.cores > 0
    return (
        load.used_memory_mib + memory_needed(share, load.memory_mib) - load.memory_mib,
        load.used_cores + cores - load.cores,
        load.used_slots - (load.slots - 1) * (1 - alone),
    )


def node_wants(request: PodRequest) -> Iterator[tuple[str, int | None]]:
    """Yield each of the node's own counters with the amount asked of it, or None if it must be zero."""
    yield from request.resources.items()
    yield from ((counter, None) for counter in request.vacancies)
