"""Cambricon MLUs in dynamic sMLU mode."""

from collections.abc import Sequence

from schemas import keys
from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Container, Pod
from schemas.seat import Grant
from schemas.vendors.cards import Amendment
from schemas.vendors.counted import Counted, index_of
from schemas.vendors.plain import assignment_keys, id_list_keys
from schemas.vendors.vendor import Annotations, asks_for, whole_number


class Cambricon(Counted):
    """The kubelet calls the plugin once for the cores and once for the memory, and it needs both calls."""

    def check_servable(self, containers: Sequence[Container]) -> None:
        super().check_servable(containers)
        for container in containers:
            if (count := whole_number(container, self.count_resource)) != 1:
                raise InputError(
                    f"container {container.name}: {self.count_resource} is {count}, "
                    "but the device plugin gives a pod one card. Set it to 1"
                )
            for resource in (self.cores_resource, self.memory_resource):
                if not asks_for(container, resource):
                    raise InputError(
                        f"container {container.name}: the device plugin serves only containers that state "
                        f"both cores and memory. Set {resource} to 1 or more"
                    )

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        if self.wants_cards(container) and self.cores_resource not in container.resources:
            return Amendment(limits={self.cores_resource: str(self.default_cores)})
        return Amendment()

    def extras(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        first = grants[0]
        units = first.memory_mib // self.mib_per_memory_unit
        return {
            "CAMBRICON_DSMLU_PROFILE": f"{index_of(first)}_{first.cores}_{units}",
            "CAMBRICON_DSMLU_ASSIGNED": "false",  # HAMi's spelling of the served_key.
        }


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
    served_key="CAMBRICON_DSMLU_ASSIGHED",  # The plugin's spelling.
    one_container_per_pod=True,
    serves_init_containers=False,
    locks=True,
    lock_key=keys.TIME_LOCK,
    hami_section="cambricon",
    **assignment_keys("cambricon-mlu"),
    **id_list_keys("cambricon.com"),
)
