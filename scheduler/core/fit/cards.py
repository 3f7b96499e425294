"""The one fit routine: which cards of a node can hold which containers, for every vendor.

A card must pass `card_misfit` and `shortages`, which the screen applies to all cards at once. A vendor's
hooks are asked after those, so they cannot accept a card that the screen refused.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from scheduler.core.fit.arithmetic import CardSize, is_exclusive, needs, shortages
from scheduler.core.fit.card_order import CardCost, Offer, card_sets, cheapest_first, in_order
from scheduler.core.reasons import Cause, Misfit, crowded_cards
from scheduler.core.view import counters
from scheduler.core.view.node import Load, NodeState, Plane
from scheduler.core.view.request import DeviceRequest, PodRequest
from schemas.quantity import LARGEST_AMOUNT
from schemas.resources import Amounts
from schemas.seat import Grant, plugin_grants
from schemas.vendors.cards import Card, CardFilter, Cut, Share, tag_counter


def accepts_model(allowed: CardFilter, model: str) -> bool:
    model = model.upper()
    wanted = not allowed.models or any(part in model for part in allowed.models)
    return wanted and not any(part in model for part in allowed.not_models)


def card_misfit(card: Card, allowed: CardFilter) -> Misfit | None:
    """Return why the pod may not use the card, however empty it is."""
    if not card.healthy:
        return Misfit.UNHEALTHY
    if card.cordoned:
        return Misfit.CORDONED
    if (allowed.models or allowed.not_models) and not accepts_model(allowed, card.model):
        return Misfit.WRONG_MODEL
    if allowed.modes is not None and card.mode not in allowed.modes:
        return Misfit.WRONG_MODE
    if card.anonymous and not allowed.any_whole_card:
        return Misfit.WHOLE_ONLY
    if (allowed.ids and card.id not in allowed.ids) or card.id in allowed.not_ids:
        return Misfit.WRONG_ID
    return None


class Usage:
    """What a node's cards hold, with the grants that the pod has been given so far. It serves as `Held`."""

    def __init__(
        self, state: NodeState, plane: Plane, own: tuple[Grant, ...] = (), freed: Sequence[Amounts] = ()
    ) -> None:
        """`freed` are the amounts of seats that are taken to be gone."""
        self.state, self.plane, self.own, self._freed = state, plane, own, freed
        self._extra = counters.grant_amounts(own) if own else {}

    def __call__(self, card: Card, tag: str = "") -> int:
        counter = tag_counter(card.id, tag) if tag else card.counters[2]
        if counter not in self.state.next and counter not in self.state.now:  # As most tags are not.
            return self._extra.get(counter, 0)
        used = self.state.used(counter, self.plane) + self._extra.get(counter, 0)
        for amounts in self._freed:
            used -= amounts.get(counter, 0)
        return used

    def load(self, card: Card) -> Load:
        load = self.state.load(card, self.plane)
        if not (self._extra or self._freed):
            return load
        memory, cores, slots = card.counters
        used_memory = load.used_memory_mib + self._extra.get(memory, 0)
        used_cores = load.used_cores + self._extra.get(cores, 0)
        used_slots = load.used_slots + self._extra.get(slots, 0)
        for amounts in self._freed:
            used_memory -= amounts.get(memory, 0)
            used_cores -= amounts.get(cores, 0)
            used_slots -= amounts.get(slots, 0)
        return Load(card.memory_mib, card.cores, card.slots, used_memory, used_cores, used_slots)

    def plus(self, grants: Iterable[Grant]) -> "Usage":
        return Usage(self.state, self.plane, (*self.own, *grants), self._freed)


def choices(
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
    for card in _candidates(ask, usage, unused_only=request.card_policy.unused_only):
        load = usage.load(card)
        if found := cuts_on(card, load, ask, request, usage):
            cuts[card.id] = found
            # Equal offers stay together in any order, so a container fills one card before the next.
            offers += [Offer(card, load, found[0].memory_mib, found[0].cores) for _ in found]
    return offers, cuts


def cuts_on(card: Card, load: Load, ask: DeviceRequest, request: PodRequest, usage: Usage) -> list[Cut]:
    """Return a cut for each of the container's shares that the card can hold."""
    asked = _asked_if_room(load, ask.share, request.card_policy.unused_only)
    cut = _cut(ask, card, asked, load, usage) if asked else None
    if not (asked and cut):
        return []
    found = [cut]
    while len(found) < ask.share.count and len(found) < card.most_per_container:
        fuller = usage.plus(_grant(ask, card, each) for each in found)
        further = _cut(ask, card, asked, fuller.load(card), fuller) if fuller(card) < card.slots else None
        if further is None:
            break
        found.append(further)
    return found


@lru_cache(maxsize=4096)  # Cards are often loaded alike.
def _asked_if_room(load: Load, share: Share, unused_only: bool) -> Cut | None:
    return None if any(shortages(load, share, unused_only=unused_only)) else asked_of(load, share)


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


def asked_of(card: CardSize, share: Share) -> Cut:
    """Return what the share takes of a card, before the vendor's own rules round it."""
    memory_mib, cores, _, _ = needs(card, share)
    return Cut(memory_mib, cores, share.tags)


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
        if any(choices(ask, request, usage, None)):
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
    for grant in plugin_grants(grants):
        ask = _ask_of(request, grant)
        for counter, limit in _limits(state.cards(grant.vendor), request, ask, grant, own):
            limits[counter] = min(limit, limits.get(counter, limit))
    return limits


def grants_fit(
    state: NodeState, request: PodRequest, plane: Plane, grants: tuple[Grant, ...], own: dict[str, int]
) -> bool:
    """Say whether cards that were chosen earlier are still there, usable and free enough."""
    for grant in plugin_grants(grants):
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
    alone = is_exclusive(ask.share, grant.cores, card.cores, unused_only=unused_only)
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
