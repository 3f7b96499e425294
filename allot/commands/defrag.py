"""`allot defrag`."""

import asyncio
from collections.abc import Callable
from typing import Annotated

import typer

from allot.commands.options import JsonFlag, Stated, print_json, with_stated
from allot.reports.defrag import Defragmentation, Proposal, Spot, first_waiting, to_free, to_start, unmovable
from allot.reports.sources import Source, SourceFlag, live_mirror, one_picture
from allot.reports.terminal import console, plain
from allot.reports.why import find_pod
from runtime.settings import Settings
from scheduler.commits import transaction_for
from scheduler.core.actions.free_up import card_targets, node_targets
from scheduler.core.pauses import pauses_in
from scheduler.core.view.view import View
from scheduler.ledger.redis import RedisLedger
from schemas.errors import InputError
from schemas.ledger import Commit

_TRIES = 5

_Planner = Callable[[View, float], list[Proposal]]


@with_stated
def defrag(
    stated: Stated,
    pod: Annotated[
        str | None,
        typer.Argument(metavar="[NAMESPACE/POD]", help="Default: the first pods and gangs that wait."),
    ] = None,
    cards: Annotated[
        int | None, typer.Option(min=1, help="Instead, free this many more whole cards.")
    ] = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, help="Instead, free all cards of this many more nodes.")
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Have the running scheduler make the moves.")
    ] = False,
    source: SourceFlag = Source.AUTO,
    json: JsonFlag = False,
) -> None:
    """Print the fewest moves that would let a waiting pod or gang start, or would free cards or nodes."""
    goals = [each for each in (pod, cards, nodes) if each is not None]
    if len(goals) > 1 or (apply and not goals):
        raise InputError("name one goal: a pod, --cards or --nodes")

    def propose(view: View, now: float) -> list[Proposal]:
        if cards:
            return to_free(view, card_targets(view), cards, now)
        if nodes:
            return to_free(view, node_targets(view), nodes, now)
        pods = first_waiting(view) if pod is None else [find_pod(view, pod)]
        return [to_start(view, each, now) for each in pods]

    if apply and source is Source.KUBERNETES:
        raise InputError("--apply holds the new places in the ledger. Leave out --source kubernetes")
    with stated.over_release(source.store) as settings:
        report = asyncio.run(_apply(settings, propose) if apply else _look(settings, source, propose))
    if json:
        print_json(report)
    else:
        _show(report)
    if apply and not report.applied:
        raise typer.Exit(1)


async def _look(settings: Settings, source: Source, propose: _Planner) -> Defragmentation:
    picture = await one_picture(settings, source)
    view, now = picture.view, picture.clock.now()
    return Defragmentation(goals=[each.goal for each in propose(view, now)], unmovable=unmovable(view, now))


async def _apply(settings: Settings, propose: _Planner) -> Defragmentation:
    """Commit the plans as a worker would. The leader then orders the evictions."""
    if not settings.policy.preemption:
        raise InputError("the setting preemption is false, so Allot evicts no pod to make room. Turn it on")
    async with live_mirror(settings) as mirror:
        assert isinstance(mirror.ledger, RedisLedger)
        if await mirror.ledger.has_other_config():
            raise InputError("nothing was moved, as the scheduler's settings differ from this command's")
        for pause in pauses_in(mirror.view):
            raise InputError(f"nothing was moved. {pause.sentence}")
        for _ in range(_TRIES):
            view, now = mirror.view, mirror.ledger.clock.now()
            proposals = propose(view, now)
            plans = [plan for each in proposals for plan in each.plans]
            report = Defragmentation(
                goals=[each.goal for each in proposals], unmovable=unmovable(view, now), applied=bool(plans)
            )
            if not plans:
                return report
            whole = transaction_for(view, sum(plans[1:], plans[0]))
            if await mirror.ledger.commit(Commit(position=view.position, transactions=(whole,))):
                return report
            await mirror.catch_up((await mirror.ledger.status()).position)
    raise InputError(f"nothing was moved: the cluster changed under each of {_TRIES} plans. Try again")


def _show(report: Defragmentation) -> None:
    lines = (
        [] if report.goals else [plain("No pod waits. To free whole cards or nodes, add --cards or --nodes.")]
    )
    for goal in report.goals:
        lines.append(plain(f"To {goal.goal}: {goal.remark or f'{len(goal.moves)} move(s)'}", "bold"))
        lines += [
            plain(f"  {m.pod}: {_in_words(m.source)} -> {_in_words(m.destination)}") for m in goal.moves
        ]
    if any(goal.remark for goal in report.goals):
        lines += [
            plain(f"{count} pod(s) cannot move: {cause}.", "dim") for cause, count in report.unmovable.items()
        ]
    if report.applied:
        lines.append(
            plain("The new places are held, and these pods are being evicted. Follow it with `allot top`.")
        )
    elif any(goal.moves for goal in report.goals):
        lines.append(plain("Nothing was changed. To make the moves for one goal, add --apply.", "dim"))
    for line in lines:
        console.print(line, soft_wrap=True)


def _in_words(spot: Spot) -> str:
    return f"{spot.node} card {','.join(map(str, spot.cards))}" if spot.cards else spot.node
