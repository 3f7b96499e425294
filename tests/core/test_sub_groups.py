"""KAI's trees of sub-groups, of which only some are needed."""

import pytest

from tests.support.builders import a_node, a_pod
from tests.support.gangs import a_group, members
from tests.support.world import World


def a_tree(*sub_groups, **spec):
    return a_group("g", 0, "kai", subGroups=list(sub_groups), **spec)


def leaf(name, minimum, parent=None):
    return {"name": name, "minMember": minimum, "parent": parent}


def pods(**counts):
    return [pod for role, count in counts.items() for pod in members("g", count, "kai", role=role)]


def roles(world):
    return "".join(name.split("-")[1] for name in world.bound())


def test_one_of_two_starts_and_the_other_follows_whole():
    world = World(a_node(cards=3), a_tree(leaf("a", 2), leaf("b", 2), minSubGroup=1), *pods(a=2, b=2))
    assert roles(world) == "aa"

    assert roles(world.add(a_node("m"))) == "aabb"


def test_a_sub_group_that_does_not_fit_is_passed_over():
    world = World(a_node(cards=2), a_tree(leaf("a", 3), leaf("b", 2), minSubGroup=1), *pods(a=3, b=2))

    assert roles(world) == "bb"


def test_too_few_sub_groups_start_none():
    tree = a_tree(leaf("a", 2), leaf("b", 2), leaf("c", 2), minSubGroup=2)
    world = World(a_node(cards=3), tree, *pods(a=2, b=2, c=2))

    assert "1 of the 2 sub-group(s)" in world.message("g-a-0")
    assert world.bound() == []


def test_a_nested_sub_group_starts_with_all_that_it_needs():
    replicas = [{"name": "x"}, {"name": "y"}]
    leaves = [leaf("a", 1, "x"), leaf("b", 2, "x"), leaf("c", 1, "y"), leaf("d", 2, "y")]
    world = World(a_node(cards=5), a_tree(*replicas, *leaves, minSubGroup=1), *pods(a=1, b=2, c=1, d=1))
    assert roles(world) == "abb"
    assert roles(world.add(*members("g", range(1, 2), "kai", role="d"))) == "abb"

    assert roles(world.add(a_node("m"))) == "abbcdd"


def test_an_inner_sub_group_may_need_only_some_of_its_own():
    tree = a_tree(leaf("a", 1), {"name": "x", "minSubGroup": 1}, leaf("b", 2, "x"), leaf("c", 2, "x"))

    assert roles(World(a_node(cards=2), tree, *pods(a=1, b=2, c=2))) == ""
    assert roles(World(a_node(cards=4), tree, *pods(a=1, b=2, c=2))) == "abb"


@pytest.mark.parametrize("optional", [0, 2])
def test_a_sub_group_with_a_minimum_of_0_is_elastic(optional):
    assert roles(World(a_node(cards=2), a_tree(leaf("a", 2), leaf("b", 0)), *pods(a=2, b=optional))) == "aa"


def test_a_group_with_a_minimum_of_0_is_elastic():
    assert World(a_node(), a_group("g", 0, "kai"), *members("g", 2, "kai")).bound() == ["g-0"]


def test_preemption_leaves_the_sub_groups_that_are_needed():
    world = World(a_node(cards=4), a_tree(leaf("a", 2), leaf("b", 2), minSubGroup=1), *pods(a=2, b=2))

    world.add(a_pod("high", cards=2, spec={"priority": 1000}))

    assert sorted(world.evicted) in (["g-a-0", "g-a-1"], ["g-b-0", "g-b-1"])


@pytest.mark.parametrize(
    ("tree", "words"),
    [
        (a_tree(leaf("a", 1), minSubGroup=2), "minSubGroup of 2 exceeds the 1"),
        (a_tree(*(leaf(f"s{i}", 1, f"s{i - 1}" if i else None) for i in range(40))), "more than 32 deep"),
    ],
)
def test_a_tree_that_cannot_be_met_or_is_too_deep_is_refused(tree, words):
    assert words in World(a_node(), tree, *pods(a=1)).message("g-a-0")
