"""What a TLS server on loopback sees of each kind of kubeconfig. The rules are those of kubectl 1.34."""

import asyncio
import base64
import json
import os
import shutil
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web
from kubernetes_asyncio.config import incluster_config

from allot.sandbox.certificates import write_certificate
from runtime import exec_plugin, kube_client
from runtime.health import listening
from runtime.kube import ApiError, Kube
from runtime.proxies import proxy_for
from schemas.errors import InputError
from schemas.text import write_time
from tests.support.authorities import write_chain
from tests.support.cluster import eventually

EXEC_API = "client.authentication.k8s.io/v1"


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("KUBE"):
            monkeypatch.delenv(name)


@pytest.fixture
async def server(tmp_path):
    """Answers with who called. Every kubeconfig here trusts only the intermediate authority."""
    chain = write_chain(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain.certificate, chain.key)
    context.verify_mode = ssl.CERT_OPTIONAL
    for user in ("ann", "bob"):
        context.load_verify_locations(write_certificate(tmp_path, user)[0])
    state = SimpleNamespace(rejected=set())

    async def describe(request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        certificate = request.get_extra_info("peercert")
        acting = [
            f"{name.lower()}: {value}"
            for name, value in request.headers.items()
            if name.startswith("Impersonate")
        ]
        caller = {
            "token": token,
            "certificate": certificate["subject"][0][0][1] if certificate else None,
            "acting": sorted(acting),
            "path": request.path_qs,
        }
        return web.json_response(caller, status=401 if token in state.rejected else 200)

    app = web.Application()
    app.router.add_get("/{path:.*}", describe)
    async with listening(app, "127.0.0.1:0", ssl_context=context) as address:
        state.port = int(address.partition(":")[2])
        state.cluster = {"server": f"https://{address}/", "certificate-authority": "intermediate.crt"}
        yield state


def write(path, *, current=None, **entries):
    config = {
        f"{kind}s": [{"name": name, kind: body} for name, body in entries.get(f"{kind}s", {}).items()]
        for kind in ("cluster", "user", "context")
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(config | {"current-context": current}))
    return str(path)


@pytest.fixture
def kubeconfig(tmp_path, server):
    def with_user(user, cluster=None):
        return write(
            tmp_path / "config",
            current="x",
            clusters={"other": {"server": "https://127.0.0.1:1"}, "c": server.cluster | (cluster or {})},
            users={"u": user},
            contexts={"x": {"cluster": "c", "user": "u"}},
        )

    return with_user


async def caller(kubeconfig):
    async with Kube(kubeconfig) as kube:
        return await kube.get("/caller")


@pytest.mark.parametrize(
    ("user", "token", "certificate"),
    [
        ({}, "", None),
        ({"token": "t"}, "t", None),
        ({"tokenFile": "token"}, "from-file", None),
        ({"token": "t", "tokenFile": "token"}, "from-file", None),
        ({"token": "t", "tokenFile": "absent"}, "t", None),
        ({"token": "", "tokenFile": "token", "exec": None}, "from-file", None),
        ({"username": "a", "password": "b"}, "Basic YTpi", None),
        ({"client-certificate": "ann.crt", "client-key": "ann.key"}, "", "ann"),
    ],
)
async def test_each_credential_reaches_the_server(tmp_path, kubeconfig, user, token, certificate):
    (tmp_path / "token").write_text("from-file\n")

    seen = await caller(kubeconfig(user))

    assert (seen["token"], seen["certificate"]) == (token, certificate)


async def test_certificates_can_be_inline(tmp_path, kubeconfig):
    def data(name):
        return base64.b64encode((tmp_path / name).read_bytes()).decode()

    user = {"client-certificate-data": data("ann.crt"), "client-key-data": data("ann.key")}
    cluster = {"certificate-authority": "", "certificate-authority-data": data("intermediate.crt")}

    assert (await caller(kubeconfig(user, cluster)))["certificate"] == "ann"


@pytest.mark.parametrize("cluster", [{"tls-server-name": "stranger"}, {"certificate-authority": "ann.crt"}])
async def test_a_server_with_another_name_or_authority_is_refused(kubeconfig, cluster):
    with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
        await caller(kubeconfig({}, cluster))


@pytest.mark.parametrize(("order", "token"), [("a:b", "a"), ("b:a", "b"), ("empty:absent:unset:b:a", "b")])
async def test_of_several_files_the_first_with_a_current_context_wins(tmp_path, server, order, token):
    (tmp_path / "empty").touch()
    write(tmp_path / "unset", current="")
    for name in "ab":
        write(
            tmp_path / name,
            current=name,
            clusters={name: server.cluster},
            users={name: {"token": name}},
            contexts={name: {"cluster": name, "user": name}},
        )

    assert (await caller(":".join(str(tmp_path / name) for name in order.split(":"))))["token"] == token


async def test_the_first_entry_of_a_name_is_taken_whole_with_paths_from_its_own_file(tmp_path, server):
    first = write(
        tmp_path / "home/config",
        users={"u": {"client-certificate": "mine.crt", "client-key": "mine.key"}},
        contexts={"x": {"cluster": "c", "user": "u"}},
    )
    for suffix in ("crt", "key"):
        shutil.copy(tmp_path / f"ann.{suffix}", tmp_path / f"home/mine.{suffix}")
    second = write(
        tmp_path / "config",
        current="x",
        clusters={"c": server.cluster},
        users={"u": {"token": "second"}},
        contexts={"x": {"cluster": "absent"}},
    )

    seen = await caller(f"{first}:{second}")

    assert (seen["token"], seen["certificate"]) == ("", "ann")


async def test_of_a_repeated_key_the_last_counts(kubeconfig):
    path = Path(kubeconfig({"token": "t"}))
    path.write_text("current-context: old\n" + path.read_text())  # noqa: ASYNC240

    assert (await caller(str(path)))["token"] == "t"


async def test_a_user_can_act_as_another(kubeconfig):
    user = {"as": "eve", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/k": ["1", "2"]}}

    assert (await caller(kubeconfig(user | {"token": "t"})))["acting"] == [
        "impersonate-extra-x.io%2fk: 1",
        "impersonate-extra-x.io%2fk: 2",
        "impersonate-group: a",
        "impersonate-group: b",
        "impersonate-uid: 7",
        "impersonate-user: eve",
    ]


async def test_a_query_is_added_to_one_in_the_path(kubeconfig):
    async with Kube(kubeconfig({})) as kube:
        assert (await kube.get("/pods?a=1", b="x+y"))["path"] == "/pods?a=1&b=x%2By"


@pytest.fixture
async def tunnel(server):
    """An HTTP proxy that leads to the server, whatever host it is asked for."""
    asked = []

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def connect(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, to_server), pipe(from_server, writer))

    async with await asyncio.start_server(connect, "127.0.0.1", 0) as proxy:
        yield SimpleNamespace(address=f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}", asked=asked)


@pytest.mark.parametrize("source", ["proxy-url", "HTTPS_PROXY", "https_proxy"])
async def test_a_proxy_is_used(kubeconfig, tunnel, monkeypatch, source):
    cluster = {"server": "https://api.test:6443"}
    if source == "proxy-url":
        cluster[source] = f"http://{tunnel.address}"
        monkeypatch.setenv("NO_PROXY", "*")
    else:
        monkeypatch.setenv(source, tunnel.address)

    assert (await caller(kubeconfig({"token": "t"}, cluster)))["token"] == "t"
    assert tunnel.asked == ["api.test:6443"]


async def test_a_server_on_loopback_is_reached_without_the_proxy(kubeconfig, tunnel, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", tunnel.address)

    assert (await caller(kubeconfig({"token": "t"})))["token"] == "t"
    assert tunnel.asked == []


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("api.test", "*", True),
        ("api.test", "other, API.test", True),
        ("api.test", "test", True),
        ("api.test", ".test", True),
        ("api.test", "*.test", True),
        ("api.test", "api.test:443", True),
        ("api.test", "api.test:6443", False),
        ("api.test", ".api.test", False),
        ("api.test", "pi.test", False),
        ("10.96.0.1", "10.96.0.0/12", True),
        ("10.96.0.1:6443", "10.96.0.1:6443", True),
        ("10.96.0.1", "10.0.0.0/16,0.1", False),
        ("[fd00::1]", "fd00::/8", True),
        ("[fd00::1]", "[fd00::1]:443", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(host, no_proxy, direct):
    proxy = proxy_for({"server": f"https://{host}"}, {"HTTPS_PROXY": "p:1", "no_proxy": no_proxy})

    assert proxy == (None if direct else "http://p:1")


def test_a_socks_proxy_in_the_environment_is_refused_without_its_password():
    with pytest.raises(InputError, match=r"HTTPS_PROXY .*socks5.* add api.test to NO_PROXY") as refusal:
        proxy_for({"server": "https://api.test"}, {"HTTPS_PROXY": "socks5://a:s3cr3t@p:1"})
    assert "s3cr3t" not in str(refusal.value)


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


async def test_a_renewed_client_certificate_is_taken_up(tmp_path, kubeconfig, monkeypatch):
    monkeypatch.setattr(kube_client, "RELOAD_SECONDS", 0)
    async with Kube(kubeconfig({"client-certificate": "ann.crt", "client-key": "ann.key"})) as kube:
        assert (await kube.get("/caller"))["certificate"] == "ann"
        for suffix in ("crt", "key"):
            shutil.copy(tmp_path / f"bob.{suffix}", tmp_path / f"ann.{suffix}")

        assert (await kube.get("/caller"))["certificate"] == "bob"


@pytest.fixture
def account_token(tmp_path, server, monkeypatch):
    (tmp_path / "token").write_text("first\n")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "intermediate.crt"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    return tmp_path / "token"


@pytest.mark.parametrize("cause", ["rejected", "old"])
async def test_in_a_pod_the_service_account_is_used_as_it_rotates(server, account_token, monkeypatch, cause):
    if cause == "old":
        monkeypatch.setattr(kube_client, "RELOAD_SECONDS", 0)
    async with Kube() as kube:
        assert (await kube.get("/caller"))["token"] == "first"
        account_token.write_text("second")
        if cause == "rejected":
            server.rejected.add("first")

        assert (await kube.get("/caller"))["token"] == "second"


async def test_in_a_pod_the_address_can_be_ipv6(account_token, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.delenv("KUBERNETES_SERVICE_PORT")

    async with Kube() as kube:
        assert kube.host == "https://[::1]:443"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        ("\n", "is empty"),
        ("clusters: [", "line 2"),
        ("- 1", "not a YAML mapping"),
        ("kind: Config", "current-context is not set"),
        ("current-context: x", "no context has that name"),
        ("{current-context: x, contexts: x}", "contexts must be a list"),
        ("{current-context: x, contexts: [{name: x}, {name: x}]}", "several contexts named 'x'"),
        ("{current-context: x, contexts: [{name: x}]}", "not among the clusters"),
    ],
)
async def test_an_unusable_kubeconfig_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "config").write_text(content)

    with pytest.raises(InputError, match=rf"no usable kubeconfig at .*config .*{cause}.*Set KUBECONFIG"):
        await Kube(str(tmp_path / "config")).__aenter__()


@pytest.mark.parametrize(
    ("user", "cluster", "cause"),
    [
        ({"as-groups": ["a"]}, {}, "as-groups needs a user"),
        ({"as": "eve", "as-groups": "a"}, {}, "as-groups must be a list"),
        ({}, {"proxy-url": "socks5://127.0.0.1:1"}, "proxy-url names a 'socks5' proxy"),
        ({}, {"certificate-authority": "config"}, "certificate-authority.* not valid PEM"),
        ({}, {"server": "127.0.0.1:1"}, "server of cluster 'c' must begin with https://"),
    ],
)
async def test_a_field_that_cannot_be_honoured_is_named(kubeconfig, user, cluster, cause):
    with pytest.raises(InputError, match=cause):
        await caller(kubeconfig(user, cluster))


def test_a_worker_and_the_commands_do_not_import_the_library():
    code = (
        "import sys, allot.cli, scheduler.role, scheduler.extender.role, scheduler.webhook.role;"
        "allot.cli.build_app(); print('kubernetes_asyncio' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


CALL_AND_LIST_MODELS = """
import asyncio, sys
from runtime.kube import Kube

async def call():
    async with Kube(sys.argv[1]) as kube:
        await kube.get("/")

asyncio.run(call())
print([name for name in sys.modules if name.startswith("kubernetes_asyncio.client.models.")])
from kubernetes_asyncio.client import V1Pod
print(V1Pod.__name__)
"""


async def test_a_call_imports_none_of_the_library_s_models_which_stay_available(kubeconfig):
    command = (sys.executable, "-c", CALL_AND_LIST_MODELS, str(kubeconfig({"token": "t"})))

    printed = await asyncio.to_thread(subprocess.check_output, command, text=True, timeout=90)

    assert printed.split() == ["[]", "V1Pod"]
