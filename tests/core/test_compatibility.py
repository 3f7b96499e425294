"""Every line that is not honoured stops its pods or is reported, and `doctor` lists it."""

import pytest

from allot.reports.doctor import check_manifests
from allot.reports.templates import templates_of
from schemas import keys
from schemas.compatibility.entry import On, Treatment
from schemas.compatibility.table import TABLE
from tests.support.builders import a_node, a_pod, merged
from tests.support.gangs import KAI, QUEUE, a_controller, a_group, members, owned, pods_of
from tests.support.quotas import a_quota
from tests.support.world import World

SERVED = {"scheduler_name": ("kai-scheduler",)}
DIALECT_OF = {"Volcano": "volcano", "KAI": "kai", "coscheduling": "coscheduling"}
LISTS = {"subGroups", "subGroupPolicy", "containers"}
# For the entries that depend on their value. Any other gets "x".
VALUES = {
    ("volcano.sh/numa-topology-policy", Treatment.REFUSED): "restricted",
    ("volcano.sh/numa-topology-policy", Treatment.REPORTED): "best-effort",
    ("spec.markUnschedulable", Treatment.REPORTED): False,
    ("spec.containers.resources.limits", Treatment.REFUSED): {"huawei.com/npu-core": "2"},
    ("mps", Treatment.REPORTED): "true",
}
CASES = [
    pytest.param(project, entry, key, on, id=f"{project} {on} {key} {entry.treatment}")
    for project, entries in TABLE.items()
    for entry in entries
    if entry.form or entry.treatment is not Treatment.HONOURED
    for key in entry.keys
    for on in entry.on
    if on in (On.POD, On.WORKLOAD, On.POD_GROUP)
    and key not in ("spec.schedulingGates.name", keys.KAI_REQUIRED, keys.KAI_PREFERRED)
]


def line(key, value):
    if not key.startswith("spec."):
        return {"metadata": {"annotations": {key: value}}}
    for name in reversed(key.split(".")):
        if name in LISTS:
            value = [value | {"name": "s"}]
        value = {name: value}
    return value


def doctor(world):
    return [(each.message, each.subjects, each.blocking) for each in check_manifests(world.view)]


def why(world, name):
    return world.pod(name)["metadata"]["annotations"][keys.WHY]


@pytest.mark.parametrize(("project", "entry", "key", "on"), CASES)
def test_each_line_is_refused_or_reported_and_doctor_lists_it(project, entry, key, on):
    dialect, patch = DIALECT_OF.get(project, "volcano"), line(key, VALUES.get((key, entry.treatment), "x"))
    job = a_controller("Job", "g", spec=KAI)
    first, *rest = {
        On.POD: [a_pod("g-0", cards=1, spec=KAI)],
        On.WORKLOAD: [job, *pods_of(job, 1)],
        On.POD_GROUP: [a_group("g", 1, dialect), *members("g", 1, dialect, role="s")],
    }[on]
    world = World(a_node(), merged(first, patch), *rest, **SERVED)
    (pod,) = (name for kind, name in world.objects if kind == "pod")
    words = entry.noun.format(key=key.removeprefix("spec."), value="'x'")

    if entry.treatment is Treatment.REFUSED:
        assert world.condition(pod)["reason"] == "Refused"
        told = world.message(pod)
    elif on is On.POD_GROUP:
        told = world.group("g", dialect)["metadata"]["annotations"][keys.NOTICE]
    else:
        told = why(world, pod)
    assert words in told
    assert bool(world.bound()) == (entry.treatment is not Treatment.REFUSED)
    assert [blocks for message, _, blocks in doctor(world) if words in message] == [not world.bound()]


def test_doctor_lists_a_gate_that_only_volcano_would_lift():
    def gated(name):
        return doctor(World(a_node(), a_pod("p", spec={"schedulingGates": [{"name": name}]})))

    ((message, _, blocks),) = gated("scheduling.volcano.sh/queue-allocation-gate")
    assert blocks
    assert "Only Volcano lifts it" in message
    assert gated("example.com/other") == []


def test_every_annotation_that_is_read_on_pods_is_in_the_table():
    listed = {key for entries in TABLE.values() for entry in entries for key in entry.keys}

    assert keys.READ_ON_PODS - keys.WRITTEN_BY_ALLOT - listed == set()


def test_defaults_and_other_tools_labels_are_no_difference():
    group = a_group("job-1", 1, queue="default", minResources={"cpu": "1"})
    kai = a_group("k", 1, "kai", queue="default-queue", markUnschedulable=True, schedulingBackoff=-1)
    plain = a_pod("p", labels={"project": "apollo", "grove.io/podgang": "g"}, spec={"resourceClaims": []})

    assert doctor(World(a_node(), group, kai, plain)) == []


def test_a_required_topology_in_a_template_alone_is_ignored_as_by_kai():
    job = a_controller("Job", spec=KAI)
    (pod,) = pods_of(job, 1)

    world = World(
        a_node(), job, merged(pod, line("kai.scheduler/topology-required-placement", "r")), **SERVED
    )

    assert world.bound() == ["job-0"]
    assert "KAI ignores it there too. Move it to the workload" in why(world, "job-0")


def test_removing_an_unknown_level_from_a_deployment_frees_its_pods():
    required = {"kai.scheduler/topology-required-placement": "rack"}
    replica_set = owned(a_controller("ReplicaSet", spec=KAI), "apps/v1", "Deployment")
    deployment = a_controller("Deployment", annotations=required, spec=KAI)
    world = World(a_node(), deployment, replica_set, *pods_of(replica_set, 1), **SERVED)
    assert world.message("job-0").startswith("ReplicaSet default/job requires a topology, but no node has")

    world.change("job", {"metadata": {"annotations": dict.fromkeys(required)}}, "deployment")
    assert world.bound() == ["job-0"]


@pytest.mark.parametrize(
    ("pod", "words"),
    [
        (a_pod("p", labels={"priorityClassName": "train"}), "counts only for KAI's pods"),
        (a_pod("p", labels=QUEUE | {"priorityClassName": "trian"}), "PriorityClass 'trian' is ignored"),
        (a_pod("p", annotations={keys.PRIORITY_CLASS: "gone"}), "PriorityClass 'gone' is ignored"),
    ],
)
def test_a_class_that_does_not_count_is_reported(pod, words):
    world = World(a_node(), pod)

    assert words in why(world, "p")
    assert words in str(doctor(world))


def test_a_pod_that_does_not_follow_its_workload_is_told_how_to():
    job = a_controller("Job", annotations={keys.VOLCANO_MINIMUM: "2"})
    world = World(a_node(), job, *pods_of(job, 2))
    assert "Its Job has a minimum of 2, which is ignored" in why(world, "job-0")

    following = (merged(pod, line(keys.FOLLOW_WORKLOAD, "true")) for pod in pods_of(job, 2))
    assert "room for 1 of the 2" in World(a_node(), job, *following).message("job-0")


def test_doctor_lists_a_workload_that_has_no_pods_yet():
    job = a_controller("Job", annotations={"kai.scheduler/topology-required-placement": "rack"})

    assert [finding[1:] for finding in doctor(World(job))] == [(["Job default/job"], True)]


@pytest.mark.parametrize(
    ("pod", "findings"),
    [
        (a_pod("p", limits={"nvidia.com/gpumem": 1000}), []),  # The webhook adds the count.
        (a_pod("p", annotations={"gpu-fraction": "0.5"}), [("needs Allot's webhook", False)]),
        (a_pod("p", annotations={"gpu-fraction": "2"}), [("would refuse", True), ("webhook", False)]),
        (a_pod("p", annotations={"volcano.sh/qos-level": "-1"}), [("qos-level is not enforced", False)]),
        (a_pod("p", annotations={"volcano.sh/numa-topology-policy": "restricted"}), [("would refuse", True)]),
        ({"metadata": 3, "spec": {"containers": [4]}}, [("cannot be read", True)]),
    ],
)
def test_doctor_judges_the_template_of_a_workload_that_has_no_pods(pod, findings):
    view, template = World(a_node()).view, {"metadata": pod["metadata"], "spec": pod["spec"]}
    meta = {"name": "nightly", "namespace": "default", "uid": "u", "resourceVersion": "1"}
    raw = {"metadata": meta, "spec": {"jobTemplate": {"spec": {"tasks": [{"template": template}]}}}}

    found = check_manifests(view, list(templates_of(view, "Volcano CronJob", raw)))

    for finding, (words, blocking) in zip(found, findings, strict=True):
        assert words in finding.message
        assert (finding.subjects, finding.blocking) == (["Volcano CronJob default/nightly"], blocking)


def test_a_cordon_may_name_a_cards_index_and_doctor_lists_one_that_names_nothing():
    node = a_node(
        cards=2, annotations={keys.CARD_CORDON: "0,GPU-gone"}, labels={"volcano.sh/revocable-zone": "z"}
    )
    world = World(node, a_pod("a", cards=1), a_pod("b", cards=1))

    assert (world.bound(), world.cards_of("a")) == (["a"], [1])
    assert [message.split(" ")[:3] for message, _, _ in doctor(world)] == [
        [keys.CARD_CORDON, "has", "'GPU-gone',"],
        ["volcano.sh/revocable-zone", "is", "not"],
    ]


def test_a_node_of_the_pool_is_told_once_and_until_it_is_mended():
    cordon = {keys.CARD_CORDON: "GPU-gone"}
    nodes = a_node(annotations=cordon, labels={"pool": "allot"}), a_node("other", annotations=cordon)
    world = World(*nodes, node_selector=("pool=allot",)).wait(600)
    ((name, reason, text),) = ((order.name, order.reason, order.text) for order in world.orders)
    assert (name, reason) == ("n", "NotEnforced")
    assert text.startswith("hami.io/device-cordon has 'GPU-gone'")

    world.change("n", line(keys.CARD_CORDON, "GPU-n-0"), "node").wait(1)
    assert keys.NOTICE not in world.objects["node", "n"]["metadata"]["annotations"]


@pytest.mark.parametrize("resource", ["nvidia.com/gpumem-H100", "nvidia.com/gpu-memory"])
def test_a_limit_on_a_variant_of_a_vendors_resource_is_reported(resource):
    world = World(a_quota(limits={resource: 1}))

    ((message, subjects, _),) = doctor(world)
    assert message.startswith(f"limits.{resource}: nothing enforces it")
    assert subjects == ["ResourceQuota default/gpus"]
    assert [order.warning for order in world.orders] == [message]


@pytest.mark.parametrize(
    ("operator", "tainted", "bound"),
    [("Gt", "950", ["p"]), ("Gt", "900", []), ("Lt", "80", ["p"]), ("Lt", "x", [])],
)
def test_a_toleration_may_compare_numbers(operator, tainted, bound):
    node = a_node(spec={"taints": [{"key": "sla", "value": tainted, "effect": "NoSchedule"}]})
    pod = a_pod("p", spec={"tolerations": [{"key": "sla", "operator": operator, "value": "900"}]})

    assert World(node, pod).bound() == bound
