"""Cambricon MLUs in dynamic sMLU mode."""

from collections.abc import Sequence

from schemas import keys
from schemas.node import Node
from schemas.pod import Pod
from schemas.seat import Grant
from schemas.vendors.counted import Counted, index_of
from schemas.vendors.plain import assignment_keys, id_list_keys


class Cambricon(Counted):
    def extras(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        first = grants[0]
        units = first.memory_mib // self.mib_per_memory_unit
        return {"CAMBRICON_DSMLU_PROFILE": f"{index_of(first)}_{first.cores}_{units}"}


MLU = Cambricon(
    name="MLU",
    count_resource="cambricon.com/vmlu",
    memory_resource="cambricon.com/mlu.smlu.vmemory",
    cores_resource="cambricon.com/mlu.smlu.vcore",
    mib_per_memory_unit=256,
    default_cores=100,
    advertises_count=False,
    id_word="cambricon-mlu",
    card_slots=100,
    served_key="CAMBRICON_DSMLU_ASSIGNED",
    locks=True,
    lock_key=keys.TIME_LOCK,
    hami_section="cambricon",
    **assignment_keys("cambricon-mlu"),
    **id_list_keys("cambricon.com"),
)
