"""A vendor is a record of names and defaults. Its methods are the hooks that a special one overrides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import msgspec

from schemas import keys
from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Container, Pod
from schemas.quantity import milli, parse_quantity
from schemas.resources import Role
from schemas.seat import Grant
from schemas.text import comma_list, quoted
from schemas.vendors.cards import Amendment, Card, CardFilter, Cut, Held, Share
from schemas.vendors.encoding import (
    LARGEST_NUMBER,
    MOST_CARDS,
    Registered,
    decode_grants,
    decode_registration,
    encode_grants,
)

# No card has a million units of memory, so such a figure was meant as bytes.
_LOOKS_LIKE_BYTES = 1_000_000

NOMINAL_MIB = 100  # HAMi's stand-in for all the memory of a card that states none.

HAMI_NAMES = {
    "resourceCountName": "count_resource",
    "resourceMemoryName": "memory_resource",
    "resourceCoreName": "cores_resource",
}

Annotations = Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Seating:
    """The cards that a pod would get on one node."""

    node: Node
    cards: Sequence[Card]  # All that the vendor has there.
    taken: Sequence[Sequence[Card]]  # By container.
    held: Held  # Without the pod.
    share: Share  # Of its first container that asks.
    spread: bool


@dataclass(frozen=True, kw_only=True)
class Vendor:
    name: str  # HAMi's registry key.
    enabled: bool = True
    gives_way: bool = False  # It is off if the settings give one of its names to another vendor.
    count_resource: str
    memory_resource: str = ""
    percent_resource: str = ""
    cores_resource: str = ""
    mib_per_memory_unit: int = 1
    default_memory_mib: int = 0  # 0 means the whole card.
    default_cores: int = 0
    register_key: str = ""
    advertises_count: bool = True  # If not, a node need not list the count resource.
    allocated_key: str
    to_allocate_key: str = ""
    served_key: str = ""  # A pod annotation that is "false" until the plugin has served the pod.
    locks: bool = True
    lock_key: str = keys.NODE_LOCK
    use_ids_key: str = ""
    nouse_ids_key: str = ""
    use_models_key: str = ""
    nouse_models_key: str = ""
    runtime_class: str = ""
    overwrite_env: bool = False  # Hide the cards from containers that ask for none,
    hiding_env: tuple[str, str] | None = None  # by this variable and value.
    one_card_per_pod: bool = False  # Later containers must share the card of the earlier ones.
    one_container_per_pod: bool = False
    serves_init_containers: bool = True
    mutex_spans_group: bool = False
    hami_section: str = ""  # Where HAMi's device-config.yaml describes it,
    hami_keys: Mapping[str, str] = field(default_factory=HAMI_NAMES.copy, hash=False)  # and by which keys.

    # What a node lacked, when `cuts` or `card_sets` offer nothing. The latter is asked only if it has one.
    cut_rule: ClassVar[str] = ""
    set_rule: ClassVar[str] = ""
    modes: ClassVar[tuple[str, ...]] = ()  # If a card's mode matters: those that Allot can serve.
    rounds_down: ClassVar[bool] = False  # `cuts` may give a little less than a percentage comes to.
    cores_in_units: ClassVar[bool] = False  # Pods ask for a percentage of a card's compute units.

    def resources(self) -> set[str]:
        return {self.count_resource, self.memory_resource, self.percent_resource, self.cores_resource} - {""}

    def unadvertised_resources(self) -> set[str]:
        """Name the resources that only the scheduler reads, so that a node need not list them."""
        return self.resources() - ({self.count_resource} if self.advertises_count else set())

    def annotation_keys(self) -> set[str]:
        """Name the node and pod annotations that the other methods read."""
        lists = {self.use_ids_key, self.nouse_ids_key, self.use_models_key, self.nouse_models_key}
        return {keys.CARD_CORDON, self.register_key, self.allocated_key, *lists} - {""}

    def names(self) -> list[str]:
        """Name the resources and annotations that no other vendor may use."""
        notes = (self.register_key, self.allocated_key, self.to_allocate_key)
        return [*sorted(self.resources()), *filter(None, notes)]

    # Discovery.

    def cards(self, node: Node) -> tuple[Card, ...]:
        """Raises InputError if the node's cards cannot be read, or not be served."""
        cards = self.find_cards(node)
        for card in cards:
            if self.modes and card.mode not in self.modes:
                raise InputError(
                    f"card {card.id} is in the mode {quoted(card.mode)}, which Allot cannot serve"
                )
        if not (cards and keys.CARD_CORDON in node.annotations):
            return cards
        cordoned = comma_list(node.annotations[keys.CARD_CORDON])
        return tuple(replace(card, cordoned=any(map(card.is_named, cordoned))) for card in cards)

    def find_cards(self, node: Node) -> tuple[Card, ...]:
        if not (text := node.annotations.get(self.register_key)):
            return ()
        try:
            cards = tuple(self.decode_cards(text, node))
            if len(cards) > MOST_CARDS:
                raise InputError(f"it lists {len(cards)} cards, and the limit is {MOST_CARDS}")
            if len({card.id for card in cards}) < len(cards):
                raise InputError("it lists a card twice")
        except InputError as error:
            raise InputError(f"{self.register_key} cannot be read: {error}") from None
        return cards

    def decode_cards(self, text: str, node: Node) -> Iterable[Card]:
        return map(self.card, decode_registration(text))

    def card(self, entry: Registered) -> Card:
        card = entry.card()
        return card if card.memory_mib or self.memory_resource else replace(card, memory_mib=NOMINAL_MIB)

    def is_serving(self, node: Node) -> bool:
        """Say whether the plugin is alive. Its registration outlives it; its allocatable does not."""
        return node.allocatable.get(self.count_resource, 0 if self.advertises_count else 1) > 0

    # Requests.

    def wants_cards(self, container: Container) -> bool:
        """Say whether the kubelet calls the plugin for this container, however wrong its other figures."""
        return asks_for(container, self.count_resource)

    def share(self, container: Container, annotations: Annotations) -> Share | None:
        """Read a container's request. It comes to the same with and without `amend`, defaults apart."""
        count = whole_number(container, self.count_resource)
        memory_mib = self.stated_memory(container)
        percent = self._percentage(container, self.percent_resource)
        cores = self.stated_cores(container, count or 1)
        if count is None and (memory_mib or percent or cores):
            raise InputError(f"it asks for part of a card but for no card. Add {self.count_resource}: 1")
        if not count:
            return None
        if count > MOST_CARDS:
            raise InputError(f"{self.count_resource} is {count}, but it counts whole cards of one node")
        memory_mib = memory_mib or (0 if percent else self.default_memory_mib)
        share = Share(
            count=count,
            memory_mib=memory_mib,
            memory_percent=0 if memory_mib else percent or 100,
            cores=self.default_cores if cores is None else cores,
        )
        return self.adjust(share, annotations)

    def check_servable(self, containers: Sequence[Container]) -> None:
        """Raise InputError if the plugin would fail a pod in which these containers ask for cards."""
        for container in containers:
            if container.role is not Role.APP and not self.serves_init_containers:
                raise InputError(
                    f"container {container.name}: {self.name}'s device plugin serves no init container or "
                    "sidecar. Ask for the card in one of spec.containers"
                )
        if self.one_container_per_pod and len(containers) > 1:
            raise InputError(
                f"containers {containers[0].name} and {containers[1].name} both ask for cards, but "
                f"{self.name}'s device plugin serves one container of a pod. Move one to a pod of its own"
            )

    def stated_memory(self, container: Container) -> int:
        """Return MiB, or 0 if the container states none."""
        units, factor = whole_number(container, self.memory_resource) or 0, self.mib_per_memory_unit
        if units >= _LOOKS_LIKE_BYTES or units * factor > LARGEST_NUMBER:
            raise InputError(
                f"{self.memory_resource} is {container.resources[self.memory_resource]}, "
                f"but it counts {'MiB' if factor == 1 else f'units of {factor} MiB'}, not bytes. "
                f"Write a plain number, such as {max(1, (units >> 20) // factor)}"
            )
        return units * factor

    def stated_cores(self, container: Container, count: int) -> int | None:
        """Return the cores of each card."""
        return self._percentage(container, self.cores_resource)

    def _percentage(self, container: Container, resource: str) -> int | None:
        value = whole_number(container, resource)
        if value and value > 100:
            raise InputError(
                f"{resource} is {value}, but it is a percentage of one card. Set it between 0 and 100; "
                f"for more, ask for more cards with {self.count_resource}"
            )
        return value

    def adjust(self, share: Share, annotations: Annotations) -> Share:
        """Apply the vendor's own rules to a share as it was stated."""
        return share

    def card_filter(self, annotations: Annotations) -> CardFilter:
        return CardFilter(
            models=comma_list(annotations.get(self.use_models_key, "").upper()),
            not_models=comma_list(annotations.get(self.nouse_models_key, "").upper()),
            ids=comma_list(annotations.get(self.use_ids_key, "")),
            not_ids=comma_list(annotations.get(self.nouse_ids_key, "")),
        )

    # Admission and quota.

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        """Return what HAMi's webhook changes in a container that names one of the vendor's resources."""
        return Amendment()

    def takes_whole_cards(self, share: Share) -> bool:
        """Say whether no other pod can join the container on its cards."""
        return 100 in (share.memory_percent, share.cores_percent) or not (
            self.memory_resource or self.cores_resource
        )

    def common_env(self) -> dict[str, str]:
        """Return the variables that every container gets, with or without cards."""
        return {}

    def quota_resources(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.memory_resource, self.cores_resource)))

    def limit_mib(self, units: int) -> int:
        """Convert a quota's limit that is written as a plain number."""
        return units * self.mib_per_memory_unit

    def quota_use(self, pod: Pod, grant: Grant) -> dict[str, int]:
        """Return what a grant counts against a quota: MiB, and cores in the unit in which pods ask."""
        return self._by_resource(grant.memory_mib, grant.cores)

    def least_use(self, share: Share) -> dict[str, int]:
        """Return the least that `quota_use` can come to for one card, before the card is known."""
        return self._by_resource(share.memory_mib, share.cores)

    def _by_resource(self, memory_mib: int, cores: int) -> dict[str, int]:
        amounts = {self.memory_resource: memory_mib, self.cores_resource: cores}
        amounts.pop("", None)
        return amounts

    # Fit. These are asked only about cards that pass the common checks, so they can only narrow the choice.

    def cuts(self, card: Card, share: Share, asked: Cut, held: Held) -> Iterable[Cut]:
        """Return the ways to serve the share from this card, the best first."""
        return (asked,)

    def clashes(self, tags: tuple[str, ...]) -> Iterable[str]:
        """Name the tags that no other grant on the card may carry."""
        return ()

    def card_sets(self, cards: Sequence[Card], share: Share, held: Held) -> Iterable[Sequence[Card]]:
        """Return the allowed sets of cards, the best first. The cards come in the card policy's order."""
        raise NotImplementedError

    def ranks_nodes(self, share: Share, annotations: Annotations) -> bool:
        return False

    def node_bonus(self, seating: Seating) -> int:
        """With `ranks_nodes`: say how well the node's wiring suits the pod. The highest is preferred."""
        raise NotImplementedError

    # The hand-over.

    def lock_for(self, grant: Grant) -> str:
        """Name the node annotation that must be taken before the pod is bound, if any."""
        return self.lock_key if self.locks else ""

    def write_grants(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        """Return the annotations that hand the cards to the plugin."""
        text = encode_grants(map(self.as_written, grants), len(pod.containers))
        notes = {self.allocated_key: text, self.to_allocate_key: text, self.served_key: "false"}
        return {key: value for key, value in notes.items() if key} | self.extras(pod, grants, node, now)

    def extras(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        """Return the annotations that the plugin wants besides HAMi's own."""
        return {}

    def as_written(self, grant: Grant) -> Grant:
        return grant

    def as_booked(self, grant: Grant, pod: Pod) -> Grant:
        """Undo `as_written`, and restore the tags."""
        return grant

    def read_grants(self, pod: Pod) -> tuple[Grant, ...]:
        """Read what a bound pod was given, by any scheduler. Raises InputError if that cannot be known."""
        return self._read_grants(pod, self.allocated_key)

    def _read_grants(self, pod: Pod, key: str) -> tuple[Grant, ...]:
        if pod.annotations.get(keys.ASSIGNED_NODE, pod.node) != pod.node:
            raise InputError(f"its {keys.ASSIGNED_NODE} names another node")
        grants = decode_grants(pod.annotations.get(key, ""))
        if len(grants) == 1 == len(pod.containers) and self.wants_cards(pod.containers[0]):  # Most pods.
            return (self.as_booked(msgspec.structs.replace(grants[0], container=0, vendor=self.name), pod),)
        # HAMi may drop the empty entries, and before 2.9 it wrote none for init containers.
        entries = sorted({grant.container for grant in grants})
        askers = [i for i, container in enumerate(pod.containers) if self.wants_cards(container)]
        if entries and len(entries) < len(askers):
            askers = [i for i in askers if pod.containers[i].role is Role.APP]
        if len(entries) != len(askers):
            raise InputError(f"its {key} does not match the containers that ask for cards")
        position = dict(zip(entries, askers, strict=True))
        return tuple(
            self.as_booked(msgspec.structs.replace(g, container=position[g.container], vendor=self.name), pod)
            for g in grants
        )


def asks_for(container: Container, *resources: str) -> bool:
    return any(milli(container.resources[name]) > 0 for name in resources if name in container.resources)


def whole_number(container: Container, resource: str) -> int | None:
    text = container.resources.get(resource)
    if text is None:
        return None
    try:
        value = parse_quantity(text)
    except InputError as error:
        raise InputError(f"{resource}: {error}") from None
    if value < 0 or value.denominator != 1:
        raise InputError(f"{resource} is {text}. Set it to a whole number of 0 or more")
    return int(value)


def refuse_zero(container: Container, *resources: str) -> None:
    for resource in resources:
        if whole_number(container, resource) == 0:
            raise InputError(f"{resource} is 0. Set it to 1 or more, or remove it")
