"""MetaX GPUs, whole or shared as sGPUs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import msgspec
from msgspec import structs

from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Container, Pod
from schemas.seat import Grant
from schemas.text import go_bool, quoted
from schemas.vendors.cards import Amendment, Card, Held, Share
from schemas.vendors.counted import Counted
from schemas.vendors.encoding import LARGEST_NUMBER, CardId, Numa, Number, decode_json, go_json, nanoseconds
from schemas.vendors.groups import grouped
from schemas.vendors.plain import assignment_keys, id_list_keys
from schemas.vendors.vendor import Annotations, Seating, Vendor, whole_number

_LOSSES = "metax-tech.com/gpu.topology.losses"
_SCORES = "metax-tech.com/gpu.topology.scores"
_QOS = "metax-tech.com/sgpu-qos-policy"
_CLASS = "metax-tech.com/sgpu-app-class"
_TOPOLOGY_AWARE = "metax-tech.com/sgpu-topology-aware"

_QOS_POLICIES = ("best-effort", "fixed-share", "burst-share")
_ONLINE, _OFFLINE, _UNCLASSED = "online", "offline", "unclassed"
_CLASHES = {
    _ONLINE: (_UNCLASSED,),
    _OFFLINE: (_UNCLASSED, _ONLINE),
    _UNCLASSED: (_ONLINE, _OFFLINE),
    **{qos: tuple(other for other in _QOS_POLICIES if other != qos) for qos in _QOS_POLICIES},
}


class MetaxGpu(Counted):
    def annotation_keys(self) -> set[str]:
        return super().annotation_keys() | {_LOSSES, _SCORES}

    def ranks_nodes(self, share: Share, annotations: Annotations) -> bool:
        return True

    def node_bonus(self, seating: Seating) -> int:
        try:
            text = seating.node.annotations.get(_SCORES if seating.spread else _LOSSES, "")
            figure = decode_json(text, dict[int, Number]).get(sum(map(len, seating.taken)), 0)
        except InputError:
            return 0
        return figure if seating.spread else 2000 - figure


METAX_GPU = MetaxGpu(
    name="Metax-GPU",
    count_resource="metax-tech.com/gpu",
    default_cores=100,
    id_word="metax",
    card_memory_mib=65536,
    hami_section="metax",
    hami_keys={"resourceCountName": "count_resource"},
    **assignment_keys("metax-gpu"),
)


class _Device(msgspec.Struct, rename="camel"):
    uuid: CardId
    model: str = ""
    total_dev_count: Number = 0
    total_compute: Number = 0
    total_v_ram: Number = 0
    numa: Numa = 0
    healthy: bool = False
    link_zone: int = 0


@dataclass(frozen=True, kw_only=True)
class MetaxSgpu(Vendor):
    """A card's QoS policy and class are those of its pods: the plugin's report of them comes too late."""

    topology_aware: bool = False
    cut_rule = "card whose pods have a matching sgpu-qos-policy and sgpu-app-class"
    set_rule = "set of fitting cards"

    def annotation_keys(self) -> set[str]:
        return super().annotation_keys() | {_QOS, _CLASS, _TOPOLOGY_AWARE}

    def decode_cards(self, text: str, node: Node) -> Iterable[Card]:
        for index, device in enumerate(decode_json(text, list[_Device])):
            yield Card(
                id=device.uuid,
                index=index,
                model=device.model,
                memory_mib=device.total_v_ram,
                cores=device.total_compute,
                slots=device.total_dev_count,
                numa=device.numa,
                healthy=device.healthy,
                group=str(device.link_zone) if device.link_zone > 0 else "",
            )

    def stated_memory(self, container: Container) -> int:
        text = container.resources.get(self.memory_resource, "")
        if not any(map(str.isalpha, text)):
            return super().stated_memory(container)
        mib = (whole_number(container, self.memory_resource) or 0) >> 20
        if not 0 < mib <= LARGEST_NUMBER:
            raise InputError(
                f"{self.memory_resource} is {text}, which counts bytes since it has a suffix. "
                "Write it like 4Gi or 768Mi, or as a plain number of GiB"
            )
        return mib

    def adjust(self, share: Share, annotations: Annotations) -> Share:
        _refuse_unless(annotations, _CLASS, (_ONLINE, _OFFLINE))
        if _CLASS in annotations and share.count > 1:
            raise InputError(f"a pod with {_CLASS} gets one card. Set {self.count_resource} to 1")
        tags = _tags(annotations, share.cores)
        if _ONLINE in tags:
            return structs.replace(share, tags=tags, cores=0, overrides_cores=True)
        _refuse_unless(annotations, _QOS, _QOS_POLICIES)
        return structs.replace(share, tags=tags)

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        settled = _QOS in annotations or annotations.get(_CLASS) == _ONLINE or not self.wants_cards(container)
        return Amendment(annotations={} if settled else {_QOS: _QOS_POLICIES[0]})

    def clashes(self, tags: tuple[str, ...]) -> Iterable[str]:
        return [other for tag in tags for other in _CLASHES.get(tag, ())]

    def card_sets(self, cards: Sequence[Card], share: Share, held: Held) -> Iterable[Sequence[Card]]:
        if _ONLINE in share.tags:
            cards = sorted(cards, key=lambda card: _company(card, held))
        elif _UNCLASSED in share.tags and share.cores == 100:
            # The smallest zone that is large enough, else the zones from the smallest up.
            zones = sorted(
                grouped(cards).items(),
                key=lambda zone: (not zone[0], len(zone[1]) < share.count, len(zone[1])),
            )
            cards = [card for _, members in zones for card in members]
        return combinations(cards, share.count)

    def ranks_nodes(self, share: Share, annotations: Annotations) -> bool:
        asked = go_bool(annotations.get(_TOPOLOGY_AWARE, ""))
        by_zones = share.cores == 100 and (self.topology_aware if asked is None else asked)
        return by_zones or _ONLINE in share.tags

    def node_bonus(self, seating: Seating) -> int:
        taken = list(dict.fromkeys(card for cards in seating.taken for card in cards))
        if _ONLINE in seating.share.tags:
            companies = (_company(card, seating.held) for card in taken)
            return -sum(100 * off if only_off else 20 * on + 2 * off for only_off, on, off in companies)
        idle = [card for card in seating.cards if not seating.held(card)]
        broken = _links(idle) - _links(taken) - _links([card for card in idle if card not in taken])
        return 10 * _links(taken) - broken

    def extras(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        containers: list[list[object]] = [[] for _ in pod.containers]
        for grant in grants:
            fields = {"uuid": grant.card, "compute": grant.cores, "vRam": grant.memory_mib}
            containers[grant.container].append({key: value for key, value in fields.items() if value})
        return {
            "metax-tech.com/gpu-devices-allocated": go_json(containers),
            "metax-tech.com/predicate-time": nanoseconds(now),
        }

    def as_booked(self, grant: Grant, pod: Pod) -> Grant:
        return structs.replace(grant, tags=_tags(pod.annotations, grant.cores))


def _refuse_unless(annotations: Annotations, key: str, words: tuple[str, ...]) -> None:
    if key in annotations and annotations[key] not in words:
        raise InputError(f"{key} is {quoted(annotations[key])}. Use one of {', '.join(words)}")


def _tags(annotations: Annotations, cores: int) -> tuple[str, ...]:
    stated, qos = annotations.get(_CLASS), annotations.get(_QOS)
    app_class = stated if stated in (_ONLINE, _OFFLINE) else _UNCLASSED
    if app_class == _ONLINE or cores == 100:
        return (app_class,)
    return app_class, qos if qos in _QOS_POLICIES else _QOS_POLICIES[0]


def _company(card: Card, held: Held) -> tuple[bool, int, int]:
    """Say whether only offline pods are on the card, and count the online and the offline ones."""
    online, offline = held(card, _ONLINE), held(card, _OFFLINE)
    return offline > 0 and not online, online, offline


def _links(cards: Iterable[Card]) -> int:
    return sum(5 * len(zone) * (len(zone) - 1) for name, zone in grouped(cards).items() if name)


METAX_SGPU = MetaxSgpu(
    name="Metax-SGPU",
    count_resource="metax-tech.com/sgpu",
    memory_resource="metax-tech.com/vmemory",
    cores_resource="metax-tech.com/vcore",
    mib_per_memory_unit=1024,
    default_cores=100,
    register_key="metax-tech.com/node-gpu-devices",
    advertises_count=False,
    hami_section="metax",
    hami_keys={
        "resourceVCountName": "count_resource",
        "resourceVMemoryName": "memory_resource",
        "resourceVCoreName": "cores_resource",
        "sgpuTopologyAware": "topology_aware",
    },
    **assignment_keys("metax-sgpu"),
    **id_list_keys("metax-tech.com"),
)
