"""A gang runs in one domain of the network, in each dialect, and stays there."""

import pytest

from scheduler.core.actions import trial
from scheduler.core.view.node import Plane
from schemas import keys
from tests.support.builders import a_node, a_pod, merged
from tests.support.gangs import (
    KAI,
    a_controller,
    a_gang,
    a_group,
    a_kubernetes_group,
    a_pytorch_job,
    kubernetes_members,
    members,
    pods_of,
    pytorch_pods,
    sla,
)
from tests.support.preemption import HIGH, a_low_pod
from tests.support.recordings import RecordedWorld
from tests.support.rules import HOST, ZONE, a_term, apart, near
from tests.support.topology import (
    IN_ONE_RACK,
    NEAR,
    RACK,
    a_hypernode,
    a_rack,
    a_topology,
    filled,
    kai_levels,
    rack_of,
    racks,
)
from tests.support.vendors import STOCK, a_stock_node
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")

SERVED = {"scheduler_name": ("kai-scheduler", "volcano")}
# Only b holds four, and packing alone would begin in a.
THREE_RACKS = [*a_rack("a", 1, 2), *a_rack("b", 2, 2), *a_rack("c", 3)]
HYPERNODES = [
    a_hypernode("a", 1, nodes=["a-0", "a-1"], tierName="leaf"),
    a_hypernode("b", 1, pattern=r"^b-\d$", tierName="leaf"),
    a_hypernode("c", 1, labels={RACK: "c"}, tierName="leaf"),
    a_hypernode("spine", 2, children=["a", "b", "c"]),
]
KAI_RACK = {keys.KAI_TOPOLOGY: "network", keys.KAI_REQUIRED: RACK}


def a_job(size, annotations, **spec):
    job = merged(a_controller("Job", "g", annotations=annotations, spec=KAI), {"spec": spec})
    return [job, *pods_of(job, size)]


def why(world, name="g-0"):
    return world.pod(name)["metadata"]["annotations"][keys.WHY]


ASKING_FOR_A_RACK = {
    "labels": a_gang("g", 4, annotations=IN_ONE_RACK),
    "labels on a PodGroup": [
        a_group("g", 4, "coscheduling", annotations=IN_ONE_RACK),
        *members("g", 4, "coscheduling"),
    ],
    "KAI": [
        a_topology(),
        a_group("g", 4, "kai", topologyConstraint=kai_levels(RACK)),
        *members("g", 4, "kai"),
    ],
    "KAI by alias": [
        a_topology(aliases={RACK: "rack"}),
        a_group("g", 4, "kai", topologyConstraint=kai_levels("rack")),
        *members("g", 4, "kai"),
    ],
    "KAI's Job": [a_topology(), *a_job(4, KAI_RACK | {keys.KAI_MINIMUM: "4"})],
    "Volcano by tier": [
        *HYPERNODES,
        a_group("g", 4, networkTopology={"highestTierAllowed": 1}),
        *members("g", 4),
    ],
    "Volcano by name": [
        *HYPERNODES,
        a_group("g", 4, networkTopology={"highestTierName": "leaf"}),
        *members("g", 4),
    ],
    "Kubernetes": [
        a_kubernetes_group("g", 4, schedulingConstraints={"topology": [{"key": RACK}]}),
        *kubernetes_members("g", 4),
    ],
    "Volcano's pods": [*HYPERNODES, *a_gang("g", 4, annotations={keys.VOLCANO_TIER: "1"})],
}


@pytest.mark.parametrize("manifests", ASKING_FOR_A_RACK.values(), ids=ASKING_FOR_A_RACK)
def test_a_gang_waits_for_one_rack_says_how_near_it_came_and_starts_there(manifests):
    world = World(*THREE_RACKS, *filled(("b-0", 2), priority=0), *manifests, **SERVED).wait(5)

    assert world.condition("g-0")["reason"] == "Unschedulable"
    assert "It needs 4 GPUs in one " in world.message("g-0")
    assert "; the best, a, has 3." in world.message("g-0")
    assert racks(world.remove("low-b-0-0").remove("low-b-0-1")) == {"b": 4}
    assert " b." in why(world)


def test_the_tightest_domain_of_the_lowest_level_wins():
    nodes = [*a_rack("a", 2, 2, 2), *a_rack("b", 2, 2), *a_rack("c", 3), *a_rack("d", 1, 1, 1)]
    in_zone = {keys.TOPOLOGY_REQUIRED: ZONE, keys.TOPOLOGY_PREFERRED: f"{RACK},{HOST}"}

    placed = {size: racks(World(*nodes, *a_gang("g", size, annotations=in_zone))) for size in (3, 4, 9)}

    assert placed == {3: {"c": 3}, 4: {"b": 4}, 9: {"a": 6, "c": 3}}


def test_kais_example_takes_the_fuller_zone_and_its_roomiest_rack_first():
    zone_a = [a_rack(f"a{i}", cards, zone="A")[0] for i, cards in enumerate((1, 2, 1, 1))]
    zone_b = [a_rack(f"b{i}", 2, zone="B")[0] for i in range(3)]
    group = a_group("g", 3, "kai", topologyConstraint=kai_levels(ZONE, RACK))

    assert racks(World(*zone_a, *zone_b, a_topology(), group, *members("g", 3, "kai"))) == {"a1": 2, "a0": 1}


def test_kueues_example_takes_the_roomiest_nodes_and_the_tightest_for_the_rest_in_the_order_of_the_indexes():
    gang = a_gang("g", 7, annotations=IN_ONE_RACK | {keys.TOPOLOGY_PREFERRED: HOST})
    indexes = (3, 6, 0, 5, 1, 4, 2)
    for pod, index in zip(gang, indexes, strict=True):
        pod["metadata"]["labels"] = {"batch.kubernetes.io/job-completion-index": str(index)}

    world = World(*a_rack("a", 3, 3, 2, 1), *gang, node_policy="spread")

    assert [world.node_of(f"g-{indexes.index(index)}") for index in range(7)] == 3 * ["a-0"] + 3 * ["a-1"] + [
        "a-3"
    ]


def test_racks_of_one_name_in_two_zones_are_two_racks():
    nodes = [a_node(zone, 2, labels={ZONE: zone, RACK: "r"}) for zone in "xy"]
    group = a_group("g", 3, "kai", topologyConstraint=kai_levels(RACK))

    assert "the best, x/r, has 2." in World(*nodes, a_topology(), group, *members("g", 3, "kai")).message(
        "g-0"
    )


def test_a_preference_keeps_no_gang_waiting_and_uses_nodes_outside_the_tree_last():
    nodes = [*a_rack("a", 1, 1), *a_rack("b", 2), a_node("outside-0", 8)]

    assert racks(World(*nodes, *a_gang("g", 4, annotations=NEAR))) == {"a": 2, "b": 2}
    assert racks(World(*nodes, *a_gang("g", 6, annotations=NEAR))) == {"a": 2, "b": 2, "outside": 2}
    assert not World(*nodes, *a_gang("g", 3, annotations=IN_ONE_RACK)).bound()


def test_parts_of_cards_count():
    nodes = [*a_rack("a", 1), *a_rack("b", 1, 1)]

    assert racks(World(*nodes, *a_gang("g", 6, 5000, annotations=IN_ONE_RACK))) == {"b": 6}
    message = World(*nodes, *a_gang("g", 7, 5000, annotations=IN_ONE_RACK)).message("g-0")
    assert "It needs room for 7 pod(s) in one rack; the best, b, has room for 6." in message


@pytest.mark.parametrize("rule", [apart(a_term(HOST, app="g")), apart(a_term("slot", app="g"))])
def test_a_domain_that_has_the_cards_but_fails_another_rule_is_passed_over(rule):
    nodes = [*a_rack("a", 3), *a_rack("b", 2, 2, 2)]
    for node in nodes:
        node["metadata"]["labels"]["slot"] = node["metadata"]["name"]

    assert racks(World(*nodes, *a_gang("g", 3, annotations=IN_ONE_RACK, labels={"app": "g"}, spec=rule))) == {
        "b": 3
    }


def test_the_one_rack_that_affinity_allows_is_found_however_many_others_come_first(monkeypatch):
    monkeypatch.setattr(trial, "_SPARE_EFFORT", dict.fromkeys(Plane, 0))
    nodes = [*(a_rack(f"a{i}", 2)[0] for i in range(30)), *a_rack("b", 3), *a_rack("c", 4)]
    data = a_pod("data", labels={"app": "data"}, spec={"nodeName": "b-0"})

    gang = a_gang("g", 2, annotations=IN_ONE_RACK, spec=near(a_term(RACK, app="data")))

    assert racks(World(*nodes, data, *gang)) == {"b": 2}


def test_once_the_search_is_spent_the_roomiest_domain_is_still_tried(monkeypatch):
    monkeypatch.setattr(trial, "_SPARE_EFFORT", dict.fromkeys(Plane, 0))
    nodes = [*(a_rack(f"a{i}", 2)[0] for i in range(30)), *a_rack("b", 2, 2), *a_rack("c", 3, 3)]
    for node in nodes:
        node["metadata"]["labels"]["slot"] = node["metadata"]["name"]

    gang = a_gang("g", 2, annotations=IN_ONE_RACK, labels={"app": "g"}, spec=apart(a_term("slot", app="g")))

    assert racks(World(*nodes, *gang)) == {"c": 2}


def test_pod_affinity_is_met_inside_the_domain():
    gang = a_gang("g", 3, annotations=IN_ONE_RACK, labels={"app": "g"}, spec=near(a_term(HOST, app="g")))

    world = World(*a_rack("a", 1, 2), *a_rack("b", 1, 3), *gang)

    assert {world.node_of(name) for name in world.bound()} == {"b-1"}


def test_a_member_without_the_annotation_may_run_anywhere():
    launcher, *_ = a_gang("g", 1, minimum=5, cards=None, cpu=1, spec={"nodeSelector": {"pool": "cpu"}})
    workers = a_gang("g", 5, annotations=IN_ONE_RACK)[1:]

    world = World(*THREE_RACKS, a_node("cpu-0", 0, labels={"pool": "cpu"}), launcher, *workers)

    assert racks(world) == {"cpu": 1, "b": 4}


def test_a_plain_jobs_pods_go_where_all_will_fit_although_they_come_one_by_one():
    job, *pods = a_job(5, KAI_RACK, parallelism=4)
    world = World(*THREE_RACKS, a_topology(), job, **SERVED).add_in_turn(*pods)

    assert racks(world) == {"b": 4}
    assert "It needs 1 more GPU in rack b, where its other members are; that has 0." in world.message("g-4")


def test_a_workloads_annotation_holds_for_all_its_roles():
    job = merged(a_pytorch_job(3), {"metadata": {"annotations": KAI_RACK}})

    assert racks(World(*THREE_RACKS, a_topology(), job, *pytorch_pods(3)), "job") == {"b": 4}


def test_elastic_members_are_left_room_and_stay_in_the_domain():
    gang = a_gang("g", 5, minimum=2, annotations=IN_ONE_RACK)
    world = World(*THREE_RACKS, *gang)
    assert racks(world) == {"b": 4}

    assert racks(world.add(a_node("b-2", labels={RACK: "b"}))) == {"b": 5}


def test_a_replaced_member_waits_for_its_gangs_domain_also_after_a_rebuild():
    *first, replacement = a_gang("g", 5, minimum=4, annotations=IN_ONE_RACK)
    world = World(*THREE_RACKS, *first)
    squatter = a_pod("squatter", cards=1, spec={"nodeSelector": {RACK: "b"}})

    world.add(squatter).remove("g-1").add(replacement).rebuild()

    assert racks(world) == {"b": 3}
    assert "It needs 1 more GPU in rack b" in world.message("g-4")
    assert racks(world.remove("squatter")) == {"b": 4}


def test_a_relabelled_node_or_a_changed_tree_wakes_the_gang():
    by_labels = World(*THREE_RACKS, *a_gang("g", 6, annotations=IN_ONE_RACK))
    by_tier = World(*THREE_RACKS, *HYPERNODES, *a_gang("g", 6, annotations={keys.VOLCANO_TIER: "1"}))
    assert not by_labels.bound() + by_tier.bound()

    by_labels.change("c-0", {"metadata": {"labels": {RACK: "a"}}}, "node")
    by_tier.change("a", a_hypernode("a", 1, pattern="^[ac]"), "hypernode")

    assert racks(by_labels) == racks(by_tier) == {"a": 3, "c": 3}


def test_a_full_rack_is_a_candidate_for_preemption_and_only_its_pods_go():
    nodes = [*a_rack("a", 2, 2, 2), *a_rack("b", 2)]
    lows = filled(("a-0", 2), ("a-1", 2), ("a-2", 2), ("b-0", 1))
    world = World(*nodes, *lows, *a_gang("g", 4, annotations=IN_ONE_RACK, spec={"priority": HIGH}))
    assert len(world.evicted) == 4
    assert all(name.startswith("low-a") for name in world.evicted)

    world.wait(2).rebuild().finish()

    assert (racks(world), len(world.evicted)) == ({"a": 4}, 4)


def test_a_preemptor_takes_the_rack_with_the_lowest_and_then_the_fewest_victims():
    nodes = [node for name in "abcd" for node in a_rack(name, 2)]
    small = [a_low_pod(f"small-{i}", 4000, "b-0") for i in range(3)]
    lows = [
        *filled(("a-0", 1), priority=500),
        *small,
        *filled(("c-0", 2)),
        *filled(("d-0", 2), priority=HIGH),
    ]

    world = World(*nodes, *lows, *a_gang("g", 2, annotations=IN_ONE_RACK, spec={"priority": HIGH}))

    assert racks(world.finish()) == {"c": 2}


@pytest.mark.parametrize(("on_b", "victims", "spans"), [(2, 2, 1), (1, 1, 2)])
def test_a_preference_chooses_between_equal_evictions_and_adds_none(on_b, victims, spans):
    nodes = [*a_rack("a", 1), *a_rack("b", 2), *a_rack("c", 1)]
    lows = filled(("b-0", 2), ("c-0", 1), ("a-0", on_b - 1))

    world = World(*nodes, *lows, *a_gang("g", 2, annotations=NEAR, spec={"priority": HIGH})).finish()

    assert (len(world.evicted), len(racks(world))) == (victims, spans)


def test_an_overdue_gang_holds_room_in_the_nearest_rack_that_is_large_enough():
    nodes = [*a_rack("a", 2, 2), *a_rack("b", 2, 2), *a_rack("c", 3)]
    tenants = filled(("a-0", 2), ("a-1", 1), ("b-0", 2), priority=0)
    world = World(*nodes, *tenants, *a_gang("g", 4, annotations=IN_ONE_RACK | sla("1s"))).wait(5)
    assert set(map(rack_of, world.held().values())) == {"b"}

    world.remove("low-a-0-0").remove("low-a-0-1")
    assert set(map(rack_of, world.held().values())) == {"a"}
    assert racks(world.remove("low-a-1-0")) == {"a": 4}


def test_a_plan_that_was_made_before_the_tree_changed_is_not_committed():
    world = RecordedWorld(*THREE_RACKS, *HYPERNODES)
    for pod in a_gang("g", 4, annotations={keys.VOLCANO_TIER: "1"}):
        world.publish("pod", merged(pod, {"metadata": {"uid": pod["metadata"]["name"]}}))
    world.begin_round(world.workers[0])()  # It only ranks the gang.
    commit = world.begin_round(world.workers[0])

    world.publish("hypernode", merged(world.objects["hypernode", "b"], a_hypernode("b", 1, nodes=["b-0"])))

    assert commit().conflicted
    assert not world.settle().bound()


def test_cards_that_the_kubelet_picks_are_freed_in_one_rack_too():
    nodes = [a_stock_node("a-0", 2, {RACK: "a"}), a_stock_node("b-0", 3, {RACK: "b"})]
    tenants = [
        a_pod(f"on-{rack}-{i}", cards=1, spec={"nodeName": f"{rack}-0", "priority": priority})
        for rack, count, priority in (("a", 2, 0), ("b", 2, HIGH))
        for i in range(count)
    ]

    world = World(
        *nodes,
        *tenants,
        *a_gang("g", 2, annotations=IN_ONE_RACK, spec={"priority": HIGH}),
        stock_plugin_nodes=STOCK,
    )

    assert racks(world.finish()) == {"a": 2}
