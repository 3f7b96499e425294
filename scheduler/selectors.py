"""Evaluates new CEL selectors a little at a time, ahead of the decision that needs them.

The answers are only a cache, so a replay, which evaluates them all at once, decides the same.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from scheduler.core.fit.dra.matching import Selection
from scheduler.core.view.view import View
from schemas.dra.claims import Choice
from schemas.errors import InputError

SLICE_SECONDS = 0.02  # The shape then rests as long, and others are decided.


def evaluate_selectors(view: View, keys: Sequence[str]) -> bool:
    """Return whether all that these pods need is known."""
    book, deadline = view.claims, time.perf_counter() + SLICE_SECONDS
    for choice in dict.fromkeys(_choices(view, keys)):
        selection = Selection.of(view, choice)
        for pool in book.pools.by_id.values() if selection.edition != book.edition else ():
            if not selection.knows(pool):
                selection.in_pool(pool)
                if time.perf_counter() > deadline:
                    return False
        selection.edition = book.edition
    return True


def _choices(view: View, keys: Sequence[str]) -> Iterator[Choice]:
    for pod in filter(None, map(view.pods.get, keys)):
        with suppress(InputError):
            request = view.request(pod)
            for claim in (request.otherwise or request).claims:
                yield from (choice for choices in claim.spec.requests for choice in choices)
