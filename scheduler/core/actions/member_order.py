"""In which order a gang's members are placed."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from scheduler.core.actions.unit import Unit
from scheduler.core.fit.dra.as_cards import as_cards
from scheduler.core.gangs.gang import Member
from scheduler.core.gangs.placement_groups import GangTopology, PlacementGroup
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.gangs.precedence import task_priority
from schemas.pod import Pod


def in_order(view: View, members: Iterable[Member], topology: GangTopology | None) -> list[Member]:
    """Members that are placed one after another come to be near each other, so there the index counts."""
    pods = view.pods
    if topology:
        return sorted(members, key=lambda each: (-_task_priority(pods[each.key]), topology.indexes[each.key]))
    return sorted(members, key=lambda each: _seniority(pods[each.key]))


def _seniority(pod: Pod) -> tuple[int, int, int, str]:
    """By length first, so that worker-2 precedes worker-10."""
    return -_task_priority(pod), pod.created, len(pod.name), pod.name


def _task_priority(pod: Pod) -> int:
    return task_priority(pod.priority, pod.labels, pod.annotations)


def orders_of(view: View, unit: Unit, precedence: Callable[[str], int]) -> Iterator[list[Member]]:
    """The largest first packs best. But where some may be left out, only the smallest may suffice."""
    pods, waiting = view.pods, unit.waiting
    sizes = {member.key: _size(view, pods[member.key]) for member in waiting}
    members = in_order(view, waiting, unit.topology)
    largest_first = sorted(members, key=lambda member: sizes[member.key], reverse=True)
    preferred = sorted(
        largest_first, key=lambda member: (precedence(member.key), -_task_priority(pods[member.key]))
    )
    yield _by_group(preferred, unit.topology)
    first = pods[members[0].key]
    if len(set(sizes.values())) > 1 or any(pods[member.key].rules != first.rules for member in members):
        yield _by_group(largest_first[::-1], unit.topology)


def _by_group(members: list[Member], topology: GangTopology | None) -> list[Member]:
    """Keep each placement group together. Those that need the widest domains go first."""
    if topology is None or not topology.groups:
        return members
    first_seen: dict[PlacementGroup, int] = {}
    for position, member in enumerate(members):
        for group in topology.groups_of(member.key):
            first_seen.setdefault(group, position)
    ranked = sorted(first_seen, key=lambda group: -len(group.members))
    turns = {group: turn for turn, group in enumerate(ranked)}
    return sorted(
        members, key=lambda member: [*map(turns.__getitem__, topology.groups_of(member.key)), len(turns)]
    )


class _Size(NamedTuple):
    """The fields are in the order in which they count."""

    cards: int = -1
    whole_cards: int = 0
    memory_mib: int = 0
    memory_percent: int = 0
    cores: int = 0
    cpu: int = 0
    host_memory: int = 0


def _size(view: View, pod: Pod) -> _Size:
    try:
        shares = [ask.share for ask in as_cards(view, view.request(pod)).devices]
    except InputError:
        return _Size()
    return _Size(
        cards=sum(share.count for share in shares),
        whole_cards=len([share for share in shares if share.memory_percent == 100 or share.cores == 100]),
        memory_mib=sum(share.memory_mib for share in shares),
        memory_percent=sum(share.memory_percent for share in shares),
        cores=sum(share.cores for share in shares),
        cpu=pod.requests.get("cpu", 0),
        host_memory=pod.requests.get("memory", 0),
    )
