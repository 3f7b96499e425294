"""Workloads whose pods form a gang without any PodGroup, as KAI's users expect."""

from math import ceil
from typing import ClassVar

import msgspec

from schemas import keys
from schemas.compatibility.entry import On
from schemas.fact import Json, annotations_of, labels_of
from schemas.gangs.group import Branch, Count, Group, Part, Rule, Split, stated_count
from schemas.gangs.precedence import kai_queue
from schemas.selectors import LabelSelector, Spec
from schemas.topology.constraints import GroupTopology, workload_topology

RAY_HEAD = "headgroup"
LEADER, WORKER = "leader", "worker"
REPLICATED_JOB = "jobset.sigs.k8s.io/replicatedjob-name"
_RAY_PRIORITY_CLASS = "ray.io/priority-class-name"


class Workload(Group, frozen=True, kw_only=True):
    on = On.WORKLOAD

    @classmethod
    def read_spec(cls, raw: Json) -> Json:
        labels, annotations = labels_of(raw), annotations_of(raw)
        return {
            "rule": cls.read_rule(raw.get("spec") or {}, annotations),
            "queue": kai_queue(labels),
            "priority_class": labels.get(_RAY_PRIORITY_CLASS) or labels.get(keys.KAI_PRIORITY_CLASS, ""),
        }

    @classmethod
    def read_network(cls, spec: Json, annotations: dict[str, str]) -> GroupTopology | None:
        return workload_topology(spec, annotations)

    @classmethod
    def read_rule(cls, spec: Json, annotations: dict[str, str]) -> Rule:
        raise NotImplementedError


class _Metadata(Spec, frozen=True):
    annotations: dict[str, str] | None = None


class _Template(Spec, frozen=True):
    metadata: _Metadata | None = None

    def count(self, key: str) -> int:
        return stated_count((self.metadata and self.metadata.annotations) or {}, key)


class _Replicas(Spec, frozen=True):
    replicas: Count = 1
    template: _Template = _Template()


class _SchedulingPolicy(Spec, frozen=True):
    min_available: Count | None = None


class _RunPolicy(Spec, frozen=True):
    scheduling_policy: _SchedulingPolicy = _SchedulingPolicy()


class _ElasticPolicy(Spec, frozen=True):
    min_replicas: Count | None = None


class _KubeflowSpec(Spec, frozen=True):
    run_policy: _RunPolicy = _RunPolicy()
    elastic_policy: _ElasticPolicy = _ElasticPolicy()
    launcher_creation_policy: str = ""


class KubeflowJob(Workload, frozen=True, kw_only=True):
    api = "kubeflow.org/v1"
    replica_field: ClassVar[str]

    @classmethod
    def default_replicas(cls, role: str) -> int:
        return 0 if cls.family == "MPIJob" and role == WORKER else 1

    @classmethod
    def read_rule(cls, spec: Json, annotations: dict[str, str]) -> Rule:
        job = msgspec.convert(spec, _KubeflowSpec)
        roles = msgspec.convert(spec.get(cls.replica_field) or {}, dict[str, _Replicas])
        replicas = {
            role.lower(): stated.get("replicas", cls.default_replicas(role.lower()))
            for role, stated in (spec.get(cls.replica_field) or {}).items()
        }
        minimum = (
            job.run_policy.scheduling_policy.min_available
            or job.elastic_policy.min_replicas
            or sum(replicas.values())
        )
        if job.launcher_creation_policy == "WaitForWorkersReady":
            minimum = min(minimum, replicas.get(WORKER, 0))
        if cls is PyTorchJob and "Worker" in roles:
            minimum = _in_whole_segments(minimum, replicas.get("master", 0), roles["Worker"])
        # Where some replicas may be left out, the one that the others connect to must not be among them.
        needs_master = replicas.get("master") and minimum < sum(replicas.values())
        return Rule(minimum=minimum, parts=(Part(role="master", minimum=1),) if needs_master else ())


def _in_whole_segments(minimum: int, masters: int, workers: _Replicas) -> int:
    """KAI needs all of each segment that the minimum reaches into."""
    size = workers.template.count(keys.KAI_SEGMENT_SIZE)
    if not size or minimum <= masters:
        return minimum
    needed = min(ceil((minimum - masters) / size) * size, workers.replicas)
    return max(minimum, masters + needed)


class PyTorchJob(KubeflowJob, frozen=True, kw_only=True, tag="pytorchjob"):
    family, plural, replica_field = "PyTorchJob", "pytorchjobs", "pytorchReplicaSpecs"


class TFJob(KubeflowJob, frozen=True, kw_only=True, tag="tfjob"):
    family, plural, replica_field = "TFJob", "tfjobs", "tfReplicaSpecs"


class XGBoostJob(KubeflowJob, frozen=True, kw_only=True, tag="xgboostjob"):
    family, plural, replica_field = "XGBoostJob", "xgboostjobs", "xgbReplicaSpecs"


class PaddleJob(KubeflowJob, frozen=True, kw_only=True, tag="paddlejob"):
    family, plural, replica_field = "PaddleJob", "paddlejobs", "paddleReplicaSpecs"


class JAXJob(KubeflowJob, frozen=True, kw_only=True, tag="jaxjob"):
    family, plural, replica_field = "JAXJob", "jaxjobs", "jaxReplicaSpecs"


class MPIJob(KubeflowJob, frozen=True, kw_only=True, tag="mpijob"):
    family, plural, replica_field = "MPIJob", "mpijobs", "mpiReplicaSpecs"


class MPIOperatorJob(MPIJob, frozen=True, kw_only=True, tag="mpijob-v2"):
    api = "kubeflow.org/v2beta1"


class _RayWorkers(Spec, frozen=True):
    group_name: str
    replicas: Count = 0
    min_replicas: Count = 0
    num_of_hosts: Count = 1
    suspend: bool = False


class _RaySpec(Spec, frozen=True):
    worker_group_specs: tuple[_RayWorkers, ...] = ()


class RayCluster(Workload, frozen=True, kw_only=True, tag="raycluster"):
    api, family, plural = "ray.io/v1", "RayCluster", "rayclusters"

    @classmethod
    def read_rule(cls, spec: Json, annotations: dict[str, str]) -> Rule:
        workers = (
            Part(
                role=each.group_name, minimum=(each.min_replicas or each.replicas) * max(1, each.num_of_hosts)
            )
            for each in msgspec.convert(spec, _RaySpec).worker_group_specs
            if not each.suspend
        )
        return Rule(parts=(Part(role=RAY_HEAD, minimum=1), *(part for part in workers if part.minimum)))


class _Size(Spec, frozen=True):
    size: Count = 1


class _LeaderWorkerSpec(Spec, frozen=True):
    leader_worker_template: _Size = _Size()
    startup_policy: str = ""


class LeaderWorkerSet(Workload, frozen=True, kw_only=True, tag="leaderworkerset"):
    """Each of its replicas is a gang."""

    api, family, plural = "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets"

    @classmethod
    def read_rule(cls, spec: Json, annotations: dict[str, str]) -> Rule:
        read = msgspec.convert(spec, _LeaderWorkerSpec)
        # With either of these, workers are created only after their leader is placed.
        late = (
            read.startup_policy == "LeaderReady"
            or "leaderworkerset.sigs.k8s.io/exclusive-topology" in annotations
        )
        workers = Part(role=WORKER, minimum=max(0, read.leader_worker_template.size - 1), late=late)
        return Rule(parts=(Part(role=LEADER, minimum=1), workers))


class _JobSpec(Spec, frozen=True):
    parallelism: Count = 1
    completions: Count | None = None


class _JobTemplate(_Template, frozen=True):
    spec: _JobSpec = _JobSpec()


class _ReplicatedJob(Spec, frozen=True):
    name: str
    replicas: Count = 1
    template: _JobTemplate = _JobTemplate()
    depends_on: tuple[Json, ...] = ()


class _StartupPolicy(Spec, frozen=True):
    startup_policy_order: str = ""


class _JobSetSpec(Spec, frozen=True):
    replicated_jobs: tuple[_ReplicatedJob, ...] = ()
    startup_policy: _StartupPolicy = _StartupPolicy()


class JobSet(Workload, frozen=True, kw_only=True, tag="jobset"):
    api, family, plural = "jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets"

    @classmethod
    def read_rule(cls, spec: Json, annotations: dict[str, str]) -> Rule:
        read = msgspec.convert(spec, _JobSetSpec)
        in_order = read.startup_policy.startup_policy_order == "InOrder"
        # With this, a job's other pods are refused until its first is placed.
        leaders_only = "alpha.jobset.sigs.k8s.io/exclusive-topology" in annotations
        jobs_needed = min(stated_count(annotations, keys.KAI_MINIMUM), len(read.replicated_jobs))
        parts, splits = [], []
        for job in read.replicated_jobs:
            each, stated = job.template.spec, job.template.count(keys.KAI_MINIMUM)
            pods = min(each.parallelism, each.completions or each.parallelism)
            pods = 1 if leaders_only else stated or pods
            late = not jobs_needed and (in_order or bool(job.depends_on))
            parts.append(Part(role=job.name, minimum=job.replicas * pods, late=late))
            if stated and not (late or jobs_needed):
                splits.append(_by_replica(job, pods))
        branches = (Branch(name="", minimum=jobs_needed),) if jobs_needed else ()
        return Rule(parts=tuple(parts), splits=tuple(splits), branches=branches)


def _by_replica(job: _ReplicatedJob, pods: int) -> Split:
    """One replica's spare pods must not stand in for another's."""
    selector = LabelSelector(match_labels={REPLICATED_JOB: job.name})
    labels = ("jobset.sigs.k8s.io/job-index",)
    return Split(name=job.name, selector=selector, labels=labels, size=pods, minimum=job.replicas)


KUBEFLOW_JOBS = (PyTorchJob, TFJob, XGBoostJob, PaddleJob, JAXJob, MPIJob, MPIOperatorJob)
WORKLOADS: tuple[type[Workload], ...] = (*KUBEFLOW_JOBS, RayCluster, LeaderWorkerSet, JobSet)
