"""MIG on Volcano's vGPU plugin: a card is cut by one fixed geometry, and a pod gets one position in it.

The plugin cuts the card anew for a pod of another geometry, whatever runs on it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from schemas.errors import InputError
from schemas.seat import Grant
from schemas.text import quoted
from schemas.vendor_settings import Geometry
from schemas.vendors.cards import Card, Cut, Held, Profile, Share

INSTANCE = "instance"  # The first tag of each. The others name its geometry and its position.

_GEOMETRY, _POSITION = "geometry-", "position-"
_INSTANCE_ID = re.compile(r"(?P<card>[^\[]+)\[(?P<group>\w{1,63})-(?P<position>[0-9]{1,2})\]", re.ASCII)


def mig_card(card: Card, geometries: Sequence[Geometry], mib_per_unit: int) -> Card:
    """Give it a profile for each position, in the order in which Volcano tries them."""
    models = next((each.models for each in geometries if any(m in card.model for m in each.models)), None)
    if models is None:
        raise InputError(
            f"card {card.id} is in the mode 'mig', and no MIG geometry is known for {quoted(card.model)}. "
            "Give the plugin's device-config.yaml with --hami-config, or set Volcano's mig_geometries"
        )
    own = [each for each in geometries if each.models == models]
    profiles = (
        Profile(name=each.group, id=str(position), memory_mib=mib - mib % mib_per_unit, cores=0, slices=1)
        for each in own
        for position, mib in sorted(enumerate(each.instances_mib), key=lambda instance: instance[1])
    )
    # The geometries state round figures, which can add up to a little more than the card has.
    memory_mib = max(card.memory_mib, *(sum(each.instances_mib) for each in own))
    return replace(card, memory_mib=memory_mib, profiles=tuple(profiles))


def instances(card: Card, share: Share, asked: Cut, held: Held) -> Iterator[Cut]:
    largest = max(profile.memory_mib for profile in card.profiles)
    memory_mib = largest if share.memory_percent == 100 else max(1, asked.memory_mib)
    for profile in card.profiles:
        is_cut_so = held(card) == held(card, _GEOMETRY + profile.name)  # So is an idle card.
        if is_cut_so and profile.memory_mib >= memory_mib:
            yield Cut(profile.memory_mib, asked.cores, _tags(profile.name, profile.id))


def clashing_tags(tags: tuple[str, ...], geometries: Sequence[Geometry]) -> list[str]:
    _, geometry, position = tags
    return [position, *sorted({_GEOMETRY + each.group for each in geometries} - {geometry})]


def instance_id(grant: Grant) -> str:
    _, geometry, position = grant.tags
    return f"{grant.card}[{geometry.removeprefix(_GEOMETRY)}-{position.removeprefix(_POSITION)}]"


def on_its_card(grant: Grant) -> Grant:
    """Undo `instance_id`."""
    found = _INSTANCE_ID.fullmatch(grant.card)
    if found is None:
        raise InputError(f"{quoted(grant.card)} is not <card>[<group>-<position>]")
    return structs.replace(grant, card=found["card"], tags=_tags(found["group"], str(int(found["position"]))))


def _tags(group: str, position: str) -> tuple[str, ...]:
    return INSTANCE, _GEOMETRY + group, _POSITION + position
