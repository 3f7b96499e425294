import json

from allot.sandbox.processes import free_port
from allot.sandbox.role_processes import RoleProcess
from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually, run_allot
from tests.support.proxy import Gate


async def test_every_role_serves_probes_and_metrics(cluster):
    own = {
        "watcher": "allot_lists_total",
        "scheduler": "allot_facts_applied_total",
        "binder": "allot_binds_total",
    }

    for role in cluster.roles:
        assert await role.get("/healthz") == (200, "ok\n")
        await eventually(role.is_ready)
        assert own[role.role] in (await role.get("/metrics"))[1]


async def test_one_process_waits_for_its_servers_in_one_line_each_and_drains(bare_cluster, proxy, tmp_path):
    cluster, servers = bare_cluster, bare_cluster.servers
    await cluster.stop()
    await servers.redis.stop()
    process = RoleProcess("run", 0, tmp_path, servers.environment | {"KUBECONFIG": str(proxy.kubeconfig())})
    process.start()
    try:
        try:
            await eventually(lambda: "waiting for Redis" in process.log.read_text())
            assert (await process.get("/healthz"))[0] == 200
            status, text = await process.get("/readyz")
            assert status == 503 and "Redis" in text
        finally:
            servers.redis.start()
        with proxy.rule(gate := Gate(lambda call: call.path.endswith("/binding"))):
            await cluster.create(a_node(), a_pod("a", 1000))
            await gate.reached.wait()
            process.send(15)
            await eventually(lambda: any(b'"holderIdentity":""' in call.body for call in proxy.calls))
            gate.open()
    finally:
        code = await process.stop()

    assert code == 0
    assert (await cluster.pod("a"))["spec"]["nodeName"] == "n"
    messages = [json.loads(line)["message"] for line in process.log.read_text().splitlines()]
    assert sum(message.startswith("waiting for Redis") for message in messages) == 1
    assert messages[-1] == "stopped"


async def test_a_tool_whose_server_is_down_says_so_in_one_line():
    code, _, errors = await run_allot("audit", ALLOT_REDIS_URL=f"redis://:s3cret@127.0.0.1:{free_port()}")

    assert code == 2
    assert errors.count("\n") == 1 and "cannot reach Redis" in errors and "s3cret" not in errors
