import itertools

import pytest

from schemas import keys
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.gangs import DIALECTS, a_gang, a_group, members
from tests.support.quotas import a_quota
from tests.support.world import World


def test_a_gang_takes_nothing_when_only_some_members_fit():
    world = World(a_node(), a_running_pod("old", 6000), *a_gang("g", 2, 6000))

    assert world.bound() == ["old"]
    assert world.used() == (6000, 0, 1)
    assert world.remove("old").bound() == ["g-0", "g-1"]


def test_rival_gangs_whose_members_arrive_by_turns_never_split_the_cards():
    pods = itertools.chain(*zip(a_gang("a", 3), a_gang("b", 3), strict=True))
    world = World(a_node(cards=4)).add_in_turn(*pods)
    assert world.bound() == ["a-0", "a-1", "a-2"]

    assert world.remove("a-0").bound() == ["a-1", "a-2"]
    assert world.remove("a-1").bound() == ["a-2", "b-0", "b-1", "b-2"]


def test_the_member_that_would_have_fitted_is_unschedulable_too():
    world = World(a_node(), *a_gang("g", 2))

    for name in ("g-0", "g-1"):
        assert world.condition(name)["reason"] == "Unschedulable"
        assert world.message(name).startswith(
            "Gang default/g has room for 1 of the 2 member(s) that it needs. Pod g-1: 0/1 nodes are available"
        )


@pytest.mark.parametrize("dialect", DIALECTS)
def test_pods_and_their_group_may_arrive_in_any_order(dialect):
    for first, second, last in itertools.permutations([a_group("g", 2, dialect), *members("g", 2, dialect)]):
        world = World(a_node(cards=2)).add_in_turn(first, second)
        assert world.bound() == []
        assert world.add(last).bound() == ["g-0", "g-1"]


def test_a_gang_that_lacks_its_group_or_members_says_so_and_asks_for_no_node():
    world = World(a_node(cards=4), *members("g", 2))
    assert "PodGroup default/g (scheduling.volcano.sh/v1beta1) was not found" in world.message("g-0")
    assert world.condition("g-0")["reason"] == "Waiting"

    world.add(a_group("g", 3))
    assert world.message("g-1") == "PodGroup default/g has 2 of the 3 member(s) that it needs."
    assert world.condition("g-1")["reason"] == "Waiting"


def test_a_group_of_another_dialect_or_namespace_is_another_group():
    groups = a_group("g", 1, "kai"), a_group("g", 1, namespace="other")

    assert World(a_node(), *groups, *members("g", 1)).bound() == []


def test_members_above_the_minimum_are_placed_as_room_allows():
    world = World(a_node(cards=3), *a_gang("g", 5, minimum=2))
    assert world.bound() == ["g-0", "g-1", "g-2"]
    assert world.message("g-4").startswith("Gang default/g has its minimum, and its other members wait.")

    assert world.add(a_node("more")).bound() == ["g-0", "g-1", "g-2", "g-3"]


def test_an_elastic_member_that_fits_nowhere_holds_up_no_other():
    big = members("g", range(1, 2), cards=8)
    world = World(a_node(cards=2), a_group("g", 1), *members("g", 1)).add(*big, *members("g", range(2, 3)))

    assert world.bound() == ["g-0", "g-2"]


def test_a_gang_is_larger_than_a_claim():
    world = World(*(a_node(f"n{i}", cards=8) for i in range(25)), *a_gang("g", 201, minimum=100))

    assert len(world.bound()) == 200


def test_a_raised_minimum_stops_new_members_and_leaves_running_ones_alone():
    world = World(a_node(cards=3), a_group("g", 2), *members("g", 2))
    world.change_group("g", {"spec": {"minMember": 4}}).add(*members("g", range(2, 4))).wait(3600)
    assert (world.bound(), world.held()) == (["g-0", "g-1"], {})
    assert "deletionTimestamp" not in world.pod("g-0")["metadata"]

    assert len(world.add(a_node("more")).bound()) == 4


def test_a_lowered_minimum_starts_the_gang():
    world = World(a_node(cards=2), a_group("g", 3), *members("g", 3))

    assert world.change_group("g", {"spec": {"minMember": 2}}).bound() == ["g-0", "g-1"]


def test_mixed_shapes_are_placed_largest_first():
    pods = *members("g", 2, mib=8192), *members("g", range(2, 3))
    world = World(a_node(cards=2), a_group("g", 3), *pods, card_policy="spread")

    assert world.cards_of("g-0") == world.cards_of("g-1") != world.cards_of("g-2")


def test_small_members_reach_the_minimum_where_a_large_one_would_block_them():
    world = World(a_node(), a_group("g", 2), *members("g", 1), *members("g", range(1, 3), mib=4096))

    assert world.bound() == ["g-1", "g-2"]


def test_a_member_may_share_the_card_that_an_earlier_one_wanted_unused():
    picky = members("g", 1, mib=8192, annotations={keys.CARD_POLICY: "binpack,mutex"})

    assert len(World(a_node(), a_group("g", 2), *picky, *members("g", range(1, 2), mib=4096)).bound()) == 2


def test_every_role_needs_its_own_minimum():
    group = a_group("g", 3, minTaskMember={"ps": 1, "worker": 2})
    world = World(a_node(cards=3), group, *members("g", 4, role="worker"))
    assert world.message("g-worker-0") == "PodGroup default/g has 0 of the 1 member(s) that it needs as 'ps'."

    assert world.add(*members("g", 1, role="ps")).bound() == ["g-ps-0", "g-worker-0", "g-worker-1"]


def test_role_minimums_that_exceed_the_groups_are_ignored_as_in_volcano():
    group = a_group("g", 2, minTaskMember={"ps": 1, "worker": 2})

    assert len(World(a_node(cards=2), group, *members("g", 2, role="worker")).bound()) == 2


def test_every_leaf_of_a_kai_group_needs_its_minimum():
    tree = [
        {"name": "decode", "minMember": 9},
        {"name": "lead", "parent": "Decode"},
        {"name": "work", "parent": "decode", "minMember": 2},
    ]
    group = a_group("g", 99, "kai", subGroups=tree)
    world = World(a_node(cards=3), group, *members("g", 3, "kai", role="work"))
    assert world.bound() == []

    assert world.add(*members("g", 1, "kai", role="lead")).bound() == ["g-lead-0", "g-work-0", "g-work-1"]


def test_sub_groups_start_whole_and_only_the_stated_number_is_needed():
    policy = {"name": "ring", "matchLabelKeys": ["part"], "subGroupSize": 2, "minSubGroups": 2}
    pods = [pod for i in range(7) for pod in members("g", range(i, i + 1), labels={"part": str(i % 4)})]
    world = World(a_node(cards=3), a_group("g", 1, subGroupPolicy=[policy]), *pods)
    assert "has room for 1 of the 2 sub-group(s) of 2 that it needs as 'ring'" in world.message("g-0")

    assert world.add(a_node("two", cards=2)).bound() == ["g-0", "g-1", "g-4", "g-5"]
    assert world.add(a_node("many", cards=8)).bound() == ["g-0", "g-1", "g-2", "g-4", "g-5", "g-6"]
    assert "A further sub-group has 1 of the 2 member(s)" in world.message("g-3")


def test_members_add_up_against_a_quota():
    world = World(a_node(cards=4), a_quota(mib=10_000), *a_gang("g", 3, 4000))
    assert world.bound() == []
    assert world.condition("g-0")["reason"] == "Waiting"
    assert "quota" in world.message("g-0").lower()

    assert len(world.remove("gpus", "resourcequota").bound()) == 3


def test_succeeded_members_count_and_failed_ones_do_not():
    world = World(a_node(cards=3), a_group("g", 3), *members("g", 3))
    world.enter("Succeeded", "g-0").enter("Failed", "g-1", "g-2").add(*members("g", range(3, 4)))
    assert world.bound() == []

    assert world.add(*members("g", range(4, 5))).bound() == ["g-3", "g-4"]


def test_the_pods_of_an_earlier_run_do_not_count_for_a_gang_of_the_same_name():
    *first_run, new = a_gang("g", 3, minimum=2)
    world = World(a_node(cards=2), *first_run).enter("Succeeded", "g-0", "g-1")

    assert world.wait(5).add(new).bound() == []


def test_a_gated_member_counts_only_once_its_gate_is_removed():
    gated = a_gang("g", 2, spec={"schedulingGates": [{"name": "later"}]})[1]
    world = World(a_node(cards=2), a_gang("g", 2)[0], gated)
    assert world.bound() == []

    assert world.change("g-1", {"spec": {"schedulingGates": None}}).bound() == ["g-0", "g-1"]


def test_a_minimum_on_the_pods_stands_in_for_an_absent_group():
    pods = members("g", 2, annotations={keys.GANG_MINIMUM: "2"})

    assert World(a_node(), *pods).bound() == []
    assert World(a_node(cards=2), *pods).bound() == ["g-0", "g-1"]


def test_the_groups_priority_class_ranks_it():
    urgent = {"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 100}
    rival = a_pod("a", cards=1, spec={"priority": 50})
    world = World(
        a_node(cards=2), urgent, rival, a_group("g", 2, priorityClassName="urgent"), *members("g", 2)
    )

    assert world.bound() == ["g-0", "g-1"]


@pytest.mark.parametrize(
    ("dialect", "spec", "words"),
    [
        ("volcano", {"networkTopology": {"highestTierAllowed": 1}}, "there are no HyperNodes"),
        ("volcano", {"subGroupPolicy": [{"networkTopology": {"mode": "firm"}}]}, "networkTopology.mode"),
        ("kai", {"topologyConstraint": {"requiredTopologyLevel": "rack"}}, "no node has the level 'rack'"),
        ("volcano", {"minMember": "two"}, "Expected `int`, got `str` - at `spec.minMember`"),
        ("coscheduling", {"minMember": -1}, "spec.minMember"),
        ("kai", {"subGroups": [{"name": "a", "parent": "b"}]}, "the parent 'b' is not among its subGroups"),
        ("kai", {"subGroups": [{"name": "a", "parent": "a"}]}, "'a' is its own ancestor"),
        ("kai", {"subGroups": [{"name": "a"}, {"name": "A"}]}, "have the same name"),
    ],
)
def test_a_group_that_cannot_be_honoured_waits_and_says_why(dialect, spec, words):
    world = World(
        a_node(cards=2), a_group("g", 1, dialect, **spec), *members("g", 1, dialect), a_pod("a", 100)
    )

    assert world.bound() == ["a"]
    assert world.condition("g-0")["reason"] == "Refused"
    assert words in world.message("g-0")


def test_a_preferred_topology_keeps_no_gang_waiting():
    group = a_group("g", 1, networkTopology={"mode": "soft", "highestTierAllowed": 1})

    assert World(a_node(), group, *members("g", 1)).bound() == ["g-0"]


@pytest.mark.parametrize("minimum", ["0", "-1", "two", "1.5", "", "9" * 30, None])
def test_an_unusable_minimum_is_refused_until_it_is_corrected(minimum):
    notes = {keys.GANG: "odd\x1f\nname"} | ({} if minimum is None else {keys.GANG_MINIMUM: minimum})
    world = World(a_node(), a_pod("a", 100, annotations=notes))
    assert world.condition("a")["reason"] == "Refused"
    assert keys.GANG_MINIMUM in world.message("a")
    assert world.message("a").isprintable()

    assert world.change("a", {"metadata": {"annotations": {keys.GANG_MINIMUM: " 1\r\n"}}}).bound() == ["a"]


def test_one_members_bad_request_is_named_to_all():
    world = World(a_node(cards=2), a_group("g", 2), *members("g", 1), *members("g", range(1, 2), cores=500))

    assert world.condition("g-0")["reason"] == "Refused"
    assert "Pod g-1: container app0: nvidia.com/gpucores" in world.message("g-0")


def test_a_wide_gang_that_does_not_fit_rests_between_tries_and_misses_no_room():
    nodes = [a_node(f"n{i}", cards=8) for i in range(10)]
    world = World(*nodes, *(a_running_pod(f"old-{i}", 100, "n0", i) for i in range(3)), *a_gang("g", 80))
    rounds = world.rounds

    world.remove("old-0").remove("old-1").remove("old-2")
    assert world.rounds == rounds
    assert len(world.wait(1).bound()) == 80
