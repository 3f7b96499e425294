import pytest

from tests.support.builders import a_node, a_pod, merged
from tests.support.gangs import QUEUE, a_controller, a_pytorch_job, a_workload, owned, pytorch_pods
from tests.support.world import World

LWS, JOBSET = "leaderworkerset.sigs.k8s.io", "jobset.sigs.k8s.io"


def ray_pods(group, count):
    labels = {"ray.io/node-type": "head"} if group == "head" else {"ray.io/group": group}
    return [
        owned(a_pod(f"{group}-{i}", cards=1, labels=QUEUE | labels), "ray.io/v1", "RayCluster")
        for i in range(count)
    ]


def lws_pods(replica, numbers):
    labels = QUEUE | {f"{LWS}/name": "job", f"{LWS}/group-index": str(replica)}
    pods = (
        a_pod(f"job-{replica}-{i}", cards=1, labels=labels | {f"{LWS}/worker-index": str(i)}) for i in numbers
    )
    return [owned(pod, "apps/v1", "StatefulSet") for pod in pods]


def jobset_pods(job, count):
    labels = QUEUE | {f"{JOBSET}/jobset-name": "job", f"{JOBSET}/replicatedjob-name": job}
    return [owned(a_pod(f"{job}-{i}", cards=1, labels=labels), "batch/v1", "Job", job) for i in range(count)]


def an_lws(size, **spec):
    return a_workload(
        "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", leaderWorkerTemplate={"size": size}, **spec
    )


def a_jobset(*jobs, **spec):
    return a_workload("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=list(jobs), **spec)


def mpi_pods():
    labels = QUEUE | {
        "training.kubeflow.org/operator-name": "mpi-operator",
        "training.kubeflow.org/job-name": "job",
    }
    workers = [
        owned(a_pod(f"w{i}", cards=1, labels=labels), "kubeflow.org/v2beta1", "MPIJob") for i in range(2)
    ]
    return [*workers, owned(a_pod("launcher", cards=1, labels=labels), "batch/v1", "Job", "job-launcher")]


MPI_ROLES = {"Launcher": {}, "Worker": {"replicas": 2}}
RAY_GROUPS = [
    {"groupName": "tpu", "replicas": 1, "numOfHosts": 2},
    {"groupName": "scaled", "replicas": 3, "minReplicas": 1},
    {"groupName": "idle", "replicas": 0},
]
WORKERS = {"name": "workers", "replicas": 2, "template": {"spec": {"parallelism": 5, "completions": 2}}}


@pytest.mark.parametrize(
    ("workload", "pods", "minimum"),
    [
        (a_pytorch_job(3), pytorch_pods(3), 4),
        (a_pytorch_job(3, runPolicy={"schedulingPolicy": {"minAvailable": 2}}), pytorch_pods(3), 2),
        (a_pytorch_job(3, elasticPolicy={"minReplicas": 3}), pytorch_pods(3), 3),
        (
            a_workload("kubeflow.org/v1", "TFJob", tfReplicaSpecs={"PS": {}, "Worker": {"replicas": 2}}),
            [owned(a_pod(f"t{i}", cards=1, labels=QUEUE), "kubeflow.org/v1", "TFJob") for i in range(3)],
            3,
        ),
        (a_workload("kubeflow.org/v2beta1", "MPIJob", mpiReplicaSpecs=MPI_ROLES), mpi_pods(), 3),
        (
            a_workload(
                "kubeflow.org/v2beta1",
                "MPIJob",
                mpiReplicaSpecs=MPI_ROLES,
                launcherCreationPolicy="WaitForWorkersReady",
            ),
            mpi_pods()[:2],
            2,
        ),
        (
            a_workload("ray.io/v1", "RayCluster", workerGroupSpecs=RAY_GROUPS),
            [*ray_pods("scaled", 3), *ray_pods("tpu", 2), *ray_pods("head", 1)],
            4,
        ),
        (an_lws(3), lws_pods(0, range(3)), 3),
        (a_jobset({"name": "driver"}, WORKERS), [*jobset_pods("driver", 1), *jobset_pods("workers", 4)], 5),
    ],
    ids=[
        "all replicas",
        "minAvailable",
        "elastic",
        "TFJob",
        "MPIJob",
        "late launcher",
        "Ray",
        "LWS",
        "JobSet",
    ],
)
def test_a_workloads_pods_start_only_at_its_minimum(workload, pods, minimum):
    world = World(a_node(cards=minimum - 1), workload, *pods)
    assert world.bound() == []

    assert len(world.add(a_node("one-more")).bound()) == minimum


def test_an_elastic_pytorch_job_never_starts_without_its_master():
    master, *workers = pytorch_pods(3)
    world = World(a_node(cards=2), a_pytorch_job(3, elasticPolicy={"minReplicas": 2}), *workers)

    assert world.wait(1).add(master).bound() == ["job-master-0", "job-worker-0"]


def test_each_replica_of_a_leader_worker_set_is_a_gang():
    world = World(a_node(cards=3), an_lws(2), *lws_pods(0, range(2)), *lws_pods(1, range(2)))

    assert world.bound() == ["job-0-0", "job-0-1"]
    assert world.message("job-1-0").startswith("LeaderWorkerSet default/job (replica 1) has room for")


@pytest.mark.parametrize(("created", "updated"), [(2, 3), (3, 2)])
def test_a_replica_keeps_the_size_that_it_was_created_with(created, updated):
    size = {"metadata": {"annotations": {f"{LWS}/size": str(created)}}}
    pods = (merged(pod, size) for pod in lws_pods(0, range(created)))
    world = World(a_node(cards=created - 1), an_lws(updated), *pods)
    assert world.bound() == []

    assert len(world.add(a_node("one-more")).bound()) == created


@pytest.mark.parametrize(
    ("workload", "first", "later"),
    [
        (an_lws(5, startupPolicy="LeaderReady"), lws_pods(0, [0]), lws_pods(0, range(1, 5))),
        (
            a_jobset({"name": "driver"}, WORKERS, startupPolicy={"startupPolicyOrder": "InOrder"}),
            jobset_pods("driver", 1),
            jobset_pods("workers", 4),
        ),
        (
            a_jobset({"name": "driver"}, WORKERS | {"dependsOn": [{"name": "driver", "status": "Ready"}]}),
            jobset_pods("driver", 1),
            jobset_pods("workers", 4),
        ),
    ],
    ids=["LeaderReady", "InOrder", "dependsOn"],
)
def test_pods_that_are_created_in_stages_start_stage_by_stage(workload, first, later):
    world = World(a_node(cards=4), workload, *first)
    assert len(world.bound()) == 1
    assert len(world.add_in_turn(*later).wait(3600).bound()) == 1
    assert world.evicted == []

    assert len(world.add(a_node("one-more")).bound()) == 5


def test_pods_wait_only_while_their_owner_cannot_be_read():
    world = World(a_node(cards=2), *pytorch_pods(1))
    assert world.message("job-master-0").startswith("PyTorchJob default/job cannot be read")

    assert len(world.add(a_pytorch_job(1)).bound()) == 2
    assert (
        "Queue 'research' is not enforced"
        in world.pod("job-master-0")["metadata"]["annotations"]["allot.io/why"]
    )


def test_the_queue_label_may_be_on_the_owner_alone_even_if_that_is_seen_last():
    job = a_pytorch_job(1)
    job["metadata"]["labels"] = QUEUE

    assert World(a_node(), *pytorch_pods(1, labels={})).wait(1).add(job).wait(60).bound() == []


@pytest.mark.parametrize("owner", [[a_pytorch_job(1)], []], ids=["owner known", "owner unreadable"])
def test_without_the_queue_label_a_workloads_pods_are_placed_singly(owner):
    assert World(a_node(), *owner, *pytorch_pods(1, labels={})).wait(3).bound() == ["job-master-0"]


def test_pods_that_are_placed_singly_each_have_their_own_sla():
    world = World(a_node(), a_pytorch_job(1), *pytorch_pods(1, labels={}), sla_waiting_time="1m")

    assert world.wait(60).held() == {"job-worker-0": "n"}


@pytest.mark.parametrize(
    "owner", [("apps/v1", "ReplicaSet"), ("batch/v1", "Job"), ("other.io/v1", "PyTorchJob"), None]
)
def test_pods_of_other_owners_or_none_are_placed_singly(owner):
    pods = (a_pod(name, cards=1, labels=QUEUE) for name in "ab")
    controllers = (a_controller(kind, labels=QUEUE) for kind in ("ReplicaSet", "Job"))

    assert World(a_node(), *controllers, *(owned(pod, *owner) if owner else pod for pod in pods)).bound() == [
        "a"
    ]


def test_a_level_on_the_owner_that_no_node_has_is_named():
    job = a_pytorch_job(1)
    job["metadata"]["annotations"] = {"kai.scheduler/topology-required-placement": "rack"}

    assert "no node has the level 'rack'" in World(a_node(cards=2), job, *pytorch_pods(1)).message(
        "job-master-0"
    )
