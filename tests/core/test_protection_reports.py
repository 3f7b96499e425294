"""Protected pods and reported lines show in `why`, `top`, `doctor` and the metrics."""

import pytest

from allot.reports.doctor import check_manifests, check_protection
from allot.reports.terminal import console, draw
from allot.reports.top import occupancy
from allot.reports.why import explain_pod, find_pod
from runtime.exposition import Page
from scheduler.telemetry.cluster_metrics import fill_page
from schemas import keys
from tests.support.builders import a_node, a_pod
from tests.support.gangs import QUEUE, a_group, members
from tests.support.queues import an_own_queue, in_queue
from tests.support.world import World

REVOCABLE = "volcano.sh/revocable-zone"


@pytest.fixture
def world():
    manifests = (
        a_pod("own", 1024, annotations={keys.PREEMPTIBLE: "false"}),
        a_pod("kais", 1024, labels=QUEUE, spec={"priority": 100}),
        a_pod("young", 4096, annotations={keys.MIN_RUNTIME: "10m"}),
        a_pod("plain", 1024),
        a_group("g", 1, annotations={keys.PREEMPTABLE: "false", REVOCABLE: "*"}),
        *members("g", 1, mib=1024),
    )
    return World(a_node(), *manifests).add(a_pod("urgent", cards=1, spec={"priority": 50})).wait(2)


def why(world, name):
    return explain_pod(world.view, find_pod(world.view, name), world.now)


def metrics(world):
    page = Page()
    list(fill_page(page, world.view, world.now, legacy=False))
    return page.render().decode().splitlines()


def test_why_names_what_protects_a_pod_and_whom_a_waiting_pod_cannot_evict(world):
    assert {name: why(world, name).protection for name in ("own", "kais", "g-0", "young", "plain")} == {
        "own": "It is not preemptible: it says so itself.",
        "kais": "It is not preemptible: it is KAI's, and its priority is 100 or more.",
        "g-0": "It is not preemptible: PodGroup default/g says so.",
        "young": "It cannot be preempted for 600 s from 2027-01-15T08:00:00Z.",
        "plain": "",
    }
    assert why(world, "urgent").preemption.endswith("runtime: default/g-0, default/own, default/young.")
    assert [note.split()[0] for note in why(world, "g-0").notes] == [REVOCABLE]
    assert why(world.wait(600), "young").protection == ""


def test_a_queues_minimum_runtime_shows_too():
    world = World(a_node(), an_own_queue("q", preemptMinRuntime="5m"), in_queue("q", "p"))

    assert why(world, "p").protection.startswith("It cannot be preempted for 300 s")


def test_top_doctor_and_the_metrics_list_them(world):
    with console.capture() as top:
        console.print(draw(occupancy(world.view, world.now)), width=200)
    findings = [*check_protection(world.view, world.now), *check_manifests(world.view)]

    assert "Protected (non-preemptible): default/g-0, default/kais, default/own" in top.get()
    assert "Protected (min-runtime): default/young" in top.get()
    assert f"Reported {REVOCABLE}: PodGroup default/g" in top.get()
    for subjects in (
        ["default/young"],
        ["default/g-0", "default/kais", "default/own"],
        ["PodGroup default/g"],
    ):
        assert [finding.blocking for finding in findings if finding.subjects == subjects] == [False]
    assert {
        'allot_protected_pods{cause="non-preemptible"} 3',
        f'allot_protected_memory_bytes{{cause="min-runtime"}} {4096 << 20}',
        f'allot_differing_objects{{key="{REVOCABLE}",treatment="reported"}} 1',
    } <= set(metrics(world))
    assert 'allot_protected_pods{cause="min-runtime"} 0' in metrics(world.wait(600))
