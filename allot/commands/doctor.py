"""`allot doctor`."""

import asyncio
import time

import typer

from allot.commands.options import JsonFlag, Stated, print_json, with_stated
from allot.reports.doctor import Finding, check_up
from allot.reports.redis import check_redis
from allot.reports.sources import survey
from allot.reports.terminal import console, plain
from runtime.kube import Kube
from runtime.settings import Settings
from scheduler.core.view.view import View

_MOST_SHOWN = 5


@with_stated
def doctor(stated: Stated, json: JsonFlag = False) -> None:
    """List what would get in Allot's way, and exit 1 if anything would. It only reads."""
    with stated.over_release("redis") as settings:
        view, findings = asyncio.run(_examine(settings))
    blocking = sum(1 for finding in findings if finding.blocking)
    if json:
        print_json({"ready": not blocking, "findings": findings})
    else:
        for finding in findings:
            _show(finding)
        cards = sum(len(each.cards) for state in view.nodes.values() for each in state.devices.values())
        verdict = (
            f"{blocking} problem(s) would get in Allot's way" if blocking else "Nothing is in Allot's way"
        )
        console.print(f"Checked {len(view.nodes)} nodes, {cards} cards and {len(view.pods)} pods. {verdict}.")
    raise typer.Exit(1 if blocking else 0)


async def _examine(settings: Settings) -> tuple[View, list[Finding]]:
    async with Kube.of(settings) as kube:
        picture = await survey(kube, settings.policy)
        return picture.view, [
            *await check_up(kube, picture, settings.policy, time.time()),
            *await check_redis(settings),
        ]


def _show(finding: Finding) -> None:
    label = plain("problem", "bold red") if finding.blocking else plain("note", "bold")
    console.print(label + plain(f" ({finding.topic}): {finding.message}"), soft_wrap=True)
    for subject in finding.subjects[:_MOST_SHOWN]:
        console.print(plain(f"  {subject}"), soft_wrap=True)
    if (more := len(finding.subjects) - _MOST_SHOWN) > 0:
        console.print(f"  and {more} more; --json lists all")
    console.print()
