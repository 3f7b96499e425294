"""The stand-in for a vendor, under which the devices of DRA drivers count as cards."""

from collections.abc import Sequence
from dataclasses import dataclass

from schemas.dra.allocation import DRA
from schemas.node import Node
from schemas.pod import Pod
from schemas.seat import Grant
from schemas.vendors.vendor import Vendor

NVIDIAS_DRIVERS = ("gpu.nvidia.com", "hami-core-gpu.project-hami.io")


@dataclass(frozen=True, kw_only=True)
class _Drivers(Vendor):
    def write_grants(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        return {}  # A driver reads the claim.


# It is not enabled, since no resource or annotation names it.
DRIVERS = _Drivers(name=DRA, enabled=False, count_resource="", allocated_key="", locks=False)
