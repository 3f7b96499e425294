"""Lines of Volcano's and KAI's manifests that change which members run, where, and for how long."""

import pytest

from schemas import keys
from tests.support.builders import a_node, a_pod, merged
from tests.support.gangs import (
    KAI,
    QUEUE,
    VOLCANO,
    a_controller,
    a_gang,
    a_group,
    a_pytorch_job,
    a_workload,
    controllers_group,
    controllers_mark,
    members,
    pods_of,
    pytorch_pods,
)
from tests.support.world import World

SERVED = {"scheduler_name": ("kai-scheduler", "volcano")}
SPREAD = {keys.VOLCANO_CARD_SPREAD: "spread"}


def annotated(annotations):
    return {"metadata": {"annotations": annotations}}


def in_pool(pool):
    return {keys.KAI_NODE_POOL: pool} if pool else {}


@pytest.mark.parametrize("minimum", [1, 2])
@pytest.mark.parametrize(
    ("dialect", "side", "key"),
    [("volcano", "annotations", keys.VOLCANO_TASK_PRIORITY), ("kai", "labels", keys.KAI_TASK_PRIORITY)],
)
def test_task_priority_chooses_the_members_that_start(dialect, side, key, minimum):
    pods = members("g", 4, dialect)
    for pod, value in zip(pods[1:], ("2", "10", "9"), strict=True):
        pod["metadata"][side] = pod["metadata"][side] | {key: value}

    assert World(a_node(cards=2), a_group("g", minimum, dialect), *pods).bound() == ["g-2", "g-3"]


def test_task_priority_evicts_nobody():
    world = World(a_node(), a_pod("other", cards=1), a_group("g", 1))

    assert world.add(*members("g", 1, annotations={keys.VOLCANO_TASK_PRIORITY: "9"})).wait(5).evicted == []


@pytest.mark.parametrize(
    ("pool", "nodes"), [("", {"plain", "moved"}), ("a", {"a", "moved"}), ("gone", {"moved"})]
)
@pytest.mark.parametrize("where", ["pod", "workload", "PodGroup"])
def test_kais_pods_stay_in_their_node_pool(where, pool, nodes):
    pools = {"plain": "", "a": "a", "b": "b", "moved": "allot"}
    job, label = a_controller("Job", "g", spec=KAI), {"metadata": {"labels": in_pool(pool)}}
    manifests = {
        "pod": [job, *(merged(pod, label) for pod in pods_of(job, 4))],
        "workload": [merged(job, label), *pods_of(job, 4)],
        "PodGroup": [merged(a_group("g", 1, "kai"), label), *members("g", 4, "kai")],
    }[where]

    world = World(*(a_node(name, labels=in_pool(each)) for name, each in pools.items()), *manifests, **SERVED)

    assert {world.node_of(name) for name in world.bound()} == nodes
    assert "node(s) were outside KAI's" in world.message("g-3")
    world.change("b", {"metadata": {"labels": {keys.KAI_NODE_POOL: pool or None}}}, "node")
    assert len(world.bound()) == len(nodes) + 1


def test_node_pools_bind_only_kais_pods_and_no_pod_evicts_outside_its_own():
    world = World(a_node(labels=in_pool("a")), a_pod("plain", cards=1))

    world.add(a_pod("kais", cards=1, labels=QUEUE, spec={"priority": 10})).wait(5)

    assert (world.bound(), world.evicted) == (["plain"], [])


def test_with_the_spread_policy_no_two_members_share_a_card():
    world = World(a_node(cards=2), a_group("g", 3), *members("g", 3, mib=1000, annotations=SPREAD))
    assert "room only on cards of the pod's own group" in world.message("g-0")

    world.add(a_pod("stranger", 1000), a_node("m"))

    assert len({(world.node_of(f"g-{i}"), *world.cards_of(f"g-{i}")) for i in range(3)}) == 3
    assert (
        world.rebuild().add(*members("g", range(3, 4), mib=1000, annotations=SPREAD)).node_of("g-3") is None
    )
    assert world.remove("g-0").node_of("g-3")


@pytest.mark.parametrize("marked", [0, 1])
def test_the_spread_policy_holds_between_marked_and_unmarked_pods_of_a_workload(marked):
    owner = a_controller("ReplicaSet", spec=VOLCANO)
    small = {"spec": {"containers": a_pod("", 1000)["spec"]["containers"]}}
    pods = [merged(pod, annotated(SPREAD) | small) for pod in pods_of(owner, 2)]
    group = controllers_group("volcano", pods[:1])
    pods[marked] = merged(pods[marked], controllers_mark("volcano", pods[marked]))

    assert World(a_node(), owner, group, **SERVED).add_in_turn(*pods).wait(5).bound() == ["job-0"]


def partly_bound(*manifests):
    first, second = (each for each in manifests if each["kind"] == "Pod")
    world = World(a_node("m"), a_node("n"), *manifests, partial_gang_seconds=60)
    world.remove(world.node_of(second["metadata"]["name"]), "node").remove(second["metadata"]["name"])
    assert world.add(second).wait(2).bound() == [first["metadata"]["name"]]
    return world


@pytest.mark.parametrize(("period", "at_30", "at_300"), [("10s", 1, 1), ("2m", 0, 1), ("-1s", 0, 0)])
@pytest.mark.parametrize("where", ["PodGroup", "pod"])
def test_a_staleness_grace_period_replaces_the_time_for_which_a_gang_stays_partly_bound(
    where, period, at_30, at_300
):
    if where == "pod":
        world = partly_bound(*a_gang("g", 2, annotations={keys.KAI_STALENESS: period}))
    else:
        world = partly_bound(a_group("g", 2, "kai", stalenessGracePeriod=period), *members("g", 2, "kai"))

    assert len(world.wait(28).wait(1).evicted) == at_30
    assert len(world.wait(60).wait(1).evicted) == (at_30 if period == "2m" else at_300)
    assert len(world.wait(210).wait(1).evicted) == at_300


@pytest.mark.parametrize(("minimum", "size", "needed"), [(4, "2", 5), (4, "4", 5), (6, "4", 7), (1, "2", 1)])
def test_a_segment_size_rounds_a_pytorch_jobs_minimum_up(minimum, size, needed):
    job = a_pytorch_job(6, elasticPolicy={"minReplicas": minimum})
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"] = annotated({keys.KAI_SEGMENT_SIZE: size})
    world = World(a_node(cards=needed - 1), job, *pytorch_pods(6))
    assert world.bound() == []

    assert len(world.add(a_node("m")).bound()) == needed


def a_job_set(annotations, template):
    job = {"replicas": 2, "template": annotated(template) | {"spec": {"parallelism": 2}}}
    jobs = [job | {"name": name} for name in "ab"]
    job_set = a_workload("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=jobs)
    pods = []
    for name, index, number in ((name, index, number) for name in "ab" for index in "01" for number in "01"):
        labels = {"jobset-name": "job", "replicatedjob-name": name, "job-index": index}
        labels = {f"jobset.sigs.k8s.io/{key}": value for key, value in labels.items()} | QUEUE
        (pod,) = pods_of(a_controller("Job", f"{name}{index}{number}"), 1)
        pods.append(merged(pod, {"metadata": {"labels": labels}}))
    return [merged(job_set, annotated(annotations)), *pods]


@pytest.mark.parametrize(
    ("annotations", "template", "started"),
    [
        ({}, {}, []),
        ({keys.KAI_MINIMUM: "1"}, {}, ["a00", "a01", "a10", "a11"]),
        ({}, {keys.KAI_MINIMUM: "1"}, ["a00", "a10", "b00", "b10"]),
    ],
)
def test_batch_min_member_counts_a_job_sets_jobs_or_each_replicas_pods(annotations, template, started):
    world = World(a_node(cards=4), *a_job_set(annotations, template))

    assert [name.removesuffix("-0") for name in world.bound()] == started


@pytest.mark.parametrize(("scheduler", "evicted"), [("volcano", []), ("allot", ["system"])])
def test_volcanos_pods_in_kube_system_are_no_victims(scheduler, evicted):
    system = a_pod("system", cards=1, namespace="kube-system", spec={"schedulerName": scheduler})
    world = World(a_node(), system, **SERVED)

    assert world.add(a_pod("urgent", cards=1, spec={"priority": 10})).wait(5).evicted == evicted
