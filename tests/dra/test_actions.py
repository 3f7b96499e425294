"""Preemption, gangs, queues, holds and extended resources, for devices that DRA serves."""

import json
from functools import partial

import pytest

from allot.offline.cluster import at_once
from allot.reports.audit import find_drift
from allot.sandbox.dra.drivers import ATTACH_FAILED, ATTACHED, FABRIC, MIG_CLASS, NVIDIA
from allot.sandbox.dra.manifests import (
    allocated,
    claim_manifest,
    class_manifest,
    device,
    request,
    result,
    slice_manifest,
    with_claims,
)
from scheduler import selectors
from scheduler.core.fit.dra.cel import Selector
from scheduler.core.queues.accounts import accounts_of
from scheduler.worker import Worker
from schemas import keys
from schemas.events import Gone
from schemas.orders import Bind, ReleaseClaim
from schemas.queues.queue import GPU, ONE
from tests.support.builders import a_node, a_pod, merged
from tests.support.dra import (
    CLAIM,
    CLASSES,
    a_claiming_pod,
    a_cpu_pod,
    a_dra_node,
    a_share,
    claim_of,
    devices_of,
    free_claims,
    of_priority,
)
from tests.support.gangs import sla
from tests.support.queues import an_own_queue
from tests.support.topology import IN_ONE_RACK, RACK
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")


def a_world(*manifests, cards=1, kind="nvidia", **settings):
    return World(*CLASSES, *a_dra_node("n", cards, kind), *manifests, **settings)


def a_member(name, size=2, **labels):
    return a_cpu_pod(name, labels=labels, annotations={keys.GANG: "g", keys.GANG_MINIMUM: str(size)})


def in_queue(queue, name, *requests):
    return a_claiming_pod(name, *requests, pod=a_cpu_pod(name, labels={keys.QUEUE: queue}))


def a_plain_pod(name, cards=1, resource="nvidia.com/gpu", **fields):
    pod = a_cpu_pod(name, **fields)
    pod["spec"]["containers"][0]["resources"] = {"limits": {resource: str(cards)}}
    return pod


def drift(world):
    facts = [fact for table in world.view.fact_tables() for fact in table.values() if fact.kind() != "mix"]
    return find_drift(world.view, at_once(world.offline.ledger.counters()), facts)


def test_a_higher_pod_evicts_the_lowest_and_nobody_takes_the_device_meanwhile():
    world = a_world(*of_priority("low", 1), *of_priority("middle", 5), cards=2).add(*of_priority("high", 9))
    world.add(*of_priority("other", 1))
    assert world.evicted == ["low"]

    assert world.finish().wait(5).bound() == ["middle"]
    assert (world.evicted, world.held()) == (["low"], {"high": "n"})
    assert "until kube-controller-manager has freed the ResourceClaims" in world.message("high")
    assert free_claims(world).bound() == ["high", "middle"]
    assert not drift(world)


def test_a_shared_claim_is_freed_only_by_evicting_all_its_pods():
    def sharers(*priorities):
        pods = [
            with_claims(a_cpu_pod(f"s{n}", spec={"priority": p}), "shared") for n, p in enumerate(priorities)
        ]
        return a_world(claim_manifest("shared", request(NVIDIA)), *pods).add(*of_priority("high", 5))

    assert sharers(1, 9).evicted == sharers(9, 1).evicted == []
    assert sorted(sharers(1, 2).evicted) == ["s0", "s1"]


def test_nobody_is_evicted_for_a_claim_that_would_stay_allocated():
    pod = merged(with_claims(a_cpu_pod("low", spec={"nodeName": "n"}), "c"), {"metadata": {"uid": "u"}})
    claim = allocated(claim_manifest("c", request(NVIDIA)), "n", result(NVIDIA, "n", "gpu-0"), pods=[pod])

    assert (
        a_world(merged(claim, {"metadata": {"finalizers": []}}), pod, *of_priority("high", 9)).evicted == []
    )
    assert a_world(claim, pod, *of_priority("high", 9)).evicted == ["low"]


def test_only_as_many_shares_are_evicted_as_make_room():
    tenants = [each for n in range(4) for each in of_priority(f"t{n}", n, a_share("4Gi"))]
    world = a_world(*tenants, kind="hami").add(*of_priority("high", 9, a_share("7Gi")))

    assert sorted(world.evicted) == ["t0", "t1"]
    assert free_claims(world.finish()).bound() == ["high", "t2", "t3"]


def test_a_whole_card_evicts_its_partitions():
    small = request(MIG_CLASS, "device.attributes['gpu.nvidia.com'].profile == '1g.10gb'")
    world = a_world(*of_priority("a", 1, small), *of_priority("b", 1, small), kind="mig").add(
        *of_priority("w", 9)
    )

    assert sorted(world.evicted) == ["a", "b"]
    assert devices_of(free_claims(world.finish()), "w") == ["gpu-0"]


def test_victims_are_found_among_more_nodes_than_a_search_tries():
    full = [each for n in range(300) for each in (*a_dra_node(f"n{n:03}"), *of_priority(f"p{n:03}", 9))]
    world = World(*CLASSES, *full).add(*a_dra_node("z"), *of_priority("low", 1))

    assert world.add(*of_priority("high", 5)).evicted == ["low"]


def test_a_higher_preemptor_takes_over_the_hold_of_a_lower_one():
    world = a_world(*of_priority("low", 1)).add(*of_priority("middle", 5)).add(*of_priority("high", 9))

    assert world.held() == {"high": "n"}
    assert free_claims(world.finish()).bound() == ["high"]


def test_a_gang_starts_whole_or_writes_no_claim():
    members = [each for name in "abc" for each in a_claiming_pod(name, pod=a_member(name, 3))]
    world = a_world(*members, cards=2)
    assert (world.bound(), devices_of(world, "a")) == ([], [])

    assert world.add(*a_dra_node("more")).bound() == ["a", "b", "c"]


def test_a_gang_that_shares_a_claim_is_charged_one_card():
    members = [with_claims(a_member(name, **{keys.QUEUE: "team"}), "shared") for name in "ab"]
    world = a_world(an_own_queue("team", 1, limit=1), claim_manifest("shared", request(NVIDIA)), *members)
    world.add(a_cpu_pod("plain"), *a_claiming_pod("own"))

    assert world.bound() == world.rebuild().bound() == ["a", "b", "plain"]
    assert len(claim_of(world, "shared")["status"]["reservedFor"]) == 2


def test_a_gang_that_shares_a_claim_preempts_once():
    members = [merged(with_claims(a_member(name), "shared"), {"spec": {"priority": 9}}) for name in "ab"]
    world = a_world(*of_priority("x", 1), *of_priority("y", 2), cards=2)
    world.add(claim_manifest("shared", request(NVIDIA)), *members)

    assert world.evicted == ["x"]
    assert free_claims(world.finish()).bound() == ["a", "b", "y"]


def test_a_gang_takes_the_rack_whose_devices_hold_it_and_preempts_within_one():
    def a_rack(name, *cards):
        nodes = [a_dra_node(f"{name}{n}", count) for n, count in enumerate(cards)]
        return [
            each
            for node, *slices in nodes
            for each in (merged(node, {"metadata": {"labels": {RACK: name}}}), *slices)
        ]

    def a_gang(name, priority):
        notes = {keys.GANG: name, keys.GANG_MINIMUM: "4", **IN_ONE_RACK}
        return [each for n in range(4) for each in of_priority(f"{name}{n}", priority, annotations=notes)]

    world = World(*CLASSES, *a_rack("a", 1, 2), *a_rack("b", 2, 2), *a_rack("c", 3), *a_gang("low", 1))
    assert {world.node_of(name) for name in world.bound()} == {"b0", "b1"}

    assert sorted(world.add(*a_gang("high", 9)).evicted) == ["low0", "low1", "low2", "low3"]
    assert free_claims(world.finish()).bound() == ["high0", "high1", "high2", "high3"]


def test_a_new_selector_is_evaluated_in_slices_while_other_pods_are_placed(monkeypatch):
    monkeypatch.setattr(selectors, "SLICE_SECONDS", 0)
    world = World(*CLASSES, *(each for n in range(5) for each in a_dra_node(f"n{n}")))
    world.offline.step = partial(a_step, world, Worker("live", world.offline.mirror, is_live=True))

    world.add(
        *of_priority("particular", 9, request(NVIDIA, "device.attributes['gpu.nvidia.com'].uuid != ''"))
    )
    assert world.add(a_cpu_pod("plain")).bound() == ["plain"]
    for _ in range(5):
        world.wait(0.1)
    assert world.bound() == ["particular", "plain"]


def test_pricing_a_pod_for_its_queue_evaluates_no_selector_of_single_devices(monkeypatch):
    world = a_world(an_own_queue("team", 1), cards=8)
    world.add(*in_queue("team", "first"))
    monkeypatch.setattr(world.offline, "step", lambda now: None)
    monkeypatch.setattr(Selector, "_evaluate", lambda *_: pytest.fail("a selector was evaluated"))

    world.add(*in_queue("team", "p", request(NVIDIA, "device.attributes['gpu.nvidia.com'].uuid != ''")))

    assert accounts_of(world.view).prices.of_pod(world.view.pods["pod/uid-p"]).most == {GPU: ONE}


def test_a_pod_on_another_node_is_evicted_for_a_device_that_nodes_share():
    def on(node, name, priority):
        pod = a_cpu_pod(name, spec={"priority": priority, "nodeSelector": {"kubernetes.io/hostname": node}})
        return a_claiming_pod(name, request("any"), pod=pod)

    link = slice_manifest("example.com", "rack", [device("link")], allNodes=True)
    world = World(class_manifest("any"), link, a_node("a", 0), a_node("b", 0), *on("a", "low", 1))

    assert world.add(*on("b", "high", 9)).evicted == ["low"]
    assert free_claims(world.finish()).node_of("high") == "b"


def a_step(world, worker, now):
    outcome = at_once(worker.step(now))
    at_once(world.offline.mirror.advance())
    return outcome


def test_a_queues_limit_counts_shares_of_cards():
    world = a_world(an_own_queue("team", 1, limit=1), cards=2, kind="hami")
    for name in "abc":
        world.add(*in_queue("team", name, a_share("8Gi")))

    assert world.bound() == world.rebuild().bound() == ["a", "b"]
    assert "limit" in world.message("c")
    assert world.remove("a").bound() == ["b", "c"]


def test_a_queue_reclaims_its_share_of_devices():
    world = a_world(an_own_queue("one", 1), an_own_queue("two", 1), *in_queue("one", "a"), cards=2)
    world.wait(5).add(*in_queue("one", "b")).wait(5).add(*in_queue("two", "c"))

    assert world.evicted == ["b"]
    assert free_claims(world.finish()).bound() == ["a", "c"]


def test_an_overdue_pod_collects_devices_as_they_free_up():
    world = a_world(*a_claiming_pod("a"), *a_claiming_pod("b"), cards=2)
    world.add(
        *a_claiming_pod("wide", request(NVIDIA, count=2), pod=a_cpu_pod("wide", annotations=sla("1s")))
    ).wait(5)

    assert free_claims(world.remove("a")).add(*a_claiming_pod("small")).bound() == ["b"]
    assert free_claims(world.remove("b")).bound() == ["wide"]


def test_a_held_device_is_lent_to_a_pod_that_ends_in_time():
    def lasting(name, seconds):
        return a_claiming_pod(name, pod=a_cpu_pod(name, spec={"activeDeadlineSeconds": seconds}))

    world = a_world(*lasting("long", 3600), cards=2)
    world.add(
        *a_claiming_pod("wide", request(NVIDIA, count=2), pod=a_cpu_pod("wide", annotations=sla("1s")))
    ).wait(5)

    assert world.add(*lasting("too-long", 7200)).add(*lasting("brief", 60)).bound() == ["brief", "long"]


def test_an_extended_resource_gets_a_claim_where_no_plugin_serves_it():
    world = a_world(a_plain_pod("p", 2), cards=3)

    status = world.pod("p")["status"]["extendedResourceClaimStatus"]
    assert status["requestMappings"] == [
        {"containerName": "app0", "resourceName": "nvidia.com/gpu", "requestName": "container-0-request-0"}
    ]
    assert devices_of(world, status["resourceClaimName"]) == ["gpu-0", "gpu-1"]
    assert "(needs 2, best node has 1)" in world.rebuild().add(a_plain_pod("q", 2)).message("q")
    assert world.add(a_plain_pod("r", 1, f"deviceclass.resource.kubernetes.io/{NVIDIA}")).bound() == [
        "p",
        "r",
    ]
    assert not drift(world)


def test_plugins_and_dra_serve_one_resource_side_by_side():
    world = a_world(a_node("plugin"), a_plain_pod("a")).add(a_plain_pod("b")).add(a_plain_pod("c"))

    assert (world.node_of("a"), world.node_of("b")) == ("plugin", "n")
    assert "By a ResourceClaim: 0/2 nodes" in world.message("c")
    assert free_claims(world.remove("b")).node_of("c") == "n"


def test_an_extended_resource_preempts_on_a_dra_node():
    world = a_world(a_node("plugin"), a_plain_pod("top", spec={"priority": 9})).add(*of_priority("low", 1))

    assert world.add(a_plain_pod("high", spec={"priority": 5})).wait(5).evicted == ["low"]
    assert free_claims(world.finish()).node_of("high") == "n"


def test_a_fraction_is_never_given_a_whole_device():
    assert a_world(a_pod("p", 4000)).bound() == []


def test_a_pod_that_waited_is_served_once_a_class_names_its_resource():
    world = World(*a_dra_node(), a_plain_pod("p"))

    assert world.add(*CLASSES).bound() == ["p"]


def report(world, name, condition):
    status = {
        "driver": FABRIC,
        "pool": "n",
        "device": "gpu-0",
        "conditions": [{"type": condition, "status": "True"}],
    }
    return world.change(name, {"status": {"devices": [status]}}, CLAIM)


def test_a_pod_is_bound_only_once_its_driver_is_ready():
    world = a_world(*a_claiming_pod("p", request(FABRIC)), kind="fabric").wait(30)
    assert (world.bound(), devices_of(world, "p")) == ([], ["gpu-0"])

    assert report(world, "p", ATTACHED).bound() == ["p"]


def test_a_driver_that_fails_or_stays_silent_gets_its_device_back():
    for end, told in (
        (lambda world: report(world, "p", ATTACH_FAILED), f"the driver reported {ATTACH_FAILED}"),
        (lambda world: world.wait(601), f"the driver did not report {ATTACHED}"),
    ):
        world = end(a_world(*a_claiming_pod("p", request(FABRIC)), kind="fabric"))

        assert devices_of(world, "p") == []
        assert told in world.pod("p")["metadata"]["annotations"][keys.SETBACK]


def test_a_device_stays_booked_until_a_stalled_write_can_no_longer_land():
    world = a_world(*a_claiming_pod("gone"), stalled=[Bind, ReleaseClaim]).remove("gone")
    world.stalled.remove(Bind)
    assert world.add(*a_claiming_pod("next")).wait(5).bound() == []

    world.stalled.clear()
    assert world.wait(30).bound() == ["next"]


def test_a_new_ledger_withdraws_an_allocation_whose_pod_was_not_bound():
    world = a_world(*a_claiming_pod("p", request(FABRIC)), kind="fabric")
    before = claim_of(world, "p")["status"]

    world.rebuild()

    assert any(isinstance(order, ReleaseClaim) and order.pods for order in world.orders)
    assert claim_of(world, "p")["status"] == before
    assert report(world, "p", ATTACHED).bound() == ["p"]


def test_a_mark_that_the_owner_forged_is_withdrawn():
    devices = {"results": [{"request": "gpu", "driver": NVIDIA, "pool": "n", "device": "gpu-0"}]}
    mark = json.dumps({"order": "x", "allocation": devices})
    metadata = {"annotations": {keys.MARK: mark}, "finalizers": ["resource.kubernetes.io/delete-protection"]}

    world = a_world(
        merged(claim_manifest("forged", request(NVIDIA)), {"metadata": metadata}), *a_claiming_pod("p")
    )

    assert world.bound() == ["p"]


def test_a_hold_on_a_device_that_vanished_holds_up_no_higher_pod():
    world = a_world(*of_priority("low", 1)).add(*of_priority("middle", 5))
    (slice_name,) = (name for kind, name in world.objects if kind == "resourceslice")
    uid = world.objects.pop(("resourceslice", slice_name))["metadata"]["uid"]
    world.offline.observe([Gone(key=f"resourceslice/{uid}", version="1000")])

    assert "high" in world.add(a_cpu_pod("high", spec={"priority": 9})).bound()
