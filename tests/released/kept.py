"""Compares what the product is seen to offer with what each release offered, one item a line."""

import os
from pathlib import Path

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("[0-9]*/"))


def assert_nothing_lost(name, seen):
    """With KEEP_RELEASE set to a new version, also save what was seen. A file is never overwritten."""
    if version := os.environ.get("KEEP_RELEASE"):
        (HERE / version).mkdir(exist_ok=True)
        with (HERE / version / f"{name}.txt").open("x") as file:
            file.writelines(f"{line}\n" for line in sorted(set(seen)))
    kept = {path.parent.name: path.read_text().splitlines() for path in HERE.glob(f"*/{name}.txt")}
    assert kept and all(kept.values()), f"no release has kept its {name}"
    lost = [f"{version}: {line}" for version, lines in kept.items() for line in lines if line not in seen]
    assert not lost, f"{name} that a release offered are gone:\n" + "\n".join(lost)


def json_fields(value, path):
    """Return the path of every field, like `top .nodes[].name` for the path `top `."""
    fields = set()
    if isinstance(value, dict):
        for name, inner in value.items():
            fields |= {f"{path}.{name}", *json_fields(inner, f"{path}.{name}")}
    elif isinstance(value, list):
        for inner in value:
            fields |= json_fields(inner, f"{path}[]")
    return fields
