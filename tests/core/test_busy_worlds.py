"""Every feature at once, under three workers. A world that does not come to rest fails in `settle`."""

import pytest

from allot.recording.reader import Recording
from allot.replay.verify import verify
from tests.support.busy_world import Story

# With these, holds once displaced each other, or moved from card to card, for ever.
ONCE_RESTLESS = (1, 7, 35)


@pytest.mark.parametrize("seed", [*ONCE_RESTLESS, 2, 3])
def test_a_busy_world_comes_to_rest_keeps_its_promises_and_replays(seed, tmp_path):
    world = Story(seed).run(60)

    result = verify(Recording(world.save(tmp_path / "run.jsonl")))

    assert result.breaches == []
    assert result.same == result.decisions > 100
