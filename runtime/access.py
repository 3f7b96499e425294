"""Addresses, TLS and credentials of NATS and Redis. No error from here repeats a credential."""

import ssl
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from runtime.settings import Settings
from schemas.errors import InputError
from schemas.text import comma_list


class Address(NamedTuple):
    host: str
    port: int | None


class Login(NamedTuple):
    user: str
    password: str


def split_url(url: str, setting: str, schemes: tuple[str, ...]) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme not in schemes:
            raise ValueError
        # An unescaped / ? or # ends the address early, and the rest of the password would pass for a path.
        if "@" in parts.path + parts.query + parts.fragment or " " in url or '"' in url:
            raise ValueError
        if parts.scheme != "unix":
            addresses_of(parts)
    except ValueError:
        raise InputError(
            f"{setting} cannot be used. Write it like {schemes[0]}://host:port, with one of the schemes "
            f"{', '.join(schemes)}. Percent-encode a password in it, "
            f"or give that as {setting.replace('_url', '_password')}"
        ) from None
    return parts


def addresses_of(parts: SplitResult) -> list[Address]:
    """Return each host of a URL with its port. Commas separate them."""
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    if not all(host.hostname for host in hosts):
        raise ValueError("a host is missing")
    return [Address(host.hostname or "", host.port) for host in hosts]


def login_of(parts: SplitResult) -> Login:
    return Login(unquote(parts.username or ""), unquote(parts.password or ""))


def without_login(parts: SplitResult) -> str:
    query = f"?{parts.query}" if parts.query else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}{query}"


def tls_context(server: str, ca_file: str, cert_file: str, key_file: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file or None)
    except OSError as error:
        raise InputError(
            f"{server}_ca_file {ca_file} cannot be used ({error.strerror}). Give a PEM certificate"
        ) from None
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # An intermediate authority is enough.
    if cert_file or key_file:
        try:
            # The empty passphrase keeps OpenSSL from prompting for one.
            context.load_cert_chain(cert_file, key_file or None, password="")
        except OSError as error:
            raise InputError(
                f"{server}_cert_file and {server}_key_file cannot be used ({error.strerror}). "
                "Give a PEM certificate and its key, without a passphrase"
            ) from None
    return context


def nats_options(settings: Settings) -> dict[str, Any]:
    """Return the arguments of nats-py's connect that say where and as whom."""
    urls = [url if "://" in url else f"nats://{url}" for url in comma_list(settings.nats_url)] or [""]
    servers = [split_url(url, "nats_url", ("nats", "tls", "ws", "wss")) for url in urls]
    files = (settings.nats_ca_file, settings.nats_cert_file, settings.nats_key_file)
    options: dict[str, Any] = {"servers": [without_login(server) for server in servers]}
    if any(files):
        options["tls"] = tls_context("nats", *files)
    # nats-py would take a login from the URL without decoding it.
    user, password = login_of(next((server for server in servers if "@" in server.netloc), servers[0]))
    user, password = settings.nats_user or user, settings.nats_password or password
    if user and password:
        return options | {"user": user, "password": password}
    return options | {"token": user or password or None}
