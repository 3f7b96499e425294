"""The room that evictions could make, at best."""

import numpy as np

from scheduler.core.fit.dra.supply import Supplies
from scheduler.core.fit.room import Room
from scheduler.core.victims.lacks import pooled_rows
from scheduler.core.victims.policy import Eligible
from scheduler.core.victims.stacks import CardLayout, CounterLayout, Layout, stacks
from scheduler.core.view import counters
from scheduler.core.view.columns import Ints
from scheduler.core.view.node import Load, Plane
from scheduler.core.view.request import DeviceRequest, PodRequest
from scheduler.core.view.view import View


class RoomWithout(Room):
    """Leaves out every pod that the tier covers, whatever else may protect it."""

    def __init__(self, view: View, tier: Eligible) -> None:
        super().__init__(view, Plane.NEXT)
        self._tier = tier

    def copies_everywhere(self, request: PodRequest) -> Ints:
        return self.copies(request, np.arange(len(self.view.rows)))

    def copies_by_devices(self, supply: Supplies) -> Ints:
        frees_any = self._freed(CounterLayout(counters.DEVICES))[0, :, 0] > 0
        return np.where(frees_any, supply.copies_if_empty, supply.copies)

    def free(self, resource: str, rows: Ints) -> Ints:
        freed: Ints = self._freed(CounterLayout(resource))[0, rows, 0]
        return super().free(resource, rows) + freed

    def load(self, ask: DeviceRequest, rows: Ints) -> Load:
        view, vendor, load = self.view, ask.vendor.name, super().load(ask, rows)
        freed = self._freed(CardLayout(vendor))[:, rows]
        used = np.array([load.used_memory_mib, load.used_cores, load.used_slots]) - freed
        # In a pool a pod is not known to be on any one card, and the count resource says what is free.
        used[:, pooled_rows(view, vendor)[rows] != 0] = 0
        return Load(load.memory_mib, load.cores, load.slots, *used)

    def _freed(self, layout: Layout) -> Ints:
        """Return amounts by counter, row and part."""
        pods = stacks(self.view, layout, self._tier.top_weight)
        freed: Ints = (pods.amounts * self._tier.covered(pods)).sum(axis=1, dtype=np.int64)
        return freed.swapaxes(1, 2)
