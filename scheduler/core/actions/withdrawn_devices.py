"""Spares the victims of a pod that could use DRA devices which an ended order is about to give back."""

from scheduler.core.constraints.base import Situation
from scheduler.core.constraints.unbindable import withdrawal_of
from scheduler.core.placement.attempt import Attempt
from scheduler.core.reasons import Wait
from scheduler.core.view.view import View
from schemas.dra.allocation import claim_signal
from schemas.pod import Pod
from schemas.seat import read_setback


def wait_for_withdrawal(situation: Situation) -> Wait | None:
    """Nobody holds those devices meanwhile. Once they are free, the first pod in order gets them."""
    view, book = situation.view, situation.view.claims
    if not (book.withdrawing and situation.request.claims):
        return None
    paths = [
        path
        for path in sorted(book.withdrawing)
        if all(_lets_go(view, pod) for pod in book.waiting_for(book.states[path]))
    ]
    with book.without(paths):
        would_fit = paths and Attempt(situation).best_seat()
    if not would_fit:
        return None
    wait = Wait.saying(
        "It evicts nobody yet, as devices that it could use are being taken back from a claim."
    )
    return wait.plus(Wait(wakes=frozenset(map(claim_signal, paths))))


def _lets_go(view: View, pod: Pod) -> bool:
    """Where a bind has failed, the withdrawal may be refused for good too."""
    setback = read_setback(pod.uid, pod.annotations)
    has_failed = withdrawal_of(view, pod) or (setback and setback.failures)
    return view.policy.serves(pod.scheduler) and not has_failed
