"""`allot simulate`."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace
from rich.console import Console
from rich.progress import Progress

from allot.commands.options import JsonFlag, print_json, with_listed_settings
from allot.reports.terminal import console
from allot.simulation import inputs, report
from allot.simulation.claims import free_claims
from allot.simulation.example import example
from allot.simulation.plot import plot as as_svg
from allot.simulation.queued import QueuedSimulation
from allot.simulation.run import Protocol, Run, Simulation
from allot.simulation.waits import USUAL_LOAD, compare_waits, draw_waits
from runtime.config import SETTINGS
from runtime.settings import Settings
from schemas.errors import InputError
from schemas.policy import Policy
from schemas.text import comma_list, printable, quoted
from schemas.vendors import vendors_of

_EXAMPLE_POLICIES = ["least-waste", "binpack", "binpack/spread", "spread"]
_EXAMPLE_LOAD = 1.3
_HIGHEST_LOAD = 10
_QUIET_SECONDS = 5


def _option(text: str, metavar: str | None = None) -> object:
    return typer.Option(help=text, metavar=metavar, show_default=False)


@with_listed_settings
def simulate(
    settings: Settings,
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Manifests, or the output of `kubectl get nodes,pods -A -o yaml`."),
    ] = None,
    nodes: Annotated[Path | None, _option("The nodes, as CSV or as manifests.")] = None,
    pods: Annotated[Path | None, _option("The pods, as CSV or as manifests.")] = None,
    queues: Annotated[Path | None, _option("Queue manifests, in place of any in the other files.")] = None,
    policy: Annotated[
        list[str] | None, _option("least-waste, binpack, spread, or NODE/CARD. Repeat it to compare.", "NAME")
    ] = None,
    load: Annotated[
        float | None, _option("Shuffle, then copy or drop pods until they ask for this many times the cards.")
    ] = None,
    seed: Annotated[int | None, _option("Shuffle the pods and the nodes with this seed.")] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Average this many seeds, from --seed on.")] = 1,
    churn: Annotated[bool, typer.Option("--churn", help="Let pods leave after a random time.")] = False,
    waits: Annotated[
        bool, typer.Option("--waits", help="Compare backfill and consolidation on a generated day.")
    ] = False,
    repack: Annotated[bool, typer.Option("--repack", help="Place the running pods anew, too.")] = False,
    placements: Annotated[Path | None, _option("Write pod,node,cards to this CSV file.")] = None,
    plot: Annotated[Path | None, _option("Draw allocation against load in this SVG file.")] = None,
    json: JsonFlag = False,
) -> None:
    """See how much fits on a cluster, under one policy or several. Without input, run an example."""
    given = [path for path in (*(files or ()), nodes, pods, queues) if path]
    if waits:
        unusable = (given, policy, churn, repack, placements, plot)
        _compare_waits(
            settings.policy,
            _protocols(USUAL_LOAD if load is None else load, seed, seeds, churn=False),
            unusable,
            json=json,
        )
        return
    if not given:
        policy = policy or (None if placements else _EXAMPLE_POLICIES)
        load = _EXAMPLE_LOAD if load is None and not churn else load
    policies = _read_policies(policy or [], settings.policy)
    protocols = _protocols(load, seed, seeds, churn=churn)
    if placements and len(policies) * len(protocols) > 1:
        raise InputError("--placements writes one run. Give one --policy, and leave out --seeds")
    if plot and plot.suffix.lower() != ".svg":
        raise InputError(f"--plot writes SVG. Name the file {plot.stem}.svg")
    for output in filter(None, (placements, plot)):
        _check_output(output, given)
    vendors = vendors_of(settings.policy)
    scenario = inputs.load(files or (), nodes, pods, vendors, queues) if given else example()
    if repack:
        scenario.pods = [inputs.unbound(pod, vendors) for pod in scenario.pods]
    free_claims(scenario)

    runs: dict[str, list[Run]] = {name: [] for name in policies}
    with _progress(len(policies) * len(protocols)) as next_run:
        for number, (name, protocol) in enumerate(product(policies, protocols)):
            simulation = (QueuedSimulation if scenario.queues else Simulation)(
                scenario, policies[name], protocol
            )
            if number == 0 and scenario.names_matter:
                _warn(simulation.unusable_nodes())
            runs[name].append(simulation.run(next_run(name)))
    first = next(iter(runs.values()))[0]
    summary = report.Report(
        nodes=len(scenario.nodes),
        cards=first.cards,
        load=protocols[0].load,
        seeds=[each.seed for each in protocols if each.seed is not None],
        churn=churn,
        ignored=dict(scenario.ignored),
        results=[report.summed_up(name, each, churn=churn) for name, each in runs.items()],
    )
    if placements:
        _write(placements, report.placements_csv(first))
    if plot:
        _write(plot, as_svg(summary))
    if json:
        print_json(summary)
    else:
        console.print(*report.draw(summary), sep="\n")


def _compare_waits(
    policy: Policy, protocols: list[Protocol], unusable: Iterable[object], *, json: bool
) -> None:
    if any(unusable):
        raise InputError("--waits has its own nodes and pods. Give it only --load, --seed, --seeds or --json")
    load, seeds = protocols[0].load or 0, [each.seed or 0 for each in protocols]
    with _progress(4 * len(seeds)) as next_run:
        results = list(compare_waits(policy, load, seeds, next_run))
    if json:
        print_json(results)
    else:
        console.print(draw_waits(results, load))


def _warn(unusable: list[str]) -> None:
    if unusable:
        told = f"{len(unusable)} node(s) have cards that Allot would not use, such as {unusable[0]}"
        print(f"{printable(told)}. The figures lack what is on them.", file=sys.stderr)


def _read_policies(texts: list[str], base: Policy) -> dict[str, Policy]:
    own = (
        base.node_policy if base.node_policy == base.card_policy else f"{base.node_policy}/{base.card_policy}"
    )
    policies = {}
    for name in comma_list(",".join(texts).lower()) or (own,):
        node, _, card = name.partition("/")
        for word, setting in ((node, "node_policy"), (card or node, "card_policy")):
            if word not in (choices := SETTINGS[setting].choices):
                raise InputError(
                    f"--policy is {quoted(name)}, but a {setting.replace('_', ' ')} is one of "
                    f"{', '.join(choices)}. Name one for both, or write NODE/CARD"
                )
        policies[name] = replace(base, node_policy=node, card_policy=card or node)
    return policies


def _protocols(load: float | None, seed: int | None, seeds: int, *, churn: bool) -> list[Protocol]:
    if load is not None and not 0 < load <= _HIGHEST_LOAD:
        raise InputError(f"--load is {load:g}. Give a number above 0 and up to {_HIGHEST_LOAD}: 1.3 is 130%")
    load = load or (1 if churn else None)
    if load is None and seed is None and seeds == 1:
        return [Protocol()]
    first = 1 if seed is None else seed
    return [Protocol(load=load, seed=first + i, churn=churn) for i in range(seeds)]


@contextmanager
def _progress(runs: int) -> Iterator[Callable[[str], Callable[[float], None]]]:
    """Show a bar on a terminal, and elsewhere a line now and then. Both go to stderr."""
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, auto_refresh=False, disable=not errors.is_terminal) as bar:
        task, begun, shown = bar.add_task("", total=runs), 0, time.monotonic()

        def next_run(policy: str) -> Callable[[float], None]:
            nonlocal begun
            begun += 1

            def tell(share: float) -> None:
                nonlocal shown
                if time.monotonic() - shown > (0.2 if errors.is_terminal else _QUIET_SECONDS):
                    shown, done = time.monotonic(), begun - 1 + min(share, 1)
                    bar.update(task, completed=done, description=policy, refresh=True)
                    if not errors.is_terminal:
                        errors.print(f"{done / runs:.0%} done, now {policy}")

            return tell

        yield next_run


def _check_output(path: Path, given: list[Path]) -> None:
    """Refuse before the run, not after it."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}. Name a file in a folder that exists")
    if path.exists() and any(each.exists() and path.samefile(each) for each in given):
        raise InputError(f"{path} is also an input, and would be overwritten. Name another file")


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Name another file") from None
