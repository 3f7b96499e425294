"""The offline binder, which rewrites facts, and the one of `World`, which patches manifests."""

from typing import get_args

import pytest
from msgspec.structs import replace

from allot.offline.cluster import GRACE_SECONDS, InstantBinder
from allot.sandbox.dra.manifests import allocated, claim_manifest, request, result, with_claims
from schemas import keys, orders
from schemas.orders import AnyOrder, Order
from schemas.seat import Mark
from schemas.text import to_json, write_time
from tests.support.binder import ManifestBinder
from tests.support.builders import a_node, a_pod, a_running_pod, merged
from tests.support.gangs import a_group
from tests.support.preemption import a_high_pod, a_low_pod
from tests.support.queues import a_definition, a_kai_queue, a_usage, a_volcano_queue, an_own_queue, in_queue
from tests.support.quotas import a_quota
from tests.support.rules import a_claim, a_class, a_volume, mounting
from tests.support.world import START, World

LOCKED = {keys.NODE_LOCK: f"{write_time(START - 3600)},default,gone"}
NOMINATED = {"status": {"nominatedNodeName": "n"}}
MARKED = {"metadata": {"uid": "a", "annotations": {keys.MARK: to_json(Mark(order="o", uid="a", node="n"))}}}
WHOLE_AGAIN = {keys.GANG: "g", keys.GANG_MINIMUM: "1", keys.GANG_SHORT: "1"}
MOUNTING = [a_node(), a_claim("data"), a_pod("a", 1000, spec=mounting("data"))]
OF_A = {"metadata": {"name": "a", "uid": "a"}}
LISTED = allocated(claim_manifest("c", request("any")), "n", result("d", "n", "gpu-0"), pods=[OF_A])

# For each kind of order, clusters that call for it.
OCCASIONS = {
    orders.Annotate: [
        [a_node(annotations={keys.REJECTIONS: '{"count": 1}'})],
        [a_node(), a_running_pod("a", 1000, annotations=WHOLE_AGAIN, spec={"schedulerName": "allot"})],
    ],
    orders.Bind: [[a_node(), a_pod("a", 1000)]],
    orders.ClaimVolumes: [[a_class(), *MOUNTING], [a_class(provisioner=None), a_volume("disk"), *MOUNTING]],
    orders.ClearNomination: [[a_node(), a_pod("a", spec={"nodeName": "n"}) | NOMINATED]],
    orders.CreateQueue: [[a_definition("volcano") | {"kind": "volcano-queue-crd"}, a_volcano_queue("root")]],
    orders.Evict: [[a_node(), a_low_pod("low", 16384), a_high_pod("high", 1000)]],
    orders.RecordAssignment: [
        [a_node(), a_running_pod("a", 1000)],
        [a_node(), an_own_queue("q", namespaces=["default"]), a_pod("a", spec={"nodeName": "n"})],
    ],
    orders.ReleaseClaim: [[a_node(), LISTED, merged(with_claims(a_pod("a"), "c"), OF_A)]],
    orders.Report: [[a_pod("a", 1000)]],
    orders.SaveUsage: [
        [a_node(), an_own_queue("a"), a_usage(START - 60, {}), in_queue("a", "a-0", spec={"nodeName": "n"})]
    ],
    orders.TellGroup: [[a_group("g", 2)]],
    orders.TellQueue: [[an_own_queue("q")], [a_kai_queue("q", parent="gone")]],
    orders.Unlock: [[a_node(annotations=LOCKED)]],
    orders.Void: [[a_node(), merged(a_pod("a", 1000), MARKED)]],
    orders.WarnQuota: [[a_quota("16G")]],
}


def instant_binder(world):
    """Its versions must be later than those that the world has given out."""
    return InstantBinder(world.offline, first_version=1000)


def orders_within(seconds, world, kind, carry_out):
    """Return the orders of one kind that are given. No other is carried out."""
    given = []

    def take(order):
        if isinstance(order, kind):
            # An Unlock states the lock's age, which differs between two sendings of the same order.
            same = replace(order, age_seconds=0) if kind is orders.Unlock else order
            given.append(order.seen if kind is orders.SaveUsage else same)  # So do the sums.
            carry_out(order)

    for _ in range(seconds):
        world.now += 1
        world.offline.settle(take, most_steps=100)
    return given


@pytest.mark.parametrize("binder_for", [instant_binder, ManifestBinder])
@pytest.mark.parametrize("kind", get_args(AnyOrder))
def test_every_kind_of_order_is_carried_out_and_so_is_not_given_again(kind, binder_for):
    for manifests in OCCASIONS[kind]:
        world = World(*manifests, stalled=[Order])
        repeats = orders_within(20, world, kind, lambda order: None)
        assert repeats[-1] == repeats[-2]

        given = orders_within(40, world, kind, binder_for(world).carry_out)

        assert given.count(repeats[-1]) == 1


@pytest.mark.parametrize("binder_for", [instant_binder, ManifestBinder])
def test_an_order_of_an_unknown_kind_is_an_error(binder_for):
    class Reboot(Order, frozen=True, tag="reboot"):
        pass

    with pytest.raises(TypeError, match="Reboot"):
        binder_for(World()).carry_out(Reboot())


def test_a_victim_ends_with_its_grace_period():
    world = World(*OCCASIONS[orders.Evict][0], stalled=[Order])
    binder = instant_binder(world)
    binder.carry_out(next(order for order in world.orders if isinstance(order, orders.Evict)))

    def pods_after(seconds):
        world.now += seconds
        binder.end_victims()
        return sorted(pod.name for pod in world.view.pods.values())

    assert pods_after(GRACE_SECONDS - 1) == ["high", "low"]
    assert pods_after(1) == ["high"]


def test_a_cluster_that_does_not_come_to_rest_is_an_error():
    world = World(a_node())
    world.publish("pod", merged(a_pod("a", 1000), {"metadata": {"uid": "a"}}))

    with pytest.raises(RuntimeError, match="has not come to rest"):
        world.offline.settle(world.carry_out, most_steps=1)
