import sys

import pytest

from allot.cli import main
from tests.support.builders import a_node, a_pod
from tests.support.recordings import RecordedWorld


@pytest.fixture
def allot(monkeypatch, capsys):
    """Run the command in this process, and return its exit code, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["allot", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def incident(tmp_path):
    """At 08:00:00 two small pods spread over both cards, so `big` waits from 08:00:10 to 08:01:00."""
    world = RecordedWorld(a_node(cards=2), node_policy="binpack", card_policy="spread")
    world.add_in_turn(a_pod("small-0", 4000), a_pod("small-1", 4000))
    world.wait(10).add(a_pod("big", 16000))
    world.wait(50).remove("small-0")
    return world.wait(40).save(tmp_path / "incident.jsonl.gz")
