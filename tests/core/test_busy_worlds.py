"""Every feature at once, under three workers. A world that does not come to rest fails in `settle`."""

import os
from collections import defaultdict

import pytest

from allot.recording.reader import Recording
from allot.replay.verify import verify
from schemas import keys
from tests.support.busy_world import Story
from tests.support.rules import ZONE

# With these, holds once displaced each other, or moved from card to card, for ever.
ONCE_RESTLESS = (1, 7, 35)


@pytest.mark.parametrize("seed", [*ONCE_RESTLESS, 2, 3])
def test_a_busy_world_comes_to_rest_keeps_its_promises_and_replays(seed, tmp_path):
    world = Story(seed).run(60)

    result = verify(Recording(world.save(tmp_path / "run.jsonl")))

    assert result.breaches == []
    assert result.same == result.decisions > 100


def zones_of_each_gang(world):
    """Of those that require one zone, and of each segment. Members that are leaving do not count."""
    zones = defaultdict(set)
    for name in world.bound():
        metadata, node = world.pod(name)["metadata"], world.objects.get(("node", world.node_of(name)))
        gang, _, index = name.partition("-")
        if node and "deletionTimestamp" not in metadata:
            if not {keys.TOPOLOGY_REQUIRED, keys.VOLCANO_TIER}.isdisjoint(metadata["annotations"]):
                zones[gang].add(node["metadata"]["labels"][ZONE])
            elif keys.KAI_SEGMENT_SIZE in metadata["annotations"]:
                zones[gang, int(index) // 2].add(node["metadata"]["labels"][ZONE])
    return zones


@pytest.mark.parametrize("seed", range(int(os.environ.get("BUSY_TOPOLOGY_SEEDS", "1"))))
def test_gangs_keep_to_their_domains_in_a_busy_world_and_replay(seed, tmp_path):
    story = Story(seed, topology=True)
    for _ in range(20):
        assert all(len(zones) == 1 for zones in zones_of_each_gang(story.run(3)).values())

    result = verify(Recording(story.world.save(tmp_path / "run.jsonl")))

    assert result.breaches == []
    assert result.same == result.decisions > 100
