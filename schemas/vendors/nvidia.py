"""NVIDIA cards, as HAMi's device plugin registers them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec

from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Pod
from schemas.seat import Grant
from schemas.text import comma_list, go_bool
from schemas.vendors.cards import Card, CardFilter
from schemas.vendors.vendor import Vendor

_CORDON = "hami.io/device-cordon"
_LINKS = "hami.io/node-nvidia-score"
_MODES = "nvidia.com/vgpu-mode"
_NUMA_BIND = "nvidia.com/numa-bind"


class _Links(msgspec.Struct):
    uuid: str
    score: dict[str, int] | None = None


@dataclass(frozen=True, kw_only=True)
class Nvidia(Vendor):
    priority_resource: str = "nvidia.com/priority"

    def unadvertised_resources(self) -> set[str]:
        return super().unadvertised_resources() | {self.priority_resource}

    def annotation_keys(self) -> set[str]:
        return super().annotation_keys() | {_CORDON, _LINKS, _MODES, _NUMA_BIND}

    def cards(self, node: Node) -> tuple[Card, ...]:
        cordoned = comma_list(node.annotations.get(_CORDON, ""))
        try:
            scores = msgspec.json.decode(node.annotations.get(_LINKS) or "[]", type=list[_Links])
        except (msgspec.DecodeError, RecursionError):
            scores = []  # Links only rank cards that fit, so the cards stay usable without them.
        links = {entry.uuid: entry.score or {} for entry in scores}
        cards = super().cards(node)
        if not (cordoned or links):
            return cards
        return tuple(replace(c, cordoned=c.id in cordoned, links=links.get(c.id, {})) for c in cards)

    def card_filter(self, annotations: Mapping[str, str]) -> CardFilter:
        return msgspec.structs.replace(
            super().card_filter(annotations),
            modes=annotations.get(_MODES),
            one_numa_node=bool(go_bool(annotations.get(_NUMA_BIND, ""))),
        )

    def read_grants(self, pod: Pod) -> tuple[Grant, ...]:
        grants = super().read_grants(pod)
        if any(grant.memory_mib == 0 for grant in grants):
            raise InputError("it was given 0 MiB, which the limiter takes for no limit")
        if any("[" in grant.card for grant in grants):
            raise InputError("it was given a MIG instance in the encoding of older plugins")
        return grants


NVIDIA = Nvidia(
    name="NVIDIA",
    count_resource="nvidia.com/gpu",
    memory_resource="nvidia.com/gpumem",
    percent_resource="nvidia.com/gpumem-percentage",
    cores_resource="nvidia.com/gpucores",
    register_key="hami.io/node-nvidia-register",
    allocated_key="hami.io/vgpu-devices-allocated",
    to_allocate_key="hami.io/vgpu-devices-to-allocate",
    use_ids_key="nvidia.com/use-gpuuuid",
    nouse_ids_key="nvidia.com/nouse-gpuuuid",
    use_models_key="nvidia.com/use-gputype",
    nouse_models_key="nvidia.com/nouse-gputype",
)
