"""A pod with many containers is bin packing. It must hold up no other, and never be told a falsehood."""

import pytest

from scheduler.core.fit import assignments
from tests.support.builders import a_container, a_node, a_pod, a_running_pod
from tests.support.world import World


@pytest.fixture
def searches(monkeypatch):
    """Count how often a container's cards are looked for."""
    calls, real = [], assignments.choices
    monkeypatch.setattr(assignments, "choices", lambda *given: calls.append(1) or real(*given))
    return calls


def nodes_with_a_card_in_use(count):
    return [
        each
        for i in range(count)
        for each in (a_node(f"n{i}", 8), a_running_pod(f"old{i}", 9000, f"n{i}", i % 8))
    ]


def test_eight_whole_cards_are_refused_by_counting(searches):
    world = World(*nodes_with_a_card_in_use(6), a_pod("wide", containers=[a_container(cards=1)] * 8))

    assert "6 node(s) had too few fitting cards (needs 8, best node has 7)" in world.message("wide")
    assert searches == []
    assert sorted(world.remove("old3").cards_of("wide")) == list(range(8))


def test_an_init_container_does_not_count_beside_the_others():
    whole = a_container(cards=1)

    assert World(a_node(cards=2), a_pod("p", init=[whole] * 2, containers=[whole] * 2)).node_of("p") == "n"


def test_equal_cards_and_equal_nodes_are_interchangeable(searches):
    containers = [a_container(9000 + i) for i in range(8)]

    world = World(*nodes_with_a_card_in_use(30), a_pod("wide", containers=containers))

    assert "30 node(s) had no set of cards for all the containers at once" in world.message("wide")
    assert len(searches) < 100


def test_a_search_that_gives_up_says_so_and_its_work_is_bounded(searches):
    def uneven(node):
        yield a_node(f"n{node}", 8)
        yield from (a_running_pod(f"old{node}-{i}", 100 + 8 * node + i, f"n{node}", i) for i in range(8))

    nodes = [each for node in range(12) for each in uneven(node)]
    world = World(
        *nodes, a_pod("wide", containers=[a_container(9000 + i) for i in range(9)]), a_pod("next", 1000)
    )

    assert (
        "12 node(s) may have room, but there were too many ways"
        in world.pod("wide")["status"]["conditions"][0]["message"]
    )
    assert len(searches) < world.rounds * 2 * (
        assignments.MOST_STEPS_IN_VAIN + assignments.MOST_STEPS_ON_A_NODE
    )
    assert world.node_of("next")
    assert world.add(a_node("roomy", 9)).node_of("wide") == "roomy"
