"""A role runs for months, so it does not carry what only the tools need."""

import subprocess
import sys

import pytest

from allot.cli import COMMANDS
from allot.sandbox.role_processes import child_environment

# The real command, up to `run_roles`. Should it ever get past that, it ends before it connects to anything.
LIST_MODULES = """
import sys
sys.addaudithook(lambda event, _: sys.exit("the role has started") if event == "socket.connect" else None)
import runtime.service
runtime.service.run_roles = lambda *_: print(*sys.modules)
from allot.cli import main
main()
"""


@pytest.mark.parametrize("role", COMMANDS["Roles"])
def test_a_role_does_not_import_rich(role):
    command = (sys.executable, "-c", LIST_MODULES, role, "--extender-scheduler-name", "default-scheduler")

    modules = subprocess.check_output(command, env=child_environment({}), text=True, timeout=90).split()

    assert COMMANDS["Roles"][role] in modules
    assert "rich" not in modules
