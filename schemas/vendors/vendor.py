"""A vendor is a record of names and defaults. Its methods are the hooks that a special one overrides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from schemas import keys
from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Container, Pod
from schemas.quantity import parse_quantity
from schemas.resources import Role
from schemas.seat import Grant
from schemas.text import comma_list
from schemas.vendors.cards import Card, CardFilter, Share
from schemas.vendors.encoding import MOST_CARDS, decode_cards, decode_grants, encode_grants

# No card has a million units of memory, so such a figure was meant as bytes.
_LOOKS_LIKE_BYTES = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Vendor:
    name: str  # HAMi's registry key.
    count_resource: str
    memory_resource: str = ""
    percent_resource: str = ""
    cores_resource: str = ""
    mib_per_memory_unit: int = 1
    default_memory_mib: int = 0  # 0 means the whole card.
    default_cores: int = 0
    register_key: str
    allocated_key: str
    to_allocate_key: str = ""
    locks: bool = True
    use_ids_key: str = ""
    nouse_ids_key: str = ""
    use_models_key: str = ""
    nouse_models_key: str = ""

    def unadvertised_resources(self) -> set[str]:
        """Name the resources that only the scheduler reads, so that a node need not list them."""
        return {self.memory_resource, self.percent_resource, self.cores_resource} - {""}

    def annotation_keys(self) -> set[str]:
        """Name the node and pod annotations that the other methods read."""
        lists = {self.use_ids_key, self.nouse_ids_key, self.use_models_key, self.nouse_models_key}
        return {self.register_key, self.allocated_key, *lists} - {""}

    def cards(self, node: Node) -> tuple[Card, ...]:
        text = node.annotations.get(self.register_key)
        try:
            return decode_cards(text) if text else ()
        except InputError as error:
            raise InputError(f"{self.register_key} cannot be read: {error}") from None

    def is_serving(self, node: Node) -> bool:
        """Say whether the plugin is alive. Its registration outlives it; its allocatable does not."""
        return node.allocatable.get(self.count_resource, 0) > 0

    def wants_cards(self, container: Container) -> bool:
        """Say whether the kubelet calls the plugin for this container, however wrong its other figures."""
        count = container.resources.get(self.count_resource)
        return count is not None and parse_quantity(count) > 0

    def share(self, container: Container, annotations: Mapping[str, str]) -> Share | None:
        """Read a container's request."""
        count = whole_number(container, self.count_resource)
        memory = whole_number(container, self.memory_resource)
        percent = whole_number(container, self.percent_resource)
        cores = whole_number(container, self.cores_resource)
        if count is None and (memory or percent or cores):
            raise InputError(f"it asks for part of a card but for no card. Add {self.count_resource}: 1")
        if not count:
            return None
        if count > MOST_CARDS:
            raise InputError(f"{self.count_resource} is {count}, but it counts whole cards of one node")
        if memory and memory >= _LOOKS_LIKE_BYTES:
            meant = max(1, (memory >> 20) // self.mib_per_memory_unit)
            unit = "MiB" if self.mib_per_memory_unit == 1 else f"units of {self.mib_per_memory_unit} MiB"
            raise InputError(
                f"{self.memory_resource} is {container.resources[self.memory_resource]}, "
                f"but it counts {unit}, not bytes. Write a plain number, such as {meant}"
            )
        for resource, value in ((self.percent_resource, percent), (self.cores_resource, cores)):
            if value and value > 100:
                raise InputError(
                    f"{resource} is {value}, but it is a percentage of one card. Set it between 0 and 100; "
                    f"for more, ask for more cards with {self.count_resource}"
                )
        memory_mib = (
            memory * self.mib_per_memory_unit if memory else 0 if percent else self.default_memory_mib
        )
        return Share(
            count=count,
            memory_mib=memory_mib,
            memory_percent=0 if memory_mib else percent or 100,
            cores=self.default_cores if cores is None else cores,
        )

    def card_filter(self, annotations: Mapping[str, str]) -> CardFilter:
        return CardFilter(
            models=comma_list(annotations.get(self.use_models_key, "").upper()),
            not_models=comma_list(annotations.get(self.nouse_models_key, "").upper()),
            ids=comma_list(annotations.get(self.use_ids_key, "")),
            not_ids=comma_list(annotations.get(self.nouse_ids_key, "")),
        )

    def write_grants(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        """Return the annotations that hand the cards to the plugin."""
        text = encode_grants(grants, len(pod.containers))
        return {key: text for key in (self.allocated_key, self.to_allocate_key) if key}

    def read_grants(self, pod: Pod) -> tuple[Grant, ...]:
        """Read what a bound pod was given, by any scheduler. Raises InputError if that cannot be known."""
        if pod.annotations.get(keys.ASSIGNED_NODE, pod.node) != pod.node:
            raise InputError(f"its {keys.ASSIGNED_NODE} names another node")
        grants = decode_grants(pod.annotations.get(self.allocated_key, ""))
        # HAMi may drop the empty entries, and before 2.9 it wrote none for init containers.
        entries = sorted({grant.container for grant in grants})
        askers = [i for i, container in enumerate(pod.containers) if self.wants_cards(container)]
        if entries and len(entries) < len(askers):
            askers = [i for i in askers if pod.containers[i].role is Role.APP]
        if len(entries) != len(askers):
            raise InputError(f"its {self.allocated_key} does not match the containers that ask for cards")
        position = dict(zip(entries, askers, strict=True))
        return tuple(
            msgspec.structs.replace(grant, container=position[grant.container], vendor=self.name)
            for grant in grants
        )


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
