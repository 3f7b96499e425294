"""Kubernetes' own PodGroup, as the API of 1.36 and 1.37 defines it."""

import pytest

from tests.support.builders import a_node, merged
from tests.support.gangs import a_class, a_kubernetes_group, kubernetes_members
from tests.support.preemption import HIGH, a_high_pod, a_low_pod
from tests.support.topology import RACK, a_rack
from tests.support.world import World

KINDS = {"v1beta1": "kubernetes-podgroup", "v1alpha2": "kubernetes-alpha-podgroup"}
CONDITIONS = {"v1beta1": "PodGroupInitiallyScheduled", "v1alpha2": "PodGroupScheduled"}


def conditions(world, version="v1beta1"):
    status = world.wait(2).objects[KINDS[version], "g"]["status"]
    return {each["type"]: (each["status"], each["reason"]) for each in status["conditions"]}


@pytest.mark.parametrize("version", KINDS)
def test_a_gang_starts_whole_and_its_condition_tells_of_the_first_start(version):
    theirs = {"status": {"conditions": [{"type": "Theirs", "status": "True", "reason": "Kept"}]}}
    world = World(a_node(cards=2), a_kubernetes_group("g", 3, version) | theirs, *kubernetes_members("g", 3))
    assert "PodGroup default/g has room for 2 of the 3" in world.message("g-0")
    assert conditions(world, version)[CONDITIONS[version]] == ("False", "Unschedulable")

    assert len(world.add(a_node("m")).bound()) == 3
    started = {"Theirs": ("True", "Kept"), CONDITIONS[version]: ("True", "Scheduled")}
    assert conditions(world, version) == started

    world.remove("m", "node").remove_all(["g-0", "g-1", "g-2"]).add(*kubernetes_members("g", 3)).rebuild()
    assert (world.bound(), conditions(world, version)) == ([], started)


def test_pods_wait_for_a_group_that_is_absent_or_not_served_and_then_follow_its_minimum():
    world = World(a_node(cards=2), *kubernetes_members("g", 3))
    assert world.condition("g-0")["reason"] == "Waiting"
    assert "GenericWorkload) was not found" in world.message("g-0")

    assert world.add(a_kubernetes_group("g", 3)).bound() == []
    world.change("g", {"spec": {"schedulingPolicy": {"gang": {"minCount": 2}}}}, KINDS["v1beta1"])
    assert world.bound() == ["g-0", "g-1"]


def test_under_the_basic_policy_each_pod_starts_when_it_fits():
    assert World(a_node(), a_kubernetes_group("g", None), *kubernetes_members("g", 2)).bound() == ["g-0"]


@pytest.mark.parametrize(("policy", "evicted"), [("PreemptLowerPriority", ["low"]), ("Never", [])])
def test_the_groups_class_counts_for_its_pods(policy, evicted):
    urgent = a_class("urgent", HIGH) | {"preemptionPolicy": policy}
    group = a_kubernetes_group("g", 1, priorityClassName="urgent")

    assert World(a_node(), a_low_pod("low", 1), urgent, group, *kubernetes_members("g", 1)).evicted == evicted


@pytest.mark.parametrize("minimum", [1, 2])
@pytest.mark.parametrize(
    ("version", "mode", "victims"),
    [
        ("v1beta1", {"single": {}}, 1),
        ("v1beta1", {"all": {}}, 3),
        ("v1alpha2", "Pod", 1),
        ("v1alpha2", "PodGroup", 3),
    ],
)
def test_the_disruption_mode_says_whether_a_spare_member_goes_alone(version, mode, victims, minimum):
    group = a_kubernetes_group("g", minimum, version, disruptionMode=mode)
    world = World(a_node(cards=3), group, *kubernetes_members("g", 3))

    assert len(world.add(a_high_pod("h", cards=1)).evicted) == victims


def test_another_schedulers_group_is_not_written_to():
    pods = (
        merged(pod, {"spec": {"schedulerName": "default-scheduler"}}) for pod in kubernetes_members("g", 2)
    )

    assert World(a_node(), a_kubernetes_group("g", 2), *pods).wait(5).orders == []


@pytest.mark.parametrize(("constraints", "bound"), [(None, 2), ({"topology": [{"key": RACK}]}, 0)])
def test_a_topology_constraint_keeps_the_members_in_one_domain(constraints, bound):
    group = a_kubernetes_group("g", 2, "v1alpha2", schedulingConstraints=constraints)
    world = World(*a_rack("a", 1), *a_rack("b", 1), group, *kubernetes_members("g", 2))
    assert len(world.bound()) == bound

    assert len(world.add(a_node("b-1", labels={RACK: "b"})).bound()) == 2
