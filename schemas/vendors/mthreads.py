"""Moore Threads GPUs. A container states its memory and cores as totals over its cards."""

from collections.abc import Sequence

from msgspec import structs

from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Container, Pod
from schemas.seat import Grant
from schemas.vendors.cards import Amendment, Share
from schemas.vendors.counted import Counted, last_indices
from schemas.vendors.encoding import nanoseconds
from schemas.vendors.plain import id_list_keys
from schemas.vendors.vendor import Annotations, refuse_zero, whole_number

_MEMORY_SIZES = (2, 4, 8, 16, 32, 64, 96)


class Mthreads(Counted):
    def stated_cores(self, container: Container, count: int) -> int | None:
        total = whole_number(container, self.cores_resource)
        if total and total > count * self.card_cores:
            raise InputError(
                f"{self.cores_resource} is {total}, but a card has {self.card_cores}. "
                f"For more, ask for more cards with {self.count_resource}"
            )
        return total and total // count

    def adjust(self, share: Share, annotations: Annotations) -> Share:
        units = share.memory_mib // self.mib_per_memory_unit
        if share.count == 1 and units and units not in _MEMORY_SIZES:
            sizes = ", ".join(map(str, _MEMORY_SIZES))
            raise InputError(f"{self.memory_resource} is {units}. Set it to one of {sizes}")
        return structs.replace(share, memory_mib=share.memory_mib // share.count)

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        refuse_zero(container, self.count_resource)
        count = whole_number(container, self.count_resource)
        if not count or (count == 1 and self.memory_resource in container.resources):
            refuse_zero(container, self.memory_resource)
            return Amendment()
        whole = {self.cores_resource: self.card_cores, self.memory_resource: _MEMORY_SIZES[-1]}
        return Amendment(
            limits={resource: str(count * amount) for resource, amount in whole.items()},
            annotations={"mthreads.com/request-gpu-num": str(count)} if count > 1 else {},
        )

    def extras(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        return {
            "mthreads.com/gpu-index": last_indices(grants),
            "mthreads.com/predicate-time": nanoseconds(now),
            "mthreads.com/predicate-node": node.name,
        }


MTHREADS = Mthreads(
    name="Mthreads",
    count_resource="mthreads.com/vgpu",
    memory_resource="mthreads.com/sgpu-memory",
    cores_resource="mthreads.com/sgpu-core",
    mib_per_memory_unit=512,
    advertises_count=False,
    id_word="mthreads",
    card_slots=100,
    card_cores=16,
    allocated_key="hami.io/mthreads-vgpu-devices-allocated",
    one_card_per_pod=True,
    hami_section="mthreads",
    **id_list_keys("mthreads.ai"),
)
