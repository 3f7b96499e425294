"""Tells which versions of one kind's objects are news."""

from collections.abc import Container

import msgspec

from schemas.events import Gone
from schemas.fact import Fact, Json
from schemas.kinds import Kind


class Changes:
    def __init__(self, kind: Kind, wanted: Container[str]) -> None:
        self.kind, self._wanted = kind, wanted
        self.published: dict[str, int] = {}  # UID -> hash of what was last published.
        self.deletions = 0  # Since the last list.

    def begin_list(self) -> None:
        self.published.clear()
        self.deletions = 0

    def of(self, raw: Json, *, deleted: bool = False) -> Fact | Gone | None:
        """Return what to publish for this version of an object, if anything."""
        uid = raw["metadata"]["uid"]
        fact = None if deleted else self.kind.reduce(raw, self._wanted)
        if fact is None:
            if self.published.pop(uid, None) is None:
                return None
            self.deletions += 1
            return Gone(key=f"{self.kind.name}/{uid}", version=raw["metadata"]["resourceVersion"])
        compared = fact if fact.is_named_by_version else msgspec.structs.replace(fact, version="")
        fingerprint = hash(msgspec.json.encode(compared))
        if self.published.get(uid) == fingerprint:
            return None
        self.published[uid] = fingerprint
        return fact
