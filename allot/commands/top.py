"""`allot top`."""

from typing import Annotated

import typer

from allot.commands.options import AllNamespacesFlag, JsonFlag, NamespaceFlag, Stated, point_to_n, with_stated
from allot.commands.pages import Page, WatchFlag, print_page
from allot.reports.quotas import draw_quotas, quota_uses
from allot.reports.selection import Selection
from allot.reports.sources import Source, SourceFlag
from allot.reports.terminal import draw
from allot.reports.top import occupancy

_MOST_NODES_IN_FULL = 16


@with_stated
def top(
    stated: Stated,
    invocation: typer.Context,
    node: Annotated[
        str, typer.Argument(metavar="[NODE]", show_default=False, help="A name, or a pattern like 'gpu-1*'.")
    ] = "",
    in_namespace: NamespaceFlag = "",
    all_namespaces: AllNamespacesFlag = False,
    model: Annotated[
        str, typer.Option(show_default=False, help="Only nodes with such cards, like A100.")
    ] = "",
    cards: Annotated[
        bool, typer.Option("--cards", help=f"Draw every card, also of more than {_MOST_NODES_IN_FULL} nodes.")
    ] = False,
    watch: WatchFlag = False,
    quotas: Annotated[
        bool, typer.Option("--quotas", help="Show each quota's use and limit instead.")
    ] = False,
    source: SourceFlag = Source.AUTO,
    json: JsonFlag = False,
) -> None:
    """Show nodes, cards and the pods that use them."""
    point_to_n(invocation)
    chosen = Selection(node=node, model=model, namespace="" if all_namespaces else in_namespace)
    if quotas:
        page = Page(lambda view: chosen.of_quotas(quota_uses(view)), draw_quotas)
    else:
        page = Page(
            lambda view: chosen.of(occupancy(view)),
            lambda shown: draw(shown, cards=cards or len(shown.nodes) <= _MOST_NODES_IN_FULL),
        )
    with stated.over_release(source.store) as settings:
        print_page(page, settings, source, watch=watch, json=json)
