"""Cases taken from other projects' tests. They are not part of Allot, and their tests skip where absent."""

import json
from pathlib import Path

import pytest

_FOLDER = Path(__file__).parents[3] / "shared" / "contracts"


def vectors(subject, kind):
    path = _FOLDER / f"{subject}-vectors.json"
    cases = json.loads(path.read_text())["cases"] if path.exists() else []
    return [pytest.param(c["input"], c["expected"], id=c["id"]) for c in cases if c["kind"] == kind]
