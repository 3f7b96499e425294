"""A node whose kubelet fails the pods that are bound to it."""

from itertools import count

import pytest

from allot.reports import doctor
from allot.reports.top import occupancy
from allot.reports.why import explain_pod, find_pod
from runtime.exposition import Page
from scheduler.telemetry.cluster_metrics import fill_page
from schemas import keys
from schemas.orders import Annotate, Bind
from tests.support.builders import CARD_MIB, a_node, a_pod, a_running_pod
from tests.support.preemption import a_high_pod
from tests.support.world import World

_NUMBERS = count()


def a_world(**options):
    """Packing prefers the node `bad`."""
    nodes = a_node("bad"), a_node("good")
    return World(*nodes, a_running_pod("old", 1000, "bad"), slow_kubelets=True, **options).wait(1)


def replace_until_it_runs(world, reason="UnexpectedAdmissionError", *, deletes=False, most=10):
    """Return how many pods the node `bad` got and failed. With `deletes`, none of them is kept."""
    for failed in range(most):
        name = f"p{next(_NUMBERS)}"
        if world.add(a_pod(name, 100)).node_of(name) != "bad":
            world.remove(name)
            return failed
        world.change(name, {"status": {"phase": "Failed", "reason": reason, "message": "no healthy device"}})
        if deletes:
            world.remove(name, "rejection")
    return most


def warnings(world):
    return [order for order in world.orders if isinstance(order, Annotate) and order.reason]


@pytest.mark.parametrize("deletes", [False, True])
@pytest.mark.parametrize("reason", ["UnexpectedAdmissionError", "OutOfcpu"])
def test_after_three_rejections_replacements_go_elsewhere_also_after_a_rebuild(reason, deletes):
    world = a_world()

    assert replace_until_it_runs(world, reason, deletes=deletes) == 3

    assert replace_until_it_runs(world.wait(10).rebuild()) == 0
    (warning,) = warnings(world)
    assert (warning.name, warning.reason) == ("bad", "RejectingPods")
    assert f"rejected 3 pods in a row ({reason}: no healthy device)" in warning.message


def test_the_third_rejection_counts_before_it_is_noted():
    assert replace_until_it_runs(a_world(stalled=[Annotate])) == 3


@pytest.mark.parametrize("reason", ["", "Evicted", "DeadlineExceeded", "SMTAlignmentError"])
def test_failures_that_are_not_the_nodes_do_not_count(reason):
    assert replace_until_it_runs(a_world(), reason, most=5) == 5


def test_pods_that_allot_did_not_bind_do_not_count():
    failed = {"status": {"phase": "Failed", "reason": "OutOfcpu"}}
    world = a_world().add(*(a_pod(f"direct{i}", spec={"nodeName": "bad"}) | failed for i in range(3)))

    assert replace_until_it_runs(world) == 3


def test_the_node_is_tried_again_after_a_pause_that_doubles():
    world = a_world()
    replace_until_it_runs(world)

    tries = [replace_until_it_runs(world.wait(seconds)) for seconds in (29, 1, 59, 1, 119, 1)]

    assert tries == [0, 1, 0, 1, 0, 1]


def test_a_pod_that_starts_ends_the_row():
    world = a_world()
    replace_until_it_runs(world)

    world.wait(30).add(a_pod("fine", 100)).change("fine", {"status": {"startTime": "2027-01-15T08:01:00Z"}})

    assert replace_until_it_runs(world.remove("fine").wait(1)) == 3


def test_old_rejections_are_forgotten_and_leave_nothing_on_the_node():
    world = a_world()
    replace_until_it_runs(world)

    assert keys.REJECTIONS not in world.wait(631).objects["node", "bad"]["metadata"]["annotations"]
    assert replace_until_it_runs(world.rebuild()) == 3


def test_a_pod_that_waits_for_its_turn_on_the_node_is_placed_again():
    world = a_world().add(*(a_pod(f"a{i}", 100) for i in range(3)))
    world.stalled = {Bind}
    world.add(a_pod("late", 100))
    for i in range(3):
        world.change(f"a{i}", {"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}})

    world.stalled.clear()

    assert world.wait(3).wait(3).node_of("late") == "good"


def test_nobody_is_evicted_for_a_node_that_has_not_recovered():
    world = a_world()
    replace_until_it_runs(world)

    world.remove("good", "node").wait(31).add(a_high_pod("h", CARD_MIB))

    assert world.evicted == []
    assert world.wait(600).evicted == ["old"]


def test_the_tools_name_the_node():
    world = a_world()
    replace_until_it_runs(world)
    world.remove("good", "node").add(a_pod("p", 100))
    page = Page()
    list(fill_page(page, world.view, world.now, legacy=False))

    told = explain_pod(world.view, find_pod(world.view, "p"), world.now).message
    assert "1 node(s) had a kubelet that rejects pods (bad: UnexpectedAdmissionError" in told
    assert "rejected 3 pods in a row" in occupancy(world.view, world.now).nodes[0].problems[0]
    assert [remark.subject for remark in doctor._nodes(world.view, world.now)] == ["bad"]
    assert b"\nallot_rejecting_nodes 1" in page.render().replace(b"{}", b"")
    assert world.wait(30).node_of("p") == "bad"


@pytest.mark.parametrize("text", ["", "[]", '{"count": -1}', '{"until": 1e99}', "[" * 5000], ids=len)
def test_a_note_that_cannot_be_read_keeps_no_pod_away(text):
    notes = {keys.REJECTIONS: text, keys.WITHDRAWN: text}

    assert World(a_node(annotations=notes), a_pod("p", 100)).node_of("p") == "n"
