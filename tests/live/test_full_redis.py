"""Every role, on a Redis that is short of memory or loses keys."""

import json

import pytest

from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually
from tests.support.redis import MANY_LABELS, MIB, headroom


async def life_of(cluster):
    return await cluster.redis.hget("{allot}:meta", "life")


async def redis_findings(cluster):
    findings = json.loads((await cluster.allot("doctor", "--json"))[1])["findings"]
    return [(each["message"], each["blocking"]) for each in findings if each["topic"] == "redis"]


async def test_forty_pods_come_and_go_on_a_large_node_within_one_mib(cluster):
    await cluster.given(a_node(labels=MANY_LABELS))

    async with headroom(cluster.redis, MIB):
        for i in range(40):
            await cluster.create(a_pod(f"p{i}", 1000))
            await cluster.running(f"p{i}")
            await cluster.delete(f"p{i}")

    await cluster.assert_sound()


@pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
async def test_workers_say_when_the_cluster_does_not_fit_and_go_on_once_it_does(cluster, policy):
    nodes = [a_node(f"n{i}", labels=MANY_LABELS) for i in range(100)]

    async def told():
        answers = [(await worker.get("/readyz"))[1] for worker in cluster.role("scheduler")]
        return all("does not fit" in text and "Raise maxmemory" in text for text in answers)

    async with headroom(cluster.redis, MIB, policy):
        await cluster.create(*nodes)
        await eventually(told, "the workers to say that Redis is too small")
        assert "allot_redis_full 1.0" in (await cluster.role("scheduler")[0].get("/metrics"))[1]
        await cluster.create(a_pod("a", 1000, spec={"nodeSelector": {"last": "yes"}}))
        await cluster.kube.request("DELETE", "/api/v1/nodes")
        await cluster.create(a_node(labels={"last": "yes"}))

        await cluster.running("a")

    for worker in cluster.role("scheduler"):
        await worker.ready()
        assert "allot_redis_full 0.0" in (await worker.get("/metrics"))[1]


async def test_lost_counters_end_the_epoch_and_overbook_nothing(cluster):
    await cluster.create(a_node(), a_pod("a", 12000))
    await cluster.running("a")
    life = await life_of(cluster)

    await cluster.redis.delete("{allot}:counters", "{allot}:bookings")
    await cluster.create(a_pod("b", 12000))

    await cluster.waiting("b")
    assert await life_of(cluster) != life
    assert any("evicted by Redis" in worker.log.read_text() for worker in cluster.role("scheduler"))
    await cluster.assert_sound()


async def test_doctor_names_a_policy_that_evicts_and_a_redis_that_is_nearly_full(cluster):
    async with headroom(cluster.redis, 64 * MIB, "allkeys-lru"):
        [(message, blocking)] = await redis_findings(cluster)
    assert blocking and "Set maxmemory-policy to noeviction" in message

    await cluster.redis.setrange("ballast", 40 * MIB, "x")
    async with headroom(cluster.redis, 2 * MIB):
        [(message, blocking)] = await redis_findings(cluster)
    await cluster.redis.delete("ballast")
    assert blocking and "Raise maxmemory" in message
