"""Huawei Ascend NPUs: one vendor for each chip. They are cut by template, or shared in software."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations

from msgspec import structs

from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Container, Pod
from schemas.seat import Grant
from schemas.vendor_settings import Template
from schemas.vendors.cards import Amendment, Card, CardFilter, Held, Share
from schemas.vendors.encoding import Registered, go_json
from schemas.vendors.groups import largest_group_first, togetherness
from schemas.vendors.plain import common_keys
from schemas.vendors.vendor import Annotations, Seating, Vendor, whole_number

_MODE = "huawei.com/vnpu-mode"
_NODE_SHARES_SOFTLY = "hami-vnpu-core"
_SOFT, _BY_TEMPLATE = "hami-core", "template"

_HAMI_KEYS = {
    "commonWord": "name",
    "resourceName": "count_resource",
    "resourceMemoryName": "memory_resource",
    "resourceCoreName": "cores_resource",
    "memoryFactor": "mib_per_memory_unit",
    "memoryAllocatable": "allocatable_mib",
    "memoryCapacity": "capacity_mib",
    "runtimeClassName": "runtime_class",
    "overwriteEnv": "overwrite_env",
    "superPod": "super_pod",
    "hamiVnpuCore": "soft_sharing",
    "templates": "templates",
}


@dataclass(frozen=True, kw_only=True)
class Ascend(Vendor):
    templates: tuple[Template, ...]
    allocatable_mib: int
    capacity_mib: int
    soft_sharing: bool = False  # On nodes that do not say.
    is_paired: bool = False  # Two NPUs make a module.
    super_pod: bool = False  # Admission turns one NPU into such a pair.
    set_rule = "whole module free for each two NPUs"

    def annotation_keys(self) -> set[str]:
        return super().annotation_keys() | {_MODE, _NODE_SHARES_SOFTLY}

    def decode_cards(self, text: str, node: Node) -> Iterable[Card]:
        soft = node.annotations.get(_NODE_SHARES_SOFTLY, str(self.soft_sharing).lower()) == "true"
        cards = list(super().decode_cards(text, node))
        networked = self.name.startswith("Ascend910") and all(card.group for card in cards)
        mode = _SOFT if soft else _BY_TEMPLATE
        return (replace(card, mode=mode, group=card.group if networked else "") for card in cards)

    def card(self, entry: Registered) -> Card:
        # Only soft sharing books cores, and it counts them in percent.
        return replace(entry.card(), cores=100, group=str((entry.custominfo or {}).get("NetworkID", "")))

    def takes_whole_cards(self, share: Share) -> bool:
        return super().takes_whole_cards(share) or share.memory_mib >= self.allocatable_mib

    def _template(self, memory_mib: int) -> Template | None:
        fitting = (template for template in self.templates if template.memory_mib >= memory_mib)
        return min(fitting, key=lambda template: template.memory_mib, default=None)

    def _rounded(self, memory_mib: int) -> int:
        if template := self._template(memory_mib):
            return template.memory_mib
        if memory_mib > self.capacity_mib:
            raise InputError(
                f"{self.memory_resource} comes to {memory_mib} MiB, but a card has {self.capacity_mib}. "
                f"For more, ask for more cards with {self.count_resource}"
            )
        return self.allocatable_mib

    def adjust(self, share: Share, annotations: Annotations) -> Share:
        if self.is_paired and share.count > 1 and share.count % 2:
            raise InputError(f"{self.count_resource} is {share.count}. Set it to 1 or to an even number")
        if annotations.get(_MODE) == _SOFT:
            return share
        if share.cores:
            raise InputError(f"{self.cores_resource} needs the annotation {_MODE}: {_SOFT}. Add it")
        memory_mib = share.memory_mib and self._rounded(share.memory_mib)
        alone = share.count == 1 or (self.is_paired and self.super_pod and share.count == 2)
        if not alone and memory_mib not in (0, self.allocatable_mib):
            raise InputError(
                f"only whole cards can be combined. Remove {self.memory_resource}, "
                f"or set {self.count_resource} to 1"
            )
        return structs.replace(share, memory_mib=memory_mib)

    def card_filter(self, annotations: Annotations) -> CardFilter:
        modes = _SOFT if annotations.get(_MODE) == _SOFT else None
        return structs.replace(super().card_filter(annotations), modes=modes)

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        if not (count := whole_number(container, self.count_resource)):
            return Amendment()
        memory_mib = self.stated_memory(container)
        if memory_mib and annotations.get(_MODE) != _SOFT:
            memory_mib = self._rounded(memory_mib)
        # Rounded down, so that reading the figure again leads to the same template.
        units = (memory_mib or self.allocatable_mib) // self.mib_per_memory_unit
        pair = {self.count_resource: "2"} if self.is_paired and self.super_pod and count == 1 else {}
        return Amendment(limits={self.memory_resource: str(units), **pair})

    def card_sets(self, cards: Sequence[Card], share: Share, held: Held) -> Iterable[Sequence[Card]]:
        if not self.is_paired or share.count == 1:
            return largest_group_first(cards, share.count)
        modules: dict[int, list[Card]] = {}
        for card in cards:
            modules.setdefault(card.index // 2, []).append(card)
        pairs = [sorted(pair, key=lambda card: card.index) for pair in modules.values() if len(pair) == 2]
        return (list(chain(*chosen)) for chosen in combinations(pairs, share.count // 2))

    def ranks_nodes(self, share: Share, annotations: Annotations) -> bool:
        return share.count > 1

    def node_bonus(self, seating: Seating) -> int:
        return togetherness(seating.taken)

    def extras(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        entries = []
        for grant in grants:
            template = None if pod.annotations.get(_MODE) == _SOFT else self._template(grant.memory_mib)
            name = template.name if template else ""
            fields = {"UUID": grant.card, "temp": name, "memory": grant.memory_mib, "core": grant.cores}
            entries.append({key: value for key, value in fields.items() if value})
        return {"predicate-time": str(int(now)), f"huawei.com/{self.name}": go_json(entries)}


def _chip(name: str, allocatable_mib: int, capacity_mib: int = 0, **templates: int) -> Ascend:
    return Ascend(
        name=name,
        count_resource=f"huawei.com/{name}",
        memory_resource=f"huawei.com/{name}-memory",
        cores_resource=f"huawei.com/{name}-core",
        templates=tuple(Template(name=word, memory_mib=mib) for word, mib in templates.items()),
        allocatable_mib=allocatable_mib,
        capacity_mib=capacity_mib or allocatable_mib,
        hiding_env=("ASCEND_VISIBLE_DEVICES", ""),
        hami_section="vnpus",
        hami_keys=_HAMI_KEYS,
        **common_keys(name, "hami.io/node-register-{}"),
    )


ASCENDS = (
    _chip("Ascend910A", 32768, vir02=2184, vir04=4369, vir08=8738, vir16=17476),
    _chip("Ascend910B2", 65536, vir03_1c_8g=8192, vir06_1c_16g=16384, vir12_3c_32g=32768),
    _chip("Ascend910B3", 65536, vir05_1c_16g=16384, vir10_3c_32g=32768),
    _chip("Ascend910B4", 32768, vir05_1c_8g=8192, vir10_3c_16g=16384),
    _chip("Ascend910B4-1", 65536, vir05_1c_16g=16384, vir10_3c_32g=32768),
    replace(
        _chip("Ascend910C", 65536, vir05_1c_16g=16384, vir10_3c_32g=32768), is_paired=True, super_pod=True
    ),
    _chip("Ascend310P", 21527, 24576, vir01=3072, vir02=6144, vir04=12288),
)
