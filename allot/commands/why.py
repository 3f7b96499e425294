"""`allot why`."""

import asyncio
from typing import Annotated

import typer

from allot.commands.options import JsonFlag, print_json, with_settings
from allot.reports.sources import Source, SourceFlag, one_picture
from allot.reports.terminal import console, plain
from allot.reports.why import Explanation, explain_in
from runtime.settings import Settings


@with_settings
def why(
    settings: Settings,
    pod: Annotated[str, typer.Argument(metavar="NAMESPACE/POD")],
    source: SourceFlag = Source.AUTO,
    json: JsonFlag = False,
) -> None:
    """Say why a pod waits, or why it got its node and cards."""
    picture = asyncio.run(one_picture(settings, source))
    explanation = explain_in(picture, pod, settings, picture.clock.now())
    if json:
        print_json(explanation)
    else:
        show_explanation(explanation)


def show_explanation(explanation: Explanation) -> None:
    where = f" on {explanation.node}" if explanation.node else ""
    console.print(plain(f"{explanation.pod} is {explanation.state}{where}", "bold"), soft_wrap=True)
    lines = [f"{p.container}: {p.memory_mib} MiB and {p.cores} cores of {p.card}" for p in explanation.cards]
    trace = explanation.trace_url and f"Trace: {explanation.trace_url}"
    lines += [explanation.message, *explanation.notes, explanation.warning]
    for line in filter(
        None, (*lines, explanation.protection, explanation.preemption, explanation.moves, trace)
    ):
        console.print(plain(f"  {line}"), soft_wrap=True)
