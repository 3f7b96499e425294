"""Finds the API server, and how to log in to it."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runtime.files import read_yaml
from schemas.errors import InputError

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True, kw_only=True)
class Credentials:
    host: str
    authorization: str = ""
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    verify: bool = True
    server_name: str | None = None
    proxy: str | None = None

    def identity(self) -> object:
        """Return a value that changes when connections must be made anew."""
        return self.host, [name and Path(name).read_bytes() for name in (self.ca_file, self.cert_file)]

    def connection_options(self) -> dict[str, Any]:
        context = ssl.create_default_context(cafile=self.ca_file)
        # Many clusters' own authorities fail Python 3.13's default.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.cert_file:
            context.load_cert_chain(self.cert_file, self.key_file)
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return {"ssl": context, "server_hostname": self.server_name, "proxy": self.proxy}


async def load_credentials(kubeconfig: str) -> Credentials:
    """Importing kubernetes-asyncio costs a second and 50 MiB, so a plain token is read without it."""
    if not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _in_cluster()
    return _plain_token(Path(kubeconfig)) or await _by_library(kubeconfig)


def _in_cluster() -> Credentials:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    return Credentials(
        host=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        authorization=f"Bearer {(ACCOUNT / 'token').read_text().strip()}",
        ca_file=str(ACCOUNT / "ca.crt"),
    )


def _plain_token(path: Path) -> Credentials | None:
    """Read a kubeconfig that has a server, an authority's file and a token, and nothing else."""
    try:
        (config,) = read_yaml(path)

        def entry(kind: str, name: str) -> Any:
            return {each["name"]: each[kind] for each in config[f"{kind}s"]}[name]

        context = entry("context", config["current-context"])
        cluster, user = entry("cluster", context["cluster"]), entry("user", context["user"])
        if (set(cluster), set(user)) != ({"server", "certificate-authority"}, {"token"}):
            return None
        return Credentials(
            host=cluster["server"].rstrip("/"),
            authorization=f"Bearer {user['token'].strip()}",
            ca_file=str(path.parent / cluster["certificate-authority"]),
        )
    except (InputError, LookupError, TypeError, ValueError, AttributeError):
        return None


def _check_files(kubeconfig: str) -> None:
    """The library's own errors for these do not name the cause."""
    paths = (Path(name).expanduser() for name in kubeconfig.split(os.pathsep) if name)
    if not (present := [path for path in paths if path.exists()]):
        raise InputError("there is no such file")
    if all(path.is_file() and not path.read_bytes().strip() for path in present):
        raise InputError("the file is empty")


async def _by_library(kubeconfig: str) -> Credentials:
    _check_files(kubeconfig or "~/.kube/config")
    from kubernetes_asyncio import client, config

    found: Any = client.Configuration()
    await config.load_kube_config(kubeconfig or None, client_configuration=found, persist_config=False)
    return Credentials(
        host=found.host.rstrip("/"),
        authorization=(found.api_key.get("BearerToken") or found.api_key.get("authorization") or "").strip(),
        ca_file=found.ssl_ca_cert,
        cert_file=found.cert_file,
        key_file=found.key_file,
        verify=found.verify_ssl,
        server_name=found.tls_server_name,
        proxy=found.proxy,
    )
