"""The rules end to end. The volume controllers are real; the test stands in for a provisioner."""

from collections import Counter
from contextlib import suppress

import pytest

from binders.context import Context, EpochChecker
from binders.event_recorder import EventWriter
from binders.volumes import claim_volumes
from runtime.epochs import Epochs
from runtime.kube import ApiError, Kube, home_namespace
from schemas.orders import ClaimVolumes, ticket_for
from schemas.pod import read_pod
from schemas.seat import VolumeChoice
from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually
from tests.support.gangs import a_gang
from tests.support.proxy import failure
from tests.support.rules import (
    HOST,
    SELECTED_NODE,
    a_claim,
    a_class,
    a_term,
    a_volume,
    apart,
    mounting,
    on_nodes,
    spread,
    zoned,
)

CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"


async def selected_node(cluster, claim, *, other_than=None):
    async def probe():
        node = (
            (await cluster.kube.get(f"{CLAIMS}/{claim}"))["metadata"]
            .get("annotations", {})
            .get(SELECTED_NODE)
        )
        return node if node != other_than else None

    return await eventually(probe, f"a node for claim {claim}")


async def provision(cluster, claim, **fields):
    """Without the claim's UID, the controller would bind the volume only at its next resync."""
    metadata = (await cluster.kube.get(f"{CLAIMS}/{claim}"))["metadata"]
    reference = {key: metadata[key] for key in ("namespace", "name", "uid")}
    await cluster.create(a_volume(f"for-{claim}", claimRef=reference, **fields))


async def test_of_thirty_anti_affine_shapes_exactly_five_bind_and_thirty_spread_ones_bind_evenly(cluster):
    await cluster.given(*zoned(*(f"{zone}{i}" for zone in "abcde" for i in "12")))

    await cluster.create(
        *(
            a_pod(f"{app}-{i}", 100 + i, labels={"app": app}, spec=spec)
            for i in range(30)
            for app, spec in (("shy", apart(a_term(app="shy"))), ("even", spread(app="even")))
        )
    )

    bound, waiting = await cluster.settled()
    places = Counter((pod["metadata"]["labels"]["app"], pod["spec"]["nodeName"][0]) for pod in bound)
    assert places == {(app, zone): count for zone in "abcde" for app, count in (("shy", 1), ("even", 6))}
    await cluster.waiting(waiting[0]["metadata"]["name"], "didn't match pod anti-affinity rules (app=shy")
    await cluster.assert_sound()


async def test_a_claim_that_cannot_bind_is_named_and_holds_up_nobody(cluster):
    await cluster.given(a_node(), a_claim("never", storageClassName=""))

    await cluster.create(a_pod("a", 1000, spec=mounting("never")))
    await cluster.create(a_pod("b", 1000))

    await cluster.waiting("a", 'persistentvolumeclaim "never" is not bound')
    await cluster.running("b")


async def test_a_named_and_an_ephemeral_claim_get_existing_volumes_of_one_node(cluster):
    volumes = [
        a_volume(f"local-{i}", nodes=on_nodes(HOST, node)) for i, node in enumerate(("a1", "b1", "b1"))
    ]
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": a_claim("")["spec"]}}}
    pod = a_pod("p", 1000, spec={"volumes": [*mounting("kept")["volumes"], scratch]})

    await cluster.create(*zoned("a1", "b1"), a_class(provisioner=None), *volumes, a_claim("kept"), pod)

    assert (await cluster.running("p"))["spec"]["nodeName"] == "b1"
    claims = [await cluster.kube.get(f"{CLAIMS}/{name}") for name in ("kept", "p-scratch")]
    assert {claim["spec"]["volumeName"] for claim in claims} == {"local-1", "local-2"}


async def test_a_pod_keeps_its_card_while_its_volume_is_made_and_moves_if_that_fails(cluster):
    await cluster.given(*zoned("a1", "b1"), a_class(), a_claim("made"))
    await cluster.create(a_pod("p", 10_000, spec=mounting("made")))
    first = await selected_node(cluster, "made")

    await cluster.kube.patch(f"{CLAIMS}/made", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    node = await selected_node(cluster, "made", other_than=first)
    there = {"nodeSelector": {HOST: node}}
    await cluster.create(a_pod("small", 1000, spec=there), a_pod("large", 10_000, spec=there))

    await cluster.running("small")
    await cluster.waiting("large", "lacked free GPU memory")
    await cluster.event("p", "WaitingForVolume")
    await provision(cluster, "made", nodes=on_nodes(HOST, node))
    assert (await cluster.running("p"))["spec"]["nodeName"] == node
    await cluster.assert_sound()


async def test_a_gang_that_shares_a_new_volume_is_nominated_and_then_bound_on_all_its_nodes(cluster):
    await cluster.given(*zoned("a1", "b1"), a_class(), a_claim("shared", mode="ReadWriteMany"))
    pods = [*a_gang("g", 2, spec=mounting("shared")), a_pod("cardless", spec=mounting("shared"))]
    names = [pod["metadata"]["name"] for pod in pods]
    await cluster.create(*pods)

    await selected_node(cluster, "shared")
    waiting = [
        await cluster.until_pod(name, lambda pod: "nominatedNodeName" in pod["status"]) for name in names
    ]
    await provision(cluster, "shared", mode="ReadWriteMany")

    running = [await cluster.running(name) for name in names]
    nodes = [pod["spec"]["nodeName"] for pod in running]
    assert nodes == [pod["status"]["nominatedNodeName"] for pod in waiting]
    assert [pod["metadata"].get("labels", {}).get("hami.io/vgpu-node") for pod in running] == [
        *nodes[:2],
        None,
    ]
    assert not any("allot.io/setback" in pod["metadata"]["annotations"] for pod in running)
    await cluster.assert_sound()


@pytest.fixture
async def binder(cluster, proxy):
    """Carries out one order by hand, through the proxy, for a pod that the running workers leave alone."""
    pod, *_ = await cluster.create(a_pod("p", spec={"schedulerName": "nobody"}), a_class(), a_claim("x"))
    ticket = ticket_for(read_pod(pod, ()), "an-order")
    async with Kube(str(proxy.kubeconfig())) as kube:
        epochs = Epochs(kube, home_namespace(cluster.settings))
        context = Context(
            cluster.settings, kube, EpochChecker(epochs), EventWriter(kube, "test", lambda: False)
        )

        async def claim_volumes_on(node, volume="", epoch=None):
            choices = (VolumeChoice(claim="default/x", volume=volume, version=""),)
            order = ClaimVolumes(
                ticket=ticket, epoch=epoch or await epochs.read(), node=node, choices=choices
            )
            await claim_volumes(context, order)
            return (await kube.get(f"{CLAIMS}/x"))["metadata"].get("annotations", {}).get(SELECTED_NODE)

        yield claim_volumes_on
    await eventually(lambda: is_deleted(cluster, f"{CLAIMS}/x"))


async def is_deleted(cluster, path):
    with suppress(ApiError):
        await cluster.kube.request("DELETE", path)
    return not await cluster.kube.find(path)


async def test_an_order_that_comes_late_replaces_no_choice(cluster, binder):
    await cluster.create(a_volume("taken", claimRef={"namespace": "default", "name": "another"}))

    assert await binder("a1", epoch="an old one") is None
    assert await binder("a1", "taken") is None
    assert (await cluster.kube.get("/api/v1/persistentvolumes/taken"))["spec"]["claimRef"][
        "name"
    ] == "another"
    assert await binder("a1") == "a1"
    assert await binder("b1") == "a1"


async def test_a_refused_write_to_the_claim_is_told_and_ends_the_order(cluster, proxy, binder):
    async def forbid(call):
        return failure(403, "no such right") if call.method == "PATCH" and CLAIMS in call.path else None

    with proxy.rule(forbid):
        await binder("a1")

    await cluster.waiting("p", 'persistentvolumeclaim "x" could not be given a volume: no such right')
    assert await binder("a1") is None
