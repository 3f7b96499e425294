"""What a pod still needs of DRA: its claims that have no devices yet, and extended resources."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from scheduler.core.view.claims import ClaimBook, ClaimState
from schemas.dra.allocation import ServedResource
from schemas.dra.claims import EXTENDED_RESOURCES, Choice, ClaimSpec, PodClaim
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.vendors.vendor import whole_number

# Of one pod. More would overflow the view's cache, or the stack of the search.
_MOST_CHOICES, _MOST_SELECTORS, _MOST_DEVICES = 128, 128, 256


class ClaimRequest(NamedTuple):
    name: str  # By its position, so that pods whose claims differ only in name share all that is cached.
    spec: ClaimSpec
    is_own: bool  # No other pod can share it.


def check_size(claims: Sequence[ClaimRequest]) -> None:
    """Raise InputError for more than one pod may ask."""
    requests = [choices for claim in claims for choices in claim.spec.requests]
    selectors = {each for choices in requests for choice in choices for each in choice.selectors}
    devices = sum(max((choice.fewest for choice in choices), default=0) for choices in requests)
    for found, most, what in (
        (sum(map(len, requests)), _MOST_CHOICES, "requests and alternatives"),
        (len(selectors), _MOST_SELECTORS, "different selectors"),
        (devices, _MOST_DEVICES, "devices"),
    ):
        if found > most:
            raise InputError(f"the pod's ResourceClaims name {found} {what}. Reduce them to {most}")


def named_claims(book: ClaimBook, pod: Pod) -> Iterator[tuple[PodClaim, ClaimState | None]]:
    """Yield each claim once, however many entries of the pod name it."""
    for entry in {each.claim or each: each for each in pod.claims}.values():
        yield entry, book.states.get(f"{pod.namespace}/{entry.claim}")


def by_request_name(book: ClaimBook, pod: Pod) -> dict[str, tuple[PodClaim, ClaimState | None]]:
    """Return the pod's claims by the names that their `ClaimRequest`s have."""
    return {f"#{position}": claim for position, claim in enumerate(named_claims(book, pod))}


def claim_requests(book: ClaimBook, pod: Pod) -> tuple[ClaimRequest, ...]:
    return tuple(
        ClaimRequest(name, state.unserved, bool(entry.template))
        for name, (entry, state) in by_request_name(book, pod).items()
        if state and state.unserved is not None
    )


def with_claim_names(book: ClaimBook, pod: Pod, text: str) -> str:
    """Put the pod's own names in place of those that its `ClaimRequest`s have."""
    names = {name: entry.name for name, (entry, _) in by_request_name(book, pod).items()}
    return re.sub(r"(?<=claim )#[0-9]+", lambda match: names.get(match[0], match[0]), text)


def all_claims(book: ClaimBook, pod: Pod) -> tuple[ClaimRequest, ...]:
    """Return those that are allocated too."""
    states = (state for _, state in named_claims(book, pod))
    return tuple(ClaimRequest("", state.claim.spec, is_own=True) for state in states if state and state.claim)


def claims_fate(book: ClaimBook, pod: Pod) -> tuple[Hashable, ...]:
    """Return a value that is equal for pods whose claims fare alike. It has None for each that is missing."""

    def fate(entry: PodClaim, state: ClaimState | None) -> Hashable:
        claim = state.claim if state else None
        if claim is None or state is None:
            return None
        is_fresh = claim.owner == pod.uid and not (state.allocation or claim.deleting or claim.problem)
        return claim.spec if entry.template and is_fresh else claim.uid

    return tuple(fate(entry, state) for entry, state in named_claims(book, pod))


def served_by_classes(book: ClaimBook, pod: Pod) -> tuple[tuple[str, str], ...]:
    """Return each extended resource of the pod that a DeviceClass can serve, with that class."""
    served = ((name, book.class_serving(name)) for name in pod.requests if "/" in name)
    return tuple(sorted((name, device_class) for name, device_class in served if device_class))


def extended_claim(pod: Pod, classes: dict[str, str]) -> tuple[ClaimRequest, tuple[ServedResource, ...]]:
    """Return the claim that stands for these resources, with one request for each container's ask."""
    requests, served = [], []
    for position, container in enumerate(pod.containers):
        for number, resource in enumerate(sorted(container.resources)):
            if resource in classes and (count := whole_number(container, resource)):
                name = f"container-{position}-request-{number}"
                requests.append((Choice(name=name, device_class=classes[resource], count=count),))
                served.append(ServedResource(container.name, resource, name))
    return ClaimRequest(EXTENDED_RESOURCES, ClaimSpec(requests=tuple(requests)), is_own=True), tuple(served)
