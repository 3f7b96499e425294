"""The nodes by their domains, and what is wrong with the trees that the cluster has."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from scheduler.core.gangs.gang import Gang
from scheduler.core.gangs.index import groups_of
from scheduler.core.trees.outline import HyperNodeOutline
from scheduler.core.trees.tree import Tree, main_tree, tree_named, tree_names
from scheduler.core.trees.use import card_counts, idle_card_counts
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.gangs.group import Group


class DomainUse(msgspec.Struct, frozen=True, kw_only=True):
    level: str
    name: str
    depth: int  # 0 for the widest level.
    cards: int
    idle_cards: int  # Usable ones on which no pod runs or holds room.
    nodes: list[str]  # Those that are in none of its narrower domains.


class TreeProblem(NamedTuple):
    message: str
    subject: str
    blocking: bool


def domain_uses(view: View) -> list[DomainUse]:
    """List the main tree's domains, each before those in it. A level of single nodes is left out."""
    tree = main_tree(view)
    if tree is None:
        return []
    levels = tree.group_levels[::-1]
    by_path: dict[tuple[int, ...], list[str]] = {}
    for state in view.nodes.values():
        path = tuple(number for level in levels if (number := int(level.of_row[state.row])))
        for length in range(1, len(path) + 1):
            by_path.setdefault(path[:length], [])
        if path:
            by_path[path].append(state.name)
    cards = [level.sums(card_counts(view)).tolist() for level in levels]
    idle = [level.sums(idle_card_counts(view)).tolist() for level in levels]

    def names(path: tuple[int, ...]) -> list[tuple[str, str]]:
        return [in_counting_order(levels[depth].domains[number]) for depth, number in enumerate(path)]

    uses = []
    for path in sorted(by_path, key=names):
        depth, number = len(path) - 1, path[-1]
        use = DomainUse(
            level=levels[depth].name.noun,
            name=levels[depth].domains[number],
            depth=depth,
            cards=cards[depth][number],
            idle_cards=idle[depth][number],
            nodes=sorted(by_path[path], key=in_counting_order),
        )
        uses.append(use)
    return uses


def in_counting_order(name: str) -> tuple[str, str]:
    """Put node-2 before node-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def topology_problems(view: View, gangs: Iterable[Gang]) -> Iterator[TreeProblem]:
    yield from _unusable_constraints(view)
    for gang in gangs:
        yield from _gang_problems(gang)
    for name in tree_names(view):
        try:
            yield from _nodes_left_out(view, tree_named(view, name))
        except InputError as error:
            yield TreeProblem(f"Gangs that require this tree wait: {error}.", name.title, blocking=True)


def _unusable_constraints(view: View) -> Iterator[TreeProblem]:
    """These are found before the pods exist. Once they do, their gang has the obstacle."""
    with_pods = {group.key for pod in view.pods.values() for group in groups_of(view, pod)}
    groups = (fact for table in view.fact_tables() for fact in table.values() if isinstance(fact, Group))
    for group in groups:
        for constraint in (
            group.network.all_constraints if group.network and group.key not in with_pods else ()
        ):
            try:
                tree_named(view, constraint.tree).highest_allowed(constraint)
            except InputError as error:
                verb = "require" if constraint.is_hard else "prefer"
                yield TreeProblem(f"These {verb} a topology, but {error}.", group.title, constraint.is_hard)


def _gang_problems(gang: Gang) -> Iterator[TreeProblem]:
    """What keeps a gang from being tried at all is its obstacle, and not listed here."""
    topology = gang.topology
    if topology is None:
        return
    for remark in topology.remarks:
        yield TreeProblem(remark, gang.name.path, blocking=False)
    for group in topology.groups:
        rows = topology.rows_of(topology.seated(group))
        level = group.tree.levels[group.highest]
        if group.is_hard and level.counts(rows).max() < len(rows):
            message = (
                f"These require one {level.name.noun}, but do not run in one: nodes were relabelled, or the "
                "pods were placed without the requirement. Restart them to bring them together."
            )
            yield TreeProblem(message, f"{gang.name.path} {group.title}".strip(), blocking=False)


def _nodes_left_out(view: View, tree: Tree) -> Iterator[TreeProblem]:
    outline, outside = tree.outline, tree.levels[-2].of_row == 0
    for row in np.flatnonzero(outside & (card_counts(view) > 0)).tolist():
        if state := view.rows[row]:
            message = f"These have cards, but no domain in {outline.title}. {outline.cure}."
            yield TreeProblem(message, state.name, blocking=False)
    if not isinstance(outline, HyperNodeOutline):
        return
    for state in view.nodes.values():
        if state.node and (others := outline.ignored_holders(state.node)):
            message = "These are in several HyperNodes. Only the lowest counts, or the first by name."
            yield TreeProblem(message, f"{state.name} (not in {others[0]})", blocking=False)
