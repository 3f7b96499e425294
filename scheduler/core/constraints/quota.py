"""Keeps a namespace's pods within its quotas of device memory and cores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

from scheduler.core import charges
from scheduler.core.allowances import Allowance, covering, quotas_in, traits_of
from scheduler.core.causes import Cause
from scheduler.core.columns import Mask
from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.nodes import NodeState, Plane
from scheduler.core.prices import prices
from scheduler.core.view import View
from schemas.decisions import WAITING
from schemas.ledger import Ceiling
from schemas.pod import Pod
from schemas.quota import quotas_topic
from schemas.scopes import TERMINATING
from schemas.seat import Grant, Seat
from schemas.vendors import Vendors

_ON_NODES = "node(s) had cards on which the pod {}"


def charges_topic(namespace: str) -> str:
    """Name the topic of any change of what a namespace's pods are charged."""
    return f"charges-in/{namespace}"


class Quotas(Constraint):
    """Its causes are `evictable` if evicting pods of the same namespace, on any node, could cure them."""

    def __init__(self, situation: Situation) -> None:
        self._view, self._plane, self._pod = situation.view, situation.plane, situation.pod
        self._demand = situation.demand
        self._wakes = (quotas_topic(self._pod.namespace), charges_topic(self._pod.namespace))
        quotas = quotas_in(self._view, self._pod.namespace)
        self._unreadable = [quota for quota, _ in quotas if quota.problem] if quotas else []
        self._allowances = covering(self._view, self._pod) if quotas else []

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        # Also without a quota: a worker that has stalled must not commit past one that came meanwhile.
        return cls(situation) if situation.demand.asks else None

    @staticmethod
    def shared_amounts(pod: Pod, grants: Sequence[Grant], vendors: Vendors) -> dict[str, int]:
        cost = charges.charge(pod, grants, vendors)
        return {charges.counter(pod.namespace, resource): amount for resource, amount in cost.items()}

    @staticmethod
    def seat_topics(pod: Pod, seat: Seat) -> Iterable[str]:
        if not any(name.startswith(charges.PREFIX) for name in seat.shared):
            return ()
        # A running pod can be given a deadline. That moves it between scopes, so its topics must differ.
        topic = charges_topic(pod.namespace)
        return (topic, f"{topic}/{TERMINATING}") if TERMINATING in pod.scopes else (topic,)

    def veto(self) -> Cause | None:
        for quota in self._unreadable:
            text = f"ResourceQuota {quota.path} cannot be read ({quota.problem}). Correct it."
            return Cause(text, wakes=self._wakes, reason=WAITING)
        if not self._allowances:
            return None
        return self._cause(prices(self._view, self._pod, self._demand).least, "The pod {}.")

    def blocks(self) -> Iterator[tuple[Cause, Mask]]:
        for cost, rows in prices(self._view, self._pod, self._demand).by_nodes if self._allowances else ():
            if cause := self._cause(cost, _ON_NODES):
                yield cause, rows

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        if self._unreadable:
            return self.veto()
        if not self._allowances:
            return None
        start = len(charges.counter(self._pod.namespace, ""))
        cost = {name[start:]: n for name, n in seat.shared.items() if name.startswith(charges.PREFIX)}
        return self._cause(cost, _ON_NODES)

    def ceilings(self, seat: Seat) -> Iterable[Ceiling]:
        return [
            Ceiling(counter=allowance.counter, limit=allowance.limit, next_only=self._plane is Plane.NEXT)
            for allowance in self._allowances
            if allowance.counter in seat.shared and not allowance.quota.scopes
        ]

    def guards(self, seat: Seat) -> Iterable[str]:
        # A scope's usage is no single counter, so its commits demand that the namespace's has not moved.
        for each in self._allowances:
            if each.quota.scopes and each.counter in seat.shared:
                return self._wakes
        return self._wakes[:1]

    def watches(self) -> Iterable[str]:
        # A pod that waits for a node must stop asking for one as soon as it is over quota.
        return self._wakes if self._allowances else self._wakes[:1]

    def _cause(self, cost: Mapping[str, int], sentence: str) -> Cause | None:
        found = [(each.counter, *excess) for each in self._allowances if (excess := self._excess(each, cost))]
        if not found:
            return None
        counters, texts, curable = zip(*found, strict=True)
        # Preemption finds the pods that could help by the counters among the topics.
        wakes = (*self._wakes, *counters, *map(charges.unknown, counters))
        return Cause(
            sentence.format(" and ".join(texts)), evictable=all(curable), wakes=wakes, reason=WAITING
        )

    def _excess(self, allowance: Allowance, cost: Mapping[str, int]) -> tuple[str, bool] | None:
        """Say how the cost breaks the limit, and whether it would not with the other pods gone."""
        view, asked, name = self._view, cost.get(allowance.resource, 0), allowance.quota.path
        if not asked:
            return None
        used = allowance.used(view, self._plane)
        if used + asked > allowance.limit:
            return f"exceeds {allowance.describe(used, asked)}", asked <= allowance.limit
        if allowance.unknown(view, self._plane):
            return f"waits for quota {name}, as {_unknown_user(view, allowance)}", True
        return None


def _unknown_user(view: View, allowance: Allowance) -> str:
    name = charges.unknown(allowance.counter)
    pods = (view.pods[key] for key, seat in view.seats.items() if name in seat.shared and key in view.pods)
    culprit = min((pod.path for pod in pods if allowance.covers(traits_of(pod))), default="a pod")
    return f"{culprit} takes an unknown amount of {allowance.resource}"
