"""Roles whose machines disagree about the time."""

import json
import time

from schemas import keys
from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually
from tests.support.handicaps import handicapped
from tests.support.proxy import failure


async def test_no_order_is_voided_and_a_setback_lasts_its_time_whatever_the_clocks_say(bare_cluster, proxy):
    cluster = await bare_cluster.run(workers=1, binders=1, proxy=proxy)
    [binder], [worker] = cluster.role("binder"), cluster.role("scheduler")

    async def refuse_binding(call):
        return failure(403) if call.path.endswith("/pods/refused/binding") else None

    async def setback():
        notes = (await cluster.pod("refused"))["metadata"].get("annotations", {})
        return json.loads(notes.get(keys.SETBACK, "null"))

    async with handicapped(cluster, binder, "clock", -45), handicapped(cluster, worker, "clock", 300):
        await cluster.given(a_node(cards=2))
        await cluster.create(*(a_pod(f"p{i}", 2000) for i in range(12)))

        bound, _ = await cluster.settled()
        assert len(bound) == 12
        assert not [pod for pod in bound if keys.SETBACK in pod["metadata"]["annotations"]]
        await cluster.assert_sound()

        with proxy.rule(refuse_binding):
            before = time.time()
            await cluster.create(a_pod("refused", 1000))
            assert before < (await eventually(setback))["until"] < time.time() + 10
            await cluster.waiting("refused", "at the last try")
        await cluster.running("refused")
