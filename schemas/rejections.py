"""Pods that their node's kubelet refused to run, and what is kept of that on the node."""

from collections.abc import Container, Mapping
from typing import Annotated

import msgspec

from schemas import keys
from schemas.fact import Fact, Json, Record, annotations_of, identity
from schemas.node import node_signal
from schemas.text import read_time

FAILED = "status.phase=Failed"
_LONGEST_CAUSE = 200

_Number = Annotated[int, msgspec.Meta(ge=0, le=2**32)]


class Rejection(Fact, frozen=True, kw_only=True, tag="rejection"):
    """A pod that Allot bound, and that failed at its kubelet's admission."""

    node: str = ""
    bound: int = 0  # When it was, by the API server's clock.
    cause: str = ""

    def signals(self) -> tuple[str, ...]:
        return (node_signal(self.node),)


class RejectionNote(Record, frozen=True, kw_only=True):
    """Written on a node. Controllers delete failed pods, so this is what outlives them and the ledger."""

    count: _Number = 0  # In a row.
    cause: str = ""  # Of the last.
    at: _Number = 0  # When the last was counted.
    pauses: _Number = 0  # How often the node has been avoided in this row.
    until: _Number = 0  # When it is tried again.
    # Pods that were bound before this second are counted, and these of the ones that were bound in it.
    bound: _Number = 0
    uids: tuple[str, ...] = ()


def read_rejection(raw: Json, wanted: Container[str]) -> Rejection | None:
    status, node = raw.get("status") or {}, raw["spec"].get("nodeName")
    reason = status.get("reason") or ""
    # The other reasons are the pod's own fault, or come with a taint or a label that Allot sees.
    is_nodes_fault = reason == "UnexpectedAdmissionError" or reason.startswith("OutOf")
    if not (status.get("phase") == "Failed" and is_nodes_fault and node and keys.WHY in annotations_of(raw)):
        return None
    scheduled = (each for each in status.get("conditions") or () if each["type"] == "PodScheduled")
    bound = next((each.get("lastTransitionTime") for each in scheduled), None)
    return Rejection(
        **identity(raw),
        node=node,
        bound=read_time(bound or raw["metadata"].get("creationTimestamp")) or 0,
        cause=": ".join(filter(None, (reason, status.get("message"))))[:_LONGEST_CAUSE],
    )


def read_rejection_note(annotations: Mapping[str, str]) -> RejectionNote:
    try:
        return msgspec.json.decode(annotations.get(keys.REJECTIONS, "{}"), type=RejectionNote)
    except (msgspec.DecodeError, RecursionError):
        return RejectionNote()
