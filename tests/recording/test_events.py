"""The events that the dashboard marks on a recording's timeline."""

from allot.dashboard.events import EventKind, read_events
from allot.recording.reader import Recording
from tests.support.builders import CARD_MIB, a_node, a_pod
from tests.support.moving import a_replica
from tests.support.recordings import RecordedWorld


def test_moves_and_the_changes_of_nodes_are_events(tmp_path):
    replicas = [a_replica(f"web-{card}", 6000, card=card) for card in range(2)]
    world = RecordedWorld(a_node(cards=2), *replicas, consolidation=True).add(a_pod("big", CARD_MIB))
    world.wait(1).change("n", {"spec": {"unschedulable": True}}, "node").wait(1).remove("n", "node")

    events = read_events(Recording(world.save(tmp_path / "run.jsonl")))

    def told(kind):
        return [event.text for event in events if event.kind is kind]

    assert told(EventKind.NODE) == ["Node n joins.", "Node n is cordoned.", "Node n is gone."]
    assert "default/web-0 is to be moved to make room for pod default/big on node n." in told(
        EventKind.EVICTION
    )
