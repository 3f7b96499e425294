"""The rules end to end. The volume controllers are real; the test stands in for a provisioner."""

from collections import Counter

from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually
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
    assert "WaitingForVolume" in {event["reason"] for event in await cluster.events("p")}
    claim = {"namespace": "default", "name": "made"}
    await cluster.create(a_volume("for-made", nodes=on_nodes(HOST, node), claimRef=claim))
    assert (await cluster.running("p"))["spec"]["nodeName"] == node
    await cluster.assert_sound()
