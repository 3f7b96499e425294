"""Runs the guides in the sandbox: each `sh` block, and each command of a `console` block for its output."""

import asyncio
import json
import re
import signal
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager

import pytest

from allot.sandbox.role_processes import child_environment
from tests.support.cluster import eventually
from tests.support.guides import GUIDES, Shell, blocks_of

SANDBOX = GUIDES / "sandbox.md"
IN_THE_SANDBOX = [
    page for page in sorted(GUIDES.glob("*.md")) if page == SANDBOX or "(sandbox.md)" in page.read_text()
]
# Ids, dates, times, measured figures and counts of steps.
VARIES = re.compile(
    r"[0-9a-f-]{36}|\d{4}-\d\d-\d\d|[\d:]*\d\.\d+|\d+(?= (?:of \d+ )?decisions| steps|  Epochs)"
)
TIDY_UP = """
kubectl delete deployments,jobs,queues.allot.io --all -A
kubectl annotate nodes --all hami.io/device-cordon-
kubectl delete replicasets --all -A
kubectl delete pods --all -A --force --grace-period=0
"""


@asynccontextmanager
async def sandbox_of(guide, folder):
    """Give a shell that points at the sandbox which this text starts."""
    (arguments,) = re.findall(r"```shell\nallot (sandbox .*)", guide)
    command = (sys.executable, "-m", "allot", *arguments.split(), "--json", "--workers", "1")
    sandbox = await asyncio.create_subprocess_exec(*command, stdout=PIPE, env=child_environment({}))
    try:
        yield await Shell.open(folder, json.loads(await sandbox.stdout.readline())["environment"])
    finally:
        sandbox.send_signal(signal.SIGINT)
        await sandbox.wait()


@pytest.fixture(scope="module")
async def shell(tmp_path_factory):
    async with sandbox_of(SANDBOX.read_text(), tmp_path_factory.mktemp("reader")) as opened:
        yield opened


def shows(output, line):
    """In a guide, … stands for anything. Columns may be wider or narrower."""
    parts = " ".join(line.split()).split("…")
    return re.search(".*".join(map(re.escape, parts)), re.sub(" +", " ", output))


async def until_shown(shell, command, lines):
    async def probe():
        output = (await shell.attempt(command))[1]
        return all(shows(output, line) for line in lines)

    await eventually(probe, f"the output of {command}", pause=0.5)


async def follow(guide, shell):
    blocks = blocks_of(guide, "sh", "console", "yaml")
    functions = "".join(re.findall(r"^\w+\(\) \{.*?^\}\n", guide, re.DOTALL | re.MULTILINE))
    assert blocks
    for kind, text in blocks:
        if kind == "yaml":
            shell.save(text)
        elif kind == "sh":
            await shell.run(functions + text)
        else:
            for command, *lines in map(str.splitlines, re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]):
                await until_shown(shell, command, lines)


async def test_the_debugging_guides_incident_comes_out_as_it_is_told(tmp_path):
    before_serve = "--until $(kubectl get pod serve -o jsonpath={.metadata.creationTimestamp})"
    guide = re.sub(r"--until [\d:]{8}", before_serve, (GUIDES / "debugging.md").read_text())

    async with sandbox_of(guide, tmp_path) as own_shell:
        await follow(VARIES.sub("…", guide), own_shell)


async def test_the_guide_to_claims_does_what_it_says(tmp_path):
    guide = (GUIDES / "claims.md").read_text()

    async with sandbox_of(guide, tmp_path) as own_shell:
        await follow(guide, own_shell)


@pytest.mark.parametrize("page", IN_THE_SANDBOX, ids=lambda page: page.name)
async def test_a_guides_commands_do_what_it_says(page, shell):
    try:
        await follow(page.read_text(), shell)
    finally:
        await shell.run(TIDY_UP)
