"""A TLS server that follows its certificate files as they are renewed."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from runtime.health import listening
from schemas.errors import InputError

_RELOAD_SECONDS = 1
_MOST_BYTES = 2**20

log = logging.getLogger(__name__)


class Certificates:
    """With `client_ca_file`, only clients whose certificate that authority signed may connect."""

    def __init__(self, cert_file: str, key_file: str, client_ca_file: str = "") -> None:
        self._cert_file, self._key_file, self._client_ca_file = cert_file, key_file, client_ca_file
        self._contents = self._read()
        self._current = self._load()
        # A listening socket keeps its context, so each handshake is moved over to the newest one.
        self.context = self._current
        self.context.sni_callback = lambda connection, *_: setattr(connection, "context", self._current)

    def reload(self) -> None:
        """Take up files that have changed. While they are unusable, as amid a renewal, the old ones serve."""
        contents = self._read()
        if contents != self._contents:
            self._contents = contents
            try:
                self._current = self._load()
            except InputError as error:
                log.warning("keeping the previous certificate: %s", error)
            else:
                log.info("loaded a new certificate", extra={"file": self._cert_file})

    def _read(self) -> list[bytes | None]:
        return [_content(name) for name in (self._cert_file, self._key_file, self._client_ca_file) if name]

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        try:
            # Without a password of ours, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(self._cert_file, self._key_file, password="")
        except OSError as error:
            raise InputError(
                f"{self._cert_file} and {self._key_file} cannot be used ({error.strerror}). "
                "Give a PEM certificate and its unencrypted key"
            ) from None
        if self._client_ca_file:
            context.verify_mode = ssl.CERT_REQUIRED
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # An intermediate authority is enough.
            # A resumed session skips the check, and would outlast the authority that let it in.
            context.options |= ssl.OP_NO_TICKET
            context.num_tickets = 0
            try:
                context.load_verify_locations(self._client_ca_file)
            except OSError as error:
                raise InputError(
                    f"{self._client_ca_file} cannot be used ({error.strerror}). Give PEM certificates"
                ) from None
        return context


def _content(name: str) -> bytes | None:
    try:
        with Path(name).open("rb") as file:
            return file.read(_MOST_BYTES)
    except OSError:
        return None


@asynccontextmanager
async def listening_with_tls(
    app: web.Application, address: str, certificates: Certificates
) -> AsyncIterator[str]:
    """Serve an application over TLS, and give the host:port that it got."""

    async def follow() -> None:
        while True:
            await asyncio.sleep(_RELOAD_SECONDS)
            certificates.reload()

    follower = asyncio.create_task(follow())
    try:
        async with listening(app, address, ssl_context=certificates.context) as bound:
            yield bound
    finally:
        follower.cancel()
