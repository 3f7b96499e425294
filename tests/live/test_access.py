"""NATS, Redis, Valkey and Sentinel behind TLS and credentials."""

import asyncio
import signal
from functools import partial
from urllib.parse import quote

import pytest

from allot.sandbox.certificates import write_certificate
from allot.sandbox.install import find_programs
from allot.sandbox.processes import Child, accepts_connections, free_port
from allot.sandbox.role_processes import RoleProcess, role_processes, start_all, stop_all
from runtime.bus import connected_bus
from runtime.service import Process
from runtime.settings import Settings
from scheduler.ledger.connection import REDIS_ERRORS, connect_redis
from schemas.errors import InputError
from tests.support.authorities import write_chain
from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually, run_allot

SECRET = "s3cr3t/@:,#%"


class Guarded:
    """Starts servers that demand a password and a client certificate."""

    def __init__(self, folder):
        self.folder, self.children = folder, []
        self.cert, self.key = map(str, write_certificate(folder, "store"))

    def files(self, server):
        return {
            f"{server}_ca_file": self.cert,
            f"{server}_cert_file": self.cert,
            f"{server}_key_file": self.key,
        }

    async def redis(self, program, *lines, sentinel=False):
        port = free_port()
        tls = (f"tls-port {port}", f"tls-cert-file {self.cert}", f"tls-key-file {self.key}")
        common = ("bind 127.0.0.1", "port 0", f"tls-ca-cert-file {self.cert}", "tls-replication yes")
        return await self._start(
            program, port, [*common, *tls, *lines], *(["--sentinel"] if sentinel else [])
        )

    async def nats(self, chain=None):
        cert, key = (chain.certificate, chain.key) if chain else (self.cert, self.key)
        port = free_port()
        tls = f'tls {{cert_file: "{cert}", key_file: "{key}", ca_file: "{self.cert}", verify: true}}'
        login = f'authorization {{user: allot, password: "{SECRET}"}}'
        return await self._start(
            "nats-server", port, [f"listen: 127.0.0.1:{port}", "jetstream {store_dir: js}", tls, login]
        )

    async def _start(self, program, port, lines, *flags):
        config = self.folder / f"{port}.conf"
        config.write_text("\n".join(lines) + "\n")
        path = (await find_programs(program))[program]
        command = [path, *(["-c"] if program == "nats-server" else []), config, *flags]
        self.children.append(Child(str(port), command, self.folder, partial(accepts_connections, port)))
        await start_all(self.children[-1:])
        return port


@pytest.fixture
async def guarded(tmp_path):
    servers = Guarded(tmp_path)
    yield servers
    for child in servers.children:
        await child.stop(signal.SIGKILL)


def variables(**settings):
    return {f"ALLOT_{name.upper()}": value for name, value in settings.items()}


async def test_a_pod_is_bound_through_guarded_nats_and_valkey_behind_sentinel(bare_cluster, guarded):
    await bare_cluster.stop()
    bare_cluster.start_kubelets()
    master = await guarded.redis("valkey-server", f'requirepass "{SECRET}"', 'save ""')
    monitor = (f"sentinel monitor ledger 127.0.0.1 {master} 1", f'sentinel auth-pass ledger "{SECRET}"')
    sentinel = await guarded.redis("valkey-server", 'requirepass "other"', *monitor, sentinel=True)
    environment = bare_cluster.servers.environment | variables(
        nats_url=f"tls://127.0.0.1:{await guarded.nats()}",
        nats_user="allot",
        nats_password=SECRET,
        redis_url=f"rediss+sentinel://:{quote(SECRET, safe='')}@127.0.0.1:{sentinel}/ledger/3",
        redis_sentinel_password="other",
        log_level="debug",
        **guarded.files("nats"),
        **guarded.files("redis"),
    )
    (allot,) = roles = role_processes(guarded.folder, environment, run=1)
    try:
        await start_all(roles)
        await bare_cluster.create(a_node(), a_pod("a", 1000))

        await bare_cluster.running("a")

        assert (await run_allot("audit", **environment))[0] == 0
    finally:
        await stop_all(roles)
    assert "s3cr3t" not in allot.log.read_text()


async def test_redis_takes_a_user_and_a_password_from_the_url_or_the_settings(guarded):
    port = await guarded.redis("redis-server", "user default off", f'user allot on ">{SECRET}" ~* +@all')
    url, files = f"rediss://127.0.0.1:{port}/1", guarded.files("redis")
    in_url = Settings(redis_url=url.replace("//", f"//allot:{quote(SECRET, safe='')}@"), **files)
    beside = Settings(redis_url=url, redis_user="allot", redis_password=SECRET, **files)

    for settings in (in_url, beside):
        async with connect_redis(settings) as redis:
            assert await redis.acl_whoami() == "allot"


async def test_an_intermediate_authority_is_enough_for_both_stores(guarded):
    chain = write_chain(guarded.folder)
    port = await guarded.redis(
        "redis-server", f"tls-cert-file {chain.certificate}", f"tls-key-file {chain.key}"
    )
    files = guarded.files("nats") | guarded.files("redis")
    settings = Settings(
        nats_url=f"tls://allot:{quote(SECRET, safe='')}@127.0.0.1:{await guarded.nats(chain)}",
        redis_url=f"rediss://127.0.0.1:{port}",
        **files | {"nats_ca_file": chain.intermediate, "redis_ca_file": chain.intermediate},
    )

    async with asyncio.timeout(20), connect_redis(settings) as redis, connected_bus(Process(settings)) as bus:
        assert await redis.ping()
        assert bus.client.is_connected


async def test_a_certificate_from_an_unknown_authority_is_refused(guarded):
    port = await guarded.redis("redis-server")
    files = guarded.files("redis") | {"redis_ca_file": str(write_certificate(guarded.folder, "stranger")[0])}

    async with connect_redis(Settings(redis_url=f"rediss://127.0.0.1:{port}", **files)) as redis:
        with pytest.raises(REDIS_ERRORS, match="CERTIFICATE_VERIFY_FAILED"):
            await redis.ping()


@pytest.mark.parametrize(
    ("server", "complaint"), [("nats", "Authorization Violation"), ("redis", "invalid username")]
)
async def test_a_wrong_password_is_reported_and_never_shown(guarded, server, complaint):
    nats, redis = await guarded.nats(), await guarded.redis("redis-server", f'requirepass "{SECRET}"')
    passwords = {"nats": quote(SECRET, safe=""), "redis": quote(SECRET, safe=""), server: "wr0ng"}
    environment = variables(
        nats_url=f"tls://allot:{passwords['nats']}@127.0.0.1:{nats}",
        redis_url=f"rediss://:{passwords['redis']}@127.0.0.1:{redis}",
        log_level="debug",
        **guarded.files("nats"),
        **guarded.files("redis"),
    )
    worker = RoleProcess("scheduler", 0, guarded.folder, environment)
    guarded.children.append(worker)
    worker.start()

    await eventually(lambda: complaint in worker.log.read_text(), "the complaint")

    status, text = await worker.get("/readyz")
    assert status == 503
    assert not any(secret in text + worker.log.read_text() for secret in ("wr0ng", "s3cr3t"))


async def test_a_role_ends_when_the_nats_client_gives_up(servers):
    with pytest.raises(InputError, match="NATS closed the connection"):
        async with connected_bus(Process(Settings(nats_url=servers.nats_url))) as bus:
            await bus.client.close()
            await asyncio.Event().wait()
