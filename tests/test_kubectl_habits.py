"""The tools take what a user of kubectl would type."""

import pytest
from rich.console import Console
from typer.testing import CliRunner

from allot.cli import build_app
from allot.reports.selection import Selection
from allot.reports.subject import Subject
from allot.reports.terminal import draw
from allot.reports.top import occupancy
from runtime.config import SETTINGS
from schemas.errors import InputError
from schemas.orders import Bind
from tests.support.builders import a_node, a_pod
from tests.support.cluster import run_allot
from tests.support.gangs import a_gang, a_group, members, owned
from tests.support.world import World


def allot(*arguments):
    return CliRunner().invoke(build_app(arguments[0]), arguments, env={"COLUMNS": "80"}).output


def test_a_tools_help_lists_its_own_few_flags_and_the_rest_on_request():
    brief, whole = allot("why", "-h").split(), allot("why", "--help-all").split()

    assert {"-n", "-A,", "-o,", "--context", "--help-all"} <= set(brief)
    assert len([word for word in brief if word.startswith("--")]) < 15
    assert [setting.flag for setting in SETTINGS.values() if setting.flag not in whole] == []


def test_version_is_a_command_too():
    assert allot("version") == allot("--version") != ""


async def test_the_completion_script_gets_answers():
    assert "_ALLOT_COMPLETE=complete_bash" in allot("completion", "bash")
    asked = {"_ALLOT_COMPLETE": "complete_bash", "COMP_WORDS": "allot pau", "COMP_CWORD": "1"}
    assert (await run_allot(**asked))[1].split() == ["pause"]


@pytest.fixture(scope="module")
def view():
    web = owned(a_pod("web-5d-x", labels={"pod-template-hash": "5d"}), "apps/v1", "ReplicaSet", "web-5d")
    job = owned(a_pod("etl-x", namespace="team"), "batch/v1", "Job", "etl")
    world = World(
        a_node(), web, job, a_group("pg", 2), *members("pg", 2), *a_gang("ring", 2, namespace="team")
    )
    for namespace in ("default", "team", "pod"):
        world.add(a_pod("twin", namespace=namespace))
    return world.add(a_pod("odd", namespace="pod")).view


@pytest.mark.parametrize(
    ("text", "namespaces", "expected"),
    [
        ("twin", ["default"], ["default/twin"]),
        ("twin", ["team", "default"], ["team/twin"]),
        ("team/twin", ["default"], ["team/twin"]),
        ("pod/twin", ["team"], ["team/twin"]),
        ("Pods/twin", ["default"], ["default/twin"]),
        ("pod/odd", ["default"], ["pod/odd"]),
        ("etl-x", [], ["team/etl-x"]),
        ("podgroup/pg", ["default"], ["default/pg-0", "default/pg-1"]),
        ("ring", ["team"], ["team/ring-0", "team/ring-1"]),
        ("team/ring", ["default"], ["team/ring-0", "team/ring-1"]),
        ("jobs/etl", [], ["team/etl-x"]),
        ("deploy/web", ["default"], ["default/web-5d-x"]),
    ],
)
def test_why_finds_a_pod_a_gang_or_a_workload(view, text, namespaces, expected):
    assert [pod.path for pod in Subject(text, namespaces).find(view)] == expected


@pytest.mark.parametrize(
    ("text", "namespaces", "words"),
    [
        ("twin", [], "is in the namespaces default, pod, team. Choose one with -n"),
        ("pod/twim", ["team"], "there is no pod 'team/twim', or it has finished. Did you mean team/twin?"),
        ("job/ring", ["team"], "there is no pod of a job 'ring' in namespace team"),
        ("deploy/nope", [], "there is no pod of a deployment 'nope' in any namespace"),
    ],
)
def test_why_says_what_it_could_not_find(view, text, namespaces, words):
    with pytest.raises(InputError) as raised:
        Subject(text, namespaces).find(view)
    assert words in str(raised.value)


@pytest.fixture(scope="module")
def fleet():
    nodes = [a_node(f"gpu-{i}", [{"type": "NVIDIA A10" if i else "NVIDIA A100"}] * 8) for i in range(50)]
    on_the_first = {"nodeSelector": {"kubernetes.io/hostname": "gpu-0"}}
    pods = a_pod("runs", cards=2, namespace="team", spec=on_the_first), a_pod("waits", cards=9)
    return occupancy(World(*nodes, *pods).view)


def test_top_has_a_line_for_each_node_of_a_large_cluster_and_for_each_model(fleet):
    console = Console(width=1000)
    with console.capture() as captured:
        console.print(draw(fleet, cards=False))
    lines = captured.get().splitlines()

    assert len(lines) < 60
    assert lines[0].endswith("6 of 8 cards idle, 25% allocated")
    assert "  NVIDIA A10: 392 of 392 cards idle, 0% allocated" in lines


@pytest.mark.parametrize(
    ("chosen", "nodes", "pending"),
    [
        (Selection(node="node/gpu-7"), 1, 0),
        (Selection(node="gpu-1*"), 11, 0),
        (Selection(model="a100"), 1, 1),
        (Selection(namespace="team"), 1, 0),
        (Selection(namespace="default"), 0, 1),
    ],
)
def test_top_shows_the_part_that_is_asked_for(fleet, chosen, nodes, pending):
    shown = chosen.of(fleet)
    assert (len(shown.nodes), len(shown.pending)) == (nodes, pending)


def test_top_names_a_node_or_a_model_that_is_not_there(fleet):
    with pytest.raises(InputError, match="Did you mean gpu-7"):
        Selection(node="gpu7").of(fleet)
    with pytest.raises(InputError, match="There are: NVIDIA A10, NVIDIA A100"):
        Selection(model="H100").of(fleet)


def test_a_pods_event_says_what_it_got_and_leaves_out_the_reasoning():
    world = World(a_node(cards=4), a_pod("one", 8000)).add(a_pod("three", cards=3))
    one, three = (order.note for order in world.orders if isinstance(order, Bind))
    assert one == f"n, card GPU-n-{world.cards_of('one')[0]} (8000 MiB)."
    assert three.endswith("(16384 MiB) and 1 more.")
