"""Plans the moves that leave whole cards, or all cards of a node, unused. No pod need wait for them."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.core.actions.moves import as_one, count_moves, hold_places
from scheduler.core.plan import Draft, Plan
from scheduler.core.victims.allowed import AllowedVictims
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.movable import Movable, Staying
from scheduler.core.view import counters
from scheduler.core.view.node import NodeState
from scheduler.core.view.view import View
from schemas.gangs.priority import SYSTEM_CRITICAL
from schemas.seat import Seat, Stage
from schemas.vendors.cards import Card

_MOST_TRIES = 4096


class Target(NamedTuple):
    """What is to be unused."""

    title: str
    node: str
    cards: tuple[Card, ...]
    closing: dict[str, int]  # Amounts that keep all pods off it.


def card_targets(view: View) -> Iterator[Target]:
    for state in view.nodes.values():
        for card in _usable_cards(state):
            yield Target(
                f"card {card.id} of node {state.name}", state.name, (card,), {card.counters[2]: card.slots}
            )


def node_targets(view: View) -> Iterator[Target]:
    for state in view.nodes.values():
        if cards := _usable_cards(state):
            yield Target(f"the cards of node {state.name}", state.name, cards, {counters.UNREADABLE: 1})


def _usable_cards(state: NodeState) -> tuple[Card, ...]:
    cards = (card for devices in state.devices.values() for card in devices.cards)
    return tuple(card for card in cards if card.healthy and not card.cordoned)


def free_up(view: View, targets: list[Target], count: int, now: float) -> dict[str, Plan]:
    """Return the plans for that many more of the targets, by title. Those with the fewest pods go first."""
    tenants = {target.title: _tenants(view, target) for target in targets}
    used = [target for target in targets if tenants[target.title]]
    used.sort(key=lambda target: (len(tenants[target.title]), _memory_mib(view, target), target.title))
    plans: dict[str, Plan] = {}
    with Draft(view) as draft:
        for target in targets:
            if not tenants[target.title]:
                _close(draft, target)
        staying = Staying(view)
        hopeful = (each for each in used if not any(key in staying for key in _tenants(view, each)))
        for target in islice(hopeful, _MOST_TRIES):
            before = draft.checkpoint()
            _close(draft, target)
            plan = _vacate(draft, target, Movable(view, SYSTEM_CRITICAL, staying), now)
            if plan is None:
                draft.rollback(before)
                continue
            plans[target.title] = plan
            if len(plans) == count:
                break
    return plans


def _tenants(view: View, target: Target) -> set[str]:
    slots = {card.counters[2] for card in target.cards}
    seats = view.nodes[target.node].seats
    return {
        key for key, seat in seats.items() if view.planes_of(key).next and not slots.isdisjoint(seat.amounts)
    }


def _memory_mib(view: View, target: Target) -> int:
    return sum(view.nodes[target.node].next.get(card.counters[0], 0) for card in target.cards)


def _close(draft: Draft, target: Target) -> None:
    """Only in the draft: to move a pod there would use up as much as it frees."""
    draft.seat(f"closed/{target.title}", Seat(stage=Stage.HELD, node=target.node, amounts=target.closing))


def _vacate(draft: Draft, target: Target, policy: Movable, now: float) -> Plan | None:
    view = draft.view
    leaving = _tenants(view, target) - {f"closed/{target.title}"}
    if not leaving:
        return Plan()  # Its pods have several cards, and are moved for another.
    allowed = AllowedVictims(view, now, policy, policy.tiers()[0])
    allowed.meet(view.index(VictimIndex).candidates(view.nodes[target.node]))
    if allowed.objection(leaving):
        return None
    charges, preconditions = allowed.preconditions(leaving)
    # No pod's hold names these victims, so the placeholder that counts the moves does.
    counted = count_moves(draft, leaving, now)
    ((key, counter),) = counted.seats.items()
    assert counter
    evicting = replace(counter, victims=tuple(sorted(leaving)), shared=counter.shared | charges)
    evictions = Plan(seats={key: evicting}, guards=evicting.victims)
    draft.adopt(evictions)
    places = hold_places(draft, leaving, f"to free {target.title}", now)
    return as_one(view, counted + evictions + preconditions + places) if isinstance(places, Plan) else None
