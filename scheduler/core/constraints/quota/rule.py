"""Keeps a namespace's pods within its quotas of device memory and cores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.constraints.quota import charges
from scheduler.core.constraints.quota.charges import prices
from scheduler.core.constraints.quota.usage import QuotaLimit, covering, quotas_in, traits_of
from scheduler.core.reasons import Cause
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.view import View
from schemas.decisions import WAITING
from schemas.ledger import Ceiling
from schemas.pod import Pod
from schemas.quota import quotas_signal
from schemas.scopes import TERMINATING
from schemas.seat import Grant, Seat
from schemas.vendors import Vendors

_ON_NODES = "node(s) had cards on which the pod {}"


class _Excess(NamedTuple):
    counter: str
    text: str
    curable: bool  # The pod would be within the limit if the other pods were gone.


def charges_signal(namespace: str) -> str:
    """Name the signal of any change of what a namespace's pods are charged."""
    return f"charges-in/{namespace}"


class Quotas(Constraint):
    """Its causes are `evictable` if evicting pods of the same namespace, on any node, could cure them."""

    def __init__(self, situation: Situation) -> None:
        self._view, self._plane, self._pod = situation.view, situation.plane, situation.pod
        self._request = situation.request
        self._wakes = (quotas_signal(self._pod.namespace), charges_signal(self._pod.namespace))
        quotas = quotas_in(self._view, self._pod.namespace)
        self._unreadable = [quota for quota, _ in quotas if quota.problem] if quotas else []
        self._limits = covering(self._view, self._pod) if quotas else []

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        # Also without a quota: a worker that has stalled must not commit past one that came meanwhile.
        return cls(situation) if situation.request.devices else None

    @staticmethod
    def shared_amounts(pod: Pod, grants: Sequence[Grant], vendors: Vendors) -> dict[str, int]:
        cost = charges.charge(pod, grants, vendors)
        return {charges.counter(pod.namespace, resource): amount for resource, amount in cost.items()}

    @staticmethod
    def seat_signals(pod: Pod, seat: Seat) -> Iterable[str]:
        if not any(name.startswith(charges.PREFIX) for name in seat.shared):
            return ()
        # A running pod can be given a deadline. That moves it between scopes, so its signals must differ.
        signal = charges_signal(pod.namespace)
        return (signal, f"{signal}/{TERMINATING}") if TERMINATING in pod.scopes else (signal,)

    def veto(self) -> Cause | None:
        for quota in self._unreadable:
            text = f"ResourceQuota {quota.path} cannot be read ({quota.problem}). Correct it."
            return Cause(text, wakes=self._wakes, reason=WAITING)
        if not self._limits:
            return None
        return self._cause(prices(self._view, self._pod, self._request).least, "The pod {}.")

    def blocks(self) -> Iterator[tuple[Cause, Mask]]:
        for cost, rows in prices(self._view, self._pod, self._request).by_nodes if self._limits else ():
            if cause := self._cause(cost, _ON_NODES):
                yield cause, rows

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        if self._unreadable:
            return self.veto()
        if not self._limits:
            return None
        start = len(charges.counter(self._pod.namespace, ""))
        cost = {name[start:]: n for name, n in seat.shared.items() if name.startswith(charges.PREFIX)}
        return self._cause(cost, _ON_NODES)

    def heeds_other_pods(self) -> bool:
        return bool(self._limits)

    def ceilings(self, seat: Seat) -> Iterable[Ceiling]:
        return [
            Ceiling(counter=limit.counter, limit=limit.limit, next_only=self._plane is Plane.NEXT)
            for limit in self._limits
            if limit.counter in seat.shared and not limit.quota.scopes
        ]

    def guards(self, seat: Seat) -> Iterable[str]:
        # A scope's usage is no single counter, so its commits demand that the namespace's has not moved.
        for each in self._limits:
            if each.quota.scopes and each.counter in seat.shared:
                return self._wakes
        return self._wakes[:1]

    def watches(self) -> Iterable[str]:
        # A pod that waits for a node must stop asking for one as soon as it is over quota.
        return self._wakes if self._limits else self._wakes[:1]

    def _cause(self, cost: Mapping[str, int], sentence: str) -> Cause | None:
        found = [excess for limit in self._limits if (excess := self._excess(limit, cost))]
        if not found:
            return None
        counters, texts, curable = zip(*found, strict=True)
        # Preemption finds the pods that could help by the counters among the signals.
        wakes = (*self._wakes, *counters, *map(charges.unknown, counters))
        return Cause(
            sentence.format(" and ".join(texts)), evictable=all(curable), wakes=wakes, reason=WAITING
        )

    def _excess(self, limit: QuotaLimit, cost: Mapping[str, int]) -> _Excess | None:
        view, asked, name = self._view, cost.get(limit.resource, 0), limit.quota.path
        if not asked:
            return None
        used = limit.used(view, self._plane)
        if used + asked > limit.limit:
            return _Excess(
                limit.counter, f"exceeds {limit.describe(used, asked)}", curable=asked <= limit.limit
            )
        if limit.unknown(view, self._plane):
            return _Excess(
                limit.counter, f"waits for quota {name}, as {_unknown_user(view, limit)}", curable=True
            )
        return None


def _unknown_user(view: View, limit: QuotaLimit) -> str:
    name = charges.unknown(limit.counter)
    pods = (view.pods[key] for key, seat in view.seats.items() if name in seat.shared and key in view.pods)
    culprit = min((pod.path for pod in pods if limit.covers(traits_of(pod))), default="a pod")
    return f"{culprit} takes an unknown amount of {limit.resource}"
