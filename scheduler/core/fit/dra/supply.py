"""What each node has for a pod's claims, one request at a time.

It passes every node on which they can be allocated, and for most claims no other. What it cannot see
(requests that compete, constraints, the use of pools that span nodes) is settled on the chosen node.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler.core.fit.dra.matching import Candidate, Selected, Selection
from scheduler.core.fit.dra.usage import DeviceUsage
from scheduler.core.reasons import Cause, crowded_cards
from scheduler.core.view.claim_request import ClaimRequest
from scheduler.core.view.columns import Ints, column
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.view import View
from schemas.dra.allocation import write_quantity
from schemas.dra.claims import MOST_RESULTS, Choice
from schemas.node import Node

HOPELESS = 2**20  # More devices than any node could free.
_MANY = 2**20


class Shortage(NamedTuple):
    """Why a request fails on a node."""

    text: str
    needs: int = 0  # With it the text gets numbers.
    capacity: str = ""  # What those measure, if not devices.
    evictable: bool = False
    is_error: bool = False  # It stops the pod on every node.

    def cause(self, best: int) -> Cause:
        text = self.text
        if self.capacity:
            needs, has = write_quantity(self.needs), write_quantity(best)
            text += f" (needs {needs} of {self.capacity}, best device has {has})"
        elif self.needs:
            text += f" (needs {self.needs}, best node has {best})"
        return crowded_cards(text) if self.evictable else Cause(text)


class Supply(NamedTuple):
    """Of one node. The column holds the same fields, with a number for the shortage."""

    shortage: Shortage | None
    has: int = 0  # The figure that falls short.
    to_free: int = 0  # No fewer allocations must end first.
    copies: int = _MANY  # No more such pods fit,
    copies_if_empty: int = _MANY  # and no more would if no device were in use.
    fallbacks: int = 0  # How many alternatives must be passed over.


class Supplies(NamedTuple):
    """The fields of `Supply`, by row."""

    codes: Ints  # 0 is no shortage, and any other is a place in `shortages`, from 1 on.
    has: Ints
    to_free: Ints
    copies: Ints
    copies_if_empty: Ints
    fallbacks: Ints
    shortages: Sequence[Shortage]


def supply_on(view: View, state: NodeState, claims: Sequence[ClaimRequest], plane: Plane) -> Supply:
    assert state.node
    usage, each_request = DeviceUsage(view, state, plane), []
    for claim in claims:
        for choices in claim.spec.requests:
            supplies = [
                _of_choice(Selection.of(view, c).on(view, state.node), c, claim, usage) for c in choices
            ]
            each_request.append(supplies[0] if len(supplies) == 1 else _of_alternatives(supplies))
    if len(each_request) < 2:
        return each_request[0] if each_request else Supply(None)
    errors = (each for each in each_request if each.shortage and each.shortage.is_error)
    return (next(errors, None) or max(each_request, key=lambda each: each.to_free))._replace(
        copies=min(each.copies for each in each_request),
        copies_if_empty=min(each.copies_if_empty for each in each_request),
        fallbacks=sum(each.fallbacks for each in each_request),
    )


def _of_alternatives(supplies: list[Supply]) -> Supply:
    """An alternative behind one that may do is not tried here, so its selectors cannot fail yet."""
    for fallbacks, supply in enumerate(supplies):
        if supply.shortage is None or supply.shortage.is_error:
            supply = supply._replace(fallbacks=fallbacks)
            break
    else:
        supply = min(supplies, key=lambda each: each.to_free)
    return supply._replace(
        copies=min(sum(each.copies for each in supplies), _MANY),
        copies_if_empty=min(sum(each.copies_if_empty for each in supplies), _MANY),
    )


def _of_choice(selected: Selected, choice: Choice, claim: ClaimRequest, usage: DeviceUsage) -> Supply:
    candidates, count = selected.candidates, choice.count or len(selected.candidates)
    if hopeless := _hopeless(selected, choice, claim):
        return Supply(hopeless, len(candidates), HOPELESS, 0, 0)
    if choice.admin:
        return Supply(None)
    if not choice.count:
        local = [each for each in candidates if each.device.pool.node]
        count = max(1, len(usage.matching(choice, local)))
    free = [each for each in candidates if not each.device.pool.node or usage.is_free(each)]
    is_simple = not any(each.consumed is not None or each.device.spec.draws for each in candidates)
    if is_simple:
        copies, copies_if_empty = len(free) // count, len(candidates) // count
    else:
        copies = sum(_shares_left(each, usage) for each in free) // count
        copies_if_empty = sum(_shares_left(each, None) for each in candidates) // count
    if not claim.is_own:  # Any number of pods may come to share it.
        copies = copies_if_empty = _MANY
    if len(free) >= count:
        return Supply(None, copies=min(copies, _MANY), copies_if_empty=min(copies_if_empty, _MANY))
    text = f"node(s) lacked free devices for {_subject(choice, claim)}"
    shortage, has = Shortage(text, count, evictable=True), len(free)
    if not free and (short := _shortest_capacity(candidates, usage)):
        shortage, has = Shortage(text, short.needs, short.name, evictable=True), short.left
    return Supply(shortage, has, count - len(free) if is_simple else 1, 0, min(copies_if_empty, _MANY))


def _hopeless(selected: Selected, choice: Choice, claim: ClaimRequest) -> Shortage | None:
    found = len(selected.candidates)
    is_incomplete, count = selected.incomplete and not choice.count, choice.count or found
    if 0 < count <= min(found, MOST_RESULTS) and not (is_incomplete or selected.error):
        return None
    subject = _subject(choice, claim)
    if selected.error:
        return Shortage(
            f"For {subject}, {selected.error}. Correct it, or guard it with has().", is_error=True
        )
    if selected.barred:
        return Shortage(f"node(s) had {selected.barred}, for {subject}")
    if is_incomplete:
        return Shortage(
            f"node(s) had a pool that is incomplete or invalid, and {subject} asks for all devices"
        )
    if count > MOST_RESULTS:
        return Shortage(
            f"node(s) would give {subject} more than the {MOST_RESULTS} devices that a claim can hold"
        )
    if found:
        return Shortage(f"node(s) had too few matching devices for {subject}", choice.count)
    return Shortage(f"node(s) had no matching device for {subject}")


def _subject(choice: Choice, claim: ClaimRequest) -> str:
    return f"request {choice.name} of claim {claim.name}"


def _shares_left(candidate: Candidate, usage: DeviceUsage | None) -> int:
    device, consumed = candidate
    if consumed is None:
        return 1
    left = (
        (usage.left(device, name) if usage and device.pool.node else device.spec.capacity[name].value)
        // amount
        for name, amount in consumed
        if amount
    )
    return min(left, default=_MANY)


class _Short(NamedTuple):
    left: int
    name: str
    needs: int


def _shortest_capacity(candidates: Sequence[Candidate], usage: DeviceUsage) -> _Short | None:
    """Name one capacity that devices lack, with the most that such a device has left of it."""
    short = [
        _Short(max(usage.left(device, name), 0), name, amount)
        for device, consumed in candidates
        for name, amount in consumed or ()
        if amount > usage.left(device, name)
    ]
    name = max((each.name for each in short), default="")
    return max((each for each in short if each.name == name), default=None)


class _Codes:
    """Numbers the shortages, so that a column can hold them."""

    def __init__(self, view: View, claims: Sequence[ClaimRequest], plane: Plane) -> None:
        self._view, self._claims, self._plane = view, claims, plane
        self.codes: dict[Shortage, int] = {}

    def row(self, state: NodeState, node: Node) -> tuple[int, ...]:
        shortage, *figures = supply_on(self._view, state, self._claims, self._plane)
        return self.codes.setdefault(shortage, len(self.codes) + 1) if shortage else 0, *figures


def supplies(view: View, claims: tuple[ClaimRequest, ...], plane: Plane) -> Supplies:
    known = view.cached(("supplies", claims, plane), lambda: _Codes(view, claims, plane))
    table = column(view, known, view.any_changes, known.row, tail=(len(Supply._fields),))
    codes, has, to_free, copies, copies_if_empty, fallbacks = np.transpose(table)
    return Supplies(codes, has, to_free, copies, copies_if_empty, fallbacks, list(known.codes))
