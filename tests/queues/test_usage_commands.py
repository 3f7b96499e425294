"""`allot usage`, and `replay` and `simulate` under other queues."""

import csv
import json

import pytest
import yaml

from tests.support.builders import a_node
from tests.support.queues import an_own_queue, pods_in
from tests.support.recordings import RecordedWorld

pytestmark = pytest.mark.usefixtures("no_refreshes")


@pytest.fixture
def two_hours(tmp_path):
    """Three half cards of queue a run for the first hour, and one card of b for both."""
    world = RecordedWorld(a_node(cards=[{"type": "=A10"}] * 4), an_own_queue("a"), an_own_queue("b"))
    world.add(*pods_in("a", 3, percent=50), *pods_in("b", 1)).wait(3600)
    for number in (2, 1, 0):
        world.remove(f"a-{number}")
    return world.wait(3600).save(tmp_path / "run.jsonl")


def manifests(path, *objects):
    path.write_text(yaml.safe_dump_all(objects))
    return path


def hours(output):
    return {row["queue"]: round(row["gpu_hours"], 2) for row in json.loads(output)["rows"]}


@pytest.mark.parametrize(
    ("period", "expected"),
    [((), {"a": 1.5, "b": 2}), (("--until", "30m"), {"a": 0.75, "b": 0.5}), (("--since", "90m"), {"b": 0.5})],
)
def test_usage_adds_up_parts_of_cards_within_the_period(allot, two_hours, period, expected):
    assert hours(allot("usage", two_hours, "--json", *period)) == expected


def test_usage_as_a_table_and_as_csv_keeps_a_models_name_as_text(allot, two_hours):
    (row,) = csv.DictReader(allot("usage", two_hours, "--csv", "--by", "Model").splitlines())

    assert (row["model"], round(float(row["gpu_hours"]), 2)) == ("'=A10", 3.5)
    assert "=A10" in allot("usage", two_hours)


def test_a_replay_under_a_limit_shows_what_that_queue_loses(allot, two_hours, tmp_path):
    queues = manifests(tmp_path / "queues.yaml", an_own_queue("a", limit=1), an_own_queue("b"))

    result = json.loads(allot("replay", two_hours, "--queues", queues, "--json"))

    def of_a(run):
        (figures,) = (each for each in result[run]["queues"] if each["queue"] == "allot/a")
        return figures["placed"], figures["never_placed"], round(figures["gpu_hours"], 2)

    assert (of_a("recorded"), of_a("rerun"), of_a("other")) == ((3, 0, 1.5), (3, 0, 1.5), (2, 1, 1))


def test_in_a_simulated_trace_a_late_team_reclaims_its_quota(allot, tmp_path):
    nodes, pods = tmp_path / "nodes.csv", tmp_path / "pods.csv"
    nodes.write_text("sn,cpu_milli,memory_mib,gpu,model\nn,96000,393216,4,A100\n")
    rows = (f"p{number},1000,1024,1,1000,{queue}\n" for number, queue in enumerate("aaaaBB"))
    pods.write_text("name,cpu_milli,memory_mib,num_gpu,gpu_milli,queue\n" + "".join(rows))
    queues = manifests(tmp_path / "queues.yaml", an_own_queue("a", 2), an_own_queue("b", 2))

    report = json.loads(allot("simulate", "--nodes", nodes, "--pods", pods, "--queues", queues, "--json"))

    (result,) = report["results"]
    assert {each["queue"]: each["evictions"] for each in result["queues"]} == {"allot/a": 2, "allot/b": 0}
