"""Workloads whose pods the webhook rewrites, or an operator creates."""

import pytest
import yaml

from allot.simulation.operators import created_for
from tests.support.builders import a_node, a_pod


def a_template(scheduler, annotations=None, **asks):
    spec = a_pod("any", **asks)["spec"] if asks else {"containers": [{"name": "main"}]}
    return {"metadata": {"annotations": annotations}, "spec": spec | {"schedulerName": scheduler}}


def with_node(cards, api, kind, spec):
    workload = {"apiVersion": api, "kind": kind, "metadata": {"name": "job"}, "spec": spec}
    return yaml.safe_dump_all([a_node(cards=cards), workload])


def a_volcano_job(cards, workers=2, **spec):
    template = a_template("volcano", cards=1)
    tasks = [
        {"name": "master", "replicas": 1, "template": template},
        {"name": "worker", "replicas": workers, "template": template},
    ]
    return with_node(cards, "batch.volcano.sh/v1alpha1", "Job", {"tasks": tasks, **spec})


def a_pytorch_job(cards, workers=2):
    template = a_template("kai-scheduler", cards=1)
    template["metadata"]["labels"] = {"kai.scheduler/queue": "team"}
    roles = {"Master": {"template": template}, "Worker": {"replicas": workers, "template": template}}
    return with_node(cards, "kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": roles})


def fractions(fraction):
    template = a_template("kai-scheduler", {"gpu-fraction": fraction})
    return with_node(1, "apps/v1", "Deployment", {"replicas": 3, "template": template})


def placed(rows):
    return sorted(pod.rpartition("/")[2] for pod, node, _ in rows if node)


def test_kais_fractions_share_a_card(placements, simulate):
    assert placed(placements(dump=fractions("0.5"))) == ["job-0", "job-1"]
    assert "above 0 and below 1" in simulate(dump=fractions("1.5"))


@pytest.mark.parametrize("a_job", [a_volcano_job, a_pytorch_job])
def test_an_operators_job_is_placed_whole_or_not_at_all(placements, a_job):
    assert placed(placements(dump=a_job(cards=3))) == ["job-master-0", "job-worker-0", "job-worker-1"]
    assert placed(placements(dump=a_job(cards=2))) == []


def test_a_volcano_job_starts_at_its_minimum(placements):
    assert len(placed(placements(dump=a_volcano_job(cards=2, minAvailable=2)))) == 2


def test_a_volcano_tasks_partitions_start_whole(placements):
    partitions = {"totalPartitions": 3, "partitionSize": 2, "minPartitions": 1}
    task = {
        "name": "w",
        "replicas": 6,
        "partitionPolicy": partitions,
        "template": a_template("volcano", cards=1),
    }

    dump = with_node(5, "batch.volcano.sh/v1alpha1", "Job", {"tasks": [task]})

    assert placed(placements(dump=dump)) == ["job-w-0", "job-w-1", "job-w-2", "job-w-3"]


def labels_by_pod(api, kind, spec, **metadata):
    job = {"apiVersion": api, "kind": kind, "metadata": {"name": "job", **metadata}, "spec": spec}
    pods = [each["metadata"] for each in created_for(job, "uid") if each["kind"] == "Pod"]
    return {
        pod["name"]: {key.partition("/")[2]: value for key, value in pod["labels"].items()} for pod in pods
    }


def test_a_volcano_jobs_pods_have_the_labels_that_its_controller_gives():
    spec = {"tasks": [{"replicas": 1, "template": a_template("volcano")}]}
    labels = {"volcano.sh/preemptable": "false", "example.com/team": "a"}

    assert labels_by_pod("batch.volcano.sh/v1alpha1", "Job", spec, labels=labels) == {
        "job-default0-0": {
            "job-name": "job",
            "job-namespace": "default",
            "queue-name": "default",
            "task-spec": "default0",
            "task-index": "0",
            "preemptable": "false",
        }
    }


def test_kubeflows_pods_have_the_names_and_labels_that_their_operators_give():
    one = {"replicas": 1, "template": a_template("allot")}
    mpi = {"mpiReplicaSpecs": {"Launcher": one, "Worker": one}}
    old, new = ({"job-name": "job", "operator-name": name} for name in ("mpijob-controller", "mpi-operator"))

    assert labels_by_pod("kubeflow.org/v1", "MPIJob", mpi) == {
        "job-launcher": old | {"replica-type": "launcher", "job-role": "master"},
        "job-worker-0": old | {"replica-type": "worker", "replica-index": "0"},
    }
    assert labels_by_pod("kubeflow.org/v2beta1", "MPIJob", mpi) == {
        "job-launcher": new | {"job-role": "launcher"},
        "job-worker-0": new | {"job-role": "worker", "replica-index": "0"},
    }
    workers = labels_by_pod("kubeflow.org/v1", "TFJob", {"tfReplicaSpecs": {"Worker": one | {"replicas": 2}}})
    assert [each.get("job-role") for each in workers.values()] == ["master", None]


@pytest.mark.parametrize("api", ["kubeflow.org/v1", "kubeflow.org/v2beta1"])
def test_an_mpi_job_has_no_workers_unless_it_says_how_many(placements, api):
    role = {"template": a_template("kai-scheduler", cards=1)}

    dump = with_node(2, api, "MPIJob", {"mpiReplicaSpecs": {"Launcher": role, "Worker": role}})

    assert placed(placements(dump=dump)) == ["job-launcher"]


@pytest.mark.parametrize("a_job", [a_volcano_job, a_pytorch_job])
@pytest.mark.parametrize("workers", [-1, "two", 10**9])
def test_unusable_replicas_are_refused(simulate, a_job, workers):
    assert "replicas" in simulate(dump=a_job(cards=1, workers=workers))
