"""JSON Patch, as admission replies carry it."""

from collections.abc import Iterator

from schemas.fact import Json


def differences(old: object, new: object, path: str = "") -> Iterator[Json]:
    """Yield the operations that turn `old` into `new`."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            place = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in new:
                yield {"op": "remove", "path": place}
            elif key not in old:
                yield {"op": "add", "path": place, "value": new[key]}
            else:
                yield from differences(old[key], new[key], place)
    elif isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from differences(*pair, f"{path}/{index}")
        yield from ({"op": "add", "path": f"{path}/-", "value": item} for item in new[len(old) :])
    else:
        yield {"op": "replace", "path": path, "value": new}
