import os
import sys

import pytest

from allot.cli import main


@pytest.fixture
def allot(monkeypatch, capsys):
    """Run the command in this process, without the user's settings. Return what it prints."""
    for name in [name for name in os.environ if name.startswith("ALLOT_")]:
        monkeypatch.delenv(name)

    def run(*arguments, codes=(0,)):
        monkeypatch.setattr(sys, "argv", ["allot", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        output, errors = capsys.readouterr()
        assert stop.value.code in codes, errors
        return output

    return run
