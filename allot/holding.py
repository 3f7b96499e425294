"""What is held, and for whom."""

from collections import defaultdict

import msgspec
from rich.text import Text

from allot.options import plain
from scheduler.core.gangs.holders import cause_of, holder_of
from scheduler.core.view import View
from schemas.evictions import show_names
from schemas.seat import Seat


class Holding(msgspec.Struct, frozen=True, kw_only=True):
    holder: str
    cause: str  # "overdue", "partly bound" or "preempting".
    pods: list[str]
    nodes: list[str]
    cards: int
    memory_mib: int  # All that is held, whether or not it is free yet.


def holdings(view: View) -> list[Holding]:
    """List them in the order in which they may displace each other."""
    by_holder: dict[tuple[str, str], dict[str, Seat]] = defaultdict(dict)
    for key, hold in sorted(view.holds.items(), key=lambda item: (item[1].standing, item[0])):
        if pod := view.pods.get(key):
            by_holder[holder_of(pod), cause_of(hold)][pod.path] = hold
    return [
        Holding(
            holder=holder,
            cause=cause,
            pods=sorted(holds),
            nodes=sorted({hold.node for hold in holds.values()}),
            cards=len({(hold.node, grant.card) for hold in holds.values() for grant in hold.grants}),
            memory_mib=sum(grant.memory_mib for hold in holds.values() for grant in hold.grants),
        )
        for (holder, cause), holds in by_holder.items()
    ]


def draw_holding(holding: Holding) -> Text:
    cards = f"{holding.memory_mib} MiB of {holding.cards} card(s)" if holding.cards else "room"
    return plain(f"  Held for {holding.holder} ({holding.cause}): ", "blue") + plain(
        f"{cards} on {show_names(holding.nodes)}"
    )
