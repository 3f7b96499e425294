"""The least that a bound pod is charged, when only annotations that its owner can edit say what it has."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from scheduler.core.fit.arithmetic import needs
from schemas.errors import InputError
from schemas.pod import Container, Pod
from schemas.resources import Role
from schemas.seat import Grant
from schemas.vendors.cards import Card, Cut, Share
from schemas.vendors.encoding import MOST_CARDS
from schemas.vendors.mig import MIG
from schemas.vendors.vendor import Vendor, whole_number
from schemas.vendors.volcano_mig import INSTANCE


def share_asked(vendor: Vendor, pod: Pod, position: int) -> Share:
    """Read what a container asks. Another scheduler may have bound a request that Allot would refuse."""
    container = pod.containers[position]
    try:
        return vendor.share(container, pod.annotations) or Share(count=0)
    except InputError:
        return _share_as_stated(vendor, container)


def _share_as_stated(vendor: Vendor, container: Container) -> Share:
    """Take each figure that makes sense by itself, and all of the card for one that does not."""
    count = min(whole_number(container, vendor.count_resource) or 1, MOST_CARDS)
    share = Share(count=count, memory_percent=100, cores_percent=100)
    with suppress(InputError):
        percent = min(whole_number(container, vendor.percent_resource) or 100, 100)
        share = replace(share, memory_mib=vendor.stated_memory(container), memory_percent=percent)
    with suppress(InputError):
        share = replace(share, cores=vendor.stated_cores(container, count) or 0, cores_percent=0)
    return share


def at_least_the_spec(vendor: Vendor, pod: Pod, stated: Sequence[Grant]) -> Iterator[Grant]:
    """Raise each grant to the amounts that the spec names. Raises InputError if cards are missing."""
    for position, container in enumerate(pod.containers):
        if not vendor.wants_cards(container):
            continue
        share = share_asked(vendor, pod, position)
        own = [grant for grant in stated if grant.container == position]
        if not own and pod.initialized and container.role is Role.INIT:
            continue
        if not own:
            # Older HAMi wrote nothing for init containers. They count on the cards of the first entry.
            first = [grant for grant in stated if grant.container == stated[0].container]
            own = [
                Grant(container=position, vendor=g.vendor, card=g.card, memory_mib=0, cores=0) for g in first
            ]
            own = own[: share.count]
        if len(own) < share.count:
            raise InputError(f"container {container.name} has fewer cards than it asks for")
        for grant in own:
            cores = 0 if MIG in grant.tags else share.cores  # An instance has the cores of its profile.
            yield _raised(grant, share.memory_mib, cores)


def at_least_on_card(vendor: Vendor, share: Share, grant: Grant, card: Card) -> Grant:
    """Raise a grant to what the share comes to on its card: a percentage of it, or a profile that fits."""
    if INSTANCE in grant.tags:
        return grant  # Volcano states what was asked, not the instance's size. The tags keep others off it.
    # HAMi books an exclusive device's cores as it pleases, and the grant's tags keep others off it.
    needed = needs(card, share)
    asked = Cut(needed.memory_mib, 0 if share.exclusive else needed.cores)
    cuts = (
        list(vendor.cuts(card, share, asked, lambda card, tag="": 0))
        if card.profiles or card.anonymous or vendor.rounds_down
        else []
    )
    least = min(cuts, default=asked)
    if MIG in grant.tags and len(grant.tags) < len(least.tags):
        grant = replace(grant, tags=())  # Too few slices. Without a placement it closes the card.
    return _raised(grant, least.memory_mib, least.cores)


def _raised(grant: Grant, memory_mib: int, cores: int) -> Grant:
    if grant.memory_mib >= memory_mib and grant.cores >= cores:
        return grant
    return replace(grant, memory_mib=max(grant.memory_mib, memory_mib), cores=max(grant.cores, cores))
