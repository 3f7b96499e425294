"""The signals that seats give. Those of facts are named by the facts."""

from schemas.node import Node

ANY_NODE = Node.kind()
ROOM = "room"  # Something was given back, on any node.
CARD_ROOM = "card-room"  # Part of a card was.
# These two are only waited for. `sleepers.screened` translates them.
ANY_ROOM = "any-room"  # As `ROOM`, but also where the pod could not fit.
HOLD_ENDED = "hold-ended"  # A unit that was overdue or partly bound no longer holds room on some node.


def seats_signal(node: str) -> str:
    """Name the signal of any change of what a node's pods take."""
    return f"seats-on/{node}"
