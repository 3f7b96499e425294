"""Workloads whose pods the webhook rewrites, or an operator creates."""

import pytest
import yaml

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


@pytest.mark.parametrize("a_job", [a_volcano_job, a_pytorch_job])
@pytest.mark.parametrize("workers", [-1, "two", 10**9])
def test_unusable_replicas_are_refused(simulate, a_job, workers):
    assert "replicas" in simulate(dump=a_job(cards=1, workers=workers))
