"""A view that is loaded from a snapshot, in any order, counts as one that followed the journal."""

import random

import pytest

from allot.offline.cluster import at_once
from scheduler.core.view.view import View
from tests.support.busy_world import Story


def counted(view):
    nodes = {name: (state.now, state.next, state.awaiting_lock) for name, state in view.nodes.items()}
    return nodes, view.shared_counters(upcoming=False), view.shared_counters(upcoming=True)


@pytest.mark.parametrize("seed", range(3))
def test_it_has_the_same_pods_seats_and_counters(seed):
    story = Story(seed)
    for _ in range(8):
        world = story.run(4)
        changes = list(at_once(world.offline.ledger.snapshot()).changes)
        loaded = View(world.view.policy)

        with loaded.loading():
            # A scan may give a record twice.
            for change in random.Random(seed).sample(changes * 2, 2 * len(changes)):
                loaded.apply(change)

        assert (loaded.pods, loaded.seats) == (world.view.pods, world.view.seats)
        assert counted(loaded) == counted(world.view)
