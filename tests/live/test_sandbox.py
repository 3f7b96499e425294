"""The sandbox as a user starts it."""

import asyncio
import json
import os
import shlex
import signal
import sys
from asyncio.subprocess import PIPE
from pathlib import Path
from types import SimpleNamespace

import aiohttp

from allot.commands.sandbox import _announce
from allot.sandbox.cluster import Layout
from allot.sandbox.install import find_programs
from allot.sandbox.role_processes import child_environment
from runtime.settings import Settings
from tests.support.cluster import eventually, run_allot

EXAMPLE = Path(__file__).parents[2] / "deploy/examples/shared-cards.yaml"


def children_of(pid):
    return [
        int(child)
        for tasks in Path(f"/proc/{pid}/task").glob("*/children")
        for child in tasks.read_text().split()
    ]


def remains(pids, folder):
    return [path for path in (*(Path(f"/proc/{pid}") for pid in pids), Path(folder)) if path.exists()]


async def test_the_demo_shares_cards_takes_a_share_back_for_a_gang_and_replays():
    code, output, errors = await run_allot("sandbox", "--demo", "--workers", "1", "--racks", "2")

    assert code == 0, errors
    assert "is pending" in output and "best card has" in output and "█" in output
    assert "= rack r1" in output
    assert "Reclaimed by queue vision" in output
    assert "came out the same (100%)" in output


def test_the_line_for_another_terminal_finds_commands_that_only_this_one_has_on_its_path(monkeypatch, capsys):
    own = Path(sys.executable).parent
    monkeypatch.setenv("PATH", str(own))
    running = SimpleNamespace(settings=Settings(), servers=SimpleNamespace(environment={}, folder="logs"))

    _announce(running, Layout(workers=1, binders=1, nodes=1, gpus=1), Path("/some tools/kubectl"), json=False)

    assert f"""PATH={shlex.quote(str(own))}:'/some tools':"$PATH\"""" in capsys.readouterr().out


async def test_an_example_runs_by_kubectl_and_ctrl_c_leaves_nothing_behind():
    program = (await find_programs("kubectl"))["kubectl"]
    command = (sys.executable, "-m", "allot", "sandbox", "--json", "--workers", "1", "--jaeger")
    command += ("--node-policy", "spread")
    sandbox = await asyncio.create_subprocess_exec(*command, stdout=PIPE, env=child_environment({}))
    try:
        announced = json.loads(await sandbox.stdout.readline())
        assert announced["environment"]["ALLOT_NODE_POLICY"] == "spread"

        async def kubectl(*arguments):
            environment = os.environ | announced["environment"]
            process = await asyncio.create_subprocess_exec(program, *arguments, stdout=PIPE, env=environment)
            return (await process.communicate())[0]

        async def all_ready():
            (deployment,) = json.loads(await kubectl("get", "deployments", "-o", "json"))["items"]
            return deployment["status"].get("readyReplicas") == deployment["spec"]["replicas"]

        async def all_traced():
            url = announced["environment"]["ALLOT_TRACE_URL"]
            async with aiohttp.request("GET", f"{url}/api/services") as response:
                return (await response.json())["total"] == 3

        await kubectl("apply", "-f", EXAMPLE)
        await eventually(all_ready)
        await eventually(all_traced)
        children = children_of(sandbox.pid)
    finally:
        sandbox.send_signal(signal.SIGINT)

    assert await sandbox.wait() == 0
    assert len(children) >= 8
    assert remains(children, announced["logs"]) == []
