"""Pods that come to a named claim while it is being held, freed or withdrawn."""

import pytest

from allot.sandbox.dra.drivers import NVIDIA
from allot.sandbox.dra.manifests import claim_manifest, request, with_claims
from schemas import keys
from schemas.orders import Bind
from tests.support.dra import CLAIM, CLASSES, a_claiming_pod, a_cpu_pod, a_dra_node, free_claims
from tests.support.queues import an_own_queue
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")


def a_world(*manifests, cards=1, **options):
    claim = claim_manifest("shared", request(NVIDIA))
    return World(*CLASSES, *a_dra_node("n", cards), claim, *manifests, **options)


def a_sharer(name, priority=0, **fields):
    return with_claims(a_cpu_pod(name, spec={"priority": priority}, **fields), "shared")


def an_owner(name, priority=0, **fields):
    return a_claiming_pod(name, pod=a_cpu_pod(name, spec={"priority": priority}, **fields))


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_victims_replacement_does_not_keep_the_claim_from_being_freed(is_gone):
    world = a_world(a_sharer("victim")).add(*an_owner("high", 9))
    if is_gone:
        world.finish()

    world.add(a_sharer("replacement"))

    assert "promised to another pod" in world.message("replacement")
    assert free_claims(world.finish()).bound() == ["high"]
    assert world.evicted == ["victim"]


def test_the_replacement_joins_once_the_preemptor_is_deleted():
    world = a_world(a_sharer("victim")).add(*an_owner("high", 9)).add(a_sharer("replacement"))

    assert "replacement" in world.remove("high").bound()


def test_a_higher_pod_keeps_its_claim_against_a_lower_hold():
    world = a_world(a_sharer("victim")).add(*an_owner("middle", 5)).add(a_sharer("top", 9))

    assert (world.bound(), world.held()) == (["top", "victim"], {})


def test_replicas_that_share_a_claim_all_start_after_one_has_preempted():
    world = a_world(*an_owner("low")).add(a_sharer("a", 9), a_sharer("b", 9), a_sharer("c", 9))

    assert free_claims(world.finish()).bound() == ["a", "b", "c"]


def test_a_pod_that_takes_over_an_allocated_claim_must_fit_its_queue():
    team = {"labels": {keys.QUEUE: "team"}}
    world = a_world(an_own_queue("team", 1, limit=1), a_sharer("first", **team), cards=2)
    world.remove("first").add(*an_owner("other", **team)).add(a_sharer("second", **team))

    assert world.bound() == ["other"]
    assert "limit" in world.message("second")
    assert world.remove("other").bound() == ["second"]


def test_nobody_joins_a_reservation_that_an_edit_of_the_claim_has_doomed():
    world = a_world(a_sharer("a"), stalled=[Bind])
    world.change("shared", {"metadata": {"labels": {"edited": "yes"}}}, CLAIM).add(a_sharer("b"))
    assert len(world.view.seats) == 1

    world.stalled.clear()
    assert world.wait(30).wait(30).bound() == ["a", "b"]


def test_a_gang_that_shares_a_claim_reclaims_the_one_card_that_it_needs():
    world = a_world(an_own_queue("one", 1), an_own_queue("two", 1), cards=2)
    for name in "xy":
        world.add(*an_owner(name, labels={keys.QUEUE: "one"})).wait(5)

    gang = {keys.GANG: "g", keys.GANG_MINIMUM: "3"}
    world.add(*(a_sharer(name, labels={keys.QUEUE: "two"}, annotations=gang) for name in "abc"))

    assert world.evicted == ["y"]
    assert free_claims(world.finish()).bound() == ["a", "b", "c", "x"]
