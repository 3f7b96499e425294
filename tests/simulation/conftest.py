import csv
import json

import pytest

from tests.recording.conftest import allot  # noqa: F401


@pytest.fixture
def simulate(allot, tmp_path, monkeypatch):  # noqa: F811
    """Write the files that are given as flags' values, run the command among them, and return its report."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for flag, content in files.items():
            (tmp_path / flag).write_bytes(content if isinstance(content, bytes) else content.encode())
            arguments += (flag,) if flag == "dump" else (f"--{flag}", flag)
        code, output, errors = allot("simulate", "--json", *arguments)
        assert code in (0, 2)
        return errors if code else json.loads(output)

    return run


@pytest.fixture
def placements(simulate, tmp_path):
    def run(*arguments, **files):
        report = simulate("--placements", "out.csv", *arguments, **files)
        assert isinstance(report, dict), report
        header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
        assert header == ["pod", "node", "cards"]
        return [tuple(row) for row in rows]

    return run
