"""A seat is the room that one pod has, or is promised, on one node."""

from collections.abc import Iterable, Mapping
from enum import StrEnum, auto
from typing import Annotated, TypeVar

import msgspec

from schemas import keys
from schemas.dra.allocation import DRA, ClaimUse
from schemas.fact import Json, Moment, Record
from schemas.gangs.quorum import Quorum
from schemas.lock import Ticket
from schemas.text import to_json

FIRST_SEEN = "first-seen"  # In place of an order, for a pod that was bound before Allot saw it.

_LONGEST_AVOIDANCE_SECONDS = 60
_MOST_EARLIER_NODES = 7
_FAILURES_BEFORE_PAUSE = 3  # By then the fault is more likely the pod's than a node's.
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 10, 300


class Grant(Record, frozen=True, kw_only=True):
    """The part of one card that one container gets."""

    container: int  # Its position in the pod, init containers first.
    vendor: str
    card: str
    memory_mib: int
    cores: int
    tags: tuple[str, ...] = ()  # Counted on the card, for vendors whose shares can clash.
    details: tuple[str, ...] = ()  # What the vendor needs to write the assignment.
    lasting: bool = False  # It is kept after its init container has ended.

    @property
    def is_sound(self) -> bool:
        return 0 <= self.memory_mib < 2**31 and 0 <= self.cores < 2**31


def plugin_grants(grants: Iterable[Grant]) -> tuple[Grant, ...]:
    """Return those that a device plugin serves."""
    return tuple(grant for grant in grants if grant.vendor != DRA)


class VolumeChoice(Record, frozen=True, kw_only=True):
    """How a claim that waits for its first pod is to be bound."""

    claim: str  # As NAMESPACE/NAME.
    volume: str = ""  # Empty if one is to be made.
    made_for: str = ""  # The node that it is made for, if that is another member's and not the seat's.
    version: str  # That of the volume, or else of the claim, when this was chosen.


class QueueCharge(Record, frozen=True, kw_only=True):
    """The queue that a pod was placed in. No later edit of the pod moves it to another."""

    queue: str
    counters: dict[str, int] = {}  # What it books against the limits that there were.
    opens_group: bool = False  # It is the first of a PodGroup whose minResources are then kept for it.


class Move(Record, frozen=True, kw_only=True):
    """A pod that is evicted, and for whose replacement room is held."""

    pod: str  # Its key.
    path: str
    lineage: str  # By which the replacement is known.
    requests: dict[str, int]
    purpose: str  # As "to make room for ...".


class Stage(StrEnum):
    HELD = auto()  # Promised room that is not free yet.
    RESERVED = auto()  # Committed, and on its way to a binder.
    MARKED = auto()  # Marked by an order that this ledger did not give, and that may yet bind.
    BOUND = auto()
    TERMINATING = auto()
    LINGERING = auto()  # Terminating so long past its grace period that nothing may count on its end.


# A standing is "<priority>:<urgency>". An urgency opens with one of these, and the lowest goes first.
PARTLY_BOUND, BY_DEADLINE, ORDINARY = "0", "1", "2"


def standing_for(priority: int, urgency: str) -> str:
    return f"{2**31 - priority:010}:{urgency}"


class HoldKind(StrEnum):
    PREEMPTING = "preempting"
    OVERDUE = "overdue"
    PARTLY_BOUND = "partly bound"
    MOVING = "moving"


class Seat(Record, frozen=True, kw_only=True):
    stage: Stage
    node: str  # Empty in a hold that takes no room, and only records a plan or sets its pod aside.
    amounts: dict[str, int]  # The node's own counters.
    grants: tuple[Grant, ...] = ()
    shared: dict[str, int] = {}  # Counters that span nodes.
    order: str = ""  # While reserved or marked.
    version: str = ""  # The pod's version that the order names.
    at: float = 0  # When it was reserved or first held.
    why: str = ""
    volumes: tuple[VolumeChoice, ...] = ()  # The pod is bound only after these claims are.
    claims: tuple[ClaimUse, ...] = ()  # Its ResourceClaims. For a bound pod, the view adds them.
    quorum: Quorum | None = None  # While a gang's member is reserved.
    edited: str = ""  # How a bound pod's annotations differ from what it is charged.
    lender: str = ""  # The pod or gang whose held room it has borrowed.
    bind_by: float = 0  # A borrower that is bound later would not end in time.
    charge: QueueCharge | None = None
    # While held:
    reclaims: bool = False  # Its victims go because their queues are above their shares.
    victims: tuple[str, ...] = ()  # The keys of the pods that are to make room.
    quotas: dict[str, str] = {}  # By the key of each victim that goes for quota: that quota's path.
    nominates: bool = False  # The pod is a preemptor, and its status names the node.
    standing: str = ""  # A unit whose standing sorts before this displaces the hold.
    shape: str = ""  # Where the pod waits meanwhile.
    lends_until: float = 0  # By the deadlines of other pods, its unit cannot start before this,
    free_by: float = 0  # and all that the unit holds is free by this.
    move: Move | None = None
    expires: float = 0  # Only a placeholder does, which is a hold without a pod. Nobody displaces it.

    @property
    def in_now(self) -> bool:
        return self.stage is not Stage.HELD

    @property
    def in_next(self) -> bool:
        return self.stage is not Stage.TERMINATING

    @property
    def is_urgent(self) -> bool:
        """Say whether the hold is that of a unit that is overdue or partly bound. It may preempt too."""
        return self._urgency not in ("", ORDINARY)

    @property
    def collects(self) -> bool:
        """Say whether the hold waits for pods to end by themselves."""
        return self.is_urgent and not self.nominates

    @property
    def hold_kind(self) -> HoldKind:
        if self.move:
            return HoldKind.MOVING
        if not self.collects:
            return HoldKind.PREEMPTING
        return HoldKind.PARTLY_BOUND if self._urgency == PARTLY_BOUND else HoldKind.OVERDUE

    def yields_to(self, priority: int) -> bool:
        """Say whether a unit of this priority displaces the hold, however little urgent it is itself."""
        return self.standing > standing_for(priority, ORDINARY)

    @property
    def _urgency(self) -> str:
        return self.standing.partition(":")[2][:1]


class Mark(Record, frozen=True, kw_only=True):
    """Written on a pod before its Binding, so that a rebuilt ledger knows what may still land.

    The copy that counts is a condition in the pod's status, which its owner can neither set nor edit.
    It stays there as the record of the assignment. The annotation is for readers of release 0.1.0.
    """

    order: Annotated[str, msgspec.Meta(min_length=1)]  # Without one, its booking could never be voided.
    uid: str  # Manifests get copied with their annotations; a mark counts only on its own pod.
    node: str
    grants: tuple[Grant, ...] = ()
    charge: QueueCharge | None = None
    claims: tuple[ClaimUse, ...] = ()  # Only one that Allot creates, which has no booking until it is seen.

    def added_to(self, earlier: "Mark | None") -> "Mark":
        """The first record of each part stands: a later one may rest on what was edited since."""
        if earlier is None or earlier.node != self.node:
            return self
        return msgspec.structs.replace(
            earlier, grants=earlier.grants or self.grants, charge=earlier.charge or self.charge
        )


def mark_for(uid: str, seat: Seat) -> Mark:
    """A claim is the record of its own devices."""
    return Mark(
        order=seat.order,
        uid=uid,
        node=seat.node,
        grants=plugin_grants(seat.grants),
        charge=seat.charge,
        claims=tuple(
            ClaimUse(claim=use.claim, allocation=use.allocation) for use in seat.claims if not use.uid
        ),
    )


class Setback(Record, frozen=True, kw_only=True):
    """Written on a pod whose order was voided, so that its next attempt goes elsewhere or later."""

    order: str
    uid: str
    message: str
    node: str = ""
    until: Moment = 0
    count: int = 1
    # What follows is of the voids that were failures, and outlasts those that were not.
    failures: int = 0
    failure: str = ""  # The message of the last.
    earlier_nodes: tuple[str, ...] = ()  # They are avoided with `node`.
    pauses_until: float = 0  # It goes to no node before.
    evicts_from: Annotated[float, msgspec.Meta(ge=0, le=2**32)] = 0


def next_setback(earlier: Setback | None, ticket: Ticket, message: str, node: str, now: float) -> Setback:
    """Return the note of one more void. `node` is where the pod failed, if the void is a failure."""
    earlier = earlier or Setback(order="", uid=ticket.uid, message="", count=0)
    message = message[:300]
    voided = msgspec.structs.replace(
        earlier, order=ticket.order, message=message, node="", until=0, count=earlier.count + 1
    )
    if not node:
        return voided
    failures = max(earlier.failures, 0) + 1
    doubled = 2 ** min(failures, 10)
    avoidance = min(doubled, _LONGEST_AVOIDANCE_SECONDS)
    others = [each for each in (*earlier.earlier_nodes, earlier.node) if each not in ("", node)]
    return msgspec.structs.replace(
        voided,
        node=node,
        until=now + avoidance,
        failures=failures,
        failure=message,
        earlier_nodes=tuple(others[-_MOST_EARLIER_NODES:]),
        pauses_until=now + avoidance / 2 if failures >= _FAILURES_BEFORE_PAUSE else 0,
        evicts_from=now + min(_FIRST_BACKOFF_SECONDS * doubled / 2, _LONGEST_BACKOFF_SECONDS),
    )


_Note = TypeVar("_Note", Mark, Setback)
_MARKS, _SETBACKS = msgspec.json.Decoder(Mark), msgspec.json.Decoder(Setback)


def read_mark(uid: str, annotations: Mapping[str, str]) -> Mark | None:
    return _read_note(uid, annotations.get(keys.MARK), _MARKS)


def read_assigned(uid: str, status: Json) -> Mark | None:
    for condition in status.get("conditions") or ():
        if condition["type"] == keys.ASSIGNED:
            return _read_note(uid, condition.get("message"), _MARKS)
    return None


def assigned_condition(mark: Mark) -> Json:
    reason = "FirstSeen" if mark.order == FIRST_SEEN else "Placed"
    return {"type": keys.ASSIGNED, "status": "True", "reason": reason, "message": to_json(mark)}


def read_setback(uid: str, annotations: Mapping[str, str]) -> Setback | None:
    return _read_note(uid, annotations.get(keys.SETBACK), _SETBACKS)


def _read_note(uid: str, text: str | None, decoder: msgspec.json.Decoder[_Note]) -> _Note | None:
    if not text:
        return None
    try:
        note = decoder.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    return note if note.uid == uid else None
