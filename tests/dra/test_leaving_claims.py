"""Devices that are about to be free are waited for, and nobody is evicted in their place."""

import pytest

from allot.sandbox.dra.drivers import NVIDIA
from allot.sandbox.dra.manifests import claim_manifest, request, with_claims
from schemas import keys
from schemas.orders import Bind, ReleaseClaim, Void
from tests.support.builders import a_node, merged
from tests.support.dra import (
    CLAIM,
    CLASSES,
    a_cpu_pod,
    a_dra_node,
    allocate,
    by_limit,
    claim_of,
    free_claims,
    of_priority,
)
from tests.support.preemption import a_low_pod
from tests.support.queues import an_own_queue
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")

EDIT = {"metadata": {"annotations": {"edited": "yes"}}}


def two_cards(*manifests):
    return World(*CLASSES, *a_dra_node("n", 2), *manifests)


def test_nobody_is_evicted_for_a_device_that_the_controller_is_about_to_free():
    world = two_cards(*of_priority("gone", 1), *of_priority("low", 1)).remove("gone")

    assert world.add(*of_priority("high", 9)).evicted == []
    assert free_claims(world).bound() == ["high", "low"]


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_no_second_pod_is_evicted_while_the_victims_claim_has_only_its_mark_and_finalizer_left(is_rebuilt):
    world = two_cards(*of_priority("low", 1), *of_priority("middle", 5)).add(*of_priority("high", 9))
    world.stalled = {ReleaseClaim}
    world.finish().publish(CLAIM, merged(claim_of(world, "low"), {"status": None}))

    (world.rebuild() if is_rebuilt else world).wait(5)

    assert (world.evicted, world.held(), world.bound()) == (["low"], {"high": "n"}, ["middle"])
    world.stalled = set()
    assert world.wait(40).bound() == ["high", "middle"]


def test_nobody_is_evicted_for_a_device_that_only_the_order_of_a_deleted_pod_books():
    world = two_cards(*of_priority("low", 1))
    world.stalled = {Bind, ReleaseClaim}
    world.add(*of_priority("gone", 9)).remove("gone")

    assert world.add(*of_priority("high", 9)).evicted == []
    world.stalled = set()
    assert world.wait(40).bound() == ["high", "low"]


def on_a_named_claim(name, claim, priority):
    return with_claims(a_cpu_pod(name, spec={"priority": priority}), claim)


def test_nor_is_a_second_pod_evicted_where_a_waiting_one_names_the_victims_claim():
    world = two_cards(claim_manifest("kept", request(NVIDIA)), on_a_named_claim("low", "kept", 1))
    world.add(*of_priority("middle", 5)).add(*of_priority("high", 9))
    world.stalled = {ReleaseClaim}
    world.add(on_a_named_claim("successor", "kept", 1)).finish()

    world.publish(CLAIM, merged(claim_of(world, "kept"), {"status": None}))

    assert world.wait(5).evicted == ["low"]
    world.stalled = set()
    assert world.wait(40).bound() == ["high", "middle"]


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("progress", ["reserved", "allocated", "half released", "half released and rebuilt"])
def test_no_later_pod_holds_the_device_of_one_whose_order_is_being_withdrawn(progress, is_named):
    named = [claim_manifest("first", request(NVIDIA)), on_a_named_claim("first", "first", 0)]
    elsewhere = [a_node("other"), a_low_pod("low", 1000, "other", priority=-1)]  # So that pods may preempt.
    first = named if is_named else of_priority("first", 0)
    world = World(*CLASSES, *a_dra_node(), *elsewhere, *first, stalled=[Bind, ReleaseClaim])
    if progress != "reserved":
        allocate(world, next(order for order in world.orders if isinstance(order, Bind)))
    world.wait(2).add(*of_priority("second", 0, labels={"other": "shape"}))

    world.change("first", EDIT)
    if progress.startswith("half released"):
        world.publish(CLAIM, merged(claim_of(world, "first"), {"status": None}))
    (world.rebuild() if progress.endswith("rebuilt") else world).add(*of_priority("third", 0)).wait(2)

    assert "being withdrawn" in world.message("first")
    world.stalled = set()
    assert world.wait(40).bound() == ["first", "low"]


def go_on(world):
    world.stalled = set()
    return free_claims(world.wait(40).finish()).wait(40)


def stalled(world):
    world.stalled = {Bind, ReleaseClaim}
    return world


def test_nobody_is_evicted_for_a_device_that_is_being_taken_back_from_a_lower_pod():
    world = stalled(two_cards(*of_priority("runs", 1))).add(*of_priority("waits", 0)).change("waits", EDIT)

    assert world.add(*of_priority("high", 9)).message("high").count("It evicts nobody yet") == 1
    assert (go_on(world).evicted, world.bound()) == ([], ["high", "runs"])


def test_the_eviction_follows_if_the_other_pod_gets_its_device_again():
    world = stalled(two_cards(*of_priority("runs", 1))).add(*of_priority("top", 10)).change("top", EDIT)

    assert world.add(*of_priority("high", 9)).evicted == []
    assert (go_on(world).evicted, world.bound()) == (["runs"], ["high", "top"])


def test_a_preemptor_does_not_wait_for_a_pod_whose_bind_has_failed():
    world = stalled(two_cards(*of_priority("runs", 1))).add(*of_priority("refused", 5))
    (order,) = (each for each in world.orders if isinstance(each, Bind) and each.ticket.name == "refused")
    world.carry_out(Void(ticket=order.ticket, node="n", message="denied", avoid_node=True))

    assert world.settle().add(*of_priority("high", 9)).evicted == ["runs"]


def test_nobody_is_reclaimed_for_such_a_device():
    in_a, in_b = ({"labels": {keys.QUEUE: name}} for name in "ab")
    running = [*of_priority("runs-0", 0, **in_a), *of_priority("runs-1", 0, **in_a)]
    world = stalled(
        World(*CLASSES, *a_dra_node("n", 3), an_own_queue("a", 1), an_own_queue("b", 2), *running)
    )
    world.wait(1).add(*of_priority("waits", 0, **in_a)).change("waits", EDIT)

    assert world.add(*of_priority("entitled", 0, **in_b)).message("entitled").count("evicts nobody yet") == 1
    assert (go_on(world).evicted, world.bound()) == ([], ["entitled", "runs-0", "runs-1"])


def test_nobody_is_evicted_when_a_new_pod_names_the_claim_whose_device_was_held():
    world = stalled(two_cards(*of_priority("runs", 1), claim_manifest("kept", request(NVIDIA))))
    world.add(on_a_named_claim("gone", "kept", 0)).remove("gone").add(*of_priority("high", 9))

    world.add(on_a_named_claim("successor", "kept", 0)).change("high", EDIT)

    assert (go_on(world).evicted, world.bound()) == ([], ["high", "runs"])


def edited_once_allocated(pod):
    world = stalled(two_cards(by_limit("runs", 1))).add(pod)
    allocate(world, next(order for order in reversed(world.orders) if isinstance(order, Bind)))
    return world.settle().change(pod["metadata"]["name"], EDIT)


def test_a_pod_evicts_nobody_in_place_of_the_device_of_its_own_earlier_order():
    world = go_on(edited_once_allocated(by_limit("high", 9)))

    assert (world.evicted, world.bound()) == ([], ["high", "runs"])


def test_the_device_is_leaving_once_a_pod_that_never_named_its_claim_is_deleted():
    world = edited_once_allocated(by_limit("gone", 0)).remove("gone").add(by_limit("high", 9))

    assert (world.evicted, world.held()) == ([], {"high": "n"})
