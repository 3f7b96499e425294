"""Workers and watchers are replaced one at a time, as a Deployment does it."""

import json
from itertools import count

from allot.bench.upgrade import rolling_update
from allot.sandbox.role_processes import RoleProcess
from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually

VENDOR = {"name": "Acme", "count_resource": "acme.example/npu", "register_key": "acme.example/cards"}


async def test_an_update_rebuilds_the_ledger_once_and_only_if_it_must(bare_cluster, tmp_path):
    cluster = await bare_cluster.run(workers=2, binders=1)
    await cluster.create(a_node())
    workers, watchers, numbers = cluster.role("scheduler"), cluster.role("watcher"), count(10)

    def new(role, flag):
        cluster.roles.append(RoleProcess(role, next(numbers), tmp_path, cluster.servers.environment, flag))
        return cluster.roles[-1]

    async def epoch_that_places_a_pod():
        await cluster.create(a_pod(name := f"p{next(numbers)}", 100))
        await cluster.running(name)
        return (await cluster.redis.hget("{allot}:meta", "epoch")).decode()

    first = await epoch_that_places_a_pod()
    await rolling_update(workers, [new("scheduler", "--node-policy=spread") for _ in workers])
    assert await epoch_that_places_a_pod() == first

    successors = [new("scheduler", "--no-backfill") for _ in workers]
    await rolling_update(workers[:1], successors[:1])
    assert await epoch_that_places_a_pod() == first  # The other old worker goes on.
    await rolling_update(workers[1:], successors[1:])
    second = await epoch_that_places_a_pod()
    assert int(second.partition("-")[0]) == int(first.partition("-")[0]) + 1

    flag = f"--vendors={json.dumps([VENDOR])}"
    (early := new("scheduler", flag)).start()
    await eventually(lambda: "Update the watchers" in early.log.read_text())
    assert not await early.is_ready()
    assert await epoch_that_places_a_pod() == second
    await rolling_update(watchers, [new("watcher", flag)])
    await eventually(lambda: '"ready"' in early.log.read_text())
    third = await epoch_that_places_a_pod()
    for old in successors:
        await eventually(lambda old=old: "Update the watchers" in old.log.read_text())
        await old.stop()
    assert await epoch_that_places_a_pod() == third != second
    await cluster.assert_sound()
