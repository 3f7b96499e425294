"""Runs a guide's commands as its reader would."""

import asyncio
import os
import re
import sys
from asyncio.subprocess import PIPE, STDOUT
from pathlib import Path
from textwrap import dedent

from allot.sandbox.install import find_programs
from allot.sandbox.role_processes import child_environment

ROOT = Path(__file__).parents[2]
GUIDES = ROOT / "docs/guides"


def blocks_of(text, *kinds):
    """Return the kind and the text of each such fenced block."""
    found = re.findall(r"```(\w*)\n(.*?) *```", text, re.DOTALL)
    return [(kind, dedent(block)) for kind, block in found if kind in kinds]


class Shell:
    """A terminal in a folder that has Allot's `deploy`."""

    @classmethod
    async def open(cls, folder, variables):
        (folder / "deploy").symlink_to(ROOT / "deploy")
        programs = [*(await find_programs("kubectl", "helm")).values(), Path(sys.executable)]
        path = os.pathsep.join([*(str(each.parent) for each in programs), os.environ["PATH"]])
        return cls(folder, child_environment(variables | {"PATH": path, "HOME": str(folder)}))

    def __init__(self, folder, environment):
        self.folder, self._environment = folder, environment

    def save(self, block):
        """Write a block of YAML to the file that its first line names, if it does."""
        if name := re.match(r"# (\S+\.yaml)\n", block):
            (self.folder / name[1]).write_text(block)

    async def attempt(self, script):
        """Return the exit code and the output."""
        command = ("timeout", "90", "bash", "-ec", script)
        process = await asyncio.create_subprocess_exec(
            *command, stdout=PIPE, stderr=STDOUT, env=self._environment, cwd=self.folder
        )
        output = (await process.communicate())[0].decode()
        print(f"$ {script}\n{output}")
        return process.returncode, output

    async def run(self, script):
        code, output = await self.attempt(script)
        assert code == 0, f"{script}\n{output}"
        return output
