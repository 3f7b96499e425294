"""Redis behind a Sentinel, and a NATS cluster of three, with the ways to hurt them."""

import asyncio
import shutil
import signal
from contextlib import suppress
from functools import partial

import aiohttp
from redis.asyncio import Redis

from allot.sandbox.processes import Child, accepts_connections, free_port
from allot.sandbox.role_processes import start_all
from scheduler.ledger.connection import REDIS_ERRORS
from tests.support.cluster import eventually


async def kill(*children):
    await asyncio.gather(*(child.stop(signal.SIGKILL) for child in children))


async def _ask(port, *command):
    async with Redis(port=port, host="127.0.0.1", protocol=2, decode_responses=True, retry=None) as redis:
        return await redis.execute_command(*command)


class SentinelRedis:
    def __init__(self, folder, program):
        self._folder, self._program = folder, program
        self._port, first, second = free_port(), free_port(), free_port()
        self.url = f"redis+sentinel://127.0.0.1:{self._port}/ledger"
        self._servers = {first: self._server(first), second: self._server(second, first)}
        watch = (
            "monitor ledger 127.0.0.1 {} 1",
            "down-after-milliseconds ledger 1000",
            "failover-timeout ledger 2000",
        )
        self._sentinel = self._child(
            self._port, [f"sentinel {line.format(first)}" for line in watch], "--sentinel"
        )

    @property
    def children(self):
        return [*self._servers.values(), self._sentinel]

    async def wipe(self):
        with suppress(*REDIS_ERRORS):  # Sentinel may be changing the master by itself.
            await _ask(await self._master(), "FLUSHALL")

    async def restart(self):
        """Bring the master back from a file that lacks its last commits."""
        port = await self._master()
        with suppress(*REDIS_ERRORS):
            await _ask(port, "SAVE")
        await asyncio.sleep(0.5)
        await kill(self._servers[port])
        self._servers[port] = self._server(port)
        await start_all([self._servers[port]])

    async def fail_over(self):
        """Kill the master while its replica lags, and bring it back as the replica."""
        await eventually(self._has_replica, "a replica")
        port = await self._master()
        (other,) = self._servers.keys() - {port}
        with suppress(*REDIS_ERRORS):
            await _ask(other, "CLIENT", "PAUSE", 600, "WRITE")
        await asyncio.sleep(0.5)
        await kill(self._servers[port])

        async def promoted():
            return await self._master() == other

        await eventually(promoted, "Sentinel to promote the replica")
        self._servers[port] = self._server(port, other)
        await start_all([self._servers[port]])

    async def master_client(self):
        return Redis(port=await self._master(), host="127.0.0.1", protocol=2)

    async def _master(self):
        return int((await _ask(self._port, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "ledger"))[1])

    async def _has_replica(self):
        (other,) = self._servers.keys() - {await self._master()}
        with suppress(*REDIS_ERRORS):
            linked = (await _ask(other, "INFO", "replication")).get("master_link_status") == "up"
            known = await _ask(self._port, "SENTINEL", "REPLICAS", "ledger")
            return linked and any(each[each.index("flags") + 1] == "slave" for each in known)
        return False

    def _server(self, port, master=None):
        lines = ['save ""', f"dbfilename {port}.rdb", "repl-diskless-sync-delay 0"]
        return self._child(port, [*lines, *([f"replicaof 127.0.0.1 {master}"] if master else [])])

    def _child(self, port, lines, *flags):
        config = self._folder / f"redis-{port}.conf"
        config.write_text("\n".join(["bind 127.0.0.1", f"port {port}", *lines, ""]))
        return Child(
            config.stem, [self._program, config, *flags], self._folder, partial(accepts_connections, port)
        )


class NatsCluster:
    def __init__(self, folder, program):
        self._folder = folder
        clients, routes, self._monitors = ([free_port() for _ in range(3)] for _ in range(3))
        self.url = ",".join(f"nats://127.0.0.1:{port}" for port in clients)
        self.children = []
        for i in range(3):
            flags = (
                *("--addr=127.0.0.1", f"--port={clients[i]}", f"--http_port={self._monitors[i]}"),
                *(f"--name=nats-{i}", "--jetstream", f"--store_dir=cluster/{i}", "--cluster_name=chaos"),
                f"--cluster=nats://127.0.0.1:{routes[i]}",
                "--routes=" + ",".join(f"nats://127.0.0.1:{port}" for port in routes if port != routes[i]),
            )
            self.children.append(
                Child(f"nats-{i}", [program, *flags], folder, partial(accepts_connections, clients[i]))
            )

    async def wipe(self):
        await kill(*self.children)
        shutil.rmtree(self._folder / "cluster")
        await start_all(self.children)

    async def kill_leader(self, stream, seconds):
        """Kill the server that leads a stream or, while there is no such stream, the cluster."""
        name = await eventually(partial(self._leader, stream), "a NATS leader")
        leader = next(child for child in self.children if child.name == name)
        await kill(leader)
        await asyncio.sleep(seconds)
        await start_all([leader])

    async def _leader(self, stream):
        with suppress(aiohttp.ClientError):
            async with aiohttp.request(
                "GET", f"http://127.0.0.1:{self._monitors[0]}/jsz?streams=true"
            ) as reply:
                state = await reply.json()
            streams = [
                each
                for account in state.get("account_details", ())
                for each in account.get("stream_detail", ())
            ]
            groups = [each.get("cluster", {}) for each in streams if each["name"] == stream]
            return (groups or [state.get("meta_cluster", {})])[0].get("leader")
        return None
