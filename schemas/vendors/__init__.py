"""The one list of vendors."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from schemas import keys
from schemas.policy import Policy
from schemas.vendors.nvidia import NVIDIA
from schemas.vendors.vendor import Vendor


class Vendors:
    def __init__(self, vendors: Iterable[Vendor]) -> None:
        self._by_name = {vendor.name: vendor for vendor in vendors}
        self.unadvertised = frozenset(name for vendor in self for name in vendor.unadvertised_resources())
        self.annotation_keys = keys.READ_ON_PODS.union(*(vendor.annotation_keys() for vendor in self))

    def __iter__(self) -> Iterator[Vendor]:
        return iter(self._by_name.values())

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Vendor:
        return self._by_name[name]


@lru_cache(maxsize=16)
def vendors_of(policy: Policy) -> Vendors:
    return Vendors([NVIDIA])
