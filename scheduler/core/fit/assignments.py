"""The search for cards for all of a pod's containers at once. It is bin packing, so its work is bounded."""

from collections import Counter
from collections.abc import Hashable, Iterator

from scheduler.core.fit.card_order import CardCost
from scheduler.core.fit.cards import Usage, card_misfit, choices
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.request import PodRequest
from schemas.resources import Role
from schemas.seat import Grant

# A step is one set of cards for one container.
MOST_STEPS_ON_A_NODE = 1000
MOST_STEPS_IN_VAIN = 2000  # On all nodes. From then on, only the policy's first choices are tried on each.


class CardSearch:
    """Serves one attempt. What has failed on some cards is not tried again on equal ones, of any node."""

    def __init__(self, request: PodRequest, plane: Plane) -> None:
        self._request, self._plane = request, plane
        self._dead_ends: set[Hashable] = set()
        self._steps_left = self._steps_in_vain = self._found = 0

    @property
    def gave_up(self) -> bool:
        """Say whether the last node may have assignments that were not tried."""
        return self._steps_left < 0

    def assignments(self, state: NodeState, cost: CardCost | None = None) -> Iterator[tuple[Grant, ...]]:
        """Yield ways to give every container its cards, the preferred first.

        The first is HAMi's greedy choice. Where that strands a later container, earlier ones choose again.
        """
        asks = self._request.devices
        self._steps_left = MOST_STEPS_ON_A_NODE if self._steps_in_vain < MOST_STEPS_IN_VAIN else len(asks)
        return self._extend((), 0, Usage(state, self._plane), cost) if asks else iter([()])

    def _extend(
        self, grants: tuple[Grant, ...], served: int, usage: Usage, cost: CardCost | None
    ) -> Iterator[tuple[Grant, ...]]:
        asks, found = self._request.devices, self._found
        if self._dead_ends and self._situation(served, usage) in self._dead_ends:
            return
        for new in choices(asks[served], self._request, usage, cost):
            self._steps_left -= 1
            if self.gave_up:
                return
            if served + 1 == len(asks):
                self._found += 1
                yield grants + new
                continue
            # An ordinary init container has ended before the next container starts.
            lasting = (grant for grant in new if grant.lasting or asks[served].role is not Role.INIT)
            yield from self._extend(grants + new, served + 1, usage.plus(lasting), cost)
            if self._found == found:
                self._steps_in_vain += 1
        if len(asks) > 1 and self._found == found and not self.gave_up:
            self._dead_ends.add(self._situation(served, usage))

    def _situation(self, served: int, usage: Usage) -> Hashable:
        """Return a value that is equal where the remaining containers meet the same room."""
        state, remaining = usage.state, self._request.devices[served:]
        filters = dict.fromkeys(ask.card_filter for ask in remaining)
        tags = {tag for seat in state.seats.values() for grant in seat.grants for tag in grant.tags}
        tags.update(tag for grant in usage.own for tag in grant.tags)
        cards: Counter[Hashable] = Counter()
        for vendor in self._request.vendors:
            # These rules tell cards apart by their place on the node.
            goes_by_place = vendor.set_rule or vendor.one_card_per_pod or vendor.mutex_spans_group
            own = {grant.card for grant in usage.own} if goes_by_place else ()
            for card in state.cards(vendor.name):
                place = (state.name, card.id, card.id in own) if goes_by_place else card.numa
                kind = (
                    vendor.name,
                    card.model,
                    card.mode,
                    card.profiles,
                    card.most_per_container,
                    card.anonymous,
                )
                misfits = tuple(card_misfit(card, allowed) for allowed in filters)
                held = frozenset((tag, usage(card, tag)) for tag in tags if usage(card, tag))
                cards[place, kind, misfits, usage.load(card), held] += 1
        return served, frozenset(cards.items())
