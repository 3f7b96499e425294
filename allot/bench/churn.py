"""The pods of `lifetimes` through one worker and Redis alone, without NATS or an API server."""

import os
import time
from functools import partial

from msgspec.structs import replace

from allot.bench.arena import resident_mib
from allot.bench.figure import Figure
from allot.bench.lifetimes import Size, flatness, redis_mib, size_at, wave_of_pods
from allot.bench.stores import POLICY, client, feed, in_processes, ready_ledger, running_redis
from allot.bench.work import as_facts, gpu_nodes
from runtime.clock import LedgerClock
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.mirror import Mirror
from scheduler.telemetry.cluster_metrics import BindTimer
from scheduler.worker import Worker
from schemas.errors import InputError
from schemas.events import Gone
from schemas.fact import sortable
from schemas.ledger import Delivery, Listed
from schemas.orders import Bind
from schemas.pod import Pod
from watchers.reflector import DELETIONS_PER_LIST


async def run(scale: float) -> list[Figure]:
    async with running_redis() as port:
        (samples,) = await in_processes(1, partial(_churn, port, size_at(scale)))
    return flatness(samples)


async def _churn(port: int, size: Size) -> list[dict[str, float]]:
    samples = []
    async with client(port) as redis:
        ledger = await ready_ledger(redis)
        await feed(ledger, as_facts(gpu_nodes(size.nodes), POLICY))
        mirror = await Mirror.load(ledger, POLICY)
        worker, dispatcher = Worker("bench", mirror), Dispatcher(mirror.view)
        mirror.listeners += [dispatcher.follow, BindTimer(mirror.view, LedgerClock()).follow]
        for wave in range(size.waves):
            created, bound, gone, listed = (str(4 * wave + step) for step in range(1, 5))
            manifests = wave_of_pods(wave, size.pods_a_wave)
            pods = [replace(pod, version=created) for pod in as_facts(manifests, POLICY)]
            await feed(ledger, pods)
            while await worker.step(time.time()):
                pass
            while binds := await _binds(mirror, dispatcher):
                await feed(
                    ledger, [_as_bound(mirror.view.pods[f"pod/{b.ticket.uid}"], b, bound) for b in binds]
                )
            if sum(bool(pod.node) for pod in mirror.view.pods.values()) < len(pods) * 0.9:
                raise InputError(f"too few pods of wave {wave} were bound")
            await feed(ledger, [Gone(key=pod.key, version=gone) for pod in pods])
            if (wave + 1) * len(pods) % DELETIONS_PER_LIST == 0:
                delivery = Delivery(lists=(Listed(kind=Pod.kind(), version=sortable(listed), sequence=0),))
                while await ledger.apply(delivery):
                    delivery = Delivery()
            samples.append(
                {"MiB of the worker": resident_mib(os.getpid()), "MiB of Redis": await redis_mib(redis)}
            )
    return samples


async def _binds(mirror: Mirror, dispatcher: Dispatcher) -> list[Bind]:
    while await mirror.advance():
        pass
    return [order for order in dispatcher.orders(time.time()) if isinstance(order, Bind)]


def _as_bound(pod: Pod, order: Bind, version: str) -> Pod:
    return replace(pod, node=order.node, annotations=order.annotations, assigned=order.mark, version=version)
