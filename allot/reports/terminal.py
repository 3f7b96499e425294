"""The console on which the tools print, and the cluster's occupancy as it is drawn there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from allot.reports.devices import PoolUse
from allot.reports.top import CardUse, Holding, NodeUse, Occupancy, Tenant
from schemas.evictions import show_names
from schemas.plugin_speed import PROMPT_SECONDS
from schemas.quantity import show_amount
from schemas.seat import Stage
from schemas.text import printable, write_time


class _Paint(NamedTuple):
    block: str
    colour: str


class _Part(NamedTuple):
    """What a pod or a claim has of a card."""

    label: str
    memory_mib: int
    is_held: bool = False


_BAR_WIDTH = 16
# Neighbours differ in their block too, so that the bar can be read without colour.
_PAINTS = (_Paint("█", "cyan"), _Paint("▓", "magenta"), _Paint("█", "green"), _Paint("▓", "yellow"))
_MOST_MESSAGES = 10

_WIDER_THAN_ANY_LINE = 100_000

# Without markup, brackets in users' text stay text. In a pipe, lines stay whole for grep.
console = Console(markup=False, emoji=False, highlight=False)
if not console.is_terminal:
    console.width = _WIDER_THAN_ANY_LINE


def plain(text: str, style: str = "") -> Text:
    """Wrap text that came from a cluster or a file."""
    return Text(printable(text), style=style)


def draw(occupancy: Occupancy, *, cards: bool = True) -> RenderableType:
    """Without `cards`, each node is one line."""
    draw_node = _node if cards else _node_in_brief
    parts: list[RenderableType] = []
    unlisted = {node.name: node for node in occupancy.nodes}
    for domain in occupancy.domains:
        title = f"{'=' * (domain.depth + 1)} {domain.level} {domain.name}"
        parts.append(
            plain(title, "bold blue") + plain(f"  {domain.idle_cards} of {domain.cards} cards idle", "dim")
        )
        for name in domain.nodes:
            parts += draw_node(unlisted.pop(name))
    if occupancy.domains and unlisted:
        parts.append(Text("= in no domain", "bold blue"))
    for node in unlisted.values():
        parts += draw_node(node)
    parts += [
        _totals(occupancy),
        *_models(occupancy),
        *_pools(occupancy.pools),
        *map(draw_holding, occupancy.held),
        *_stated(occupancy),
    ]
    paused = (plain(sentence, "bold red") for sentence in occupancy.paused.values())
    return Group(*parts, *_pending(occupancy), *paused)


def _stated(occupancy: Occupancy) -> list[Text]:
    """Show what workloads have asked for: their protection, and the lines that are not honoured."""
    lines = [(f"Protected ({kind})", pods) for kind, pods in occupancy.protected.items()]
    lines += [(f"{each.treatment.title()} {each.key}", each.objects) for each in occupancy.differences]
    return [plain(f"  {heading}: ", "blue") + plain(show_names(names)) for heading, names in lines]


def _node(node: NodeUse) -> list[RenderableType]:
    problems = [plain(f"  ! {problem}", "red") for problem in node.problems]
    warnings = [plain(f"  ! {warning}", "yellow") for warning in node.warnings]
    shares = [plain(f"  KAI gave {each.pod} {each.size} of {each.card}", "dim") for each in node.kai_shares]
    return [
        _heading(node),
        *problems,
        *warnings,
        *([_cards(node)] if node.cards else []),
        *shares,
        *_pools(node.pools),
    ]


def _node_in_brief(node: NodeUse) -> list[RenderableType]:
    line = _heading(node) + plain(f"  {_use_of(node.cards)}" if node.cards else "")
    return [
        line,
        *(plain(f"  ! {each}", "red") for each in (*node.problems, *node.warnings)),
        *_pool_problems(node.pools),
    ]


def _pools(pools: Sequence[PoolUse]) -> Iterator[Text]:
    for each in pools:
        if each.devices:
            use = f"{each.used_devices} of {each.devices} devices in use"
            yield plain(f"  {each.driver}/{each.pool}: {use}", "dim")
    yield from _pool_problems(pools)


def _pool_problems(pools: Sequence[PoolUse]) -> list[Text]:
    unusable = (each for each in pools if each.problem)
    return [
        plain(f"  ! pool {each.driver}/{each.pool} cannot be used: {each.problem}", "red")
        for each in unusable
    ]


def _use_of(cards: Sequence[CardUse]) -> str:
    idle = [card for card in cards if card.state == "ok" and not (card.pods or card.claims)]
    unusable = len([card for card in cards if card.state != "ok"])
    counts = f"{len(idle)} of {len(cards)} cards idle" + (f", {unusable} unusable" if unusable else "")
    return f"{counts}, {_allocated(cards):.0%} allocated"


def _allocated(cards: Sequence[CardUse]) -> float:
    return sum(card.used_memory_mib for card in cards) / (sum(card.memory_mib for card in cards) or 1)


def _models(occupancy: Occupancy) -> list[Text]:
    by_model = defaultdict(list)
    for card in (card for node in occupancy.nodes for card in node.cards):
        by_model[card.model].append(card)
    return [plain(f"  {model}: {_use_of(cards)}") for model, cards in sorted(by_model.items())]


def _model(card: CardUse) -> str:
    return card.model if card.driver in ("", card.model) else f"{card.model} ({card.driver})"


def _heading(node: NodeUse) -> Text:
    models = ", ".join(dict.fromkeys(map(_model, node.cards))) or "no cards"
    cpu = f"{node.used_cpu_milli / 1000:g}/{node.cpu_milli / 1000:g}"
    memory = f"{show_amount('memory', node.used_memory_bytes)}/{show_amount('memory', node.memory_bytes)}"
    details = f"  {models}  cpu {cpu}  memory {memory}  pods {node.pods}{'  locked' if node.lock else ''}"
    if node.plugin_seconds and node.plugin_seconds >= PROMPT_SECONDS:
        details += f"  plugin {node.plugin_seconds:g} s a pod"
    return plain(node.name, "bold") + plain(details, "dim")


def _cards(node: NodeUse) -> Table:
    table = Table.grid(padding=(0, 2))
    for width in (3, _BAR_WIDTH, 15, 9):
        table.add_column(justify="right", min_width=width, no_wrap=True)
    table.add_column(overflow="fold")
    for card in node.cards:
        parts = _parts(card)
        names = [plain(part.label, paint.colour) for part, paint in zip(parts, cycle(_PAINTS))]
        if card.state != "ok":
            names.insert(0, Text(card.state, "red"))
        table.add_row(
            str(card.index),
            _bar(card, parts),
            f"{card.used_memory_mib}/{card.memory_mib} MiB",
            f"{card.used_cores} cores",
            Text(" ").join(names),
        )
    return table


def _parts(card: CardUse) -> list[_Part]:
    pods = (_Part(_label(each), each.memory_mib, is_held=each.stage is Stage.HELD) for each in card.pods)
    claims = (_Part(f"{each.claim.removeprefix('default/')}(claim)", each.memory_mib) for each in card.claims)
    return [*pods, *claims]


def _label(tenant: Tenant) -> str:
    name = "+".join(path.removeprefix("default/") for path in (tenant.pod, *tenant.sharers))
    return name if tenant.stage is Stage.BOUND else f"{name}({tenant.stage})"


def _bar(card: CardUse, parts: Sequence[_Part]) -> Text:
    bar, used = Text(), 0
    for part, (block, colour) in zip(parts, cycle(_PAINTS)):
        if not part.is_held:
            used += part.memory_mib
            end = min(_BAR_WIDTH, max(len(bar) + 1, round(_BAR_WIDTH * used / (card.memory_mib or 1))))
            bar.append(block * (end - len(bar)), colour)
    return bar.append("·" * (_BAR_WIDTH - len(bar)), "dim")


def _totals(occupancy: Occupancy) -> Text:
    cards = [card for node in occupancy.nodes for card in node.cards]
    nodes, pending = len(occupancy.nodes), len(occupancy.pending)
    allocated = f"GPU memory allocated: {_allocated(cards):.0%}"
    return Text(f"\nNodes: {nodes}  Cards: {len(cards)}  {allocated}  Pending: {pending}")


def draw_holding(holding: Holding) -> Text:
    cards = f"{holding.memory_mib} MiB of {holding.cards} card(s)" if holding.cards else "room"
    start = f"; latest start {write_time(holding.latest_start)}" if holding.latest_start else ""
    lent = f"; lent to {show_names(holding.borrowers)}" if holding.borrowers else ""
    return plain(f"  Held for {holding.holder} ({holding.cause}): ", "blue") + plain(
        f"{cards} on {show_names(holding.nodes)}{start}{lent}"
    )


def _pending(occupancy: Occupancy) -> list[Text]:
    pods_by_message = defaultdict(list)
    for pending in occupancy.pending:
        pods_by_message[pending.message or "being decided"].append(pending.pod)
    commonest = sorted(pods_by_message, key=lambda message: -len(pods_by_message[message]))
    lines = []
    for message in commonest[:_MOST_MESSAGES]:
        first, *others = pods_by_message[message]
        more = f" and {len(others)} more" if others else ""
        lines.append(plain(f"  {first}{more}: ", "yellow") + plain(message))
    return lines
