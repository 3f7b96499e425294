"""What a TLS server on loopback sees of each kind of kubeconfig. The rules are those of kubectl 1.34."""

import asyncio
import base64
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from kubernetes_asyncio.config import incluster_config

from runtime import kube_client
from runtime.kube import ApiError, Kube
from runtime.proxies import proxy_for
from schemas.errors import InputError
from tests.support.kubeconfigs import caller, write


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
