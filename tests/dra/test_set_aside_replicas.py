"""A replica that is set aside for its odd claim holds no room, and waits like any other pod."""

import pytest

from allot.sandbox.dra.drivers import NVIDIA
from allot.sandbox.dra.manifests import request
from schemas import keys
from tests.support.builders import a_node, merged
from tests.support.dra import CLAIM, CLASSES, a_claiming_pod, a_cpu_pod, a_dra_node, claim_of, of_priority
from tests.support.gangs import sla
from tests.support.preemption import a_low_pod
from tests.support.queues import an_own_queue
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")

FREED = {"metadata": {"finalizers": None}, "status": None}


def with_an_odd_replica(world, selector="true", **fields):
    odd = a_claiming_pod("odd", request(NVIDIA, selector), pod=a_cpu_pod("odd", **fields))
    world.wait(1).add(*odd).wait(1)
    world.add(*(each for i in range(2) for each in a_claiming_pod(f"r{i}", pod=a_cpu_pod(f"r{i}", **fields))))
    assert world.wait(1).held() == {"odd": ""}
    return world


def in_queue(name):
    return {"labels": {keys.QUEUE: name}}


def test_it_holds_the_device_of_a_pod_that_is_leaving_before_a_later_pod_does():
    elsewhere = [a_node("other"), a_low_pod("low", 1000, "other", priority=-1)]  # So that pods may preempt.
    world = with_an_odd_replica(World(*CLASSES, *a_dra_node(), *elsewhere, *of_priority("runs", 0)))

    assert world.terminate("runs").held() == {"odd": "n"}


def test_it_waits_for_its_queues_turn():
    running = [each for i in range(2) for each in of_priority(f"runs-{i}", 0, **in_queue("a"))]
    queues = [an_own_queue("a", 1), an_own_queue("b", 1)]
    world = World(*CLASSES, *a_dra_node("n", 2), *queues, *running, preemption=False)
    with_an_odd_replica(world, **in_queue("a")).add(*of_priority("entitled", 0, **in_queue("b")))
    world.remove("runs-0").publish(CLAIM, merged(claim_of(world, "runs-0"), FREED))

    world.change("odd", {"metadata": {"annotations": {"edited": "yes"}}})  # That wakes it first.

    assert world.bound() == ["entitled", "runs-1"]


def test_it_does_not_ask_for_a_node_that_its_queues_limit_leaves_no_use_for():
    world = World(*CLASSES, *a_dra_node(), an_own_queue("a", 1, limit=1), *of_priority("runs", 0))
    world.add(*of_priority("first", 0, labels={keys.QUEUE: "a", "other": "shape"}))

    with_an_odd_replica(world, **in_queue("a"))

    assert world.condition("first")["reason"] == "Unschedulable"
    assert world.condition("odd")["reason"] != "Unschedulable"


def test_it_is_not_told_that_it_holds_room_when_it_is_overdue():
    world = World(*CLASSES, *a_dra_node(), *of_priority("runs", 0))
    with_an_odd_replica(world, annotations=sla("10s"), spec={"nodeSelector": {"pool": "none"}})

    assert "but holds no room" in world.wait(10).message("odd")


def test_it_does_not_keep_its_replicas_from_reclaiming_once_their_share_covers_them():
    queues = [an_own_queue("a", 0), an_own_queue("b", 0), an_own_queue("c", 2)]
    running = [*of_priority("b0", 0, **in_queue("b")), *of_priority("b1", 0, **in_queue("b"))]
    meek = a_cpu_pod("c", spec={"preemptionPolicy": "Never"}, **in_queue("c"))
    world = World(*CLASSES, *a_dra_node("n", 2), *queues, *running)
    world.add(*a_claiming_pod("c", request(NVIDIA, count=2), pod=meek))
    assert with_an_odd_replica(world, "false", **in_queue("a")).evicted == []

    assert len(world.remove("c").wait(30).evicted) == 1
