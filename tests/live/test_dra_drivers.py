"""Allot on the simulated DRA drivers, with the real API server and claim controller."""

from collections import Counter

import pytest

from allot.reports.queues import queue_uses
from allot.sandbox.dra.attach import ATTACH_SECONDS, FAILING_POOL
from allot.sandbox.dra.drivers import (
    ATTACHED,
    CHANNEL_CLASS,
    FABRIC,
    HAMI,
    MIG_CLASS,
    NVIDIA,
    device_classes,
    dra_node,
)
from allot.sandbox.dra.manifests import (
    CLAIMS,
    CLASSES,
    FINALIZER,
    SLICES,
    claim_manifest,
    first_available,
    opaque_config,
    request,
    template_of,
    with_claims,
)
from allot.sandbox.dra.prepare import read_claims
from allot.sandbox.dra.usage import Inventory, reserved_for, results_of
from allot.sandbox.kubelet import STOP_SECONDS
from schemas import keys
from schemas.dra.claims import claim_url
from tests.support.builders import a_container, a_pod, assignment_of
from tests.support.cluster import eventually
from tests.support.gangs import a_gang
from tests.support.preemption import is_terminating, with_priority_classes
from tests.support.queues import an_own_queue

CARD = template_of(claim_manifest("card", request(NVIDIA)))


@pytest.fixture
async def cluster(cluster):
    await cluster.create(*device_classes(), CARD)
    return cluster


def with_a_card(name, **fields):
    return with_claims(a_pod(name, **fields), templates=["card"])


def profile(name):
    return f"device.attributes['{NVIDIA}'].profile == '{name}'"


def uid_of(pod):
    return pod["metadata"]["uid"]


async def claim_of(cluster, name):
    (claim,) = await read_claims(cluster.kube, await cluster.pod(name))
    return claim


async def assert_sound(cluster):
    """No device is given twice, and each allocated claim is reserved for running pods alone."""
    slices = (await cluster.kube.get(SLICES))["items"]
    claims = [claim for claim in (await cluster.kube.get(CLAIMS))["items"] if results_of(claim)]
    bound = {uid_of(pod) for pod in await cluster.pods() if pod["spec"].get("nodeName")}

    assert list(Inventory(slices).faults(claims)) == []
    for claim in claims:
        assert set() < reserved_for(claim) <= bound and FINALIZER in claim["metadata"]["finalizers"], claim
    await cluster.assert_sound()


async def test_a_gang_that_shares_a_claim_takes_and_is_charged_one_card(cluster):
    shared = claim_manifest("shared", request(NVIDIA))
    await cluster.given(*dra_node("nvidia", "n", 1), shared, an_own_queue("team", limit=1))
    # Orders name a claim's version, so the workers must learn of one that changes nothing else.
    edited = await cluster.kube.patch(claim_url("default/shared"), {"metadata": {"labels": {"a": "b"}}})
    await cluster.until_view(
        lambda view: view.claims.states["default/shared"].claim.version == edited["resourceVersion"]
    )
    gang = a_gang("g", 2, cards=None, cpu=1, labels={keys.QUEUE: "team"})

    members = await cluster.create(*(with_claims(pod, "shared") for pod in gang))
    await cluster.running("g-0")
    await cluster.running("g-1")
    await cluster.create(a_pod("plain", cpu=1), with_a_card("late"))

    claim = await claim_of(cluster, "g-0")
    assert [each["device"] for each in results_of(claim)] == ["gpu-0"]
    assert reserved_for(claim) == set(map(uid_of, members))
    await cluster.running("plain")
    await cluster.waiting("late", "gpu")
    (team,) = queue_uses(await cluster.until_view(lambda _: True)).queues
    assert (team.resources[0].resource, team.resources[0].held) == ("gpu", 1)
    await assert_sound(cluster)

    async def has_one_user():
        return len(reserved_for(await claim_of(cluster, "g-1"))) == 1

    await cluster.delete("g-0")
    await eventually(has_one_user)
    await cluster.settled()
    await cluster.waiting("late")
    await cluster.delete("g-1")
    await cluster.running("late")
    await assert_sound(cluster)


async def test_a_burst_of_distinct_shapes_gets_each_device_once_also_through_a_rebuild(cluster):
    requests = {
        "whole": request(NVIDIA, "!('multiprocessors' in device.capacity['gpu.nvidia.com'])"),
        "share": request(HAMI, capacity={"memory": "5Gi", "cores": 10}),
        "mig": request(MIG_CLASS, profile("2g.20gb")),
    }
    room = Counter(whole=4, share=12, mig=12)
    nodes = [dra_node(kind, f"{kind}-{i}", 2) for kind in ("nvidia", "hami", "mig") for i in range(2)]
    await cluster.given(*(each for node in nodes for each in node))
    await cluster.create(*(template_of(claim_manifest(kind, each)) for kind, each in requests.items()))

    def burst(numbers):
        pods = ((kind, a_pod(f"{kind}-{i}", cpu=f"{100 + i}m")) for i in numbers for kind in requests)
        return cluster.create(*(with_claims(pod, templates=[kind]) for kind, pod in pods))

    async def are_all_devices_used():
        return len([pod for pod in await cluster.pods() if pod["spec"].get("nodeName")]) >= room.total()

    async def bound_by_kind():
        """A pod can sleep for a moment while the claim of a lost order is freed."""
        await eventually(are_all_devices_used, "every device to be given", pause=0.3)
        bound, _ = await cluster.settled()
        return Counter(pod["metadata"]["name"].partition("-")[0] for pod in bound)

    async def some_claim_is_allocated():
        return any(map(results_of, (await cluster.kube.get(CLAIMS))["items"]))

    await burst(range(8))
    await eventually(some_claim_is_allocated)
    await cluster.redis.flushall()
    await burst(range(8, 15))

    assert await bound_by_kind() == room
    await assert_sound(cluster)

    await cluster.redis.flushall()
    await burst([15])

    assert await bound_by_kind() == room
    await assert_sound(cluster)


async def test_a_templates_claim_gets_the_first_alternative_that_fits_and_its_drivers_config(cluster):
    settings = {
        name: {"apiVersion": "example.com/v1", "kind": name} for name in ("Class", "Any", "Mig", "Card")
    }
    of_class = {"spec": {"config": [opaque_config(NVIDIA, settings["Class"])]}}
    await cluster.kube.patch(f"{CLASSES}/{MIG_CLASS}", of_class)
    alternatives = first_available(
        request(NVIDIA, name="cards", count=2), request(MIG_CLASS, profile("3g.40gb"), name="halves", count=2)
    )
    config = [
        opaque_config(NVIDIA, settings["Any"]),
        opaque_config(NVIDIA, settings["Card"], requests=["gpu/cards"]),
        opaque_config(NVIDIA, settings["Mig"], requests=["gpu/halves"]),
    ]
    on_one_card = [{"matchAttribute": f"{NVIDIA}/parentUUID", "requests": ["gpu/halves"]}]
    either = claim_manifest("either", alternatives, config=config, constraints=on_one_card)
    share = claim_manifest("share", request(HAMI, capacity={"memory": 1_000_000_001}))
    channel = claim_manifest("channel", request(CHANNEL_CLASS))
    nodes = (
        *dra_node("mig", "mig", 1),
        *dra_node("hami", "hami", 1),
        *dra_node("compute-domain", "domain", 2),
    )
    await cluster.given(*nodes, *map(template_of, (either, share, channel)))

    await cluster.create(
        with_claims(a_pod("either"), templates=["either"]),
        with_claims(a_pod("share"), templates=["share"]),
        with_claims(a_pod("both", 4096), templates=["channel"]),
    )

    await cluster.running("either")
    allocation = (await claim_of(cluster, "either"))["status"]["allocation"]
    assert {(each["request"], each["device"]) for each in allocation["devices"]["results"]} == {
        ("gpu/halves", "gpu-0-mig-3g40gb-9-0"),
        ("gpu/halves", "gpu-0-mig-3g40gb-9-4"),
    }
    assert allocation["devices"]["config"] == [
        opaque_config(NVIDIA, settings["Class"], source="FromClass", requests=["gpu/halves"]),
        opaque_config(NVIDIA, settings["Any"], source="FromClaim"),
        opaque_config(NVIDIA, settings["Mig"], source="FromClaim", requests=["gpu/halves"]),
    ]
    on_node = {"key": "metadata.name", "operator": "In", "values": ["mig"]}
    assert allocation["nodeSelector"] == {"nodeSelectorTerms": [{"matchFields": [on_node]}]}

    await cluster.running("share")
    (taken,) = results_of(await claim_of(cluster, "share"))
    assert taken["shareID"] and taken["consumedCapacity"] == {"memory": "954Mi", "cores": "100"}

    assert [mib for _, mib, _ in assignment_of(await cluster.running("both"))] == [4096]
    assert [each["device"] for each in results_of(await claim_of(cluster, "both"))] == ["channel-0"]
    await cluster.create(with_claims(a_pod("second", 4096), templates=["channel"]))
    await cluster.waiting("second", "channel")
    await assert_sound(cluster)


async def test_a_pod_is_bound_once_its_device_is_attached_and_moves_on_if_that_fails(cluster):
    slow, unlucky = (claim_manifest(name, request(FABRIC)) for name in ("slow", "unlucky"))
    slow["metadata"]["annotations"][ATTACH_SECONDS] = "1000"
    unlucky["metadata"]["annotations"][FAILING_POOL] = "a"
    await cluster.given(*dra_node("fabric", "a", 1), slow, unlucky)

    async def results_in(name):
        return results_of(await cluster.kube.get(claim_url(f"default/{name}")))

    await cluster.create(with_claims(a_pod("slow"), "slow"))
    (taken,) = await eventually(lambda: results_in("slow"), "the allocation")
    await cluster.create(with_claims(a_pod("unlucky"), "unlucky"))

    await cluster.waiting("unlucky")
    assert taken["bindingConditions"] == [ATTACHED] and "nodeName" not in (await cluster.pod("slow"))["spec"]
    await cluster.kube.patch(claim_url("default/slow"), {"metadata": {"annotations": {ATTACH_SECONDS: "0"}}})
    await cluster.running("slow")

    await cluster.delete("slow")
    await cluster.until_pod("unlucky", lambda pod: keys.SETBACK in pod["metadata"].get("annotations", {}))
    await cluster.create(*dra_node("fabric", "b", 1))
    assert (await cluster.running("unlucky"))["spec"]["nodeName"] == "b"
    await assert_sound(cluster)


async def test_plain_limits_are_served_by_a_claim_that_allot_makes_where_no_plugin_serves_them(cluster):
    await cluster.given(*dra_node("nvidia", "n", 4))
    by_class = {f"deviceclass.resource.kubernetes.io/{NVIDIA}": 1}
    containers = [a_container(cards=2), a_container(cpu=1), a_container(cards=1)]

    await cluster.create(a_pod("plain", containers=containers))

    pod, claim = await cluster.running("plain"), await claim_of(cluster, "plain")
    assert claim["metadata"]["name"].startswith("plain-extended-resources-")
    assert claim["metadata"]["annotations"]["resource.kubernetes.io/extended-resource-claim"] == "true"
    assert [owner["uid"] for owner in claim["metadata"]["ownerReferences"]] == [uid_of(pod)]
    given = Counter(each["request"] for each in results_of(claim))
    mappings = pod["status"]["extendedResourceClaimStatus"]["requestMappings"]
    assert {each["containerName"]: given[each["requestName"]] for each in mappings} == {"app0": 2, "app2": 1}

    await cluster.create(a_pod("pair", cards=2))
    await cluster.waiting("pair")
    await cluster.create(a_pod("named", limits=by_class))
    await cluster.running("named")
    await cluster.create(*dra_node("compute-domain", "plugin", 2))
    assert len(assignment_of(await cluster.running("pair"))) == 2
    assert await read_claims(cluster.kube, await cluster.pod("pair")) == []
    await assert_sound(cluster)


async def test_a_preemptor_evicts_all_users_of_one_device_and_waits_until_its_claim_is_freed(bare_cluster):
    cluster = await with_priority_classes(bare_cluster)
    low, high = ({"priorityClassName": rank} for rank in ("low", "high"))
    second = f"device.attributes['{NVIDIA}'].uuid == 'GPU-n-1'"
    claims = [claim_manifest(name, request(NVIDIA, second)) for name in ("shared", "wanted")]
    await cluster.given(*device_classes(), *dra_node("nvidia", "n", 2), *claims, CARD)
    users = [a_pod(f"user-{i}", spec=low, annotations={STOP_SECONDS: "600"}) for i in range(2)]
    for pod in (*(with_claims(user, "shared") for user in users), with_a_card("bystander", spec=low)):
        await cluster.create(pod)
        await cluster.running(pod["metadata"]["name"])

    await cluster.create(with_claims(a_pod("urgent", spec=high), "wanted"))
    for user in users:
        await cluster.until_pod(user["metadata"]["name"], is_terminating)
    async with cluster.frozen(cluster.servers.controllers):
        for user in users:
            await cluster.delete(user["metadata"]["name"])
        await cluster.create(a_pod("witness", cpu=1))
        await cluster.running("witness")
        assert not results_of(await claim_of(cluster, "urgent"))

    await cluster.running("urgent")
    assert not is_terminating(await cluster.pod("bystander"))
    await assert_sound(cluster)
