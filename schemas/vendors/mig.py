"""Dynamic MIG: the scheduler picks each instance's profile and placement, and the plugin makes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import msgspec

from schemas.errors import InputError
from schemas.seat import Grant
from schemas.vendors.cards import Card, Cut, Held, Profile, Share
from schemas.vendors.encoding import MigProfile, Placement, Registered, decode_json, go_json

ALLOCATIONS = "hami.io/vgpu-mig-allocations"
MIG = "mig"  # A card's mode, and a tag of each instance. Its other tags are the numbers of its slices.


class _Allocation(
    msgspec.Struct, rename={"container": "containerIndex", "device": "deviceIndex", "card": "gpuUUID"}
):
    container: int
    device: int
    card: str
    profile: str
    placement: Placement


def mig_card(entry: Registered) -> Card:
    profiles = sorted(map(_profile, entry.mig_profiles or ()), key=lambda p: (p.memory_mib, p.slices, p.name))
    # Each profile's cores are rounded up, so the instances of a full card can add up to more than it has.
    cores = entry.devcore + max(0, entry.count - 1)
    return replace(
        entry.card(), cores=cores, profiles=tuple(profiles), most_per_container=max(1, entry.count)
    )


def _profile(stated: MigProfile) -> Profile:
    # These sizes fit the high end, which leaves the low end to the sizes that fit only there.
    high_first = stated.name.startswith(("1g.", "3g."))
    placements = sorted(stated.placements or (), key=lambda each: each.start, reverse=high_first)
    return Profile(
        name=stated.name,
        memory_mib=stated.memory_mib,
        cores=stated.core,
        slices=stated.slices,
        placements=tuple(each.slices for each in placements),
    )


def instances(card: Card, share: Share, asked: Cut, held: Held) -> Iterator[Cut]:
    if held(card) != held(card, MIG) or not card.profiles:
        return  # A pod without a placement could be anywhere on the card.
    # No profile has quite all of a card's memory, so "all of it" means the largest.
    memory_mib = card.profiles[-1].memory_mib if share.memory_percent == 100 else asked.memory_mib
    for profile in card.profiles:
        for slices in profile.placements if profile.memory_mib >= memory_mib else ():
            yield Cut(profile.memory_mib, profile.cores, _tags(slices), (profile.name,), lasting=True)


def _tags(slices: range) -> tuple[str, ...]:
    return MIG, *map(str, slices)


def write_allocations(grants: Sequence[Grant]) -> str:
    allocations = [
        _Allocation(container, device, g.card, g.details[0], Placement(int(g.tags[1]), len(g.tags) - 1))
        for container, own in groupby(grants, lambda grant: grant.container)
        for device, g in enumerate(own)
        if MIG in g.tags
    ]
    return go_json(allocations) if allocations else ""


def with_placements(grants: Sequence[Grant], text: str) -> tuple[Grant, ...]:
    """Match allocations to grants by card and order, since HAMi's container indices can be off."""
    placed = list(grants)
    for each in sorted(decode_json(text, list[_Allocation]), key=lambda each: (each.container, each.device)):
        at = next((i for i, grant in enumerate(placed) if grant.card == each.card and not grant.tags), None)
        if at is None:
            raise InputError(f"its {ALLOCATIONS} names an instance that it was not given")
        tags = _tags(each.placement.slices)
        placed[at] = msgspec.structs.replace(placed[at], tags=tags, details=(each.profile,), lasting=True)
    return tuple(placed)
