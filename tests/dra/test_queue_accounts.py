"""What queues are charged and can divide, as slices and claims come and go."""

import pytest

from scheduler.core.queues.accounts import accounts_of
from schemas import keys
from schemas.queues.queue import GPU, ONE
from tests.support.dra import CLASSES, a_claiming_pod, a_cpu_pod, a_dra_node
from tests.support.queues import an_own_queue
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")


def in_team(name):
    return a_claiming_pod(name, pod=a_cpu_pod(name, labels={keys.QUEUE: "team"}))


def cards_wanted(world):
    accounts = accounts_of(world.view)
    return sum(accounts.balance(queue).waiting.get(GPU, 0) for queue in accounts.tree.queues.values()) / ONE


def test_queues_divide_the_cards_of_a_slice_that_comes_after_its_node():
    node, slice_ = a_dra_node("n", 2)
    world = World(an_own_queue("team", 1), *CLASSES, node)
    assert accounts_of(world.view).total(GPU) == 0

    assert accounts_of(world.add(slice_).view).total(GPU) == 2 * ONE
    assert accounts_of(world.remove(slice_["metadata"]["name"], "resourceslice").view).total(GPU) == 0


def test_a_pods_demand_counts_a_claim_or_class_that_comes_after_it():
    claim, pod = in_team("waits")
    for early, late in ((CLASSES, [claim]), ([claim], CLASSES)):
        world = World(an_own_queue("team", 0, limit=0), *a_dra_node(), *early, pod, stalled=[object])
        assert cards_wanted(world) == 0

        assert cards_wanted(world.add(*late)) == 1


def test_a_running_pod_stays_charged_while_its_driver_lists_no_devices():
    node, slice_ = a_dra_node("n")
    world = World(an_own_queue("team", 1, limit=1), *CLASSES, node, slice_, *in_team("a"))

    world.remove(slice_["metadata"]["name"], "resourceslice").add(*a_dra_node("more"), *in_team("b"))

    assert world.bound() == world.rebuild().bound() == ["a"]
