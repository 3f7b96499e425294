"""What a node's device plugin takes for one pod. The leader measures it, and keeps it on the node."""

from typing import Annotated

import msgspec

from schemas import keys
from schemas.node import Node

USUAL_SECONDS = 2.0  # HAMi's NVIDIA plugin makes about ten requests a pod, and five a second.
PROMPT_SECONDS = 0.25  # Less is lost in the delay of the watches.
LONGEST_SECONDS = 3600

_decode = msgspec.json.Decoder(Annotated[float, msgspec.Meta(ge=0, le=LONGEST_SECONDS)]).decode


def plugin_seconds(node: Node) -> float | None:
    """Return None if the node has not been measured, or its note cannot be read."""
    if keys.PLUGIN_SECONDS not in node.annotations:
        return None
    try:
        return float(_decode(node.annotations[keys.PLUGIN_SECONDS]))
    except msgspec.DecodeError:
        return None
