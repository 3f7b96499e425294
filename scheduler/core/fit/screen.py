"""The fit of one request on many nodes at once.

It passes every node on which the pod fits, and for most pods with one container no other. What it cannot see
(containers that compete, NUMA binding, a vendor's own rules) is settled on the node that gets chosen.
"""

from functools import reduce

import numpy as np

from scheduler.core.fit.arithmetic import shortages
from scheduler.core.fit.cards import card_misfit
from scheduler.core.fit.filters import admitted
from scheduler.core.reasons import Misfit
from scheduler.core.view import columns
from scheduler.core.view.columns import ALL_ROWS, Ints, Mask
from scheduler.core.view.node import Load, Plane
from scheduler.core.view.request import DeviceRequest, PodRequest
from scheduler.core.view.view import View


def screen(view: View, request: PodRequest, plane: Plane, rows: Ints | slice = ALL_ROWS) -> Mask:
    fits = admitted(view, request, rows)
    for ask in request.devices:
        short = shortages(
            card_loads(view, ask, plane, rows), ask.share, unused_only=request.card_policy.unused_only
        )
        refused = reduce(np.logical_or, short, card_misfits(view, ask)[rows] != 0)
        fits &= most_shares(view, ask, rows, ~refused) >= ask.at_once
    if not fits.any():  # As on a full cluster, where the other columns then need not be kept up.
        return fits
    for resource, amount in request.resources.items():
        fits &= free_amounts(view, resource, plane)[rows] >= amount
    for counter in request.vacancies:
        fits &= columns.usage(view, counter, plane)[rows] == 0
    return fits


def usable_rows(view: View, request: PodRequest) -> Mask:
    """Return the rows whose labels, taints and kinds of card the pod accepts, however full they are."""
    usable = admitted(view, request, ALL_ROWS)
    for ask in request.devices:
        usable &= (card_misfits(view, ask) == 0).any(axis=1)
    return usable


def most_shares(view: View, ask: DeviceRequest, rows: Ints | slice, fitting: Mask) -> Ints:
    """Return how many of the container's shares each row could hold at best, given its cards that fit one."""
    counts: Ints = fitting.sum(axis=1)
    if ask.at_once > 1:
        vendor = ask.vendor.name
        each = columns.column(
            view,
            ("most per container", vendor),
            view.node_changes,
            lambda state, _: max((card.most_per_container for card in state.cards(vendor)), default=0),
        )
        counts *= each[rows]
    return counts


def free_amounts(view: View, resource: str, plane: Plane) -> Ints:
    return columns.allocatables(view, resource) - columns.usage(view, resource, plane)


def card_loads(view: View, ask: DeviceRequest, plane: Plane, rows: Ints | slice) -> Load:
    """Return a load whose fields are arrays, indexed by row and card."""
    return columns.loads(view, ask.vendor.name, plane, rows)


def card_misfits(view: View, ask: DeviceRequest) -> Ints:
    """Return each card's `card_misfit`, or 0."""
    vendor, allowed = ask.vendor.name, ask.card_filter
    return columns.column(
        view,
        ("card misfits", vendor, allowed),
        view.node_changes,
        lambda state, _: [card_misfit(card, allowed) or 0 for card in state.cards(vendor)],
        blank=Misfit.NO_CARD,
        tail=(view.most_cards,),
        order="F",
    )
