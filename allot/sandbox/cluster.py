"""Puts the sandbox together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from allot.sandbox.crds import own_crds
from allot.sandbox.jaeger import running_jaeger
from allot.sandbox.kubelet import Kubelets
from allot.sandbox.manifests import card_entry, collection_of, node_manifest
from allot.sandbox.plugin import PLUGIN_SECONDS
from allot.sandbox.podgroups import install_crds, podgroup_crds
from allot.sandbox.racks import describe_racks, rack_labels, tree_crds
from allot.sandbox.role_processes import (
    CONNECTIONS,
    RoleProcess,
    role_processes,
    settings_environment,
    start_all,
    stop_all,
)
from allot.sandbox.servers import Servers, running_servers
from allot.sandbox.webhook import WebhookProcess
from runtime.config import SETTINGS
from runtime.kube import Kube
from runtime.settings import Settings
from schemas.fact import Json
from schemas.vendors import vendors_of


@dataclass(frozen=True, kw_only=True)
class Layout:
    workers: int
    binders: int
    nodes: int
    gpus: int  # On each node.
    racks: int = 0
    plugin_seconds: float = 0
    others: tuple[Json, ...] = ()  # More nodes, and what their drivers publish.
    webhook: bool = False
    jaeger: bool = False


@dataclass(frozen=True)
class Sandbox:
    servers: Servers
    kube: Kube
    roles: list[RoleProcess]
    settings: Settings  # They point at these servers.


def pointed_at(servers: Servers, settings: Settings) -> Settings:
    kept = {name: getattr(settings, name) for name in SETTINGS if not name.startswith(CONNECTIONS)}
    return Settings(
        kubeconfig=str(servers.kubeconfig), nats_url=servers.nats_url, redis_url=servers.redis_url, **kept
    )


@asynccontextmanager
async def running_sandbox(layout: Layout, settings: Settings) -> AsyncIterator[Sandbox]:
    async with running_servers() as servers, Kube(str(servers.kubeconfig)) as kube, AsyncExitStack() as stack:
        for number in range(layout.nodes):
            name = f"node-{number}"
            cards = [
                card_entry(name, i, numa=2 * i // layout.gpus if layout.gpus > 2 else 0)
                for i in range(layout.gpus)
            ]
            node = node_manifest(name, cards)
            node["metadata"]["labels"] |= rack_labels(number, layout.nodes, layout.racks)
            if layout.plugin_seconds:
                node["metadata"]["annotations"][PLUGIN_SECONDS] = str(layout.plugin_seconds)
            await kube.post("/api/v1/nodes", node)
        for manifest in layout.others:
            await kube.post(collection_of(manifest), manifest)
        await install_crds(kube, [*podgroup_crds(), *tree_crds(), *own_crds()])
        if layout.racks:
            await describe_racks(kube, layout.racks)
        environment = servers.environment | settings_environment(settings)
        if layout.jaeger:
            jaeger = await stack.enter_async_context(running_jaeger(servers.folder))
            environment, settings = environment | jaeger.exporting, replace(settings, trace_url=jaeger.url)
        roles = role_processes(
            servers.folder, environment, watcher=1, scheduler=layout.workers, binder=layout.binders
        )
        webhooks = [WebhookProcess(servers.folder, environment)] if layout.webhook else []
        roles += webhooks
        kubelets = asyncio.create_task(Kubelets(kube, vendors_of(settings.policy)).run())
        try:
            await start_all(roles)
            for webhook in webhooks:
                await webhook.register(kube)
            yield Sandbox(servers, kube, roles, pointed_at(servers, settings))
        finally:
            kubelets.cancel()
            await stop_all(roles)
