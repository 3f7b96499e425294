"""The signals that seats give. Those of facts are named by the facts."""

from schemas.node import Node

ANY_NODE = Node.kind()
ROOM = "room"  # Something was given back, on any node.
CARD_ROOM = "card-room"  # Part of a card was.
RECLAIMED = "reclaimed"  # A hold took a queue's share back.
GROUP_OPENED = "group-opened"  # A PodGroup started, and its queue keeps the rest of its minResources.
QUEUE_ROOM = "queue-room/"
# These two are only waited for. `sleepers.screened` translates them.
ANY_ROOM = "any-room"  # As `ROOM`, but also where the pod could not fit.
HOLD_ENDED = "hold-ended"  # A unit that was overdue or partly bound no longer holds room on some node.


def seats_signal(node: str) -> str:
    """Name the signal of any change of what a node's pods take."""
    return f"seats-on/{node}"


def queue_room(queue: str) -> str:
    """Name the room below a queue's limit. No seat touches it: workers follow the queues themselves."""
    return QUEUE_ROOM + queue
