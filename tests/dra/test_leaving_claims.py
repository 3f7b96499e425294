"""Devices that are about to be free are waited for, and nobody is evicted in their place."""

import pytest

from schemas.orders import Bind, ReleaseClaim
from tests.support.builders import merged
from tests.support.dra import CLAIM, CLASSES, a_dra_node, claim_of, free_claims, of_priority
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")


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
