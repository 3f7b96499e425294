"""A core that is made slow."""

import json

from scheduler.ledger import CLAIM_SECONDS
from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually
from tests.support.handicaps import handicapped


async def test_a_lone_worker_binds_pods_and_keeps_its_leases_during_a_decision(bare_cluster):
    cluster = await bare_cluster.run(workers=1, binders=1)
    [worker] = cluster.role("scheduler")

    async def renewals():
        """Return when each lease ends. That moves only when it is renewed."""
        return [await cluster.redis.pexpiretime(f"{{allot}}:{lease}") for lease in ("leader", "tenancy")]

    async with handicapped(cluster, worker, "slow core", 12):
        cluster.stop_kubelets()  # So the first pod keeps the lock, and the others wait for their orders.
        await cluster.create(a_node(), *(a_pod(f"p{i}", 1000) for i in range(4)))
        await cluster.until_used(4000)
        await cluster.create(a_pod("slow", 2000))
        await eventually(lambda: "a slow decision begins" in worker.log.read_text())
        before = await renewals()

        cluster.start_kubelets()

        for i in range(4):
            await cluster.running(f"p{i}")

        async def renewed():
            return all(end > earlier + 3000 for end, earlier in zip(await renewals(), before, strict=True))

        await eventually(renewed, "the leases to be renewed")

        async def claim_outlives_its_time():
            claims = map(json.loads, await cluster.redis.hvals("{allot}:claims"))
            return any(claim.get("renewed", 0) > claim["since"] + CLAIM_SECONDS for claim in claims)

        await eventually(claim_outlives_its_time, "the claim to be renewed")
        assert "a slow decision ends" not in worker.log.read_text()
        await cluster.running("slow")
        await cluster.assert_sound()
