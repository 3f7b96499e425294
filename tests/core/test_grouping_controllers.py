"""Gangs that Volcano's controller manager or KAI's pod-grouper would make, with those and without."""

import pytest

from schemas import keys
from schemas.orders import Bind, CreateQueue
from tests.support.builders import a_node, a_pod, merged
from tests.support.gangs import (
    KAI,
    VOLCANO,
    a_controller,
    a_group,
    a_pytorch_job,
    controllers_group,
    controllers_mark,
    members,
    owned,
    pods_of,
    pytorch_pods,
)
from tests.support.queues import a_definition, a_volcano_queue
from tests.support.world import World

SERVED = {"scheduler_name": ("kai-scheduler", "volcano")}
THREE = {keys.VOLCANO_MINIMUM: "3"}
DEPLOYED = a_controller("ReplicaSet", annotations=THREE, spec=VOLCANO)


def mark(world, name, key=keys.VOLCANO_GROUP):
    return world.change(name, {"metadata": {"annotations": {key: "made"}}})


@pytest.mark.parametrize(
    "owner",
    [
        *(
            a_controller(kind, annotations=THREE, spec=VOLCANO)
            for kind in ("ReplicaSet", "StatefulSet", "Job")
        ),
        a_controller("Job", annotations={keys.KAI_MINIMUM: "3"}, spec=KAI),
    ],
)
@pytest.mark.parametrize("is_seen_last", [False, True])
def test_a_minimum_on_the_owner_counts_from_the_first_pod(owner, is_seen_last):
    world = World(a_node(cards=2), *([] if is_seen_last else [owner]), **SERVED)
    world.add_in_turn(*pods_of(owner, 3)).wait(1).add(*([owner] if is_seen_last else []))
    assert "job has room for 2 of the 3" in world.wait(60).message("job-0")

    assert len(world.add(a_node("m")).bound()) == 3


def test_nothing_is_bound_while_the_controller_marks_one_pod_after_another():
    owner = a_controller("ReplicaSet", annotations=THREE, spec=VOLCANO)
    world = World(a_node(cards=2), owner, *pods_of(owner, 3), **SERVED).wait(1).add(a_group("made", 3))
    for number in range(3):
        assert mark(world, f"job-{number}").wait(5).bound() == []

    assert len(world.add(a_node("m")).bound()) == 3


@pytest.mark.parametrize(
    ("dialect", "owner", "pods"),
    [
        ("volcano", DEPLOYED, pods_of(DEPLOYED, 3)),
        ("kai", a_pytorch_job(2), [merged(pod, {"spec": KAI}) for pod in pytorch_pods(2, {})]),
    ],
)
def test_a_gang_keeps_its_room_when_it_is_marked_between_its_reservation_and_its_binding(
    dialect, owner, pods
):
    world = World(a_node(cards=3), owner, *pods, stalled=[Bind], **SERVED).wait(1)
    world.add(a_pod("rival", cards=1), controllers_group(dialect, pods)).wait(1)

    for pod in pods:
        world.change(pod["metadata"]["name"], controllers_mark(dialect, pod)).wait(1)
    world.stalled.clear()

    assert world.wait(10).bound() == sorted(pod["metadata"]["name"] for pod in pods)


def test_a_pod_that_names_no_group_is_no_member_of_one_that_a_user_wrote():
    master, *workers = pytorch_pods(2)
    named = (merged(pod, {"metadata": {"annotations": {keys.KAI_GROUP: "own"}}}) for pod in workers)
    job = a_pytorch_job(2, runPolicy={"schedulingPolicy": {"minAvailable": 1}})

    world = World(a_node(cards=2), job, master).add(a_group("own", 2, "kai"), *named)

    assert world.wait(5).bound() == ["job-master-0"]


def test_a_volcano_job_that_missed_volcanos_webhook_still_needs_all_its_tasks():
    group = owned(a_group("g", 0, minTaskMember={"w": 2}), "batch.volcano.sh/v1alpha1", "Job")

    assert "room for 1 of the 2" in World(a_node(), group, *members("g", 2, role="w")).message("g-w-0")


@pytest.mark.parametrize("is_on_the_job", [True, False])
def test_with_skip_podgrouper_no_pod_is_bound_before_another_controller_has_marked_it(is_on_the_job):
    skip = {"metadata": {"annotations": {keys.KAI_SKIP_GROUPER: "true"}}}
    job = merged(a_controller("Job", spec=KAI), skip if is_on_the_job else {})
    (pod,) = pods_of(job, 1)
    world = World(a_node(), job, merged(pod, {} if is_on_the_job else skip), **SERVED).wait(60)
    assert "waits until the annotation pod-group-name" in world.message("job-0")

    assert mark(world.add(a_group("made", 1, "kai")), "job-0", keys.KAI_GROUP).bound() == ["job-0"]


def test_a_replacement_joins_the_pods_that_a_controller_marked_before_it_was_removed():
    owner = a_controller("ReplicaSet", annotations=THREE, spec=VOLCANO)
    *first, replacement = pods_of(owner, 4)
    world = World(a_node(cards=3), owner, a_group("made", 3), *first, **SERVED)
    for number in range(3):
        mark(world, f"job-{number}")

    assert world.remove("job-0").add(replacement).bound() == ["job-1", "job-2", "job-3"]


def test_an_owner_that_states_no_minimum_delays_nothing():
    owner = a_controller("ReplicaSet", spec=VOLCANO)

    assert World(a_node(), owner, *pods_of(owner, 2), **SERVED).bound() == ["job-0"]


def test_the_binder_is_asked_to_confirm_an_owner_that_was_never_seen():
    world = World(a_node(), *pods_of(a_controller("Job", spec=VOLCANO), 1), **SERVED).wait(3)

    (quorum,) = {order.quorum for order in world.orders if getattr(order, "quorum", None)}
    assert (world.bound(), quorum.kind, quorum.name, quorum.members) == (["job-0"], "job", "job", 1)


def test_kais_pod_grouper_gets_time_for_a_kind_that_allot_does_not_read():
    pods = [owned(a_pod(name, cards=1, spec=KAI), "example.com/v1", "Training") for name in "ab"]
    world = World(a_node(), *pods, **SERVED).wait(1).add(a_group("made", 2, "kai"))

    assert mark(mark(world, "a", keys.KAI_GROUP), "b", keys.KAI_GROUP).wait(60).bound() == []


def test_a_minimum_that_kai_could_not_read_is_refused():
    job = a_controller("Job", annotations={keys.KAI_MINIMUM: "many"}, spec=KAI)

    assert "batch-min-member is 'many'" in World(a_node(), job, *pods_of(job, 1), **SERVED).message("job-0")


@pytest.mark.parametrize(("labels", "spec"), [({}, KAI), ({"runai/queue": "q"}, {})])
def test_a_pytorch_job_for_kai_is_a_gang_without_the_queue_label(labels, spec):
    pods = (merged(pod, {"spec": spec}) for pod in pytorch_pods(2, labels))
    world = World(a_node(cards=2), a_pytorch_job(2), *pods, **SERVED)
    assert world.wait(60).bound() == []

    assert len(world.add(a_node("m")).bound()) == 3


def test_a_workload_that_says_nothing_is_no_fact():
    world = World(a_controller("ReplicaSet"), a_controller("Job"), a_controller("Deployment"))

    assert not any(world.view.fact_tables())


def test_volcanos_standard_queues_are_created_where_its_crd_is_and_they_are_not():
    def created(world):
        return [order.name for order in world.wait(5).wait(600).orders if isinstance(order, CreateQueue)]

    def with_crd(*manifests, **policy):
        return World(*manifests, **policy).add(a_definition("volcano"), kind="volcano-queue-crd")

    assert created(World(a_group("g", 1))) == created(with_crd(volcano_queues=())) == []
    assert sorted(created(with_crd())) == ["default", "root"]
    world = with_crd(a_volcano_queue("default", weight=7))
    assert created(world) == ["root"]
    assert created(world.remove("default", "volcano-queue").wait(1)) == ["root", "default"]
