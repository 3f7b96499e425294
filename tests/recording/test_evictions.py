"""Evictions, and nodes that are avoided, in a replay."""

import json

from tests.support.builders import a_node, a_pod
from tests.support.gangs import a_gang
from tests.support.recordings import RecordedWorld


def test_a_gang_that_is_given_up_and_a_rejecting_node_replay_the_same(allot, tmp_path):
    world = RecordedWorld(a_node("m"), a_node("n"), *a_gang("g", 3, minimum=2)).wait(1)
    world.remove(world.node_of("g-0"), "node").remove("g-0").wait(1).wait(301).finish().remove("g-2")
    for i in range(3):
        world.add(a_pod(f"p{i}", 100)).change(f"p{i}", {"status": {"phase": "Failed", "reason": "OutOfcpu"}})
    assert "a kubelet that rejects pods" in world.add(a_pod("last", 100)).message("last")
    path = world.wait(30).save(tmp_path / "run.jsonl")

    code, output, errors = allot("replay", path, "--json")
    assert (code, json.loads(output)["different"]) == (0, 0), output + errors
    for name, told in (("g-1", "It is to be evicted."), ("g-2", "That evicts default/g-1.")):
        events = json.loads(allot("replay", path, "--pod", name, "--json")[1])["events"]
        (message,) = (each["message"] for each in events if each["event"] == "given up")
        assert message.startswith("Gang default/g has been below its minimum of 2") and message.endswith(told)
