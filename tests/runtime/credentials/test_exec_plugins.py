"""Exec plugins, all of which the tests write themselves."""

import asyncio
import base64
import json
import os
import subprocess
import sys
import time

import pytest

from runtime import exec_plugin, kube_client
from runtime.kube import Kube
from schemas.errors import InputError
from schemas.text import write_time
from tests.support.cluster import eventually
from tests.support.kubeconfigs import EXEC_API, caller


class Plugin:
    """Its nth run gives the token `run-n`, and notes what it was told."""

    def __init__(self, folder):
        self._folder = folder
        self.fields = {"apiVersion": EXEC_API, "command": "./login", "interactiveMode": "IfAvailable"}

    def write(self, first="", **status):
        script = self._folder / "login"
        script.write_text(f"""#!{sys.executable} -S
import json, os, sys, time
with open({str(self._folder / "runs")!r}, "a+") as runs:
    print(os.environ["KUBERNETES_EXEC_INFO"].strip(), file=runs)
    runs.seek(0)
    status = {{"token": f"run-{{len(runs.readlines())}}"}} | {status!r}
{first}
print(json.dumps({{"apiVersion": {EXEC_API!r}, "kind": "ExecCredential", "status": status}}))
""")
        script.chmod(0o700)
        return {"exec": self.fields}

    def runs(self):
        return [json.loads(line)["spec"] for line in (self._folder / "runs").read_text().splitlines()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


async def test_a_plugin_is_found_beside_its_kubeconfig_and_its_prompt_is_shown(kubeconfig, plugin, capfd):
    plugin.fields |= {"args": ["Open"], "env": [{"name": "CODE", "value": "X7"}]}
    user = plugin.write("print(sys.argv[1], os.environ['CODE'], file=sys.stderr)")

    assert (await caller(kubeconfig(user)))["token"] == "run-1"
    assert "Open X7" in capfd.readouterr().err
    assert plugin.runs() == [{"interactive": False}]


async def test_a_plugin_reads_an_answer_from_the_terminal(kubeconfig, plugin):
    path = kubeconfig(plugin.write("status['token'] = input()"))
    code = f"""
import asyncio, runtime.kube
async def main():
    async with runtime.kube.Kube({path!r}) as kube:
        print((await kube.get("/caller"))["token"])
asyncio.run(main())
"""
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"typed\n")

    output = await asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", code], stdin=terminal)

    os.close(keyboard)
    os.close(terminal)
    assert (output, plugin.runs()) == (b"typed\n", [{"interactive": True}])


async def test_a_plugin_can_ask_for_the_cluster_and_give_a_certificate(tmp_path, server, kubeconfig, plugin):
    plugin.fields["provideClusterInfo"] = True
    pair = {"clientCertificateData": "bob.crt", "clientKeyData": "bob.key"}
    user = plugin.write(**{field: (tmp_path / name).read_text() for field, name in pair.items()})
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab"}}

    seen = await caller(kubeconfig(user, {"extensions": [extension]}))

    assert (seen["token"], seen["certificate"]) == ("run-1", "bob")
    assert plugin.runs()[0]["cluster"] == {
        "server": server.cluster["server"],
        "certificate-authority-data": base64.b64encode((tmp_path / "intermediate.crt").read_bytes()).decode(),
        "config": {"audience": "lab"},
    }


@pytest.mark.parametrize(
    ("fixed", "token"),
    [({"token": "t"}, "t"), ({"client-certificate": "ann.crt", "client-key": "ann.key"}, "")],
)
async def test_a_fixed_credential_wins_over_a_plugin(kubeconfig, plugin, fixed, token):
    assert (await caller(kubeconfig(plugin.write() | fixed)))["token"] == token


@pytest.mark.parametrize(("seconds_left", "token"), [(None, "run-1"), (120, "run-1"), (-1, "run-3")])
async def test_a_plugin_runs_again_only_when_its_token_has_expired(
    kubeconfig, plugin, monkeypatch, seconds_left, token
):
    expiry = {"expirationTimestamp": write_time(time.time() + seconds_left)} if seconds_left else {}
    if token == "run-1":
        monkeypatch.setattr(kube_client, "RELOAD_SECONDS", 0)

    async with Kube(kubeconfig(plugin.write(**expiry))) as kube:
        await kube.get("/caller")
        assert (await kube.get("/caller"))["token"] == token


async def test_requests_that_are_rejected_together_share_one_new_run(server, kubeconfig, plugin):
    server.rejected.add("run-1")

    async with Kube(kubeconfig(plugin.write())) as kube:
        replies = await asyncio.gather(*(kube.get("/caller") for _ in range(20)))

    assert {reply["token"] for reply in replies} == {"run-2"}


async def test_a_plugin_outlasts_the_request_that_started_it(tmp_path, server, kubeconfig, plugin):
    server.rejected.add("run-1")
    async with Kube(kubeconfig(plugin.write())) as kube:
        plugin.write(f"while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.01)")
        impatient = asyncio.create_task(kube.get("/caller"))
        await eventually(lambda: len(plugin.runs()) == 2)
        impatient.cancel()
        (tmp_path / "go").touch()

        assert (await kube.get("/caller"))["token"] == "run-2"


@pytest.mark.parametrize(
    ("fields", "script", "cause"),
    [
        ({"interactiveMode": "Always"}, "", "interactiveMode is Always"),
        ({"command": "./absent", "installHint": "Get it."}, "", "absent cannot be run.*Get it"),
        ({"args": "a b"}, "", r"exec cannot be read.*\.args"),
        ({"apiVersion": f"{EXEC_API}beta1"}, "", "exec's apiVersion"),
        ({}, "sys.exit(3)", "login ended with status 3"),
        ({}, "print('Hello')", "login printed no ExecCredential"),
        ({}, "status = {}", "neither a token nor a certificate"),
    ],
)
async def test_a_plugin_that_fails_is_named(kubeconfig, plugin, fields, script, cause):
    plugin.fields |= fields

    with pytest.raises(InputError, match=cause):
        await caller(kubeconfig(plugin.write(script)))


async def test_a_plugin_that_hangs_is_ended(kubeconfig, plugin, monkeypatch):
    monkeypatch.setattr(exec_plugin, "MOST_SECONDS", 0.1)

    with pytest.raises(InputError, match="login did not end"):
        await caller(kubeconfig(plugin.write("time.sleep(60)")))
