"""For each kind: objects that use every field that is read, for the tests to make odd."""

from allot.sandbox.dra.drivers import HAMI, hami_slices
from allot.sandbox.dra.manifests import class_manifest, first_available, opaque_config
from schemas import keys
from schemas.dra.devices import TAINT_RULES
from schemas.gangs import owners
from schemas.gangs.controllers import CONTROLLERS
from schemas.text import write_time
from tests.core.test_derived_gangs import (
    RAY_GROUPS,
    WORKERS,
    a_jobset,
    an_lws,
    jobset_pods,
    lws_pods,
    ray_pods,
)
from tests.support import rules
from tests.support.builders import a_container, a_node, a_pause, a_pod, merged
from tests.support.dra import CLASSES, a_claiming_pod, a_share
from tests.support.gangs import (
    QUEUE,
    a_controller,
    a_gang,
    a_group,
    a_kubernetes_group,
    a_workload,
    kubernetes_members,
    members,
    owned,
    pods_of,
    sla,
)
from tests.support.preemption import a_budget, a_high_pod, a_low_pod
from tests.support.queues import (
    MAKERS,
    a_definition,
    a_kai_queue,
    a_usage,
    a_volcano_queue,
    an_own_queue,
    pods_in,
)
from tests.support.quotas import a_quota, for_classes
from tests.support.topology import a_hypernode, a_topology, kai_levels
from tests.support.world import START

ZONED = {rules.ZONE: "a"}
RULES = {
    "tolerations": [{"key": "k", "operator": "Equal", "value": "v", "effect": "NoSchedule"}],
    "nodeSelector": ZONED,
    "activeDeadlineSeconds": 600,
    **rules.apart(rules.a_term(app="db")),
    **rules.spread(app="web"),
    **rules.mounting("data"),
}
MOUNTS = [rules.a_class(), rules.a_claim("data"), a_pod("mounts", 100, spec=rules.mounting("data"))]
SOFT, IN_ZONE = {"mode": "soft", "highestTierAllowed": 1}, kai_levels(rules.ZONE, topology=None)
FINISHED = {"phase": "Succeeded", "containerStatuses": [{"name": "app0", "state": {"terminated": {}}}]}
VICTIM = [a_low_pod("low", 16384, card=1, labels={"app": "db"}), a_high_pod("high", 16384)]
LOCKED = {keys.NODE_LOCK: f"{write_time(START)},default,gone"}


def kubeflow(job):
    roles = {job.replica_field: {"Master": {"replicas": 1}, "Worker": {"replicas": 1}}}
    policies = {"runPolicy": {"schedulingPolicy": {"minAvailable": 2}}, "elasticPolicy": {"minReplicas": 1}}
    pods = (owned(a_pod(f"job-{i}", 100, labels=QUEUE), job.api, job.family) for i in range(2))
    return [a_workload(job.api, job.family, **roles, **policies), *pods]


def controller(kind):
    timers = {keys.PREEMPTION_DELAY: "1s", keys.PRIORITY_CLASS: "c", **sla("1s")}
    notes = {keys.VOLCANO_MINIMUM: "2", keys.KAI_MINIMUM: "2", keys.KAI_PREFERRED: rules.ZONE, **timers}
    workload = a_controller(kind.family, labels=QUEUE, annotations=notes, spec={"schedulerName": "allot"})
    return [workload, *(merged(pod, {"metadata": {"labels": QUEUE}}) for pod in pods_of(workload, 2))]


def pod_group(dialect, **spec):
    conditions = [{"type": "Unschedulable", "transitionID": "1", "nodePool": "other", "reason": "r"}]
    status = {"phase": "Pending", "running": 0, "conditions": conditions, "schedulingConditions": conditions}
    group = a_group("g", 2, dialect, annotations=sla("1s"), **spec) | {"status": status}
    return [group, *members("g", 2, dialect, role="w")]


# For each kind: an object to make odd, then others that make it count.
SHARER, SETTING = a_claiming_pod("p", a_share("1Gi")), opaque_config(HAMI, {"mode": "mps"})
SAMPLES = {
    "pause": [a_pause("binds", "why"), a_pod("p", 1000)],
    "allot-queue": [
        an_own_queue(
            "q",
            1,
            limit=2,
            guarantee=1,
            models={"A100": {"quota": 1}},
            namespaces=["default"],
            weight=2,
            preemptMinRuntime="1m",
        )
        | {"status": {"resources": {"gpu": {"held": "1"}}, "conditions": [{"type": "Valid"}]}},
        *pods_in("q", 3),
    ],
    "kai-queue": [
        a_kai_queue("q", 1, limit=2, parent="p", reclaimMinRuntime="1m", priority=5)
        | {"status": {"requested": {"cpu": "1"}, "childQueues": ["c"]}},
        a_kai_queue("p"),
        *pods_in("q", 3, "kai"),
    ],
    "volcano-queue": [
        a_volcano_queue("q", 1, limit=2, guarantee=1, parent="root", weight=2)
        | {"status": {"state": "Open", "allocated": {"cpu": "1"}}},
        *pods_in("q", 3, "volcano"),
    ],
    "usage": [a_usage(1_700_000_000, {"allot/q": 0.5}), an_own_queue("q"), *pods_in("q", 1)],
    **{f"{dialect}-queue-crd": [a_definition(dialect), *pods_in("q", 1, dialect)] for dialect in MAKERS},
    "node": [a_node("m", 2, labels=ZONED, annotations=LOCKED), a_pod("p", 16384, cards=2)],
    "pod": [
        a_high_pod(
            "p", 100, cpu=1, init=[a_container(200)], labels={"app": "web"}, spec=RULES, annotations=sla("1s")
        ),
        *MOUNTS,
    ],
    "poddisruptionbudget": [a_budget("b", 0, app="db"), *VICTIM],
    "namespace": [
        rules.a_namespace("default", team="a"),
        a_pod("p", 100, spec=rules.apart(rules.a_term(fields={"namespaceSelector": {}}, app="db"))),
    ],
    "persistentvolumeclaim": [rules.a_claim("data", selector={"matchLabels": {}}), MOUNTS[0], MOUNTS[2]],
    "persistentvolume": [rules.a_volume("disk", claimRef={"namespace": "default", "name": "data"}), *MOUNTS],
    "storageclass": [
        rules.a_class(allowedTopologies=[{"matchLabelExpressions": [{"key": rules.ZONE, "values": ["a"]}]}]),
        *MOUNTS[1:],
    ],
    "csistoragecapacity": [
        rules.a_capacity("c", "5Gi", ZONED),
        rules.of_storage("CSIDriver", rules.DRIVER, spec={"storageCapacity": True}),
        *MOUNTS,
    ],
    "csidriver": [rules.of_storage("CSIDriver", rules.DRIVER, spec={"storageCapacity": True}), *MOUNTS],
    "csinode": [rules.a_csi_node("n", 1), *MOUNTS],
    "volumeattachment": [
        rules.an_attachment("disk", "n"),
        rules.a_csi_node("n", 1),
        rules.a_volume("disk"),
        *MOUNTS,
    ],
    "resourcequota": [a_quota(20000, 100, scopeSelector=for_classes("NotIn", "x")), a_pod("p", 16384)],
    "finished-member": [a_gang("g", 2)[0] | {"status": FINISHED}, a_gang("g", 2)[1]],
    "rejection": [
        a_pod("rejected", 1000, annotations={keys.WHY: "It fits."}, spec={"nodeName": "n"})
        | {
            "status": {
                "phase": "Failed",
                "reason": "UnexpectedAdmissionError",
                "message": "Allocate failed",
                "conditions": [
                    {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2027-01-15T08:00:00Z"}
                ],
            }
        }
    ],
    "priorityclass": [
        {"kind": "PriorityClass", "metadata": {"name": "c"}, "value": 5, "preemptionPolicy": "Never"},
        *pod_group("volcano", priorityClassName="c"),
    ],
    "kubernetes-podgroup": [
        a_kubernetes_group("g", 2, disruptionMode={"all": {}}, priorityClassName="c")
        | {
            "status": {
                "conditions": [{"type": "PodGroupInitiallyScheduled", "status": "False", "reason": "x"}]
            }
        },
        *kubernetes_members("g", 2),
    ],
    "kubernetes-alpha-podgroup": [
        a_kubernetes_group(
            "g",
            2,
            "v1alpha2",
            disruptionMode="PodGroup",
            schedulingConstraints={"topology": [{"key": rules.ZONE}]},
        ),
        *kubernetes_members("g", 2),
    ],
    "volcano-podgroup": pod_group(
        "volcano",
        minTaskMember={"w": 1},
        subGroupPolicy=[{"name": "s", "subGroupSize": 1, "minSubGroups": 1, "networkTopology": SOFT}],
        networkTopology=SOFT,
    ),
    "kai-podgroup": pod_group(
        "kai",
        subGroups=[
            {"name": "all", "topologyConstraint": IN_ZONE},
            {"name": "w", "minMember": 2, "parent": "all"},
        ],
        topologyConstraint=IN_ZONE,
    ),
    "coscheduling-podgroup": pod_group("coscheduling"),
    **{job.kind(): kubeflow(job) for job in owners.KUBEFLOW_JOBS},
    **{kind.kind(): controller(kind) for kind in CONTROLLERS},
    "raycluster": [a_workload("ray.io/v1", "RayCluster", workerGroupSpecs=RAY_GROUPS), *ray_pods("head", 1)],
    "leaderworkerset": [an_lws(2, startupPolicy="LeaderReady"), *lws_pods(0, range(2))],
    "topology": [
        a_topology(rules.ZONE, rules.HOST, aliases={rules.ZONE: "zone"}),
        *pod_group("kai", topologyConstraint=kai_levels("zone", rules.HOST)),
    ],
    "hypernode": [
        a_hypernode("top", 2, children=["leaf"], nodes=["m"], pattern="^n", labels=ZONED, tierName="spine"),
        a_hypernode("leaf", 1, nodes=["n"]),
        *pod_group("volcano", networkTopology={"highestTierName": "spine"}),
    ],
    "deviceclass": [
        class_manifest(HAMI, "device.driver != ''", config=[SETTING], extendedResourceName="example.com/gpu"),
        *hami_slices("n", 1),
        *SHARER,
    ],
    "resourceslice": [*hami_slices("n", 1), *CLASSES, *SHARER],
    "resourceclaim": [
        *a_claiming_pod(
            "p",
            first_available(
                a_share("1Gi", name="a", count=2),
                a_share("2Gi", name="b", tolerations=[{"operator": "Exists"}]),
            ),
            constraints=[{"distinctAttribute": f"{HAMI}/uuid"}],
            config=[SETTING],
        ),
        *CLASSES,
        *hami_slices("n", 1),
    ],
    **{
        rule.kind(): [
            {
                "metadata": {"name": "r"},
                "spec": {"deviceSelector": {"pool": "n"}, "taint": {"key": "k", "effect": "NoSchedule"}},
            },
            *CLASSES,
            *hami_slices("n", 1),
            *SHARER,
        ]
        for rule in TAINT_RULES
    },
    "jobset": [a_jobset(WORKERS), *jobset_pods("workers", 2)],
}
