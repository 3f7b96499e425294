"""NVIDIA cards: shared by HAMi's device plugin, cut by dynamic MIG, or whole on NVIDIA's own plugin."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import msgspec

from schemas import keys
from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Container, Pod
from schemas.seat import Grant
from schemas.text import go_bool, go_int
from schemas.vendors import mig
from schemas.vendors.cards import ANONYMOUS, Amendment, Card, CardFilter, Cut, Held, Share
from schemas.vendors.encoding import LARGEST_NUMBER, MOST_CARDS, Registered, decode_json, encode_grants
from schemas.vendors.plain import assignment_keys, id_list_keys
from schemas.vendors.vendor import HAMI_NAMES, Annotations, Vendor, whole_number

MEMORY_LABEL = "nvidia.com/gpu.memory"  # On a node: the MiB of each card.

_EXCLUSIVE = "allot.io/exclusive-cards"  # It stands for 100 cores in each container that states only a count.
_LINKS = "hami.io/node-nvidia-score"
_MODES = "nvidia.com/vgpu-mode"
_NUMA_BIND = "nvidia.com/numa-bind"
_WHOLE_CARDS = "allot.io/whole-cards"  # The assignment on the stock plugin, which only Allot reads.
_RESERVED = "reserved"  # The tag of a card that KAI keeps for its shared pods.


class _Links(msgspec.Struct):
    uuid: str
    score: dict[str, int] | None = None


@dataclass(frozen=True, kw_only=True)
class Nvidia(Vendor):
    priority_resource: str = "nvidia.com/priority"
    default_count: int = 1
    core_policy: str = "default"
    stock_plugin_nodes: tuple[str, ...] = ()
    stock_plugin_memory_mib: int = 0
    modes = ("", "hami-core", "mps", mig.MIG, "stock")
    cut_rule = "free MIG placement that covers the request, or a card's pods predate its MIG mode"

    def resources(self) -> set[str]:
        return super().resources() | {self.priority_resource}

    def annotation_keys(self) -> set[str]:
        own = {keys.KAI_RESERVED_CARD, _EXCLUSIVE, _LINKS, _MODES, _NUMA_BIND, _WHOLE_CARDS, mig.ALLOCATIONS}
        return super().annotation_keys() | own

    def find_cards(self, node: Node) -> tuple[Card, ...]:
        if self.stock_plugin_nodes and all(map(node.passes, self.stock_plugin_nodes)):
            return self._stock_cards(node)
        try:
            scores = decode_json(node.annotations.get(_LINKS) or "[]", list[_Links])
        except InputError:
            scores = []  # Links only rank cards that fit, so the cards stay usable without them.
        links = {entry.uuid: entry.score or {} for entry in scores}
        cards = super().find_cards(node)
        if not links:
            return cards
        return tuple(replace(c, links=links.get(c.id, {})) for c in cards)

    def _stock_cards(self, node: Node) -> tuple[Card, ...]:
        # On HAMi's plugin the same number counts slots, ten to a card.
        if node.annotations.get(self.register_key):
            raise InputError(f"it matches stock_plugin_nodes, but has {self.register_key}. Remove one")
        count = max(node.capacity.get(self.count_resource, 0), node.allocatable.get(self.count_resource, 0))
        if count > MOST_CARDS:
            raise InputError(f"{self.count_resource} is {count}, and the limit is {MOST_CARDS}")
        stated = go_int(node.labels.get(MEMORY_LABEL, "")) or 0
        return tuple(
            Card(
                id=f"{node.name}-whole-{index}",
                index=index,
                model=node.labels.get("nvidia.com/gpu.product", self.name),
                memory_mib=stated if 0 < stated <= LARGEST_NUMBER else self.stock_plugin_memory_mib,
                cores=100,
                slots=1,
                mode="stock",
                anonymous=True,
            )
            for index in range(count)
        )

    def card(self, entry: Registered) -> Card:
        return mig.mig_card(entry) if entry.mode == mig.MIG else entry.card()

    def share(self, container: Container, annotations: Annotations) -> Share | None:
        if annotations.get(_EXCLUSIVE) == "true" and self._states_only_a_count(container):
            cores = {self.cores_resource: "100"}
            container = msgspec.structs.replace(container, resources=container.resources | cores)
        return super().share(container, annotations)

    def _states_only_a_count(self, container: Container) -> bool:
        parts = {self.memory_resource, self.percent_resource, self.cores_resource}
        return self.wants_cards(container) and parts.isdisjoint(container.resources)

    def card_filter(self, annotations: Annotations) -> CardFilter:
        return msgspec.structs.replace(
            super().card_filter(annotations),
            modes=read_modes(annotations.get(_MODES)),
            one_numa_node=bool(go_bool(annotations.get(_NUMA_BIND, ""))),
        )

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        stated, limits, notes = container.resources.keys(), {}, {}
        sized = stated & {self.memory_resource, self.percent_resource}
        count = whole_number(container, self.count_resource)
        if count is None and self.default_count and (sized or self.cores_resource in stated):
            count = self.default_count
            limits[self.count_resource] = str(count)
        whole = not sized or whole_number(container, self.percent_resource) == 100
        if self.stock_plugin_nodes and self._states_only_a_count(container):
            # No node lists cores, so with them an autoscaler would find no node worth adding.
            notes[_EXCLUSIVE] = "true"
        elif count and whole and self.cores_resource not in stated:
            limits[self.cores_resource] = "100"
        priority = whole_number(container, self.priority_resource)
        env = {} if priority is None else {"CUDA_TASK_PRIORITY": str(priority)}
        return Amendment(limits=limits, env=env, annotations=notes)

    def common_env(self) -> dict[str, str]:
        return {} if self.core_policy == "default" else {"GPU_CORE_UTILIZATION_POLICY": self.core_policy}

    def cuts(self, card: Card, share: Share, asked: Cut, held: Held) -> Iterable[Cut]:
        if card.mode == mig.MIG:
            return mig.instances(card, share, asked, held)
        if card.anonymous:
            return (Cut(card.memory_mib, card.cores, (ANONYMOUS,)),)
        return () if held(card, mig.MIG) or held(card, _RESERVED) else (asked,)

    def clashes(self, tags: tuple[str, ...]) -> Iterable[str]:
        return tags[1:]  # An instance's slices.

    def lock_for(self, grant: Grant) -> str:
        return "" if ANONYMOUS in grant.tags else super().lock_for(grant)

    def write_grants(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        # A manifest that was copied from a running pod brings that pod's assignment along.
        notes = {key: "" for key in (_WHOLE_CARDS, mig.ALLOCATIONS) if key in pod.annotations}
        if ANONYMOUS in grants[0].tags:
            return notes | {_WHOLE_CARDS: encode_grants(grants, len(pod.containers))}
        if allocations := mig.write_allocations(grants):
            notes[mig.ALLOCATIONS] = allocations
        return notes | super().write_grants(pod, grants, node, now)

    def read_grants(self, pod: Pod) -> tuple[Grant, ...]:
        if pod.annotations.get(_WHOLE_CARDS):
            grants = self._read_grants(pod, _WHOLE_CARDS)
            return tuple(msgspec.structs.replace(grant, tags=(ANONYMOUS,)) for grant in grants)
        if pod.is_kai_reservation and self.allocated_key not in pod.annotations:
            return (self._reserved_card(pod),)
        grants = super().read_grants(pod)
        for grant in grants:
            if grant.memory_mib == 0:
                raise InputError("it was given 0 MiB, which the limiter takes for no limit")
            if "[" in grant.card:
                raise InputError("it was given a MIG instance in the encoding of older plugins")
        allocations = pod.annotations.get(mig.ALLOCATIONS)
        return mig.with_placements(grants, allocations) if allocations else grants

    def _reserved_card(self, pod: Pod) -> Grant:
        """KAI's pods are not held to their shares, so no other may join them on a card of any size."""
        card = pod.annotations.get(keys.KAI_RESERVED_CARD, "")
        if not card.startswith("GPU-"):
            raise InputError(f"its {keys.KAI_RESERVED_CARD} names no card")
        return Grant(container=0, vendor=self.name, card=card, memory_mib=0, cores=100, tags=(_RESERVED,))


def is_reserved(grants: Sequence[Grant]) -> bool:
    """Say whether these are the grants of a reservation pod of KAI's."""
    return any(_RESERVED in grant.tags for grant in grants)


def read_modes(text: str | None) -> tuple[str, ...] | None:
    """Read the modes that a pod allows. As in HAMi, a card that states none suits every pod."""
    return None if text is None else ("", *re.findall(r"[\w-]+", text))


NVIDIA = Nvidia(
    name="NVIDIA",
    count_resource="nvidia.com/gpu",
    memory_resource="nvidia.com/gpumem",
    percent_resource="nvidia.com/gpumem-percentage",
    cores_resource="nvidia.com/gpucores",
    register_key="hami.io/node-nvidia-register",
    use_models_key="nvidia.com/use-gputype",
    nouse_models_key="nvidia.com/nouse-gputype",
    hiding_env=("NVIDIA_VISIBLE_DEVICES", "none"),
    hami_section="nvidia",
    hami_keys={
        **HAMI_NAMES,
        "resourceMemoryPercentageName": "percent_resource",
        "resourcePriorityName": "priority_resource",
        "memoryFactor": "mib_per_memory_unit",
        "defaultMemory": "default_memory_mib",
        "defaultCores": "default_cores",
        "defaultGPUNum": "default_count",
        "gpuCorePolicy": "core_policy",
        "runtimeClassName": "runtime_class",
        "overwriteEnv": "overwrite_env",
    },
    **assignment_keys("vgpu"),
    **id_list_keys("nvidia.com"),
)
