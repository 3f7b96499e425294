"""What Allot writes on a Queue: how that is recognised on the object, and how it is patched in."""

from typing import ClassVar

from schemas import keys
from schemas.fact import Json, Record, annotations_of, shorten_texts
from schemas.quantity import milli
from schemas.text import digest, read_time

FIELD_MANAGER = "allot"
VALID = "Valid"  # The condition of Allot's own queues.


class Told(Record, frozen=True, kw_only=True):
    """What a Queue shows now."""

    status: str = ""  # A digest of the fields that Allot would write, whoever wrote them.
    notice: str = ""  # What is wrong with it. It is kept in an annotation.
    written_at: int = 0  # When Allot last wrote the status, by the object's managedFields.

    def __post_init__(self) -> None:
        shorten_texts(self)


class StatusFormat:
    """The status of one dialect."""

    has_other_writers: ClassVar[bool]

    def digest(self, status: Json) -> str:
        """Two statuses have the same digest if neither needs to be written over the other."""
        raise NotImplementedError

    def patch(self, wanted: Json, present: Json, time: str) -> Json:
        """Return a merge patch that brings `present` to `wanted`, and keeps the fields of others."""
        raise NotImplementedError

    def read(self, raw: Json) -> Told:
        notice = annotations_of(raw).get(keys.NOTICE, "")
        try:
            entries = raw["metadata"].get("managedFields") or ()
            own = (each for each in entries if each.get("manager") == FIELD_MANAGER)
            written_at = max((read_time(each.get("time")) or 0 for each in own), default=0)
            return Told(status=self.digest(raw.get("status") or {}), notice=notice, written_at=written_at)
        except (ValueError, TypeError, AttributeError):  # A status that is not ours is no fault of the queue.
            return Told(notice=notice)


class OwnStatus(StatusFormat):
    has_other_writers = False
    _FIELDS = ("state", "pods", "waitingPods", "resources", "models")

    def digest(self, status: Json) -> str:
        condition = {key: value for key, value in _valid(status).items() if key != "lastTransitionTime"}
        return digest([condition, *(status.get(field) or None for field in self._FIELDS)])

    def patch(self, wanted: Json, present: Json, time: str) -> Json:
        condition, earlier = _valid(wanted), _valid(present)
        since = earlier.get("lastTransitionTime") if earlier.get("status") == condition["status"] else None
        others = [each for each in present.get("conditions") or () if each.get("type") != VALID]
        own = {field: present[field] for field in self._FIELDS if field in present}
        conditions = [*others, condition | {"lastTransitionTime": since or time}]
        return _replacing(own, wanted) | {"conditions": conditions}


class PeerStatus(StatusFormat):
    """Lists of resources, in which 0 is the same as nothing, and lists of names."""

    has_other_writers = True

    def __init__(self, *, amounts: tuple[str, ...], names: tuple[str, ...] = ()) -> None:
        self._amounts, self._names = amounts, names

    def digest(self, status: Json) -> str:
        amounts = [
            {name: str(milli(text)) for name, text in (status.get(field) or {}).items() if milli(text)}
            for field in self._amounts
        ]
        return digest([*amounts, *(sorted(status.get(field) or ()) for field in self._names)])

    def patch(self, wanted: Json, present: Json, time: str) -> Json:
        # A patch that only removes keys leaves no trace in managedFields, and would pass for another's.
        zeros = {field: dict.fromkeys(present.get(field) or (), "0") for field in self._amounts}
        return wanted | {field: zeros[field] | wanted[field] for field in self._amounts}


def _valid(status: Json) -> Json:
    return next((each for each in status.get("conditions") or () if each.get("type") == VALID), {})


def _replacing(present: object, wanted: Json) -> Json:
    """Return the merge patch that turns one into the other."""
    present = present if isinstance(present, dict) else {}
    return dict.fromkeys(present) | {
        key: _replacing(present.get(key), value) if isinstance(value, dict) else value
        for key, value in wanted.items()
    }
