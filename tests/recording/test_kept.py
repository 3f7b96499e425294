"""Recordings that earlier releases made. They are never replaced: each must open for ever.

A new format gets a file of its own beside them, made by:

    KEEP_RECORDING=tests/recording/kept/format-2.jsonl.gz pytest tests/live/test_history.py -k three_workers

A later core may decide otherwise, so these tests ask only what a recording itself says.
"""

import json
from pathlib import Path

import pytest

from allot.recording.reader import Recording
from allot.replay.story import tell
from allot.replay.verify import verify
from schemas.recording import FORMAT
from tests.support.recordings import read_lines

KEPT = [Path(__file__).parent / f"kept/format-{number}.jsonl.gz" for number in range(1, FORMAT + 1)]

pytestmark = pytest.mark.parametrize("path", KEPT, ids=lambda path: path.name)


def test_every_line_is_read_and_every_round_is_run(path):
    steps = [line for line in read_lines(path) if line["type"] == "step"]

    result = verify(recording := Recording(path))

    assert (recording.flaw, result.breaches) == (None, [])
    assert (result.steps, result.decisions) == (len(steps), sum("round" in step for step in steps))
    assert (result.workers, result.epochs, result.conflicts > 0) == (3, 2, True)


def test_its_pods_have_their_stories(path):
    def happened(pod, *events):
        told = iter(each.event for each in tell(Recording(path), pod).events)
        return all(event in told for event in events)

    assert happened("notebook", "created", "reserved", "bound", "preempted", "gone")
    assert happened("urgent", "created", "held", "reserved", "bound")
    assert happened("tune-0", "created", "waiting", "checkpoint", "reserved", "bound")


def test_its_cards_are_drawn(path, allot):
    nodes = json.loads(allot("replay", path, "--until", "1d", "--json")[1])["nodes"]

    shares = {
        pod["pod"]: pod["memory_mib"] for node in nodes for card in node["cards"] for pod in card["pods"]
    }
    assert shares == {"default/urgent": 12000, "default/tune-0": 16384, "default/tune-1": 16384}


def test_it_runs_under_other_settings(path, allot, tmp_path):
    (other := tmp_path / "other.yaml").write_text("preemption: false")

    result = json.loads(allot("replay", path, "--config", other, "--json")[1])

    assert [result[run]["evictions"] for run in ("recorded", "rerun", "other")] == [1, 1, 0]
