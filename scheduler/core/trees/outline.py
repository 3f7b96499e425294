"""What a tree's description says, before any node is looked at."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import re2

from schemas.errors import InputError
from schemas.node import Node
from schemas.selectors import LabelSelector
from schemas.text import quoted
from schemas.topology.trees import MOST_LEVELS, HyperNode, Topology, pattern_options

MOST_HYPERNODES = 10_000
MOST_MATCHERS = 10_000  # Patterns and label selectors, of all HyperNodes together.

Path = tuple[str, ...]  # A node's domains, from the widest as far down as it has any.


class LevelName(NamedTuple):
    noun: str  # What messages call one of its domains.
    names: tuple[str, ...]  # By which a workload may ask for it.
    tier: int | None = None


class Outline:
    """Making one raises InputError if the description is broken."""

    title: str
    cure: str  # For a level without nodes.
    levels: Sequence[LevelName]  # The widest first.

    def path_of(self, node: Node) -> Path:
        raise NotImplementedError


class LabelOutline(Outline):
    title = "the node labels"
    cure = "Correct the name, or give the nodes each label down to this one"

    def __init__(self, labels: Sequence[str]) -> None:
        if len(labels) > MOST_LEVELS:
            raise InputError(f"{len(labels)} node labels are named as levels. Name at most {MOST_LEVELS}")
        self._labels = labels
        self.levels = [LevelName(_noun_of(label), (label,)) for label in labels]

    def path_of(self, node: Node) -> Path:
        path = []
        for label in self._labels:
            if label not in node.labels:
                break
            path.append(node.labels[label])
        return tuple(path)


class TopologyOutline(LabelOutline):
    cure = "Give the nodes the labels of all its levels"

    def __init__(self, topology: Topology) -> None:
        if topology.problem:
            raise InputError(f"{topology.title} cannot be read: {topology.problem}. Correct it")
        super().__init__([level.node_label for level in topology.levels])
        self.title = topology.title
        self.levels = [
            LevelName(
                each.alias or _noun_of(each.node_label), tuple(filter(None, (each.node_label, each.alias)))
            )
            for each in topology.levels
        ]

    def path_of(self, node: Node) -> Path:
        """As in KAI, a node that lacks any level's label is outside the tree."""
        path = super().path_of(node)
        return path if len(path) == len(self.levels) else ()


class HyperNodeOutline(Outline):
    """A level is a tier. There, a node's domain is its highest HyperNode that is not above that tier."""

    title = "the HyperNodes"
    cure = "Check their members' selectors"

    def __init__(self, hypernodes: Collection[HyperNode]) -> None:
        ordered = sorted(hypernodes, key=lambda each: (each.tier, each.name))
        self._tiers = sorted({each.tier for each in ordered}, reverse=True)
        _check_size(ordered, len(self._tiers))
        self._parents = _parents(ordered)
        self._members = _Members(ordered)
        self.levels = []
        for tier in self._tiers:
            names = tuple(sorted({each.tier_name for each in ordered if each.tier == tier} - {""}))
            self.levels.append(LevelName(names[0] if names else f"tier {tier} HyperNode", names, tier))

    def path_of(self, node: Node) -> Path:
        holders = self._members.holders_of(node)
        if not holders:
            return ()
        ancestry = self._ancestry(holders[0])
        tiers = (tier for tier in self._tiers if tier >= holders[0].tier)
        return tuple([each.name for each in ancestry if each.tier <= tier][-1] for tier in tiers)

    def ignored_holders(self, node: Node) -> list[str]:
        """Name the HyperNodes that list the node in vain, as a lower or earlier one has it."""
        holders = self._members.holders_of(node)
        return [each.name for each in holders[1:] if each not in self._ancestry(holders[0])]

    def _ancestry(self, hypernode: HyperNode) -> list[HyperNode]:
        ancestry = [hypernode]
        while ancestry[-1].name in self._parents:
            ancestry.append(self._parents[ancestry[-1].name])
        return ancestry


class _Members:
    """Finds the HyperNodes that list a node, without asking each."""

    def __init__(self, hypernodes: Sequence[HyperNode]) -> None:
        self._hypernodes = hypernodes  # The others hold positions in this.
        self._by_name: defaultdict[str, list[int]] = defaultdict(list)
        self._by_label: defaultdict[tuple[str, str] | None, list[tuple[LabelSelector, int]]] = defaultdict(
            list
        )
        self._by_pattern: list[int] = []
        self._patterns = re2.Set.SearchSet(pattern_options())
        try:
            for position, hypernode in enumerate(hypernodes):
                self._add(hypernode, position)
            self._patterns.Compile()
        except re2.error:
            raise InputError(
                "the patterns of the HyperNodes are too large together. Use labelMatch"
            ) from None

    def holders_of(self, node: Node) -> list[HyperNode]:
        positions = set(self._by_name.get(node.name, ()))
        if self._by_pattern:
            positions.update(self._by_pattern[each] for each in self._patterns.Match(node.name) or ())
        for label in (None, *node.labels.items()) if self._by_label else ():
            listed = self._by_label.get(label, ())
            positions.update(position for selector, position in listed if selector.matches(node.labels))
        return [self._hypernodes[position] for position in sorted(positions)]

    def _add(self, hypernode: HyperNode, position: int) -> None:
        for name in hypernode.nodes:
            self._by_name[name].append(position)
        for pattern in hypernode.patterns:
            self._patterns.Add(pattern)
            self._by_pattern.append(position)
        for selector in hypernode.selectors:
            for label in _one_is_needed(selector):
                self._by_label[label].append((selector, position))


def _one_is_needed(selector: LabelSelector) -> Iterator[tuple[str, str] | None]:
    """Yield labels of which each matching node has one, or None if there are no such."""
    listed = next((each for each in selector.match_expressions if each.operator == "In"), None)
    if selector.match_labels:
        yield min(selector.match_labels.items())
    elif listed:
        yield from ((listed.key, value) for value in listed.values)
    else:
        yield None


def _check_size(hypernodes: Collection[HyperNode], tiers: int) -> None:
    matchers = sum(len(each.patterns) + len(each.selectors) for each in hypernodes)
    for what, count, most in (
        ("HyperNodes", len(hypernodes), MOST_HYPERNODES),
        ("tiers of HyperNodes", tiers, MOST_LEVELS),
        ("patterns and label selectors in the HyperNodes", matchers, MOST_MATCHERS),
    ):
        if count > most:
            raise InputError(f"there are {count} {what}, and Allot reads at most {most}. Remove some")


def _parents(hypernodes: Sequence[HyperNode]) -> dict[str, HyperNode]:
    by_name, parents = {each.name: each for each in hypernodes}, dict[str, HyperNode]()
    if unread := next((each for each in hypernodes if each.problem), None):
        raise InputError(f"{unread.title} cannot be read: {unread.problem}. Correct it")
    for parent in hypernodes:
        for name in parent.children:
            if name not in by_name:
                raise InputError(
                    f"{parent.title} has the member {quoted(name)}, which does not exist. Create or remove it"
                )
            if by_name[name].tier >= parent.tier:
                raise InputError(
                    f"{parent.title} of tier {parent.tier} has the member {name} of tier "
                    f"{by_name[name].tier}. Give the member a lower tier, so that there can be no cycle"
                )
            if parents.setdefault(name, parent) is not parent:
                raise InputError(
                    f"HyperNode {name} is a member of both {parents[name].name} and {parent.name}. "
                    "Remove it from one"
                )
    return parents


def _noun_of(label: str) -> str:
    return quoted(label.rpartition("/")[2], 63)[1:-1]
