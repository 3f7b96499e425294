"""`allot audit`."""

import asyncio

import typer

from allot.commands.options import JsonFlag, print_json, with_settings
from allot.reports.audit import Drift, find_drift
from allot.reports.sources import list_facts, live_mirror
from allot.reports.terminal import console, plain
from runtime.kube import Kube
from runtime.settings import Settings

_PASSES = 3


@with_settings
def audit(settings: Settings, json: JsonFlag = False) -> None:
    """Compare the ledger with Kubernetes, and exit 1 if they differ."""
    drift = asyncio.run(lasting_drift(settings))
    if json:
        print_json({"clean": not drift, "drift": drift})
    elif drift:
        for each in drift:
            console.print(plain(f"{each.subject} {each.problem}"), soft_wrap=True)
    else:
        console.print("The ledger agrees with Kubernetes.")
    raise typer.Exit(1 if drift else 0)


async def lasting_drift(settings: Settings) -> list[Drift]:
    """Return the differences that last. One that an event on its way explains is gone by the next pass."""
    lasting: set[Drift] = set()
    async with live_mirror(settings) as mirror, Kube(settings.kubeconfig) as kube:
        for done in range(_PASSES):
            await asyncio.sleep(1 if done else 0)
            facts = await list_facts(kube, settings.policy)
            counters = await mirror.ledger.counters()
            await mirror.catch_up((await mirror.ledger.status()).position)
            drift = find_drift(mirror.view, counters, facts)
            if not (lasting := lasting & drift if done else drift):
                break
    return sorted(lasting)
