"""Enflame GCUs, whole or cut into DRS profiles."""

import re
from collections.abc import Iterable, Sequence

import msgspec

from schemas import keys
from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Container, Pod
from schemas.seat import Grant
from schemas.text import go_int
from schemas.vendors.cards import Amendment, Card, Cut, Held, Profile, Share
from schemas.vendors.counted import Counted, index_of
from schemas.vendors.encoding import LARGEST_NUMBER, decode_json, go_json, nanoseconds
from schemas.vendors.plain import assignment_keys, id_list_keys
from schemas.vendors.vendor import NOMINAL_MIB, Annotations, Vendor, asks_for, refuse_zero, whole_number

_PROFILE_NAME = re.compile(r"([1-9][0-9]?)g?\.([1-9][0-9]{0,3})(?:gb)?")

GCU = Counted(
    name="GCU",
    count_resource="enflame.com/gcu",
    default_cores=100,
    id_word="GCU",
    card_memory_mib=NOMINAL_MIB,
    hami_section="enflame",
    hami_keys={"resourceNameGCU": "count_resource"},
    **assignment_keys("enflame-gcu"),
)


class _Device(msgspec.Struct):
    capacity: int | str
    index: str = ""
    minor: str = ""


class _Capacity(msgspec.Struct):
    devices: list[_Device]
    profiles: dict[str, str]


class Enflame(Vendor):
    """A container gets one instance, of the profile that has as many slices as it asks for."""

    cut_rule = "card with room for a DRS profile that matches the request"

    def decode_cards(self, text: str, node: Node) -> Iterable[Card]:
        stated = decode_json(text, _Capacity)
        profiles = _profiles(stated.profiles)
        for position, device in enumerate(stated.devices):
            index, slices = _natural(device.index), _natural(device.capacity)
            if not slices:
                raise InputError(f"device {position} has no capacity")
            index = position if index is None else index
            yield Card(
                id=f"{node.name}-enflame-drs-{index}",
                index=index,
                model=self.name,
                memory_mib=max(profile.memory_mib for profile in profiles),
                # Cores stand for slices, so a card with fewer slices than the largest profile has fewer.
                cores=min(100, -(-100 * slices // profiles[-1].slices)),
                slots=slices,
                minor=device.minor.strip() or str(index),
                profiles=profiles,
            )

    def wants_cards(self, container: Container) -> bool:
        return asks_for(container, *self.resources())

    def share(self, container: Container, annotations: Annotations) -> Share | None:
        if slices := whole_number(container, self.count_resource):
            return Share(count=1, slices=min(slices, LARGEST_NUMBER))
        if self.stated_memory(container) or self.stated_cores(container, 1):
            raise InputError(
                "the device plugin goes by slices alone, and would give it no device. "
                f"Add {self.count_resource}"
            )
        return None

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        by_slices = self.count_resource in container.resources
        refuse_zero(container, *([self.count_resource] if by_slices else self.quota_resources()))
        stated = sorted(self.resources() & container.resources.keys())
        return Amendment(limits={resource: container.resources[resource] for resource in stated})

    def limit_mib(self, units: int) -> int:
        return units * 1024 if units < 1024 else units

    def cuts(self, card: Card, share: Share, asked: Cut, held: Held) -> Iterable[Cut]:
        for each in card.profiles:
            if each.slices == share.slices:
                details = (each.name, each.id, str(each.slices), card.minor)
                return (Cut(each.memory_mib, each.cores, details=details),)
        return ()

    def extras(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        containers = {}
        for grant in grants:
            name, profile_id, slices, _ = grant.details
            entry = {"allocated": False, "request": int(slices), "profileID": profile_id, "profileName": name}
            containers[pod.containers[grant.container].name] = entry
        *_, slices, minor = grants[0].details
        return {
            "enflame.com/gcu-assigned-time": nanoseconds(now),
            "enflame.com/gcu-assigned-id": str(index_of(grants[0])),
            "enflame.com/gcu-assigned-index": str(index_of(grants[0])),
            "enflame.com/gcu-assigned-minor": minor,
            "enflame.com/gcu-request-size": slices,
            keys.ENFLAME_INSTANCES: go_json(containers),
        }


def _natural(value: int | str) -> int | None:
    number = go_int(str(value).strip())
    return number if number is not None and 0 <= number <= LARGEST_NUMBER else None


def _profiles(ids: dict[str, str]) -> tuple[Profile, ...]:
    matches = ((name, _PROFILE_NAME.fullmatch(name.strip().lower())) for name in ids)
    sizes = sorted((int(match[1]), int(match[2]), name) for name, match in matches if match)
    if not sizes:
        raise InputError("it lists no profile with a name like 3g.20gb")
    return tuple(
        Profile(
            name=name,
            id=ids[name],
            slices=slices,
            memory_mib=gb * 1024,
            cores=100 * slices // sizes[-1][0],
        )
        for slices, gb, name in sizes
    )


ENFLAME = Enflame(
    name="Enflame",
    count_resource="enflame.com/drs-gcu",
    memory_resource="enflame.com/gcu-memory",
    cores_resource="enflame.com/gcu-core",
    register_key="enflame.com/gcu-drs-capacity",
    advertises_count=False,
    allocated_key=keys.ENFLAME_ASSIGNMENT,
    served_key=keys.ENFLAME_SERVED,
    # The plugin knows no lock, but would mix up pods of one size that arrive together. A binder frees it.
    locks=True,
    one_card_per_pod=True,
    serves_init_containers=False,
    hami_section="enflame",
    hami_keys={
        "resourceNameVGCU": "count_resource",  # The older name of the next.
        "resourceNameDRSGCU": "count_resource",
        "resourceNameGCUMemory": "memory_resource",
        "resourceNameGCUCore": "cores_resource",
    },
    **id_list_keys("enflame.com"),
)
