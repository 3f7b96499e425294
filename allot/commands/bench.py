"""`allot bench`."""

import inspect
import shlex
import shutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.table import Table

from allot.bench import BENCHMARKS
from allot.bench.figure import Figure
from allot.commands.options import JsonFlag, print_json
from allot.reports.terminal import console
from runtime.event_loop import run_loop
from runtime.service import relax_collector, until_signalled
from schemas.errors import InputError
from schemas.text import quoted


def bench(
    names: Annotated[list[str] | None, typer.Argument(help=f"Any of: {', '.join(BENCHMARKS)}.")] = None,
    scale: Annotated[float, typer.Option(min=0.001, max=10, help="Multiplies the nodes and pods.")] = 1,
    peer: Annotated[
        str, typer.Option(metavar="COMMAND", help="Another installation's allot command, to compare with.")
    ] = "",
    json: JsonFlag = False,
) -> None:
    """Measure Allot beside kube-scheduler and other peers, on servers that it starts itself."""
    if unknown := [name for name in names or () if name not in BENCHMARKS]:
        raise InputError(f"{quoted(unknown[0])} is not a benchmark. Name any of {', '.join(BENCHMARKS)}")
    run_loop(until_signalled(_run(names or list(BENCHMARKS), scale, _command(peer), json=json)))


def _command(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"--peer {quoted(text)} cannot be read ({error}). Quote it as in a shell") from None
    if not words:
        return []
    if program := shutil.which(words[0]):
        return [str(Path(program).absolute()), *words[1:]]  # Roles start in a folder of their own.
    raise InputError(f"--peer: {quoted(words[0])} is not a program. Name one like /opt/allot/bin/allot")


async def _run(names: list[str], scale: float, peer: list[str], *, json: bool) -> None:
    relax_collector()
    rows = []
    for name in names:
        module = import_module(f"allot.bench.{name}")
        print(f"{name}: {str(module.__doc__).splitlines()[0]}", file=sys.stderr, flush=True)
        options = {"peer": peer} if "peer" in inspect.signature(module.run).parameters else {}
        figures: list[Figure] = await module.run(scale, **options)
        rows += [
            {"benchmark": name, **msgspec.structs.asdict(f), "ratio": f.ratio, "met": f.met} for f in figures
        ]
        if not json:
            console.print(_table(figures), "")
    if json:
        print_json({"scale": scale, "figures": rows})


def _table(figures: list[Figure]) -> Table:
    table = Table("Measure", "Allot", "Peer", "Ratio", "Target", box=None)
    for each in figures:
        bound = f"≤ {each.at_most}" if each.at_least is None else f"≥ {each.at_least}"
        table.add_row(
            each.measure,
            _number(each.value),
            "" if each.peer_value is None else f"{_number(each.peer_value)} ({each.peer})",
            "" if each.ratio is None else f"{each.ratio:.2f}",
            "" if each.met is None else f"{bound}: {'met' if each.met else 'missed'}",
        )
    return table


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
