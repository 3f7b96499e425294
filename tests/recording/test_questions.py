"""What --pod, --until and --config answer."""

import json

import pytest

from allot.recording.timeline import view_at
from allot.reports.top import occupancy
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.gangs import a_gang
from tests.support.preemption import a_high_pod
from tests.support.recordings import RecordedWorld


@pytest.fixture
def ask(allot):
    def run(*arguments):
        code, output, errors = allot("replay", *arguments, "--json")
        assert code == 0, errors
        return json.loads(output)

    return run


@pytest.fixture
def settings(tmp_path):
    def write(text):
        (path := tmp_path / "other.yaml").write_text(text)
        return path

    return write


def events(story):
    return [each["event"] for each in story["events"]]


def test_a_pods_story_is_told_in_order(incident, ask, allot):
    story = ask(incident, "--pod", "big")

    assert [(each["at"][11:19], each["event"]) for each in story["events"]] == [
        ("08:00:10", "created"),
        ("08:00:10", "waiting"),
        ("08:01:00", "reserved"),
        ("08:01:00", "bound"),
    ]
    assert "best card has 12384" in story["events"][1]["message"]
    assert (
        "08:01:00.000  reserved    n, 16000 MiB and 0 cores of GPU-n-"
        in allot("replay", incident, "--pod", "big")[1]
    )
    assert events(ask(incident, "--pod", "default/big", "--until", "30s")) == ["created", "waiting"]


def test_a_story_tells_of_a_conflict_and_keeps_namesakes_apart(tmp_path, ask):
    world = RecordedWorld(a_node(), a_pod("a", 9000), a_pod("b", 9001))
    (loser,) = {"a", "b"} - set(world.bound())
    path = world.remove(loser).add(a_pod(loser, 10)).save(tmp_path / "race.jsonl")

    story = ask(path, "--pod", loser)

    assert events(story) == ["created", "conflict", "waiting", "gone", "created", "reserved", "bound"]
    assert len({each["uid"] for each in story["events"]}) == 2


def test_an_unknown_pod_gets_the_nearest_name(incident, allot):
    code, _, errors = allot("replay", incident, "--pod", "smal-1")

    assert code == 2
    assert "Did you mean default/small-1?" in errors


def test_a_recordings_text_cannot_steer_the_terminal(tmp_path, allot):
    pod = a_pod("p", 1000, spec={"schedulerName": "\x1b[2J[red]"})

    output = allot("replay", RecordedWorld(pod).save(tmp_path / "r.jsonl"), "--pod", "p")[1]

    assert "Scheduler \\x1b[2J[red]," in output


@pytest.mark.parametrize(
    ("until", "used", "pending"),
    [
        ("08:00:00", [4000, 4000], []),
        ("59s", [4000, 4000], ["default/big"]),
        ("2027-01-15T09:01:00+01:00", [4000, 16000], []),
        ("1d", [4000, 16000], []),
    ],
)
def test_until_shows_the_cards_at_that_moment(until, used, pending, incident, ask):
    picture = ask(incident, "--until", until)

    assert sorted(card["used_memory_mib"] for card in picture["nodes"][0]["cards"]) == used
    assert [each["pod"] for each in picture["pending"]] == pending


def test_a_moment_outside_the_recording_is_said_to_be(incident, allot):
    assert "before 2027-01-15T08:00:00.000Z" in allot("replay", incident, "--until", "2020-01-01")[2]
    assert "ends at 2027-01-15T08:01:40.000Z" in allot("replay", incident, "--until", "1h")[2]


@pytest.mark.parametrize("form", [(), ("--pod", "big")])
def test_a_time_of_day_just_before_the_recording_is_not_taken_for_the_next_day(form, incident, allot):
    code, _, errors = allot("replay", incident, "--until", "07:59", *form)

    assert code == 2 and "before 2027-01-15T08:00:00.000Z" in errors
    assert allot("replay", incident, "--until", "08:05", *form)[0] == 0


def test_a_time_of_day_on_the_next_day_is_found_in_a_recording_that_long(tmp_path, ask):
    world = RecordedWorld(a_node()).wait(86_000).add(a_pod("late", 1000)).wait(600)

    assert ask(world.save(tmp_path / "day.jsonl"), "--until", "07:59")["nodes"][0]["pods"] == 1


def test_a_pod_that_is_missing_from_a_truncated_file_is_not_said_to_be_unknown(tmp_path, allot, settings):
    path = RecordedWorld(a_node()).wait(5).add(a_pod("late", 1000)).save(tmp_path / "cut.jsonl")
    path.write_text(path.read_text().partition("late")[0])

    for form in ((), ("--config", settings(""))):
        code, _, errors = allot("replay", path, "--pod", "late", *form)
        assert code == 2 and "has no pod" in errors and "is truncated at line" in errors


def test_the_view_of_a_recording_is_the_view_that_the_scheduler_had(tmp_path):
    world = RecordedWorld(a_node(cards=2), *(a_pod(f"p{i}", 5000 + i) for i in range(9))).remove("p0")
    then, moment = occupancy(world.view), world.now

    view = view_at(world.wait(5).remove("p1").save(tmp_path / "r.jsonl"), moment + 1)

    assert occupancy(view) == then != occupancy(world.view)


def test_other_settings_are_compared_on_the_same_arrivals_and_departures(incident, ask, allot, settings):
    other = settings("card_policy: binpack\nlog_level: debug")

    result = ask(incident, "--config", other)

    assert result["changed_settings"] == {"card_policy": ["spread", "binpack"]}
    assert result["rerun"] == result["recorded"]
    assert [result[run]["longest_wait_seconds"] for run in ("recorded", "other")] == [50, 0]
    # MiB-seconds over 100 s: the small pods for 60 s and 100 s, and the big one for 40 s or 90 s.
    assert [result[run]["mean_gpu_memory_allocated"] for run in ("recorded", "other")] == [
        round((4000 * 160 + 16000 * seconds) / (2 * 16384 * 100), 4) for seconds in (40, 90)
    ]
    assert result["other"]["placed_otherwise"] == len(result["pods"]) == 2
    assert "after 50.0 s -> n (GPU-n-" in allot("replay", incident, "--config", other, "--pod", "big")[1]


def test_pods_that_others_placed_stay_and_those_that_left_waiting_are_counted(tmp_path, ask, settings):
    world = RecordedWorld(a_node(cards=2), a_running_pod("theirs", 8000, card=1), card_policy="spread")
    world.add(a_pod("small", 4000)).wait(1).add(a_pod("big", 16000)).wait(5).remove("big")

    result = ask(world.wait(5).save(tmp_path / "r.jsonl"), "--config", settings("card_policy: binpack"))

    counts = [(result[run]["placed"], result[run]["never_placed"]) for run in ("recorded", "rerun", "other")]
    assert counts == [(1, 1), (1, 1), (2, 0)]


def test_a_mistyped_setting_is_refused_before_the_replay(incident, allot, settings):
    code, _, errors = allot("replay", incident, "--config", settings("card_polcy: binpack"))

    assert code == 2
    assert "Did you mean card_policy?" in errors


@pytest.fixture
def preemption(tmp_path):
    world = RecordedWorld(a_node(), a_pod("low", 9000)).wait(10).add(a_high_pod("high", 12000))
    return world.wait(5).finish().wait(100).save(tmp_path / "preemption.jsonl")


def test_a_victim_and_its_preemptor_name_each_other(preemption, ask):
    low, high = (ask(preemption, "--pod", name) for name in ("low", "high"))

    assert events(low) == ["created", "reserved", "bound", "preempted", "terminating", "gone"]
    assert "default/high" in low["events"][3]["message"]
    assert "It evicts default/low" in high["events"][events(high).index("held")]["message"]


def test_a_recorded_victim_stays_under_settings_that_do_not_evict_it(preemption, ask, settings):
    result = ask(preemption, "--config", settings("preemption: false"))

    assert result["rerun"] == result["recorded"]
    assert (result["recorded"]["evictions"], result["recorded"]["longest_wait_seconds"]) == (1, 5)
    assert (result["other"]["evictions"], result["other"]["never_placed"]) == (0, 1)


def test_a_pod_that_only_the_other_settings_evict_ends_after_the_usual_grace(tmp_path, ask, settings):
    world = RecordedWorld(a_node(), a_pod("low", 9000), preemption=False).add(a_high_pod("high", 12000))

    other = ask(world.wait(99).save(tmp_path / "r.jsonl"), "--config", settings("preemption: true"))["other"]

    assert (other["evictions"], other["longest_wait_seconds"], other["never_placed"]) == (1, 30, 0)


def test_a_member_is_told_to_be_reserved_with_its_gang(tmp_path, ask):
    path = RecordedWorld(a_node(cards=3), *a_gang("g", 3)).save(tmp_path / "gang.jsonl")

    story = ask(path, "--pod", "g-1")

    assert events(story) == ["created", "reserved", "bound"]
    assert "together with default/g-0, default/g-2" in story["events"][1]["message"]
