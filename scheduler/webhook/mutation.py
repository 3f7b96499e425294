"""Adds to a pod's manifest what the vendors' device plugins expect, and states changes as a JSON patch."""

from collections.abc import Iterator

from schemas.errors import InputError
from schemas.fact import Json, annotations_of
from schemas.pod import read_container
from schemas.quantity import parse_quantity
from schemas.resources import containers_of
from schemas.vendors import Vendors


def amend_pod(pod: Json, vendors: Vendors) -> None:
    """Change the manifest in place. A second call changes nothing more."""
    for role, container in containers_of(pod["spec"]):
        try:
            amendment = vendors.amend(read_container(role, container), annotations_of(pod))
        except InputError as error:
            raise InputError(f"container {container['name']}: {error}") from None
        set_resources(container, amendment.limits)
        for name, value in amendment.env.items():
            _set_variable(container, name, value)
        if amendment.annotations:
            pod["metadata"]["annotations"] = annotations_of(pod) | amendment.annotations
        if amendment.runtime_class and not pod["spec"].get("runtimeClassName"):
            pod["spec"]["runtimeClassName"] = amendment.runtime_class


def set_resources(container: Json, amounts: dict[str, str]) -> None:
    """Set limits and requests alike, as Kubernetes requires of extended resources."""
    if not amounts:
        return
    resources = container["resources"] = container.get("resources") or {}
    for side in ("limits", "requests"):
        stated = resources[side] = resources.get(side) or {}
        for name, amount in amounts.items():
            if name not in stated or parse_quantity(stated[name]) != parse_quantity(amount):
                stated[name] = amount


def _set_variable(container: Json, name: str, value: str) -> None:
    entries = container["env"] = container.get("env") or []
    # Of several entries with one name, the last counts.
    entry = next((entry for entry in reversed(entries) if entry["name"] == name), None)
    if entry is None:
        entries.append({"name": name, "value": value})
    elif entry.pop("valueFrom", None) or entry.get("value", "") != value:
        entry["value"] = value


def differences(old: object, new: object, path: str = "") -> Iterator[Json]:
    """Yield the JSON patch operations that turn `old` into `new`."""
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
