"""A queue takes its share back, from those who borrowed it, with the fewest victims and only once."""

import pytest

from allot.recording.reader import Recording
from allot.replay.story import tell
from schemas import keys
from schemas.orders import Evict
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.gangs import a_gang, a_group, members, sla
from tests.support.preemption import a_budget
from tests.support.queues import MAKERS, Teams, a_kai_queue, a_volcano_queue, an_own_queue, in_queue, pods_in
from tests.support.recordings import RecordedWorld

pytestmark = pytest.mark.usefixtures("no_refreshes")
every_dialect = pytest.mark.parametrize("dialect", MAKERS)
kais_rules = pytest.mark.parametrize("dialect", ["allot", "kai"])
HIGH = {"priority": 50}


def borrower(queue, name, mib, card, node="n", **fields):
    return a_running_pod(name, mib, node, card, labels={keys.QUEUE: queue}, **fields)


@every_dialect
def test_a_queue_at_its_share_evicts_nobody_whatever_its_pods_priority(dialect):
    queue = MAKERS[dialect]
    world = Teams(a_node(cards=6), queue("a", 3), queue("b", 3), queue("c", 0))
    world.add(*pods_in("a", 5, dialect, spec=HIGH), *pods_in("c", 1, dialect))
    world.add(in_queue("a", "a-5", dialect, spec=HIGH)).wait(60)
    assert world.evicted == []
    assert "above its fair share" in world.message("a-5")


@kais_rules
def test_reclaim_goes_up_to_the_fair_share_and_stays_there(dialect):
    queue = MAKERS[dialect]
    world = Teams(a_node(cards=8), queue("p", 0), queue("a", 1, parent="p"), queue("b", 1, parent="p"))
    world.add(*pods_in("a", 8, dialect)).add(*pods_in("b", 8, dialect)).replace_victims().wait(600)
    assert (len(world.evicted), world.running()) == (4, {"a": 4, "b": 4})


@every_dialect
def test_reclaimed_cards_go_to_the_claimant_and_not_to_older_or_higher_pods(dialect):
    world = Teams(a_node(cards=12), MAKERS[dialect]("a", 4), MAKERS[dialect]("b", 0))
    world.add(*pods_in("b", 24, dialect, spec=HIGH)).wait(5).add(*pods_in("a", 4, dialect))
    world.add(*pods_in("b", range(24, 26), dialect, spec=HIGH)).finish().wait(2)
    assert (len(world.evicted), world.running()) == (4, {"a": 4, "b": 8})


def test_only_borrowers_that_free_a_whole_card_go():
    def crowded(cards):
        fixed = [a_running_pod(f"other-{card}", 4000, card=card) for card in (0, 1)]
        large = [borrower("b", f"b-{card}", 8192, card) for card in (0, 1)]
        small = [borrower("b", f"b-small{i}", 4000, 2) for i in range(2 if cards == 3 else 0)]
        queues = an_own_queue("a", 1), an_own_queue("b", weight=0)
        return Teams(a_node(cards=cards), *queues, *fixed, *large, *small).add(in_queue("a", "a-0"))

    assert sorted(crowded(3).evicted) == ["b-small0", "b-small1"]
    without = crowded(2)
    assert without.evicted == []
    assert "Reclaim cannot help" in without.message("a-0")


def test_the_node_with_the_fewest_victims_is_taken():
    many = [borrower("b", f"b-{i}", 4000, 0, "m") for i in range(4)]
    world = Teams(a_node("m"), a_node("n"), an_own_queue("a", 1), an_own_queue("b"), *many)
    world.add(borrower("b", "b-large", 16000, 0)).add(in_queue("a", "a-0"))
    assert world.evicted == ["b-large"]


def test_the_victim_is_told_which_queue_took_its_share_back():
    world = Teams(a_node(), an_own_queue("a", 1), an_own_queue("b"), *pods_in("b", 1)).add(*pods_in("a", 1))
    (order,) = [each for each in world.orders if isinstance(each, Evict)]
    assert "Reclaimed by queue a, which took its share back for default/a-0" in str(order)


def test_a_gang_reclaims_all_of_its_minimum_or_nothing():
    def claimed(size):
        world = Teams(a_node(cards=8), an_own_queue("a", 4), an_own_queue("b", 4), *pods_in("b", 8))
        return world.add(*a_gang("a", size, labels={keys.QUEUE: "a"})).replace_victims()

    assert claimed(4).running() == {"a": 4, "b": 4}
    assert claimed(5).evicted == []


def test_a_borrowing_gang_loses_its_spare_members_first_and_otherwise_goes_whole():
    def lost(minimum):
        gang = a_gang("b", 4, minimum=minimum, labels={keys.QUEUE: "b"})
        world = Teams(a_node(cards=4), an_own_queue("a", 1), an_own_queue("b", 3), *gang)
        return len(world.add(*pods_in("a", 1)).replace_victims().evicted)

    assert (lost(3), lost(4)) == (1, 4)


@pytest.mark.parametrize(
    ("queue", "pod", "others", "policy"),
    [
        ({"reclaimable": False}, {}, [], {}),
        ({}, {"annotations": {keys.PREEMPTIBLE: "false"}}, [], {}),
        ({}, {}, [a_budget("all", 0, **{keys.QUEUE: "b"})], {}),
        ({}, {}, [], {"preemption": False}),
    ],
)
def test_what_protects_from_preemption_protects_from_reclaim(queue, pod, others, policy):
    running = borrower("b", "b-0", 16384, 0, **pod) | {
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    }
    world = Teams(a_node(), an_own_queue("a", 1), an_own_queue("b", **queue), running, *others, **policy)
    assert world.add(*pods_in("a", 1)).wait(60).evicted == []


def test_pods_in_no_queue_are_no_victims_and_leave_the_total():
    world = Teams(a_node(cards=6), an_own_queue("a"), an_own_queue("b"))
    world.add(a_pod("none-0", cards=2)).add(*pods_in("b", 4)).add(*pods_in("a", 4)).replace_victims()
    assert world.running() == {"none": 1, "a": 2, "b": 2}


def test_a_minimum_runtime_counts_from_where_the_branches_part():
    tree = [
        a_kai_queue("p", 0, reclaimMinRuntime="10m"),
        a_kai_queue("b", 0, parent="p", reclaimMinRuntime="1m"),
        a_kai_queue("c", 1, parent="p"),
        a_kai_queue("a", 1),
    ]
    for claimant, seconds in (("c", 60), ("a", 600)):
        world = Teams(a_node(), *tree, *pods_in("b", 1, "kai")).add(*pods_in(claimant, 1, "kai"))
        assert f"have not run for {seconds} s" in world.message(f"{claimant}-0")
        assert world.wait(seconds - 3).evicted == []
        assert world.wait(3).evicted == ["b-0"]


def test_priority_preempts_within_a_queue_after_its_minimum_runtime_and_never_across_queues():
    queues = an_own_queue("a", 1, preemptMinRuntime="30s"), an_own_queue("b", 1)
    world = Teams(a_node(cards=2), *queues, *pods_in("a", 1), *pods_in("b", 1, spec={"priority": -5}))
    assert world.add(in_queue("a", "a-high", spec=HIGH)).evicted == []
    assert world.wait(31).evicted == ["a-0"]


def test_a_share_is_reclaimed_under_a_parents_limit_although_cards_are_free():
    tree = an_own_queue("p", limit=4), an_own_queue("a", parent="p"), an_own_queue("b", parent="p")
    world = Teams(a_node("m", 4), a_node("n", 4), *tree, *pods_in("b", 4))
    world.add(*pods_in("a", 4)).replace_victims()
    assert (len(world.evicted), world.running()) == (2, {"a": 2, "b": 2})


def test_a_queue_reclaims_once_its_own_pods_end_or_the_tree_changes():
    world = Teams(a_node(cards=4), an_own_queue("a", 0, weight=0), an_own_queue("b"), *pods_in("b", 4))
    assert world.add(*pods_in("a", 3)).evicted == []
    world.change("a", {"spec": {"resources": {"gpu": {"quota": "2"}}}}, "allot-queue").replace_victims()
    assert world.running() == {"a": 2, "b": 2}


def test_a_queue_reclaims_when_a_third_stops_asking():
    world = Teams(a_node(cards=6), *map(an_own_queue, "abc"), *pods_in("b", 6))
    world.add(*pods_in("c", 6, spec={"nodeSelector": {"no": "such"}})).add(*pods_in("a", 6)).replace_victims()
    assert world.running() == {"a": 2, "b": 4}
    world.remove_all([f"c-{i}" for i in range(6)]).replace_victims()
    assert world.running() == {"a": 3, "b": 3}


def test_a_borrowers_hold_gives_way_to_a_queue_within_its_share():
    world = Teams(a_node(cards=4), an_own_queue("a", 2), an_own_queue("b", 2), *pods_in("b", 2))
    world.add(
        in_queue("b", "b-wide", cards=4, annotations=sla("1s"), spec=HIGH | {"preemptionPolicy": "Never"})
    ).wait(5)
    assert "b-wide" in world.held()
    assert world.add(*pods_in("a", 2)).running() == {"a": 2, "b": 2}


def test_a_rebuild_amid_a_reclaim_evicts_no_more():
    world = Teams(a_node(cards=4), an_own_queue("a", 2), an_own_queue("b", 2), *pods_in("b", 8))
    world.add(*pods_in("a", 4)).wait(2).rebuild().replace_victims()
    assert (len(world.evicted), world.running()) == (2, {"a": 2, "b": 2})


def test_pods_that_ran_before_the_queues_existed_are_charged_and_reclaimed():
    world = Teams(a_node(cards=4), *(a_pod(f"b-{i}", cards=1, namespace="b") for i in range(4)))
    world.add(*(a_pod(f"a-{i}", cards=1, namespace="a") for i in range(4)))
    world.add(an_own_queue("a", namespaces=["a"]), an_own_queue("b", namespaces=["b"])).replace_victims()
    assert world.running() == {"a": 2, "b": 2}


def test_a_volcano_group_reclaims_across_parents():
    tree = [a_volcano_queue(name, 4) for name in "pq"]
    tree += [a_volcano_queue("a", 4, parent="p"), a_volcano_queue("b", 4, parent="q")]
    world = Teams(a_node(cards=8), *tree, *pods_in("b", 8, "volcano"))
    world.add(a_group("a", 4, queue="a", minResources={"nvidia.com/gpu": "4"}), *members("a", 4))
    assert (len(world.replace_victims().evicted), world.running()) == (4, {"a": 4, "b": 4})


def test_under_capacity_two_queues_that_are_each_above_in_one_resource_do_not_take_turns():
    def queue(name, cpu, memory):
        return a_volcano_queue(name, deserved={"cpu": cpu, "memory": memory})

    node = a_node(cards=0, allocatable={"cpu": "4", "memory": "4Gi"})
    world = Teams(node, queue("a", "1", "3Gi"), queue("b", "3", "1Gi"))
    for name in "ab":
        world.add(*pods_in(name, 4, "volcano", cards=None, cpu=1, memory="1Gi"))
    assert world.replace_victims().running() == {"a": 2, "b": 2}


def test_a_guarantee_is_never_taken_by_the_last_victim():
    queues = an_own_queue("a", 3), an_own_queue("b", guarantee=1)
    world = Teams(a_node(cards=4), *queues, in_queue("b", "b-0", cards=4))
    assert "below its guarantee" in world.add(*pods_in("a", 1)).message("a-0")


def test_each_model_is_reclaimed_on_its_own():
    nodes = [a_node(model.lower(), [{"type": f"NVIDIA {model}"}] * 4) for model in ("H100", "A10")]
    queues = [an_own_queue(name, models={"H100": {"quota": 2}, "a10": {"quota": 2}}) for name in "ab"]
    world = Teams(*nodes, *queues, *pods_in("b", 8)).add(*pods_in("a", 8)).replace_victims()
    held = sorted((name[0], world.node_of(name)) for name in world.bound())
    assert held == [(team, node) for team in "ab" for node in ("a10", "a10", "h100", "h100")]
    assert len(world.evicted) == 4


def test_a_quota_of_cards_holds_however_much_cpu_others_ask_for():
    node = a_node(cards=4, allocatable={"cpu": "16"})
    world = Teams(node, an_own_queue("a", 3), an_own_queue("b", 1), *pods_in("b", 40, cpu=4))
    assert world.add(*pods_in("a", 3, cpu=4)).replace_victims().running() == {"a": 3, "b": 1}


@pytest.mark.parametrize("theirs", ["NVIDIA H100", "h100 80gb"])
def test_a_quota_holds_although_another_queue_has_another_name_for_the_model(theirs):
    queues = (
        an_own_queue("a", models={"H100": {"quota": 6}}),
        an_own_queue("b", models={theirs: {"quota": 2}}),
    )
    world = Teams(a_node(cards=[{"type": "NVIDIA H100 80GB"}] * 8), *queues, *pods_in("b", 8))
    assert world.add(*pods_in("a", 8)).replace_victims().running() == {"a": 6, "b": 2}


def test_a_quota_of_any_cards_holds_although_a_siblings_is_by_model():
    tree = [an_own_queue("p"), an_own_queue("a", 5, parent="p"), an_own_queue("c", 2)]
    tree.append(an_own_queue("b", parent="p", models={"H100": {"quota": 1}}))
    world = Teams(a_node(cards=[{"type": "NVIDIA H100"}] * 8), *tree, *pods_in("c", 8))
    fixed = pods_in("a", 5, annotations={keys.PREEMPTIBLE: "false"})
    assert world.add(*fixed).replace_victims().running() == {"a": 5, "c": 3}


def test_a_parents_share_has_room_for_an_idle_guarantee_beside_what_its_other_children_ask():
    tree = [an_own_queue("p", 0), an_own_queue("g", guarantee=2, parent="p"), an_own_queue("a", parent="p")]
    world = Teams(a_node(cards=8), *tree, an_own_queue("b"), *pods_in("b", 8))
    world.add(*pods_in("a", 2)).replace_victims()
    assert (len(world.evicted), world.running()) == (2, {"a": 2, "b": 4})


def test_a_mistake_in_a_queue_does_not_expose_its_pods_to_the_priorities_of_others():
    world = Teams(a_node(), an_own_queue("a", 1), an_own_queue("b"), *pods_in("a", 1))
    world.add(*pods_in("b", 1, spec=HIGH)).change("a", {"spec": {"reclaimMinRuntime": "5"}}, "allot-queue")
    assert world.wait(5).evicted == []


def test_a_quota_of_cards_holds_although_a_sibling_has_one_of_cpu():
    tree = [an_own_queue("p"), an_own_queue("a", 3, parent="p"), an_own_queue("c", 1)]
    tree.append(an_own_queue("b", parent="p", resources={"cpu": {"quota": 2}}))
    world = Teams(a_node(cards=4), *tree, *pods_in("c", 4, cpu=2))
    fixed = pods_in("a", 3, cpu=2, annotations={keys.PREEMPTIBLE: "false"})
    assert world.add(*fixed).replace_victims().running() == {"a": 3, "c": 1}


def test_a_victims_story_names_the_queue_that_reclaimed(tmp_path):
    world = RecordedWorld(a_node(), an_own_queue("a", 1), an_own_queue("b"), *pods_in("b", 1))
    world.add(*pods_in("a", 1)).finish()

    story = tell(Recording(world.save(tmp_path / "run.jsonl")), "default/b-0")

    assert "Reclaimed by queue a" in str(story)
