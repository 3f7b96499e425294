"""Finds the lines of an object that Allot does not honour, and words them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from schemas.compatibility.entry import Entry, On, Treatment
from schemas.compatibility.table import TABLE
from schemas.fact import Json, Record, annotations_of, labels_of
from schemas.text import quoted

_FIELD = "spec."
_LONGEST_VALUE = 63
_ENTRIES = [entry for entries in TABLE.values() for entry in entries]
_CHECKED = [entry for entry in _ENTRIES if entry.form or entry.treatment is not Treatment.HONOURED]
_BY_KEY = {(key, entry.treatment is Treatment.REFUSED): entry for entry in _CHECKED for key in entry.keys}


class Difference(Record, frozen=True, kw_only=True, order=True):
    key: str
    value: str = ""  # Only where a message shows it.
    refused: bool = False

    def remark(self) -> str:
        """Say what becomes of a line that is not refused."""
        entry = _BY_KEY.get((self.key, False))
        if entry is None:  # Another release found it.
            return f"{self.key} is not enforced."
        if entry.form:
            return f"{self.key} is {quoted(self.value)}. Write {entry.form.words}."
        return f"{_noun(entry, self.key, self.value)} is not enforced: {entry.text}"


def refusal(key: str) -> tuple[str, str]:
    """Return what to call a refused key, and the cure."""
    entry = _BY_KEY.get((key, True))
    return (_noun(entry, key), entry.text) if entry else (key, "Remove it, or use another schedulerName.")


def remarks_on(differences: Iterable[Difference]) -> list[str]:
    return list(dict.fromkeys(each.remark() for each in differences if not each.refused))


class _Finder:
    """Most objects have none of the keys, and cost a few operations on sets."""

    def __init__(self, on: On) -> None:
        self._entries: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in _CHECKED:
            for key in entry.keys if on in entry.on else ():
                self._entries[key].append(entry)
        self._marks = frozenset(key for key in self._entries if not key.startswith(_FIELD))
        self._fields: defaultdict[str, list[str]] = defaultdict(list)  # By the first name below "spec".
        for key in self._entries.keys() - self._marks:
            self._fields[key.split(".")[1]].append(key)

    def in_marks(self, raw: Json) -> tuple[Difference, ...]:
        labels, annotations = labels_of(raw), annotations_of(raw)
        if self._marks.isdisjoint(labels) and self._marks.isdisjoint(annotations):
            return ()
        found: set[Difference] = set()
        for texts in (labels, annotations):
            for key in self._marks.intersection(texts):
                found.update(self._judge(key, texts[key], raw))
        return tuple(sorted(found))

    def in_fields(self, raw: Json) -> tuple[Difference, ...]:
        found: set[Difference] = set()
        spec = raw.get("spec") or {}
        for name in self._fields.keys() & spec.keys():
            for key in self._fields[name]:
                for value in _values(spec[name], key.split(".")[2:]):
                    found.update(self._judge(key, value, raw))
        return tuple(sorted(found))

    def _judge(self, key: str, value: Any, raw: Json) -> Iterator[Difference]:
        for entry in self._entries[key]:
            if entry.form:
                differs = not entry.form.accepts(value)
            else:
                differs = value not in ("", None, []) and (entry.when is None or entry.when(value, raw))
            if differs:
                shown = str(value)[:_LONGEST_VALUE] if entry.form or "{value}" in entry.noun else ""
                yield Difference(key=key, value=shown, refused=entry.treatment is Treatment.REFUSED)


_FINDERS = {on: _Finder(on) for on in On}


def differences_in(raw: Json, on: On) -> tuple[Difference, ...]:
    return tuple(sorted(differences_in_marks(raw, on) + differences_in_fields(raw, on)))


def differences_in_marks(raw: Json, on: On) -> tuple[Difference, ...]:
    """Look only at labels and annotations."""
    return _FINDERS[on].in_marks(raw)


def differences_in_fields(raw: Json, on: On) -> tuple[Difference, ...]:
    return _FINDERS[on].in_fields(raw)


def _values(start: Any, path: Sequence[str]) -> list[Any]:
    values = [start]
    for name in path:
        items = [item for value in values for item in (value if isinstance(value, list) else (value,))]
        values = [item[name] for item in items if isinstance(item, dict) and name in item]
    return values


def _noun(entry: Entry, key: str, value: str = "") -> str:
    return entry.noun.format(key=key.removeprefix(_FIELD), value=quoted(value))
