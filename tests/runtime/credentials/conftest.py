import os
import ssl
from types import SimpleNamespace

import pytest
from aiohttp import web

from allot.sandbox.certificates import write_certificate
from runtime.health import listening
from tests.support.authorities import write_chain
from tests.support.kubeconfigs import write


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
