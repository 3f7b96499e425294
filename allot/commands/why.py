"""`allot why`."""

import asyncio
from typing import Annotated

import typer

from allot.explanation import Explanation, explain_pod, find_pod
from allot.options import JsonFlag, console, plain, print_json, with_settings
from allot.sources import live_mirror
from runtime.settings import Settings


@with_settings
def why(
    settings: Settings, pod: Annotated[str, typer.Argument(metavar="NAMESPACE/POD")], json: JsonFlag = False
) -> None:
    """Say why a pod waits, or why it got its node and cards."""
    explanation = asyncio.run(_explain(settings, pod))
    print_json(explanation) if json else show_explanation(explanation)


async def _explain(settings: Settings, path: str) -> Explanation:
    async with live_mirror(settings) as mirror:
        return explain_pod(mirror.view, find_pod(mirror.view, path))


def show_explanation(explanation: Explanation) -> None:
    where = f" on {explanation.node}" if explanation.node else ""
    console.print(plain(f"{explanation.pod} is {explanation.state}{where}", "bold"), soft_wrap=True)
    lines = [f"{p.container}: {p.memory_mib} MiB and {p.cores} cores of {p.card}" for p in explanation.cards]
    for line in filter(None, (*lines, explanation.message, explanation.preemption)):
        console.print(plain(f"  {line}"), soft_wrap=True)
