"""Values that have the right type, and that nobody expects."""

import copy
import json
import os
import re

SEEDS = range(int(os.environ.get("ODD_SEEDS", "10")))  # Set more for a long search.
NUMBERS = (0, 1, -1, 2, 63, 101, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63))
TEXTS = (
    *("", " ", "\n", "\x00", "é😀", "٣", "²", "a/b", "a,b:c;d", "{x}%s", "[red]", "x" * 5000),
    *(
        "0",
        "-1",
        "0.5",
        "1e3",
        "1e999",
        "1m",
        "9Ei",
        "NaN",
        "inf",
        "9" * 19,
        "9" * 5000,
        "true",
        "0s",
        "2562047h",
    ),
    *("null", "[]", "{}", "[{}]", "[" * 3000, "0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:59"),
)
_PART = re.compile(r"[0-9]+|[^,:;]+")


def odd_text(random, text=""):
    """Return an odd text, or `text` with one of its parts made odd."""
    if not text or random.random() < 0.3:
        return random.choice(TEXTS)
    if text[0] in "[{" and text[-1] in "]}":
        return json.dumps(made_odd(random, json.loads(text)))
    parts = list(_PART.finditer(text))
    if not parts:
        return text * 2
    start, end = random.choice(parts).span()
    return text[:start] + random.choice((*TEXTS, *map(str, NUMBERS))) + text[end:]


def made_odd(random, value, spared=lambda path: False):
    """Return a copy of a JSON value in which one place is odd or missing. `spared` takes a place's path."""
    value = copy.deepcopy(value)
    places = [path for path in _paths(value) if not spared(path)]
    if not places:
        return value
    *outer, last = random.choice(places)
    holder = value
    for step in outer:
        holder = holder[step]
    if random.random() < 0.2:
        del holder[last]
    else:
        holder[last] = _odd_like(random, holder[last])
    return value


def _paths(value, path=()):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from _paths(inner, (*path, key))


def _odd_like(random, value):
    match value:
        case bool():
            return not value
        case int():
            return random.choice(NUMBERS)
        case float():
            return random.choice((*NUMBERS, 0.5, 1e300, value + 3600))
        case str():
            return odd_text(random, value)
        case list():
            return random.choice(([], value * 2, value[::-1]))
        case dict():
            return {}
    return value
