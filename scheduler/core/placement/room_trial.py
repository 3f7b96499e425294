"""Whether a pod would fit a node without some tenants. It spares the draft, which tells every index."""

from collections.abc import Set
from typing import Protocol

from scheduler.core.fit.assignments import CardSearch
from scheduler.core.fit.cards import Usage, card_misfit, cuts_on
from scheduler.core.fit.filters import fixed_cause, room_causes
from scheduler.core.placement.attempt import Attempt
from scheduler.core.view.columns import allocatable
from scheduler.core.view.node import NodeState, Plane, Planes
from schemas.seat import Seat, Stage
from schemas.vendors.cards import Card

_ONLY_NEXT = Planes(now=False, next=True)


class RoomTrial(Protocol):
    """It serves while the node stays as it is."""

    def fits_without(self, keys: Set[str]) -> bool:
        """The pods must count in the *next* plane. Those of other nodes make no difference."""


def room_trial(attempt: Attempt, state: NodeState) -> RoomTrial | None:
    """Return None unless the node's own counters settle it, and not its tenants' labels or quotas."""
    assert state.node
    request, rules = attempt.request, attempt.constraints
    if len(request.devices) > 1 or any(rule.heeds_other_pods() for rule in rules):
        return None
    any_seat = Seat(stage=Stage.HELD, node=state.name, amounts={})
    if any(rule.refuses(state, any_seat) for rule in rules):
        return None
    if fixed_cause(state, state.node, request, attempt.view.policy):
        return None
    return _CardByCard(attempt, state) if _cards_are_independent(attempt, state) else _OnCopy(attempt, state)


def _cards_are_independent(attempt: Attempt, state: NodeState) -> bool:
    """Say whether any cards will do that each have room, and whether tenants are known to be on theirs."""
    if any(each.cards and each.cards[0].anonymous for each in state.devices.values()):
        return False
    return not any(
        ask.vendor.set_rule or ask.vendor.mutex_spans_group or ask.card_filter.one_numa_node
        for ask in attempt.request.devices
    )


class _OnCopy:
    def __init__(self, attempt: Attempt, state: NodeState) -> None:
        self._view, self._request, self._state = attempt.view, attempt.request, state.copy()
        self._cards = CardSearch(attempt.request, Plane.NEXT)
        self._absent: Set[str] = frozenset()

    def fits_without(self, keys: Set[str]) -> bool:
        state, absent = self._state, self._state.seats.keys() & keys
        assert state.node
        for key in absent ^ self._absent:
            state.count(state.seats[key], -1 if key in absent else 1, _ONLY_NEXT)
        self._absent = absent
        if any(room_causes(self._view, state, state.node, self._request, Plane.NEXT)):
            return False
        return next(self._cards.assignments(state), None) is not None


class _CardByCard:
    """A card is judged once for each set of its own tenants."""

    def __init__(self, attempt: Attempt, state: NodeState) -> None:
        assert state.node
        self._request, self._state = attempt.request, state
        self._deficits: dict[str, int] = {}
        for counter, amount in self._request.of_node():
            spare = 0 if amount is None else allocatable(attempt.view, state.node, counter) - amount
            if (deficit := state.next.get(counter, 0) - spare) > 0:
                self._deficits[counter] = deficit
        self._cards = [
            card
            for ask in self._request.devices
            for card in state.cards(ask.vendor.name)
            if not card_misfit(card, ask.card_filter)
        ]
        self._tenants: dict[str, set[str]] = {}  # By card.
        for key, seat in state.seats.items():
            for grant in seat.grants:
                self._tenants.setdefault(grant.card, set()).add(key)
        self._shares: dict[tuple[str, frozenset[str]], int] = {}

    def fits_without(self, keys: Set[str]) -> bool:
        seats = self._state.seats
        for counter, deficit in self._deficits.items():
            if sum([seats[key].amounts.get(counter, 0) for key in keys if key in seats]) < deficit:
                return False
        wanted, absent = sum([ask.share.count for ask in self._request.devices]), frozenset(keys)
        for card in self._cards:
            if wanted <= 0:
                break
            case = card.id, absent.intersection(self._tenants.get(card.id, ()))
            if case not in self._shares:
                self._shares[case] = self._shares_on(card, case[1])
            wanted -= self._shares[case]
        return wanted <= 0

    def _shares_on(self, card: Card, absent: Set[str]) -> int:
        state, request = self._state, self._request
        usage = Usage(state, Plane.NEXT, freed=[state.seats[key].amounts for key in absent])
        return len(cuts_on(card, usage.load(card), request.devices[0], request, usage))
