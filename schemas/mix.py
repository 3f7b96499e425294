"""The demand table of the `least-waste` policy.

It is the one fact that no Kubernetes object stands behind. A worker writes it to the ledger, so every view
at one position has the same table, whatever its worker has seen before.
"""

from schemas.fact import Fact, Record
from schemas.vendors.cards import CardFilter, Share

MIX_UID = "current"
ONE_POD = 256  # The weight of one arrival, before it fades.


class CardKind(Record, frozen=True, kw_only=True, order=True):
    """Cards that no pod can tell apart but by their ids."""

    vendor: str
    model: str
    memory_mib: int
    cores: int
    slots: int


class Fleet(Record, frozen=True, kw_only=True):
    """The usable cards of one kind."""

    kind: CardKind
    cards: int
    most_on_a_node: int
    remainders: tuple[tuple[int, int, int], ...] = ()  # Percent of memory and of cores free, and on how many.


class Want(Record, frozen=True, kw_only=True):
    """What one container asked of its cards, with its part of the pod's CPU and memory."""

    vendor: str
    share: Share
    card_filter: CardFilter = CardFilter()
    cpu_milli: int = 0
    memory_mib: int = 0


class Tally(Record, frozen=True, kw_only=True):
    want: Want
    weight: int
    room: int | None = None  # If it takes several empty cards: how many more the cluster could hold.


class Mix(Fact, frozen=True, kw_only=True, tag="mix"):
    tallies: tuple[Tally, ...] = ()  # The heaviest first.
    fleet: tuple[Fleet, ...] = ()
    arrived: int = 0  # The weight of all recent arrivals, and of the placed pods that left meanwhile.
    departed: int = 0
    newest: int = 0  # When the last pod that it counts was created.
