"""What the tools do with a standard output that cannot take their text."""

import io
import json
import sys
from pathlib import Path

from tests.support.builders import a_node
from tests.support.recordings import RecordedWorld


def test_an_ascii_terminal_gets_the_cards_and_json_stays_utf8(tmp_path, allot, monkeypatch):
    path = RecordedWorld(a_node(cards=[{"type": "\u6607\u817e"}])).save(tmp_path / "r.jsonl")

    def printed(*flags):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", output := io.TextIOWrapper(io.BytesIO(), "ascii"))
            assert allot("replay", path, "--until", "0s", *flags)[0] == 0
        return output.buffer.getvalue()

    assert b"0/16384 MiB" in printed()
    assert json.loads(printed("--json"))["nodes"][0]["cards"][0]["model"] == "\u6607\u817e"


def test_a_full_disk_is_not_taken_for_a_replay_that_differs(incident, allot, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        code, _, errors = allot("replay", incident, "--json")

    assert code == 2 and "No space left on device" in errors
