"""The limits that quotas set, and how much of each is used."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from scheduler.core.constraints.quota import charges
from scheduler.core.view.indexes import FactIndex, Grouped
from scheduler.core.view.node import Plane, Planes, add_amounts
from scheduler.core.view.view import Index, View
from schemas.fact import Fact
from schemas.pod import Pod
from schemas.quota import Quota, read_count, read_memory
from schemas.scopes import Traits
from schemas.seat import Seat
from schemas.text import shortened
from schemas.vendors import Vendors


@dataclass(frozen=True, kw_only=True)
class QuotaLimit:
    """One limit of one quota."""

    quota: Quota
    resource: str
    limit: int  # In the unit of charges.
    mib_per_unit: int = 0  # 0 for cores.
    doubt: str = ""

    @property
    def counter(self) -> str:
        return charges.counter(self.quota.namespace, self.resource)

    @property
    def unit(self) -> str:
        return {0: "cores", 1: "MiB"}.get(self.mib_per_unit, f"units of {self.mib_per_unit} MiB")

    def covers(self, traits: Traits) -> bool:
        return all(scope.selects(traits) for scope in self.quota.scopes)

    def used(self, view: View, plane: Plane) -> int:
        return self._sum(view, self.counter, plane)

    def unknown(self, view: View, plane: Plane) -> int:
        """Count the covered pods whose use is not known."""
        return self._sum(view, charges.unknown(self.counter), plane)

    def in_units(self, amount: int) -> float:
        """Convert to the unit in which manifests write the resource."""
        whole, rest = divmod(amount, self.mib_per_unit or 1)
        return round(amount / self.mib_per_unit, 4) if rest else whole

    def describe(self, used: int, asked: int, *, exact: bool = True) -> str:
        amounts = {"used": used, "asked" if exact else "asked at least": asked, "limit": self.limit}
        figures = ", ".join(f"{word} {self.in_units(n)}" for word, n in amounts.items())
        doubt = f"; {self.doubt}" if self.doubt else ""
        return f"quota {self.quota.path} (limits.{self.resource}: {figures} {self.unit}{doubt})"

    def _sum(self, view: View, counter: str, plane: Plane) -> int:
        if not self.quota.scopes:
            return view.shared(counter, plane)
        groups = view.index(_Groups).of_namespace.get(self.quota.namespace, {})
        covered = [group for traits, group in groups.items() if self.covers(traits)]
        upcoming = sum(group.next.get(counter, 0) for group in covered)
        now = sum(group.now.get(counter, 0) for group in covered)
        return upcoming if plane is Plane.NEXT else max(upcoming, now)


class ReadQuota(NamedTuple):
    quota: Quota
    limits: tuple[QuotaLimit, ...]


def traits_of(pod: Pod) -> Traits:
    return Traits(pod.scopes, pod.priority_class)


def read_limits(quota: Quota, vendors: Vendors) -> Iterator[QuotaLimit]:
    owners = {resource: vendor for vendor in vendors for resource in vendor.quota_resources()}
    for resource in sorted(quota.hard.keys() & owners.keys()):
        vendor, text = owners[resource], quota.hard[resource]
        if resource == vendor.memory_resource:
            (limit, doubt), unit = read_memory(text, vendor), vendor.limit_mib(1)
            yield QuotaLimit(quota=quota, resource=resource, limit=limit, mib_per_unit=unit, doubt=doubt)
        else:
            yield QuotaLimit(quota=quota, resource=resource, limit=read_count(text))


def warning_on(quota: Quota, vendors: Vendors) -> str:
    """Say what in the quota may not do what its writer meant."""
    if quota.problem:
        return f"It cannot be read ({quota.problem}), so the namespace's GPU pods wait. Correct it."
    doubts = {each.resource: each.doubt for each in read_limits(quota, vendors)}
    for vendor in vendors:
        for resource in (vendor.resources() & quota.hard.keys()) - doubts.keys():
            is_memory = resource == vendor.percent_resource
            other = f"limits.{vendor.memory_resource}" if is_memory else f"requests.{resource}"
            doubts[resource] = f"nothing enforces it. Write {other}"
    limitable = [resource for vendor in vendors for resource in vendor.quota_resources()]
    known = tuple(resource for vendor in vendors for resource in vendor.resources())
    for resource in quota.hard.keys() - doubts.keys():
        if resource.startswith(known):
            doubts[resource] = (
                "nothing enforces it. Limit a vendor's memory or cores, for all its models together"
            )
        for nearest in get_close_matches(resource, limitable, n=1, cutoff=0.9):
            doubts[resource] = f"nothing enforces it. The nearest known key is limits.{nearest}"
    remarks = (f"limits.{resource}: {doubt}." for resource, doubt in sorted(doubts.items()) if doubt)
    return shortened(" ".join(remarks))


def covering(view: View, pod: Pod) -> list[QuotaLimit]:
    """Return the limits that apply to a pod."""
    found = (each for _, limits in quotas_in(view, pod.namespace) for each in limits)
    return [each for each in found if each.covers(traits_of(pod))]


def quotas_in(view: View, namespace: str) -> list[ReadQuota]:
    """Return a namespace's quotas by name, each with its limits."""
    if not view.facts(Quota):
        return []
    found = view.index(_Quotas).by_namespace.of(namespace).values()
    return sorted(found, key=lambda each: (each.quota.name, each.quota.uid))


class _Quotas(FactIndex):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.by_namespace = Grouped[str, ReadQuota]()

    def file(self, fact: Fact, *, present: bool) -> None:
        if isinstance(fact, Quota):
            read = ReadQuota(fact, tuple(read_limits(fact, self.view.vendors))) if present else None
            self.by_namespace.put(fact.namespace, fact.key, read)


class _Group(NamedTuple):
    now: dict[str, int]
    next: dict[str, int]


class _Groups(Index):
    """Splits each namespace's counters among groups of pods that no scope can tell apart."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.of_namespace: defaultdict[str, dict[Traits, _Group]] = defaultdict(dict)
        self._counted: dict[str, tuple[Pod, Seat, Planes]] = {}

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if isinstance(pod := new or old, Pod):
            self._recount(pod.key)

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        for each in (key, *(old.victims if old else ()), *(new.victims if new else ())):
            self._recount(each)

    def _recount(self, key: str) -> None:
        if entry := self._counted.pop(key, None):
            self._count(*entry, sign=-1)
        pod, seat = self.view.pods.get(key), self.view.seats.get(key)
        if pod and seat and seat.shared:
            self._counted[key] = entry = (pod, seat, self.view.planes_of(key))
            self._count(*entry, sign=1)

    def _count(self, pod: Pod, seat: Seat, planes: Planes, *, sign: int) -> None:
        groups, traits = self.of_namespace[pod.namespace], traits_of(pod)
        group = groups.setdefault(traits, _Group({}, {}))
        if planes.now:
            add_amounts(group.now, seat.shared, sign)
        if planes.next:
            add_amounts(group.next, seat.shared, sign)
        if not (group.now or group.next):
            del groups[traits]
        if not groups:
            del self.of_namespace[pod.namespace]
