"""`allot why`."""

import asyncio
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer
from msgspec.structs import replace

from allot.commands.options import (
    AllNamespacesFlag,
    JsonFlag,
    NamespaceFlag,
    Stated,
    point_to_n,
    print_json,
    with_stated,
)
from allot.reports.own_pod import as_recorded
from allot.reports.sources import DeniedError, Source, SourceFlag, as_if_serving_all, one_picture
from allot.reports.subject import NotFoundError, Subject
from allot.reports.terminal import console, plain
from allot.reports.why import Explanation, explain_in
from runtime.kube import ApiError, Kube
from runtime.kubeconfig import DEFAULT_KUBECONFIG, current_context
from runtime.settings import Settings
from schemas.errors import InputError
from schemas.text import quoted

_WITHIN_NAMESPACE = (
    "This kubeconfig may not list the cluster's nodes and pods, so this is what the pod was last told."
)


@with_stated
def why(
    stated: Stated,
    invocation: typer.Context,
    pod: Annotated[
        str,
        typer.Argument(
            metavar="[NAMESPACE/]POD", help="Or a gang or workload, like podgroup/NAME or job/NAME."
        ),
    ],
    in_namespace: NamespaceFlag = "",
    all_namespaces: AllNamespacesFlag = False,
    source: SourceFlag = Source.AUTO,
    json: JsonFlag = False,
) -> None:
    """Say why a pod waits, why it got its node and cards, or who evicted it."""
    point_to_n(invocation)
    namespaces = [] if all_namespaces else [in_namespace] if in_namespace else _usual_namespaces(stated.alone)
    with stated.over_release(source.store) as settings:
        explanation = asyncio.run(_explain(settings, source, Subject(pod, namespaces)))
    if json:
        print_json(explanation)
    else:
        show_explanation(explanation)


def _usual_namespaces(settings: Settings) -> list[str]:
    """A ledger can be asked without any kubeconfig."""
    with suppress(InputError):
        context = current_context(
            settings.kubeconfig or os.environ.get("KUBECONFIG") or DEFAULT_KUBECONFIG, settings.context
        )
        return list(dict.fromkeys(filter(None, (context.namespace, "default"))))
    return ["default"]


async def _explain(settings: Settings, source: Source, subject: Subject) -> Explanation:
    try:
        picture = await one_picture(settings, source)
        pod, *others = subject.find(picture.view)
    except (DeniedError, NotFoundError) as error:
        explanation = await _as_recorded(settings, subject)
        if isinstance(error, DeniedError):
            if explanation is None:
                raise DeniedError(
                    f"no pod {quoted(subject.text)} was found. Check its name and namespace. "
                    f"A search for it or for a workload needs more rights: {error}"
                ) from None
            print(_WITHIN_NAMESPACE, file=sys.stderr)
        if explanation is None:
            raise
        return explanation
    view, now = picture.view, picture.clock.now()
    if not (pod.node or view.policy.places(pod.scheduler)):
        picture = as_if_serving_all(
            [each for facts in view.fact_tables() for each in facts.values()], view.policy
        )
    return replace(
        explain_in(picture, pod.path, settings, now), others={each.name: each.node for each in others}
    )


async def _as_recorded(settings: Settings, subject: Subject) -> Explanation | None:
    with suppress(InputError, ApiError):  # The first error says more.
        async with Kube.of(settings) as kube:
            for namespace in subject.places:
                if explanation := await as_recorded(kube, namespace, subject.name):
                    return explanation
    return None


def show_explanation(explanation: Explanation) -> None:
    where = f" on {explanation.node}" if explanation.node else ""
    console.print(plain(f"{explanation.pod} is {explanation.state}{where}", "bold"), soft_wrap=True)
    lines = [f"{p.container}: {p.memory_mib} MiB and {p.cores} cores of {p.card}" for p in explanation.cards]
    lines += [
        f"claim {each.claim}, request {each.request}: {each.part} {each.device}"
        for each in explanation.devices
    ]
    trace = explanation.trace_url and f"Trace: {explanation.trace_url}"
    place = explanation.queue.message if explanation.queue else ""
    lines += [explanation.message, place, *explanation.notes, explanation.warning]
    if explanation.others:
        placed = len(list(filter(None, explanation.others.values())))
        lines.append(f"Of the {len(explanation.others)} other pod(s), {placed} have a node.")
    for line in filter(
        None, (*lines, explanation.protection, explanation.preemption, explanation.moves, trace)
    ):
        console.print(plain(f"  {line}"), soft_wrap=True)
