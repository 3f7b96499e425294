"""`allot sandbox`."""

import asyncio
import math
import shlex
import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from allot.commands.options import JsonFlag, with_listed_settings
from allot.reports.terminal import console
from allot.sandbox.cluster import Layout, Sandbox, running_sandbox
from allot.sandbox.demo import give_tour
from allot.sandbox.dra.drivers import NODE_KINDS, dra_cluster
from allot.sandbox.hardware import nodes_of_vendors
from allot.sandbox.install import find_programs
from allot.sandbox.role_processes import settings_environment
from runtime.service import until_signalled
from runtime.settings import Settings
from schemas.errors import InputError
from schemas.text import to_json
from schemas.vendors import vendors_of


@with_listed_settings
def sandbox(
    settings: Settings,
    workers: Annotated[int, typer.Option(min=1, max=32, help="Scheduler workers.")] = 2,
    binders: Annotated[int, typer.Option(min=1, max=32, help="Binders.")] = 1,
    nodes: Annotated[int, typer.Option(min=0, max=10_000, help="Simulated nodes.")] = 2,
    gpus: Annotated[int, typer.Option(min=0, max=64, help="Cards of 16384 MiB on each node.")] = 4,
    racks: Annotated[int, typer.Option(min=0, max=1000, help="Racks to divide those nodes into.")] = 0,
    plugin_seconds: Annotated[
        float, typer.Option(min=0, max=60, help="What their device plugin takes for a pod. HAMi's takes 2.")
    ] = 0,
    vendor: Annotated[
        list[str] | None, typer.Option(help="Add a node with eight cards of this vendor, such as MLU.")
    ] = None,
    dra: Annotated[
        list[str] | None,
        typer.Option(help=f"Add a node of --gpus cards with this DRA driver: {', '.join(NODE_KINDS)}."),
    ] = None,
    webhook: Annotated[bool, typer.Option(help="Run the admission webhook, and register it.")] = True,
    demo: Annotated[bool, typer.Option("--demo", help="Give a short tour, and stop.")] = False,
    jaeger: Annotated[bool, typer.Option("--jaeger", help="Trace every pod in a real Jaeger.")] = False,
    json: JsonFlag = False,
) -> None:
    """Run Allot on a real control plane with simulated GPU nodes, all on this machine."""
    if racks > nodes:
        raise InputError(f"--racks is {racks}, but there are {nodes} nodes. Raise --nodes")
    if math.isnan(plugin_seconds):
        raise InputError("--plugin-seconds is not a number. Give one from 0 to 60")
    others = nodes_of_vendors(vendor or (), vendors_of(settings.policy))
    layout = Layout(
        workers=workers,
        binders=binders,
        nodes=nodes,
        gpus=gpus,
        racks=racks,
        plugin_seconds=plugin_seconds,
        others=(*others, *dra_cluster(dra or [], gpus)),
        webhook=webhook,
        jaeger=jaeger,
    )
    asyncio.run(until_signalled(_run(layout, settings, demo=demo, json=json)))


async def _run(layout: Layout, settings: Settings, *, demo: bool, json: bool) -> None:
    kubectl = None if demo else (await find_programs("kubectl"))["kubectl"]
    print("Starting etcd, kube-apiserver, kube-controller-manager, NATS, Redis and Allot", file=sys.stderr)
    async with running_sandbox(layout, settings) as running:
        if kubectl is None:
            await give_tour(running)
        else:
            _announce(running, layout, kubectl, json=json)
            await _watch_children(running)


def _announce(running: Sandbox, layout: Layout, kubectl: Path, *, json: bool) -> None:
    # The tools must know the same vendors and policies. A file's path may not hold in another terminal.
    policy = Settings(**msgspec.structs.asdict(running.settings.policy))
    environment = running.servers.environment | settings_environment(policy)
    if layout.jaeger:
        environment["ALLOT_TRACE_URL"] = running.settings.trace_url
        print(f"Jaeger is at {running.settings.trace_url}", file=sys.stderr)
    if json:
        roles = {role.name: {"pid": role.pid, "http_address": role.address} for role in running.roles}
        print(
            to_json({"environment": environment, "logs": str(running.servers.folder), "roles": roles}),
            flush=True,
        )
        return
    words = [f"{name}={shlex.quote(value)}" for name, value in environment.items()]
    # Another terminal lacks what this one has activated.
    folders = dict.fromkeys(shlex.quote(str(each.parent)) for each in (Path(sys.executable), kubectl))
    words.append(f'PATH={":".join(folders)}:"$PATH"')
    console.print(
        f"The sandbox is ready, with {layout.nodes} node(s) of {layout.gpus} card(s). In another terminal:\n"
    )
    console.print("export", *words, soft_wrap=True, style="bold")
    console.print(f"\nLogs are in {running.servers.folder}. Ctrl-C stops everything.", soft_wrap=True)


async def _watch_children(running: Sandbox) -> None:
    """Say when a process ends. Killing a role or wiping a store is a fair experiment, so the rest go on."""
    alive = [*running.servers.children, *running.roles]
    while running.servers.apiserver.running:
        await asyncio.sleep(0.5)
        for child in [child for child in alive if not child.running]:
            alive.remove(child)
            print(f"{child.name} has ended; see {child.log}", file=sys.stderr)
    raise InputError(f"kube-apiserver has ended. Its log ends with:\n{running.servers.apiserver.log_tail()}")
