"""Priority, preemptibility and timers that a pod, its PodGroup or its workload states."""

import pytest

from tests.support.builders import a_node, a_pod, merged
from tests.support.gangs import KAI, QUEUE, a_class, a_controller, a_group, members, owned, pods_of
from tests.support.world import World

CLASSES = [a_class("train", 50), a_class("middle", 75), a_class("build", 100), a_class("inference", 125)]
LABEL = "priorityClassName"


def a_kai_pod(name, label=None, *, labels=None, spec=None, **fields):
    labels = ({LABEL: label} if label else {}) | (labels or {})
    return a_pod(name, cards=1, labels=labels, spec=KAI | (spec or {}), **fields)


def running(*manifests, cards=1):
    world = World(a_node(cards=cards), *CLASSES, *manifests, scheduler_name=("kai-scheduler", "volcano"))
    assert len(world.wait(3).bound()) == cards
    return world


def urgent(name="urgent", **fields):
    return a_pod(name, cards=1, spec={"priority": 1000}, **fields)


def test_kais_label_gives_a_bare_pod_its_priority():
    world = running(a_kai_pod("t", "train")).add(a_kai_pod("b", "build"))

    assert world.evicted == ["t"]
    assert "(priority 100)" in world.pod("t")["metadata"]["annotations"]["allot.io/eviction"]
    assert world.finish().bound() == ["b"]


def test_kais_label_means_nothing_on_other_pods():
    world = running(a_pod("t", cards=1)).add(a_pod("b", cards=1, labels={LABEL: "build"}))

    assert world.wait(5).evicted == []


def test_the_label_orders_waiting_pods():
    world = running(a_kai_pod("first", "inference")).add(a_kai_pod("old", "train")).wait(5)

    assert world.add(a_kai_pod("new", "build")).remove("first").bound() == ["new"]


def test_the_victim_is_the_lowest_by_its_label():
    world = running(a_kai_pod("a", "middle"), a_kai_pod("b", "train"), a_kai_pod("c", "middle"), cards=3)

    assert world.add(urgent()).evicted == ["b"]


def test_no_label_reaches_a_system_class():
    world = running(a_class("system-node-critical", 2_000_001_000), urgent("low"))

    assert world.add(a_kai_pod("thief", "system-node-critical")).wait(5).evicted == []


@pytest.mark.parametrize(
    ("victim", "evicted"),
    [
        (a_kai_pod("v", "build"), []),
        (a_kai_pod("v", spec={"priority": 100, "priorityClassName": "build"}), []),
        (a_pod("v", cards=1, labels=QUEUE, spec={"priority": 100}), []),
        (a_kai_pod("v", "middle"), ["v"]),
        (a_kai_pod("v", "build", labels={"kai.scheduler/preemptibility": "preemptible"}), ["v"]),
        (a_kai_pod("v", "build", annotations={"allot.io/preemptible": "true"}), ["v"]),
        (a_pod("v", cards=1, spec={"priority": 100}), ["v"]),
        (a_pod("v", cards=1, annotations={"volcano.sh/preemptable": "False"}), []),
        (a_pod("v", cards=1, labels={"volcano.sh/preemptable": "never"}), []),
        (a_pod("v", cards=1, labels={"volcano.sh/preemptable": "1"}), ["v"]),
        (a_pod("v", cards=1, annotations={"allot.io/preemptible": "false"}), []),
    ],
)
def test_who_is_preemptible(victim, evicted):
    assert running(victim).add(a_kai_pod("i", "inference")).wait(5).evicted == evicted


@pytest.mark.parametrize(("spec", "evicted"), [({}, []), ({"preemptibility": "preemptible"}, ["g-0"])])
def test_a_kai_group_is_safe_from_100_unless_it_says_otherwise(spec, evicted):
    world = running(a_group("g", 1, "kai", priorityClassName="build", **spec), *members("g", 1, "kai"))

    assert world.add(urgent()).evicted == evicted


def test_a_kai_group_without_a_class_ranks_as_train():
    world = running(a_group("g", 1, "kai"), *members("g", 1, "kai"))

    assert world.add(a_kai_pod("t", "train")).wait(5).evicted == []


def a_deployment(**metadata):
    replica_set = owned(a_controller("ReplicaSet", spec=KAI), "apps/v1", "Deployment")
    return [a_controller("Deployment", spec=KAI, **metadata), replica_set, *pods_of(replica_set, 1)]


def test_a_notebook_does_not_evict_a_deployments_pod_but_does_evict_a_jobs():
    notebook = owned(a_controller("StatefulSet", "nb", spec=KAI), "kubeflow.org/v1beta1", "Notebook")
    job = a_controller("Job", spec=KAI)

    assert running(*a_deployment()).add(notebook, *pods_of(notebook, 1)).wait(5).evicted == []
    assert running(job, *pods_of(job, 1)).add(notebook, *pods_of(notebook, 1)).evicted == ["job-0"]


def test_a_deployments_pod_stays_safe_between_its_mark_and_the_sight_of_its_group():
    world = running(*a_deployment()).change("job-0", {"metadata": {"annotations": {"pod-group-name": "pg"}}})

    assert world.add(a_kai_pod("notebook", "build")).wait(5).evicted == []


def a_job(**metadata):
    job = a_controller("Job", spec=KAI, **metadata)
    return [job, *pods_of(job, 1)]


@pytest.mark.parametrize(("kind", "workload"), [("deployment", a_deployment), ("job", a_job)])
def test_a_label_on_the_workload_counts_and_so_does_an_edit_of_it(kind, workload):
    world = running(*workload(labels={LABEL: "build"})).add(urgent())
    assert world.wait(5).evicted == []

    world.remove("urgent").change("job", {"metadata": {"labels": {LABEL: "train"}}}, kind)
    assert world.add(urgent()).evicted == ["job-0"]


def test_a_workload_protects_its_pods_until_it_stops_saying_so():
    job = a_controller("Job", annotations={"allot.io/preemptible": "false"})
    world = running(job, *pods_of(job, 1)).add(urgent())
    assert world.wait(5).evicted == []

    world.change("job", {"metadata": {"annotations": {"allot.io/preemptible": "true"}}}, "job")
    assert world.wait(1).evicted == ["job-0"]


@pytest.mark.parametrize("guarded", [0, 1])
def test_one_members_workload_protects_a_gang_that_could_only_go_whole(guarded):
    pods = members("g", 2)
    pods[guarded] = owned(pods[guarded], "batch/v1", "Job")
    job = a_controller("Job", annotations={"allot.io/preemptible": "false"})

    assert running(job, a_group("g", 2), *pods, cards=2).add(urgent()).wait(5).evicted == []


def test_allots_annotation_gives_a_class_that_may_come_later():
    world = running(a_pod("low", cards=1))
    world.add(a_pod("p", cards=1, annotations={"allot.io/priority-class": "late"}))
    assert world.wait(5).evicted == []

    assert world.add(a_class("late", 7)).evicted == ["low"]


@pytest.mark.parametrize(
    "victim",
    [
        [a_pod("v", cards=1, annotations={"volcano.sh/cooldown-time": "30m"})],
        [a_pod("v", cards=1, labels={"volcano.sh/cooldown-time": "30m"})],
        [a_pod("v", cards=1, annotations={"allot.io/min-runtime": "0.5h"})],
        [a_group("g", 1, annotations={"allot.io/min-runtime": "30m"}), *members("g", 1)],
        a_job(annotations={"allot.io/min-runtime": "30m"}),
    ],
)
def test_a_minimum_runtime_protects_until_it_is_over(victim):
    world = running(*victim).add(urgent())
    assert "have not run for 1800 s yet" in world.message("urgent")
    assert world.wait(1790).evicted == []

    assert len(world.wait(10).evicted) == 1


@pytest.mark.parametrize(
    "claimant",
    [
        [urgent("g-0", annotations={"kai.scheduler/preemption-delay": "5m"})],
        [urgent("g-0", annotations={"allot.io/preemption-delay": "5m"})],
        [a_group("g", 1, "kai", priorityClassName="build", preemptionDelay="5m0s"), *members("g", 1, "kai")],
    ],
)
def test_a_preemption_delay_holds_back_evictions_but_not_placement(claimant):
    world = running(a_pod("low", cards=1)).add(*claimant)
    assert "preemption delay lasts until" in world.message("g-0")
    assert world.wait(290).evicted == []
    assert world.wait(10).evicted == ["low"]

    assert running(*claimant).bound() == ["g-0"]


def test_a_class_that_never_preempts_holds_when_a_label_names_it():
    polite = merged(a_class("polite", 90), {"preemptionPolicy": "Never"})

    assert running(polite, a_kai_pod("t")).add(a_kai_pod("p", "polite")).wait(5).evicted == []
