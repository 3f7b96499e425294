import json
import random
import tracemalloc

import pytest
from msgspec.structs import replace

from allot.recording import timeline
from allot.recording.reader import Recording
from allot.replay.verify import verify
from scheduler.core.scoring.cache import FEWEST_NODES
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.gangs import a_gang, sla
from tests.support.quotas import a_quota
from tests.support.recordings import RecordedWorld, read_lines, write_lines


def a_busy_world(seed, waves=12):
    chance = random.Random(seed)
    world = RecordedWorld(*(a_node(f"n{i}", cards=2) for i in range(3)), seed=seed)
    for wave in range(waves):
        sizes = [chance.choice([2000, 5000, 9000, 16000]) for _ in range(5)]
        world.add(*(a_pod(f"p{wave}-{i}", mib, cores=chance.choice([0, 30])) for i, mib in enumerate(sizes)))
        pods = [name for kind, name in world.objects if kind == "pod"]
        for name in chance.sample(pods, max(0, len(pods) - 12)):
            world.wait(1).remove(name)
    return world


def first_reservation(lines):
    return next(line for line in lines if line.get("accepted"))


@pytest.mark.parametrize("seed", range(4))
def test_racing_workers_replay_the_same(seed, tmp_path):
    result = verify(Recording(a_busy_world(seed).save(tmp_path / "busy.jsonl")))

    assert result.same == result.decisions > 60
    assert result.conflicts > 0
    assert (result.workers, result.before_checkpoint, result.breaches) == (3, 0, [])


@pytest.mark.parametrize("remembered", [4096, 4], ids=["remembered", "read again"])
def test_a_stalled_workers_round_is_replayed_on_the_view_that_it_had(remembered, tmp_path, monkeypatch):
    monkeypatch.setattr(timeline, "_REMEMBERED_CHANGES", remembered)
    world = RecordedWorld(a_node())
    world.publish("pod", a_pod("late", 9000) | {"metadata": {"name": "late", "namespace": "x", "uid": "u"}})
    commit = world.begin_round(world.new_worker("stalled", world.view.policy))
    world.add_in_turn(*(a_pod(f"p{i}", 4000) for i in range(4)))
    assert commit().conflicted

    result = verify(Recording(world.settle().save(tmp_path / "stall.jsonl")))

    assert (result.same, result.conflicts) == (result.decisions, 1)


def test_workers_with_different_settings_are_each_replayed_with_their_own(tmp_path):
    world = RecordedWorld(a_node("a", cards=4), a_node("b", cards=4), node_policy="binpack")
    world.workers[1] = world.new_worker("updated", replace(world.view.policy, node_policy="spread"))
    for wave in range(3):
        world.add(*(a_pod(f"p{wave}-{i}", 1000 + i) for i in range(3)))
    assert {world.node_of(name) for name in world.bound()} == {"a", "b"}

    result = verify(Recording(world.save(tmp_path / "mixed.jsonl")))

    assert result.same == result.decisions >= 9


def test_the_command_reports_the_share_that_came_out_the_same(incident, allot):
    code, output, errors = allot("replay", incident)

    assert (code, errors) == (0, "")
    assert "decisions came out the same (100%).\nNo promise was broken." in output


def another_node(step):
    step["round"]["plans"] = [dict.fromkeys(plan, "elsewhere") for plan in step["round"]["plans"]]


def another_card(step):
    step["changes"][0]["value"]["grants"][0]["card"] = "elsewhere"


def another_digest(step):
    step["round"]["outcome"] = "elsewhere"


@pytest.mark.parametrize("alter", [another_node, another_card, another_digest])
def test_a_decision_that_differs_is_shown_and_fails_the_replay(alter, incident, allot, tmp_path):
    lines = read_lines(incident)
    alter(first_reservation(lines))

    code, output, _ = allot("replay", write_lines(tmp_path / "altered.jsonl", lines), "--json")

    first = json.loads(output)["differences"][0]
    assert code == 1
    assert "default/small-0" in first["recorded"]
    assert "elsewhere" in first["recorded"] and "elsewhere" not in first["replayed"]


def test_decisions_of_another_release_are_replayed_with_a_warning(incident, tmp_path):
    lines = read_lines(incident)
    first_reservation(lines)["round"]["release"] = "0.0.1"

    result = verify(Recording(write_lines(tmp_path / "old.jsonl", lines)))

    assert result.same == result.decisions
    assert "Allot 0.0.1 made these decisions" in result.notes[0]


def overbook(lines):
    first_reservation(lines)["changes"][0]["value"]["amounts"]["memory:GPU-n-0"] = 20000


def leak(lines):
    step = next(line for line in lines if {"table": "seat"}.items() <= _last_removal(line).items())
    step["changes"] = [change for change in step["changes"] if change["table"] != "seat"]


def _last_removal(line):
    return next((change for change in line.get("changes", [])[::-1] if change["value"] is None), {})


def forget(lines):
    arrival = lines.index(first_reservation(lines))
    position = lines[arrival]["after"]
    later = {"type": "step", "at": lines[arrival]["at"] + 301, "after": position, "position": position + 1}
    lines[arrival:-1] = [later | {"changes": []}]


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (overbook, "default/small-0 overbooks memory:GPU-n-0 of n: 20000 of 16384"),
        (leak, "is gone, but keeps its room on n"),
        (forget, "default/small-0 has waited 300 s without any decision"),
    ],
)
def test_a_broken_promise_is_named_and_fails_the_replay(fault, problem, incident, allot, tmp_path):
    lines = read_lines(incident)
    fault(lines)

    code, output, _ = allot("replay", write_lines(tmp_path / "broken.jsonl", lines))

    assert code == 1
    assert problem in output


def test_what_another_scheduler_overbooks_breaks_no_promise_of_ours(tmp_path):
    world = RecordedWorld(a_node(), a_pod("ours", 12000)).add(a_running_pod("theirs", 12000))

    assert verify(Recording(world.save(tmp_path / "foreign.jsonl"))).broken_promises == 0


def test_nothing_is_kept_of_pods_that_have_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(timeline, "_REMEMBERED_CHANGES", 50)

    def peak(pods):
        world = RecordedWorld(a_node(), node_policy="binpack", card_policy="binpack")
        for number in range(pods):
            world.add(a_pod(f"p{number}", 1000, labels={"padding": "x" * 20_000})).remove(f"p{number}")
        recording = Recording(world.save(tmp_path / "churn.jsonl"))
        tracemalloc.start()
        try:
            assert verify(recording).same == pods
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) - peak(20) < 180 * 20_000 / 10


@pytest.mark.parametrize("seed", range(6))
def test_gangs_preemption_and_quota_replay_the_same_and_keep_the_promises(seed, tmp_path):
    chance = random.Random(seed)
    world = RecordedWorld(*(a_node(f"n{i}", cards=2) for i in range(3)), a_quota(80_000), seed=seed)
    for wave in range(12):
        mib, spec = chance.choice([3000, 7000, 12000]), {"priority": chance.choice([0, 10, 1000])}
        gang = a_gang(f"g{wave}", chance.randint(2, 4), mib, spec=spec, annotations=sla("5s"))
        lone = (a_pod(f"p{wave}-{i}", mib + i, spec={"priority": chance.choice([0, 1000])}) for i in range(2))
        world.add(*gang, *lone).wait(3).finish()
        pods = [name for kind, name in world.objects if kind == "pod"]
        for name in chance.sample(pods, max(0, len(pods) - 14)):
            world.remove(name)
    assert world.evicted

    result = verify(Recording(world.save(tmp_path / "mixed.jsonl")))

    assert (result.differences, result.breaches, result.conflicts > 0) == ([], [], True)


def test_a_gang_below_its_minimum_and_a_quota_that_is_exceeded_break_promises(tmp_path):
    lines = read_lines(
        RecordedWorld(a_node(cards=2), a_quota(9000), *a_gang("g", 2, 4000)).save(tmp_path / "r")
    )
    step = first_reservation(lines)
    seat = step["changes"][0]["value"]
    seat["shared"] = dict.fromkeys(seat["shared"], 9001)
    step["changes"] = step["changes"][:1]

    problems = [each.problem for each in verify(Recording(write_lines(tmp_path / "r", lines))).breaches]

    assert "exceeds quota default/gpus: 9001 of 9000 nvidia.com/gpumem" in problems[0]
    assert problems[1] == "Gang default/g was committed with 1 of its 2 members"


def test_rounds_in_lanes_replay_the_same(tmp_path):
    world = RecordedWorld(*(a_node(f"n{i}") for i in range(3 * FEWEST_NODES)), node_policy="binpack")
    path = world.add(*(a_pod(f"p{i}", 9000 + i) for i in range(12))).save(tmp_path / "lanes.jsonl")
    assert any("lane" in line.get("round", {}) for line in read_lines(path))

    assert verify(Recording(path)).differences == []
