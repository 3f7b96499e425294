"""Which devices a ResourceClaim has, or is about to get."""

from typing import NamedTuple

from schemas.fact import Json, Record
from schemas.quantity import milli
from schemas.selectors import NodeSelector

API = "resource.k8s.io/v1"
DRA = "DRA"  # Stands for the vendor in the grants of such devices.
DEVICES_FREED = "devices-freed"  # The signal that a claim gave its devices back.

_LARGEST_THOUSANDTHS = 2**62


def thousandths(quantity: str | float) -> int:
    """Capacities and counters are kept in this unit."""
    return max(0, min(milli(quantity), _LARGEST_THOUSANDTHS))


def amounts_in(quantities: Json) -> tuple[tuple[str, int], ...]:
    return tuple(sorted((name, thousandths(quantity)) for name, quantity in quantities.items()))


def write_quantity(amount: int) -> str:
    if amount % 1000:
        return f"{amount}m"
    units = amount // 1000
    for suffix, size in (("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10)):
        if units and units % size == 0:
            return f"{units // size}{suffix}"
    return str(units)


class Result(Record, frozen=True, kw_only=True):
    """One device for one request."""

    request: str  # With an alternative, as REQUEST/ALTERNATIVE.
    driver: str
    pool: str
    device: str
    consumed: tuple[tuple[str, int], ...] | None = None  # Of each capacity. None takes the whole device.
    admin: bool = False  # It uses nothing up.
    conditions: tuple[str, ...] = ()  # The pod is bound only once the driver has set all of these,
    failures: tuple[str, ...] = ()  # and never once it has set one of these.

    @property
    def pool_id(self) -> str:
        return f"{self.driver}/{self.pool}"

    @property
    def device_id(self) -> str:
        return f"{self.driver}/{self.pool}/{self.device}"


class Allocation(Record, frozen=True, kw_only=True):
    results: tuple[Result, ...] = ()
    nodes: NodeSelector | None = None  # None is every node.

    def reaches(self, name: str, labels: dict[str, str]) -> bool:
        return self.nodes is None or self.nodes.matches(name, labels)

    def has_same_devices(self, other: "Allocation") -> bool:
        def devices(allocation: Allocation) -> list[tuple[str, str]]:
            return sorted((result.request, result.device_id) for result in allocation.results)

        return devices(self) == devices(other)


class ClaimUse(Record, frozen=True, kw_only=True):
    """One claim of a seated pod. Of the pods that share a claim, one *carries* its devices in its seat."""

    claim: str  # As NAMESPACE/NAME.
    uid: str = ""  # Empty for a claim that Allot is yet to create.
    version: str = ""
    allocation: Allocation
    is_new: bool = False  # The claim's status does not have this allocation yet.
    order: str = ""  # The order that chose a new allocation. Other pods' orders may write it too.
    amounts: dict[str, int] = {}  # What the seat carries, of its node's counters
    shared: dict[str, int] = {}  # and of those that span nodes.


class ClaimMark(Record, frozen=True, kw_only=True):
    """Written on a claim before its allocation, so that a rebuilt ledger knows what may still land."""

    order: str
    allocation: Allocation
    pod: str = ""  # The UID of the one whose bind wrote it.


class ServedResource(NamedTuple):
    """Which request of a claim serves a container's extended resource."""

    container: str
    resource: str
    request: str


def claim_signal(path: str) -> str:
    return f"resourceclaim-named/{path}"


def pool_signal(pool_id: str) -> str:
    return f"device-pool/{pool_id}"
