"""Runs the guides in the sandbox: each `sh` block, and each command of a `console` block for its output."""

import asyncio
import json
import os
import re
import signal
import sys
from asyncio.subprocess import PIPE, STDOUT
from pathlib import Path

import pytest

from allot.sandbox.install import find_programs
from allot.sandbox.role_processes import child_environment
from tests.support.cluster import eventually

ROOT = Path(__file__).parents[2]
SANDBOX = ROOT / "docs/guides/sandbox.md"
GUIDES = [
    page
    for page in sorted(SANDBOX.parent.glob("*.md"))
    if page == SANDBOX or "(sandbox.md)" in page.read_text()
]
TIDY_UP = """
kubectl delete deployments,jobs,queues.allot.io --all -A
kubectl annotate nodes --all hami.io/device-cordon-
kubectl delete replicasets --all -A
kubectl delete pods --all -A --force --grace-period=0
"""


@pytest.fixture(scope="module")
async def shell(tmp_path_factory):
    """Give a function that runs a script as the reader would, and returns its exit code and its output."""
    (arguments,) = re.findall(r"```shell\nallot (sandbox .*)", SANDBOX.read_text())
    command = (sys.executable, "-m", "allot", *arguments.split(), "--json", "--workers", "1")
    sandbox = await asyncio.create_subprocess_exec(*command, stdout=PIPE, env=child_environment({}))
    folder = tmp_path_factory.mktemp("reader")
    (folder / "deploy").symlink_to(ROOT / "deploy")
    try:
        kubectl = (await find_programs("kubectl"))["kubectl"]
        path = os.pathsep.join((str(kubectl.parent), str(Path(sys.executable).parent), os.environ["PATH"]))
        announced = json.loads(await sandbox.stdout.readline())["environment"]
        environment = child_environment(announced | {"PATH": path, "HOME": str(folder)})

        async def run(script):
            process = await asyncio.create_subprocess_exec(
                "timeout",
                "90",
                "bash",
                "-ec",
                script,
                stdout=PIPE,
                stderr=STDOUT,
                env=environment,
                cwd=folder,
            )
            output = (await process.communicate())[0].decode()
            return process.returncode, output

        yield run
    finally:
        sandbox.send_signal(signal.SIGINT)
        await sandbox.wait()


def shows(output, line):
    """In a guide, … stands for anything."""
    return re.search(".*".join(map(re.escape, line.rstrip().split("…"))), output)


async def until_shown(shell, command, lines):
    async def probe():
        output = (await shell(command))[1]
        print(f"$ {command}\n{output}")
        return all(shows(output, line) for line in lines)

    await eventually(probe, f"the output of {command}", pause=0.5)


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
async def test_a_guides_commands_do_what_it_says(page, shell):
    blocks = re.findall(r"```(sh|console)\n(.*?)```", page.read_text(), re.DOTALL)
    functions = "".join(re.findall(r"^\w+\(\) \{.*?^\}\n", page.read_text(), re.DOTALL | re.MULTILINE))
    assert blocks
    try:
        for kind, text in blocks:
            if kind == "sh":
                code, output = await shell(functions + text)
                assert code == 0, f"{text}\n{output}"
            else:
                for command, *lines in map(str.splitlines, re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]):
                    await until_shown(shell, command, lines)
    finally:
        code, output = await shell(TIDY_UP)
        assert code == 0, output
