"""A pod's claims as requests for cards, which is how scores and queues see them before devices are chosen."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from scheduler.core.fit.dra.matching import Selection, selector_for
from scheduler.core.view.claim_request import ClaimRequest
from scheduler.core.view.request import DeviceRequest, PodRequest
from scheduler.core.view.view import View
from schemas.dra.claims import Choice
from schemas.resources import Role
from schemas.seat import Grant
from schemas.vendors.cards import Card, CardFilter, Share
from schemas.vendors.dra import DRIVERS


class Way(NamedTuple):
    """What one device that a request selects would take of its card. Both are None if it is no card."""

    grant: Grant | None
    card: Card | None  # None also for one that spans nodes, and so counts whole.


def ways_to_serve(view: View, choice: Choice) -> list[Way]:
    """Return one for each kind of card and size of part in the cluster, the smallest part first.

    Other pods' decisions depend on this, through the queues. So selectors that single out devices, which can
    take seconds, are left out, and there may be more ways than can really serve the request.
    """
    is_quick = all(selector_for(view, each).goes_by_kind for each in choice.selectors)
    choice = structs.replace(choice, name="", count=1, selectors=choice.selectors if is_quick else ())

    def find() -> list[Way]:
        selection, ways = Selection.of(view, choice), dict[tuple[int, int, str, int, int], Way]()
        for pool in view.claims.pools.by_id.values():
            for device, consumed in selection.in_pool(pool).candidates:
                grant, card = None if choice.admin else device.grant(consumed), device.card
                if grant is None or card is None:
                    ways[0, 0, "", 0, 0] = Way(None, None)
                else:
                    kind = f"{card.mode} {card.model} {bool(pool.node)}"
                    key = grant.memory_mib, grant.cores, kind, card.memory_mib, card.cores
                    ways.setdefault(key, Way(grant, card if pool.node else None))
        return [ways[key] for key in sorted(ways)]

    return view.cached(("ways", choice, view.claims.edition), find)


def card_requests(view: View, claims: tuple[ClaimRequest, ...]) -> Iterator[DeviceRequest]:
    for first, *_ in (choices for claim in claims for choices in claim.spec.requests):
        grant, card = next((way for way in ways_to_serve(view, first) if way.card), Way(None, None))
        if grant and card:
            count = first.fewest
            if grant.memory_mib < card.memory_mib:
                share = Share(count=count, memory_mib=max(grant.memory_mib, 1), cores=grant.cores)
            else:
                share = Share(count=count, memory_percent=100, cores=grant.cores)
            yield DeviceRequest(
                container=0, role=Role.APP, vendor=DRIVERS, share=share, card_filter=CardFilter()
            )


def as_cards(view: View, request: PodRequest) -> PodRequest:
    """Return the request to score by. It is only roughly right, so it must never rule out a node."""
    if not request.claims:
        return request
    cards = view.cached(
        ("as cards", request.claims, view.claims.edition), lambda: tuple(card_requests(view, request.claims))
    )
    return view.cached((request, cards), lambda: replace(request, devices=request.devices + cards, claims=()))
