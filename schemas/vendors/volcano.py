"""NVIDIA cards on Volcano's vGPU plugin, which counts memory in units of its gpuMemoryFactor throughout."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec import structs

from schemas import keys
from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Container, Pod
from schemas.resources import Role
from schemas.seat import Grant
from schemas.text import go_bool, go_int, quoted
from schemas.vendor_settings import Geometry
from schemas.vendors import volcano_mig
from schemas.vendors.cards import Amendment, Card, CardFilter, Cut, Held, Share
from schemas.vendors.encoding import LARGEST_NUMBER, encode_grants
from schemas.vendors.mig import MIG
from schemas.vendors.nvidia import NVIDIA, read_modes
from schemas.vendors.vendor import HAMI_NAMES, Annotations, Vendor, asks_for, whole_number

MODES_KEY = "volcano.sh/vgpu-mode"


@dataclass(frozen=True, kw_only=True)
class Volcano(Vendor):
    rewrite_requests: bool = True  # The webhook turns them into NVIDIA's, for nodes on HAMi's plugin.
    mig_geometries: tuple[Geometry, ...] = ()  # The plugin's own. The node does not show them.
    modes = ("", "hami-core", "mps", MIG)
    rounds_down = True
    cut_rule = "free MIG instance that covers the request, or card on which it comes to a unit of memory"

    def annotation_keys(self) -> set[str]:
        return super().annotation_keys() | {MODES_KEY}

    def decode_cards(self, text: str, node: Node) -> Iterable[Card]:
        for index, entry in enumerate(filter(None, text.split(":"))):
            try:
                uuid, slots, units, model, healthy, mode = entry.split(",")
            except ValueError:
                raise InputError(f"{quoted(entry)} does not have 6 fields") from None
            slot_count, unit_count, health = go_int(slots), go_int(units), go_bool(healthy)
            if not uuid or ";" in uuid or slot_count is None or unit_count is None or health is None:
                raise InputError(f"{quoted(entry)} is not <id>,<slots>,<memory>,<model>,<healthy>,<mode>")
            memory_mib = unit_count * self.mib_per_memory_unit
            if not (0 <= slot_count <= LARGEST_NUMBER and 0 <= memory_mib <= LARGEST_NUMBER):
                raise InputError(f"{quoted(entry)} has a figure that is out of range")
            yield Card(
                id=uuid,
                index=index,
                model=model,
                memory_mib=memory_mib,
                cores=100,
                slots=slot_count,
                mode=mode,
                healthy=health,
            )

    def find_cards(self, node: Node) -> tuple[Card, ...]:
        # The registration outlives the plugin. Once another has taken over, the cards are that one's.
        if not self.is_serving(node) and node.allocatable.get(NVIDIA.count_resource):
            return ()
        cards = super().find_cards(node)
        for resource in (self.memory_resource, self.cores_resource):
            if cards and self.is_serving(node) and not node.allocatable.get(resource):
                raise InputError(f"the device plugin offers no {resource}")
        return tuple(
            volcano_mig.mig_card(card, self.mig_geometries, self.mib_per_memory_unit)
            if card.mode == MIG
            else card
            for card in cards
        )

    def wants_cards(self, container: Container) -> bool:
        """Volcano also books a card for a container that states only memory."""
        has_count = self.count_resource in container.resources
        return asks_for(container, self.count_resource if has_count else self.memory_resource)

    def share(self, container: Container, annotations: Annotations) -> Share | None:
        share = super().share(container, annotations)
        percent = whole_number(container, self.percent_resource)
        # Unlike in HAMi, a percentage goes before an amount.
        return structs.replace(share, memory_mib=0, memory_percent=percent) if share and percent else share

    def card_filter(self, annotations: Annotations) -> CardFilter:
        return structs.replace(super().card_filter(annotations), modes=read_modes(annotations.get(MODES_KEY)))

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        # The plugin hands out cards only in the call for their number.
        if self.count_resource not in container.resources and asks_for(container, *self.resources()):
            return Amendment(limits={self.count_resource: "1"})
        return Amendment()

    def cuts(self, card: Card, share: Share, asked: Cut, held: Held) -> Iterable[Cut]:
        memory_mib = asked.memory_mib - asked.memory_mib % self.mib_per_memory_unit
        asked = asked._replace(memory_mib=memory_mib)
        if card.mode == MIG:
            return volcano_mig.instances(card, share, asked, held)
        return (asked,) if memory_mib and not held(card, volcano_mig.INSTANCE) else ()

    def clashes(self, tags: tuple[str, ...]) -> Iterable[str]:
        return volcano_mig.clashing_tags(tags, self.mig_geometries) if tags else ()

    def write_grants(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        inits = sum(container.role is not Role.APP for container in pod.containers)
        written = (
            structs.replace(
                grant,
                container=grant.container - inits,  # An entry's position is one in spec.containers.
                vendor="NVIDIA",
                card=volcano_mig.instance_id(grant) if grant.tags else grant.card,
                memory_mib=grant.memory_mib // self.mib_per_memory_unit,
            )
            for grant in grants
        )
        text = encode_grants(written, len(pod.containers) - inits).removesuffix(";")
        return {
            self.allocated_key: text,
            self.to_allocate_key: text,
            keys.VOLCANO_NODE: node.name,
            keys.VOLCANO_BIND_PHASE: "allocating",
            "volcano.sh/vgpu-time": str(int(now)),
            "volcano.sh/bind-time": str(int(now)),
        }

    def as_booked(self, grant: Grant, pod: Pod) -> Grant:
        booked = structs.replace(grant, memory_mib=grant.memory_mib * self.mib_per_memory_unit)
        if "[" in grant.card:
            if not self.mig_geometries:
                raise InputError("it was given a MIG instance, and no geometries are known")
            booked = volcano_mig.on_its_card(booked)
        if not (booked.memory_mib and booked.is_sound):
            raise InputError(f"it was given {grant.memory_mib} units of memory")
        return booked


VOLCANO = Volcano(
    name="Volcano",
    gives_way=True,
    count_resource="volcano.sh/vgpu-number",
    memory_resource="volcano.sh/vgpu-memory",
    percent_resource="volcano.sh/vgpu-memory-percentage",
    cores_resource="volcano.sh/vgpu-cores",
    register_key="volcano.sh/node-vgpu-register",
    allocated_key="volcano.sh/vgpu-ids-new",
    to_allocate_key=keys.VOLCANO_TO_ALLOCATE,
    lock_key=keys.VOLCANO_LOCK,
    use_ids_key="volcano.sh/vgpu-use-gpuuuid",
    nouse_ids_key="volcano.sh/vgpu-nouse-gpuuuid",
    use_models_key=NVIDIA.use_models_key,
    nouse_models_key=NVIDIA.nouse_models_key,
    one_container_per_pod=True,  # It looks for a pod whose cards, summed, are as many as one container's.
    serves_init_containers=False,
    hami_keys={
        **HAMI_NAMES,
        "resourceMemoryPercentageName": "percent_resource",
        "gpuMemoryFactor": "mib_per_memory_unit",
    },
)
