import asyncio
import json
from collections import Counter

from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually, waiting_condition
from tests.support.quotas import PORTIONS, a_quota, node_for_portions, vendor_quota
from tests.support.vendors import vendor_pod

QUOTA = "/api/v1/namespaces/default/resourcequotas/gpus"


async def burst(cluster, pods):
    """Let the workers find all the pods at once, each of a shape of its own, so that they race."""
    for pod in pods:
        pod["metadata"]["labels"]["shape"] = pod["metadata"]["name"]
    async with cluster.frozen(*cluster.role("scheduler")):
        await cluster.create(*pods)
    return await cluster.settled()


async def test_a_burst_binds_exactly_what_the_quota_allows_for_every_vendor(cluster):
    portions = {f"team-{i}": portion for i, portion in enumerate(PORTIONS)}
    await asyncio.gather(*map(cluster.namespace, portions))
    vendors = dict.fromkeys(portion.vendor for portion in PORTIONS)
    await cluster.given(
        *(node_for_portions(vendor, f"n{i}") for i, vendor in enumerate(vendors)),
        *(vendor_quota(p.vendor, namespace=team, **{p.limited: 2 * p.cost}) for team, p in portions.items()),
    )

    pods = [
        vendor_pod(f"p{i}", portion.vendor, namespace=team, **portion.request)
        for team, portion in portions.items()
        for i in range(5)
    ]
    bound, waiting = await burst(cluster, pods)

    assert Counter(pod["metadata"]["namespace"] for pod in bound) == dict.fromkeys(portions, 2)
    assert {waiting_condition(pod)["reason"] for pod in waiting} == {"Waiting"}
    await cluster.assert_sound()


async def test_a_burst_under_a_scoped_quota_binds_exactly_what_it_allows(cluster):
    await cluster.given(a_node(cards=8), a_node("m", cards=8), a_quota(5000, scopes=["Terminating"]))
    jobs = [a_pod(f"job{i}", 1000, spec={"activeDeadlineSeconds": 600}) for i in range(20)]

    bound, _ = await burst(cluster, [*jobs, *(a_pod(f"web{i}", 1000) for i in range(5))])

    assert Counter(pod["metadata"]["name"][:3] for pod in bound) == {"job": 5, "web": 5}


async def test_there_is_no_instant_without_a_limit_while_the_quota_is_rewritten(cluster):
    await cluster.given(a_node(cards=8), a_quota(8000))
    await cluster.create(a_pod("full", 8000))
    await cluster.running("full")

    async def rewrite():
        for number in range(1000):
            await cluster.kube.patch(f"{QUOTA}/status", {"status": {"used": {"pods": str(number)}}})

    await asyncio.gather(rewrite(), cluster.create(*(a_pod(f"p{i}", 1000) for i in range(100))))
    bound, waiting = await cluster.settled()
    assert (len(bound), len(waiting)) == (1, 100)

    await cluster.kube.patch(QUOTA, {"spec": {"hard": {"limits.nvidia.com/gpumem": "11k"}}})
    await cluster.waiting("p99", "used 11000, asked 1000, limit 11000")
    assert len((await cluster.settled())[0]) == 4


async def test_an_ambiguous_limit_is_enforced_reported_on_the_quota_and_shown_by_top(cluster):
    [_, quota] = await cluster.given(a_node(), a_quota("8G"))
    await cluster.create(a_pod("fits", 7000), a_pod("over", 7700))

    async def warning():
        return (
            (await cluster.kube.get(QUOTA))["metadata"].get("annotations", {}).get("allot.io/quota-warning")
        )

    async def events():
        about = f"involvedObject.uid={quota['metadata']['uid']}"
        return (await cluster.kube.get("/api/v1/namespaces/default/events", fieldSelector=about))["items"]

    assert "8G is ambiguous" in await eventually(warning)
    assert (await eventually(events))[0]["message"] == await warning()
    await cluster.waiting("over", "limit 7629 MiB")
    await cluster.running("fits")
    (_, table, _), (_, text, _) = await asyncio.gather(
        cluster.allot("top", "--quotas"), cluster.allot("top", "--quotas", "--json")
    )
    assert table.splitlines()[1].split() == ["default", "gpus", "nvidia.com/gpumem", "7000", "7629", "MiB"]
    assert [(use["used"], use["limit"]) for use in json.loads(text)["quotas"][0]["limits"]] == [(7000, 7629)]

    await cluster.kube.patch(QUOTA, {"spec": {"hard": {"limits.nvidia.com/gpumem": "16Gi"}}})

    async def cleared():
        return await warning() is None

    await cluster.running("over")
    await eventually(cleared)
