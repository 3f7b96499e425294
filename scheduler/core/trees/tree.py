"""A tree as arrays over the view's rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scheduler.core.trees.outline import (
    HyperNodeOutline,
    LabelOutline,
    LevelName,
    Outline,
    Path,
    TopologyOutline,
)
from scheduler.core.view.columns import Ints, column
from scheduler.core.view.indexes import find
from scheduler.core.view.node import NodeState
from scheduler.core.view.view import Index, View
from schemas.errors import InputError
from schemas.fact import Fact
from schemas.node import Node
from schemas.text import quoted
from schemas.topology.constraints import HYPERNODES, Source, TopologyConstraint, TreeName
from schemas.topology.trees import TREE_KINDS, HyperNode, Topology, TreeFact

TREE_SIGNALS = tuple(kind.kind() for kind in TREE_KINDS)
HOSTNAME = "kubernetes.io/hostname"
_CLUSTER = LevelName("cluster", ())


@dataclass(frozen=True, eq=False)
class Level:
    """Its domains are numbered from 1, in the order of their paths. 0 stands for none."""

    name: LevelName
    domains: Sequence[str]  # Their names, by number.
    of_row: Ints

    def sums(self, by_row: Ints) -> Ints:
        """Add up a column over each domain."""
        sums = np.bincount(self.of_row, by_row, len(self.domains)).astype(np.int64)
        sums[0] = 0
        return sums

    def counts(self, rows: Ints) -> Ints:
        """Return how many of these rows lie in each domain."""
        counts = np.bincount(self.of_row[rows], minlength=len(self.domains))
        counts[0] = 0
        return counts

    def numbers_in(self, wider: "Level") -> Ints:
        """Return the domain of a wider level in which each of this level's lies."""
        numbers: Ints = wider.of_row[self._some_rows]
        numbers[0] = 0
        return numbers

    def title(self, number: int) -> str:
        return f"{self.name.noun} {self.domains[number]}"

    @cached_property
    def _some_rows(self) -> Ints:
        rows = np.zeros(len(self.domains), np.int64)
        rows[self.of_row] = np.arange(len(self.of_row))
        return rows


@dataclass(frozen=True, eq=False)
class Tree:
    outline: Outline
    levels: Sequence[Level]  # By height: the narrowest first. The last has one domain, with every node.

    @property
    def top(self) -> int:
        return len(self.levels) - 1

    @cached_property
    def group_levels(self) -> Sequence[Level]:
        """Return the levels that group nodes: all but the whole cluster, and that of single hosts."""
        return [level for level in self.levels[:-1] if HOSTNAME not in level.name.names]

    def height_of(self, name: str) -> int:
        """Raise InputError for a level that the tree lacks."""
        for height, level in enumerate(self.levels):
            if name not in level.name.names:
                continue
            if len(level.domains) == 1:
                raise InputError(
                    f"no node has the level {quoted(name)} of {self.outline.title}. {self.outline.cure}"
                )
            return height
        known = ", ".join(quoted(level.names[-1]) for level in self.outline.levels if level.names)
        cure = f"Name one of {known}" if known else "Give the tiers a tierName, or name one by its number"
        raise InputError(f"there is no level {quoted(name)} in {self.outline.title}. {cure}")

    def highest_allowed(self, constraint: TopologyConstraint) -> int:
        """Return the height of the level in one domain of which the members must be."""
        if constraint.required:
            return self.height_of(constraint.required)
        if constraint.highest_tier is None:
            return self.top
        tiers = [level.name.tier or 0 for level in self.levels[:-1]]
        if constraint.highest_tier < tiers[0]:
            raise InputError(
                f"no HyperNode has tier {constraint.highest_tier} or less. Allow tier {tiers[0]}, the lowest"
            )
        # In Volcano, the whole cluster is one tier above the highest.
        return len([tier for tier in (*tiers, tiers[-1] + 1) if tier <= constraint.highest_tier]) - 1

    def lowest_shared(self, rows: Ints) -> int:
        """Return the height of the lowest domain that has all these rows, of which there must be one."""
        shared = (h for h, level in enumerate(self.levels) if level.counts(rows).max() == len(rows))
        return next(shared, self.top)


def tree_named(view: View, name: TreeName) -> Tree:
    """Raise InputError, naming the object and the cure, if the tree is missing or broken."""
    version = 0 if name.source is Source.LABELS else view.index(_Descriptions).version
    grower = view.cached((name, version), lambda: _grower(view, name))
    if isinstance(grower, str):
        raise InputError(grower)
    return grower.tree(view)


def tree_names(view: View) -> list[TreeName]:
    """Name the trees that the cluster has, whether or not a workload asks. The first is its main tree."""
    labels, topologies = view.policy.topology_labels, view.facts(Topology)
    names = [TreeName(source=Source.LABELS, labels=labels)] if labels else []
    if topologies:
        listed = sorted({each.name for each in topologies.values()})
        names += (TreeName(source=Source.TOPOLOGY, topology=name) for name in listed)
    return [*names, HYPERNODES] if view.facts(HyperNode) else names


def main_tree(view: View) -> Tree | None:
    for name in tree_names(view):
        try:
            return tree_named(view, name)
        except InputError:
            continue
    return None


class _Descriptions(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.version = 0

    def take_in(self) -> None:
        self.take_in_facts(TreeFact)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if isinstance(new or old, TreeFact) and not (old and new and old.essence() == new.essence()):
            self.version += 1


class _Grower:
    """Keeps one outline's tree up to date with the nodes."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._numbers: dict[Path, int] = {}  # From 1, as the paths were met.
        self._era, self._clock = 0, -1
        self._of_row: Ints = np.zeros(0, np.int64)
        self._tree = Tree(outline, ())

    def tree(self, view: View) -> Tree:
        if self._clock == view.node_changes.clock and len(self._of_row) == len(view.rows):
            return self._tree
        if len(self._numbers) > 2 * len(view.rows):  # The paths of nodes that are gone pile up.
            self._numbers, self._era, self._of_row = {}, self._era + 1, self._of_row[:0]
        of_row = column(view, (self, self._era), view.node_changes, self._number)
        if not np.array_equal(of_row, self._of_row):
            self._of_row = of_row.copy()
            self._tree = Tree(self._outline, self._levels())
        self._clock = view.node_changes.clock
        return self._tree

    def _number(self, state: NodeState, node: Node) -> int:
        return self._numbers.setdefault(self._outline.path_of(node), len(self._numbers) + 1)

    def _levels(self) -> list[Level]:
        in_use = set(self._of_row.tolist())
        paths = {path: number for path, number in self._numbers.items() if number in in_use}
        levels = [Level(_CLUSTER, ("", ""), np.minimum(self._of_row, 1))]
        for length, name in enumerate(_told_apart(self._outline.levels), 1):
            domains = sorted({path[:length] for path in paths if len(path) >= length})
            numbers = {domain: number for number, domain in enumerate(domains, 1)}
            by_path = np.zeros(len(self._numbers) + 1, np.int64)
            by_path[list(paths.values())] = [numbers.get(path[:length], 0) for path in paths]
            namesakes = Counter(domain[-1] for domain in domains)
            names = (each[-1] if namesakes[each[-1]] == 1 else "/".join(each) for each in domains)
            levels.append(Level(name, ("", *names), by_path[self._of_row]))
        return levels[::-1]


def _told_apart(levels: Sequence[LevelName]) -> list[LevelName]:
    """Labels may differ only in their prefix, and tiers may have the same name."""
    nouns = Counter(level.noun for level in levels)
    return [
        level if nouns[level.noun] == 1 else level._replace(noun=f"{level.noun} (level {depth})")
        for depth, level in enumerate(levels, 1)
    ]


def _grower(view: View, name: TreeName) -> _Grower | str:
    """Return what is wrong as text, so that a broken tree is not read again for each gang."""
    try:
        return _Grower(_outline(view, name))
    except InputError as error:
        return str(error)


def _outline(view: View, name: TreeName) -> Outline:
    if name.source is Source.LABELS:
        return LabelOutline(name.labels)
    if name.source is Source.TOPOLOGY:
        if topology := find(view, Topology, name.topology):
            return TopologyOutline(topology)
        raise InputError(f"Topology {quoted(name.topology)} was not found, or may not be listed. Create it")
    names = {each.name for each in view.facts(HyperNode).values()}
    if not names:
        raise InputError("there are no HyperNodes, or they may not be listed. Create them")
    return HyperNodeOutline(list(filter(None, (find(view, HyperNode, each) for each in names))))
