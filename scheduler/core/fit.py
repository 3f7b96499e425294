"""The one fit routine: which cards of a node can hold which containers, for every vendor."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from scheduler.core.card_order import Offer, card_sets
from scheduler.core.causes import Misfit
from scheduler.core.demand import Ask, Demand
from scheduler.core.nodes import Load, NodeState, Plane
from schemas.resources import Role
from schemas.seat import Grant
from schemas.vendors.cards import Card, CardFilter, Share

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
    # A pod cannot be given a slice of a card in MIG mode.
    if card.mode == "mig" or (allowed.modes is not None and card.mode not in allowed.modes):
        return Misfit.WRONG_MODE
    if (allowed.ids and card.id not in allowed.ids) or card.id in allowed.not_ids:
        return Misfit.WRONG_ID
    return None


def memory_needed(share: Share, card_memory_mib: Any) -> Any:
    return share.memory_mib or card_memory_mib * share.memory_percent // 100


def shortages(load: Load, share: Share, *, unused_only: bool) -> tuple[Any, ...]:
    """Say, in the order of `SHORTAGES`, which of them keep the share off the card.

    Only operators are used, so the load's fields may be numbers for one card or arrays for all.
    """
    memory = memory_needed(share, load.memory_mib)
    alone = unused_only | ((share.cores == 100) & (load.cores == 100))
    # A share of 0 cores reserves none, but needs some to be left.
    cores = share.cores or (load.cores > 0)
    return (
        (memory > load.memory_mib) | (memory == 0) | (share.cores > load.cores) | (load.slots == 0),
        load.used_slots >= load.slots,
        alone & (load.used_slots > 0),
        load.used_memory_mib + memory > load.memory_mib,
        load.used_cores + cores > load.cores,
    )


def assignments(state: NodeState, demand: Demand, plane: Plane) -> Iterator[tuple[Grant, ...]]:
    """Yield ways to give every container its cards, the preferred first.

    The first is HAMi's greedy choice. Where that strands a later container, earlier choices are revisited.
    """

    def extend(done: int, grants: tuple[Grant, ...], lasting: tuple[Grant, ...]) -> Iterator[Any]:
        if done == len(demand.asks):
            yield grants
            return
        ask = demand.asks[done]
        offers = _offers(state, ask, demand, plane, lasting)
        numa = ask.card_filter.one_numa_node
        for chosen in card_sets(offers, ask.share.count, demand.card_policy, one_numa_node=numa):
            yield None  # One step.
            new = tuple(_grant(ask, offer) for offer in chosen)
            # An ordinary init container has ended before the next container starts.
            yield from extend(done + 1, grants + new, lasting if ask.role is Role.INIT else lasting + new)

    return (grants for grants in islice(extend(0, (), ()), MOST_STEPS) if grants is not None)


def _offers(state: NodeState, ask: Ask, demand: Demand, plane: Plane, own: tuple[Grant, ...]) -> list[Offer]:
    offers = []
    for card in state.cards(ask.vendor.name):
        if card_misfit(card, ask.card_filter):
            continue
        load = state.load(card, plane)
        for grant in own:
            if grant.card == card.id:
                load = load._replace(
                    used_memory_mib=load.used_memory_mib + grant.memory_mib,
                    used_cores=load.used_cores + grant.cores,
                    used_slots=load.used_slots + 1,
                )
        if not any(shortages(load, ask.share, unused_only=demand.card_policy.unused_only)):
            offers.append(Offer(card, load, memory_needed(ask.share, card.memory_mib), ask.share.cores))
    return offers


def _grant(ask: Ask, offer: Offer) -> Grant:
    return Grant(
        container=ask.container,
        vendor=ask.vendor.name,
        card=offer.card.id,
        memory_mib=offer.memory_mib,
        cores=offer.cores,
    )


def card_limits(
    state: NodeState, demand: Demand, grants: tuple[Grant, ...], own: dict[str, int]
) -> dict[str, int]:
    """Return the ceilings under which `shortages` still passes, whatever other workers have added."""
    limits: dict[str, int] = {}
    for grant in grants:
        card = next(card for card in state.cards(grant.vendor) if card.id == grant.card)
        memory, cores, slots = card.counters
        alone = demand.card_policy.unused_only or grant.cores == card.cores == 100
        most_cores = card.cores
        if card.cores and not grant.cores:
            # Some must be left, unless it is the pod's own other containers that take the last.
            most_cores = card.cores - (0 if own.get(cores) else 1)
        for counter, limit in (
            (memory, card.memory_mib),
            (cores, most_cores),
            (slots, own[slots] if alone else card.slots),
        ):
            limits[counter] = min(limit, limits.get(counter, limit))
    return limits
