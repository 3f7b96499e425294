"""Today's roles start on the streams that an earlier release left in NATS."""

import asyncio
import json

import nats
import pytest

from tests.released.kept import RELEASES
from tests.released.streams import EVER, delete_streams, read_messages, restore_streams
from tests.support.builders import a_node, a_pod
from tests.support.gangs import a_gang
from tests.support.history import all_relayed
from tests.support.recordings import read_lines, write_lines

STORIES = {
    "train-2": ["created", "reserved", "bound"],
    "notebook": ["created", "reserved", "bound", "preempted", "gone"],
    "urgent": ["created", "held", "reserved", "bound"],
    "later-1": ["created", "reserved", "bound"],
}


@pytest.fixture
async def empty_nats(bare_cluster):
    await bare_cluster.stop()
    async with await nats.connect(bare_cluster.servers.nats_url) as client:
        await delete_streams(client)
        yield client
        logs = "".join(role.log.read_text() for role in bare_cluster.roles)
        await bare_cluster.stop()
        await delete_streams(client)
    assert "Traceback" not in logs


def cut_to(new, old):
    """Leave out of `new` the fields that `old` lacks, since a later release may add some."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: cut_to(new[name], old[name]) for name in old if name in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(cut_to, new, old))
    return new


async def printed(cluster, *arguments, codes=(0,)):
    code, output, errors = await cluster.allot(*arguments, "--json")
    assert code in codes, output + errors
    return json.loads(output)


def count_decisions(lines):
    return sum("round" in line for line in lines)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
async def test_the_old_history_and_the_new_are_recorded_and_replayed(
    bare_cluster, empty_nats, release, tmp_path
):
    streams = json.loads((release / "streams.json").read_text())
    _, *recorded_then, _ = read_lines(release / "recording.jsonl.gz")
    await restore_streams(empty_nats, streams)

    cluster = await bare_cluster.run(workers=1, binders=1)
    await cluster.create(a_node(cards=3), *a_gang("later", 2), a_pod("lone", 1000))
    assert len((await cluster.settled())[0]) == 3
    await all_relayed(cluster)
    saved = await printed(cluster, "record", "--since", EVER, "-o", whole := tmp_path / "whole.jsonl")

    old_messages = streams["HISTORY"]["messages"]
    assert (await read_messages(empty_nats, "HISTORY"))[: len(old_messages)] == old_messages
    header, *lines = read_lines(whole)
    old, new = lines[: len(recorded_then)], lines[len(recorded_then) :]
    assert cut_to(old, recorded_then) == recorded_then
    assert (saved["gaps"], saved["decisions"]) == (0, count_decisions(lines))

    # Only the release that made a decision is sure to make it again, so the old ones may differ.
    replayed, new_replayed, *stories = await asyncio.gather(
        printed(cluster, "replay", whole, codes=(0, 1)),
        printed(cluster, "replay", write_lines(tmp_path / "new.jsonl", [header, *new])),
        *(printed(cluster, "replay", whole, "--pod", pod) for pod in STORIES),
    )

    assert "cut" not in replayed
    assert (replayed["steps"], replayed["decisions"]) == (saved["steps"], saved["decisions"])
    assert replayed["breaches"] == []
    assert new_replayed["same"] == count_decisions(new) > 0
    assert replayed["different"] <= count_decisions(old)
    for story, expected in zip(stories, STORIES.values(), strict=True):
        told = iter(each["event"] for each in story["events"])
        assert all(event in told for event in expected), story
