"""Kunlunxin XPUs, whole or shared. A node has two wings of four, joined card to card."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from msgspec import structs

from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Container, Pod
from schemas.seat import Grant
from schemas.text import comma_list
from schemas.vendors.cards import Amendment, Card, CardFilter, Held, Share
from schemas.vendors.counted import Counted, last_indices
from schemas.vendors.encoding import Registered
from schemas.vendors.plain import assignment_keys, id_list_keys
from schemas.vendors.vendor import Annotations, Seating, Vendor

_USE_IDS, _NOUSE_IDS = "hami.io/use-xpu-uuid", "hami.io/no-use-xpu-uuid"
_SIZES_MIB = (24576, 49152, 98304)
_ODD_SIZE = "odd"

# For each count, the wings by their number of usable cards: what is left over should stay useful.
_WING_ORDER = {1: (1, 3, 2, 4), 2: (2, 3, 4), 4: (4,), 8: ()}
_ACROSS = {
    2: ((0, 4), (1, 5), (2, 6), (3, 7)),
    4: ((0, 1, 4, 5), (2, 3, 6, 7), (0, 2, 4, 6), (1, 3, 5, 7), (0, 3, 4, 7), (1, 2, 5, 6)),
    8: (tuple(range(8)),),
}


class Winged(Vendor):
    set_rule = "set of free cards within one wing, or linked across the wings"

    def annotation_keys(self) -> set[str]:
        return super().annotation_keys() | {_USE_IDS, _NOUSE_IDS}

    def adjust(self, share: Share, annotations: Annotations) -> Share:
        if share.count not in _WING_ORDER:
            raise InputError(f"{self.count_resource} is {share.count}. Set it to 1, 2, 4 or 8")
        return share

    def card_filter(self, annotations: Annotations) -> CardFilter:
        allowed, more = super().card_filter(annotations), comma_list(annotations.get(_USE_IDS, ""))
        ids = tuple(each for each in allowed.ids or more if not more or each in more)
        if more and not ids:
            raise InputError(f"no card is in both {self.use_ids_key} and {_USE_IDS}. Remove one")
        not_ids = allowed.not_ids + comma_list(annotations.get(_NOUSE_IDS, ""))
        return structs.replace(allowed, ids=ids, not_ids=not_ids)

    def card_sets(self, cards: Sequence[Card], share: Share, held: Held) -> Iterator[Sequence[Card]]:
        usable = {card.index: card for card in cards}
        wings = [[usable[i] for i in range(first, first + 4) if i in usable] for first in (0, 4)]
        for size in _WING_ORDER[share.count]:
            for wing in wings:
                if len(wing) == size:
                    yield from combinations(wing, share.count)
        across = [indices for indices in _ACROSS.get(share.count, ()) if usable.keys() >= set(indices)]
        for indices in sorted(across, key=lambda indices: not _is_pair(usable.keys() - set(indices))):
            yield [usable[i] for i in indices]


def _is_pair(indices: set[int]) -> bool:
    return len(indices) == 2 and (min(indices) // 4 == max(indices) // 4 or min(indices) + 4 == max(indices))


class Kunlun(Winged, Counted):
    def find_cards(self, node: Node) -> tuple[Card, ...]:
        cards = super().find_cards(node)
        return tuple(replace(card, numa=int(card.index >= len(cards) // 2)) for card in cards)

    def ranks_nodes(self, share: Share, annotations: Annotations) -> bool:
        return True

    def node_bonus(self, seating: Seating) -> int:
        used = {card for card in seating.cards if seating.held(card)}
        change = _gaps({card for cards in seating.taken for card in cards}) - _gaps(used)
        return {-1: 3, 0: 2, 2: 0}.get(change, 1)

    def extras(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        return {"BAIDU_COM_DEVICE_IDX": last_indices(grants)}


def _gaps(cards: set[Card]) -> int:
    """Return HAMi's measure of how badly a set of cards fills the wings."""
    left = sum(card.index < 4 for card in cards)
    return sum({4: 0, 1: 2}.get(size, 1) for size in (left, len(cards) - left)) if cards else 1


KUNLUN = Kunlun(
    name="kunlun",
    count_resource="kunlunxin.com/xpu",
    default_cores=100,
    id_word="kunlun",
    card_memory_mib=_SIZES_MIB[-1],
    allocated_key="hami.io/kunlun-allocated",
    hami_section="kunlun",
    hami_keys={"resourceCountName": "count_resource"},
    **id_list_keys("baidu.com"),
)


class Xpu(Winged):
    """A card is cut into equal parts, so all its pods have the same size."""

    cut_rule = "card that is idle or already cut into parts of this size"

    def card(self, entry: Registered) -> Card:
        # Memory alone decides, whatever slots and cores are registered.
        return replace(entry.card(), cores=100, slots=max(entry.count, entry.devmem // _SIZES_MIB[0]))

    def _rounded(self, memory_mib: int) -> int:
        if memory_mib > _SIZES_MIB[-1]:
            raise InputError(
                f"{self.memory_resource} is {memory_mib}, but a card has {_SIZES_MIB[-1]} MiB. "
                f"For more, ask for more cards with {self.count_resource}"
            )
        return next(size for size in _SIZES_MIB if size >= memory_mib)

    def adjust(self, share: Share, annotations: Annotations) -> Share:
        size = self._rounded(share.memory_mib or _SIZES_MIB[-1])
        count = super().adjust(share, annotations).count
        return Share(count=count, memory_mib=size, cores=size * 100 // _SIZES_MIB[-1], tags=(str(size),))

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        if not (self.wants_cards(container) and (stated := self.stated_memory(container))):
            return Amendment()
        return Amendment(
            limits={self.memory_resource: str(self._rounded(stated) // self.mib_per_memory_unit)}
        )

    def clashes(self, tags: tuple[str, ...]) -> Iterable[str]:
        return [tag for tag in (*map(str, _SIZES_MIB), _ODD_SIZE) if tag not in tags]

    def as_booked(self, grant: Grant, pod: Pod) -> Grant:
        size = grant.memory_mib
        return structs.replace(grant, tags=(str(size) if size in _SIZES_MIB else _ODD_SIZE,))


XPU = Xpu(
    name="XPU",
    count_resource="kunlunxin.com/vxpu",
    memory_resource="kunlunxin.com/vxpu-memory",
    register_key="hami.io/node-register-xpu",
    hami_section="kunlun",
    hami_keys={"resourceVCountName": "count_resource", "resourceVMemoryName": "memory_resource"},
    **assignment_keys("xpu"),
    **id_list_keys("baidu.com"),
)
