"""What happens between the choice of victims and the preemptor's binding."""

import pytest

from allot.offline.cluster import at_once
from allot.reports.why import explain_pod, find_pod
from scheduler.commits import transaction_for
from scheduler.core.decide import decide
from schemas.ledger import Commit
from schemas.orders import Evict, Order
from tests.support.builders import a_node
from tests.support.preemption import HIGH, LOW, a_budget, a_high_pod, a_low_pod
from tests.support.world import World

WHOLE = 16384


def two_full_nodes(**options):
    lows = a_low_pod("young", WHOLE, "n1", age=1), a_low_pod("old", WHOLE, "n2")
    return World(a_node("n1"), a_node("n2"), *lows, **options)


def why(world, name):
    return explain_pod(world.view, find_pod(world.view, name))


def test_a_victim_that_hangs_is_given_up_after_a_bounded_wait():
    world = two_full_nodes(linger_seconds=10).add(a_high_pod("h", WHOLE))
    assert world.wait(39).evicted == ["young"]

    assert world.wait(1).evicted == ["young", "old"]
    assert world.nominated("h") == "n2"
    assert "no pod counts on its room" in why(world, "young").preemption
    assert world.remove("old").node_of("h") == "n2"


def test_a_hanging_victim_without_an_alternative_leaves_no_hold_or_nomination():
    world = World(a_node(), a_low_pod("low", WHOLE), a_high_pod("h", WHOLE))
    assert world.nominated("h") == "n"

    assert world.wait(60).nominated("h") is None
    assert not world.view.holds and not world.view.preemptors
    world.change("low", {"metadata": {"labels": {"still": "here"}}})
    assert world.nominated("h") is None
    assert world.finish().node_of("h") == "n"


def test_a_pod_that_terminating_pods_make_room_for_evicts_nobody_and_keeps_that_room():
    world = World(a_node("n1"), a_node("n2"), a_low_pod("bystander", WHOLE, "n2"))
    world.add(a_low_pod("a", 8192, "n1"), a_low_pod("b", 8192, "n1")).terminate("a").terminate("b")
    world.add(a_high_pod("h", WHOLE), a_high_pod("small", 4000, priority=LOW))
    assert world.nominated("h") == "n1"

    assert not world.remove("a").node_of("small")
    assert world.remove("b").node_of("h") == "n1"
    assert world.evicted == []


def test_a_terminating_pod_counts_towards_the_room():
    world = World(a_node(), *(a_low_pod(name, 4096) for name in "abcd")).terminate("d")
    assert world.add(a_high_pod("h", 8192)).evicted == ["a"]


def test_equal_pods_hold_nothing():
    world = World(a_node(), a_low_pod("a", WHOLE)).terminate("a").add(a_high_pod("b", 100, priority=LOW))
    assert world.nominated("b") is None and not world.view.holds


def test_a_refused_eviction_moves_the_preemptor_to_another_victim():
    world = two_full_nodes(refusing=["young"]).add(a_high_pod("h", WHOLE))
    assert world.evicted == ["old"]
    assert world.nominated("h") == "n2"
    assert why(world, "young").preemption.startswith("It was to be evicted, but that was refused")


def test_refusals_everywhere_leave_no_hold_and_are_tried_again_later():
    world = two_full_nodes(refusing=["young", "old"]).add(a_high_pod("h", WHOLE))
    assert "eviction was refused (default/old: a webhook says no)" in world.message("h")
    assert world.nominated("h") is None and not world.view.holds and not world.view.preemptors
    assert sum(isinstance(order, Evict) for order in world.orders) == 2

    world.refusing.clear()
    assert world.wait(5).evicted == ["young"]


def test_a_lost_ledger_starts_no_second_round():
    world = two_full_nodes().add(a_high_pod("h", WHOLE))
    assert world.nominated("h") == "n1"

    world = world.after_ledger_loss()
    assert world.evicted == [] and world.nominated("h") == "n1"
    assert why(world, "young").preemption.startswith("Preempted by default/h")
    assert world.remove("young").node_of("h") == "n1"


def test_a_lost_ledger_finishes_the_evictions_that_it_began():
    pods = (
        a_low_pod("gone", 8192, "n1"),
        a_low_pod("next", 8192, "n1"),
        a_low_pod("young", WHOLE, "n2", age=1),
    )
    world = World(a_node("n1"), a_node("n2"), *pods).terminate("gone")
    assert world.add(a_high_pod("h", WHOLE) | {"status": {"nominatedNodeName": "n1"}}).evicted == ["next"]


def test_a_preemptor_takes_room_that_frees_elsewhere_first():
    world = two_full_nodes().add(a_high_pod("h", WHOLE)).remove("old")
    assert world.node_of("h") == "n2" and not world.view.holds


def test_a_deleted_preemptor_gives_its_room_up():
    world = two_full_nodes().add(a_high_pod("h", WHOLE), a_high_pod("next", WHOLE, priority=LOW))
    assert world.remove("h").finish().node_of("next") == "n1"


def test_a_preemptor_looks_elsewhere_when_its_node_goes_away():
    world = two_full_nodes().add(a_high_pod("h", WHOLE)).remove("n1", kind="node")
    assert world.evicted == ["young", "old"] and world.nominated("h") == "n2"


def test_a_higher_pod_takes_over_the_room_without_another_eviction():
    world = World(a_node(), a_low_pod("low", WHOLE), a_high_pod("h", WHOLE))
    world.add(a_high_pod("higher", WHOLE, priority=HIGH + 1))
    assert (world.nominated("higher"), world.nominated("h"), world.evicted) == ("n", None, ["low"])
    assert world.finish().bound() == ["higher"]


def test_two_preemptors_share_the_room_of_one_victim():
    world = two_full_nodes().add(a_high_pod("h1", 8192), a_high_pod("h2", 8192))
    assert world.evicted == ["young"]
    assert world.message("h2") == "Room is held on n1, until default/young has left."
    assert world.finish().bound() == ["h1", "h2", "old"]


def test_a_pod_that_was_only_reserved_becomes_a_victim_once_it_is_bound():
    world = World(a_node(), a_high_pod("low", WHOLE, priority=LOW), stalled=[Order]).add(
        a_high_pod("h", WHOLE)
    )
    assert not world.view.holds
    world.stalled.clear()
    assert world.wait(2).wait(1).evicted == ["low"]


@pytest.mark.parametrize("budgeted", [False, True], ids=["one victim", "one budget"])
def test_of_two_workers_that_decide_on_the_same_view_one_commits(budgeted):
    lows = [a_low_pod(n, WHOLE, n, labels={"app": "web"}) for n in "ab"]
    world = World(*(a_node(n, labels={"name": n}) for n in "ab"), *lows)
    world.add(*([a_budget("web", 1, app="web")] if budgeted else []))
    for name, node in (("h1", "a"), ("h2", "b" if budgeted else "a")):
        pod = a_high_pod(name, 4000, spec={"nodeSelector": {"name": node}})
        pod["metadata"]["uid"] = name
        world.publish("pod", pod)

    view = world.view
    plans = [decide(view, [f"pod/{name}"], world.now).plans[0] for name in ("h1", "h2")]
    commits = [Commit(position=view.position, transactions=(transaction_for(view, p),)) for p in plans]

    assert [at_once(world.offline.ledger.commit(commit)) for commit in commits] == [1, 0]


def test_why_names_a_victims_preemptor_and_says_when_there_is_nobody_to_evict():
    world = two_full_nodes().add(a_high_pod("h", WHOLE), a_high_pod("lowest", WHOLE, priority=LOW))
    assert (
        why(world, "young").preemption == "Preempted by default/h (priority 1000), to make room on node n1."
    )
    assert why(world, "lowest").preemption == "Preemption cannot help: no pod has a priority below 10."
    assert why(world, "old").preemption == ""
