"""kubernetes-asyncio's connection to the API server, kept logged in as credentials rotate."""

import asyncio
import os
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import ClientResponse, ClientTimeout, ClientWebSocketResponse
from kubernetes_asyncio.client import ApiClient, Configuration
from kubernetes_asyncio.config import incluster_config, load_incluster_config, load_kube_config_from_dict
from multidict import CIMultiDict

from runtime.exec_plugin import Credential, run_plugin
from runtime.kubeconfig import DEFAULT_KUBECONFIG, Context, current_context, impersonation_headers
from runtime.logs import redact
from runtime.proxies import proxy_for
from schemas.errors import InputError

RELOAD_SECONDS = 60
_LONGEST_REQUEST_SECONDS = 180
_MOST_CONNECTIONS = 128


@dataclass(frozen=True)
class _Issued:
    context: Context
    credential: Credential


class KubeClient:
    def __init__(self, kubeconfig: str, context: str = "") -> None:
        self.host = ""
        self._kubeconfig, self._context = kubeconfig, context
        self._in_cluster = (
            not (kubeconfig or context)
            and "KUBERNETES_SERVICE_HOST" in os.environ
            and Path(incluster_config.SERVICE_TOKEN_FILENAME).exists()
        )
        self._api: Any = None  # The library's stubs lack its attributes.
        self._connection_settings: list[object] = []
        self._replaced: dict[ApiClient, float] = {}  # Each with the time by which its requests have ended.
        self._headers = CIMultiDict[str]()
        self._issued: _Issued | None = None
        self._reload_at = 0.0
        self._loading: asyncio.Task[InputError | None] | None = None

    async def send(
        self, method: str, target: str, body: object, headers: Mapping[str, str] | None, limit: ClientTimeout
    ) -> ClientResponse:
        """Return the response unread, whatever its status. The library's models cost 20 times as much."""
        await self.log_in()
        sent = self._headers.copy()
        sent["Content-Type"] = "application/json"
        sent.update(headers or {})
        rest = self._api.rest_client
        response: ClientResponse = await rest.pool_manager.request(
            method,
            self.host + target,
            headers=sent,
            data=None if body is None else msgspec.json.encode(body),
            timeout=limit,
            proxy=rest.proxy,
            server_hostname=rest.server_hostname,
        )
        return response

    async def websocket(self, target: str, protocol: str) -> ClientWebSocketResponse:
        await self.log_in()
        rest = self._api.rest_client
        socket: ClientWebSocketResponse = await rest.pool_manager.ws_connect(
            self.host + target,
            protocols=[protocol],
            headers=self._headers,
            proxy=rest.proxy,
            server_hostname=rest.server_hostname,
        )
        return socket

    def note_rejection(self, response: ClientResponse) -> None:
        """After a 401, load the credentials again, unless that has been done since the request was sent."""
        if response.request_info.headers.get("Authorization") == self._headers.get("Authorization"):
            self._issued, self._reload_at = None, 0

    async def log_in(self) -> None:
        """Load the credentials, if it is time to."""
        if time.monotonic() < self._reload_at:
            return
        # Requests share one load, and it outlives their timeouts: a plugin may be waiting for the user.
        if self._loading is None or self._loading.done():
            self._loading = asyncio.create_task(self._try_loading())
        if error := await asyncio.shield(self._loading):
            raise error

    async def close(self) -> None:
        if self._loading:
            self._loading.cancel()
            await asyncio.wait([self._loading])
        for api in (self._api, *self._replaced):
            if api:
                await api.close()

    async def _try_loading(self) -> InputError | None:
        """Return the error, since every request that waited for it may be gone."""
        try:
            await self._load()
        except Exception as error:  # noqa: BLE001  The library lets through whatever a malformed file causes.
            # The old credentials serve on, until the server rejects them.
            self._reload_at = time.monotonic() + RELOAD_SECONDS
            reason = redact(" ".join(str(error).split()))[:500]
            if self._in_cluster:
                return InputError(f"the pod's service account cannot be used ({reason}). Set KUBECONFIG")
            where = self._kubeconfig or DEFAULT_KUBECONFIG
            return InputError(f"no usable kubeconfig at {where} ({reason}). Set KUBECONFIG, or correct it")
        valid_seconds = self._issued.credential.seconds_left() if self._issued else RELOAD_SECONDS
        self._reload_at = time.monotonic() + min(valid_seconds, RELOAD_SECONDS)
        return None

    async def _load(self) -> None:
        configuration: Any = Configuration()
        headers = CIMultiDict[str]()
        if self._in_cluster:
            load_incluster_config(configuration, environ={"KUBERNETES_SERVICE_PORT": "443"} | os.environ)
        else:
            context = current_context(self._kubeconfig or DEFAULT_KUBECONFIG, self._context)
            headers.extend(impersonation_headers(context.user))
            proxy = proxy_for(context.cluster, os.environ)
            await self._load_context(context, configuration)
            configuration.proxy = proxy
        if authorization := await configuration.get_api_key_with_prefix("BearerToken"):
            headers["Authorization"] = authorization.strip()
        await self._connect(configuration)
        self.host, self._headers = configuration.host, headers

    async def _load_context(self, context: Context, configuration: Configuration) -> None:
        user = dict(context.user)
        if user.pop("exec", None):
            issued = self._issued
            if issued is None or issued.context != context or issued.credential.seconds_left() <= 0:
                issued = _Issued(context, await run_plugin(context))
            self._issued = issued
            user |= issued.credential.user_fields()
        else:
            self._issued = None
        only_this_context = {
            "clusters": [{"name": "current", "cluster": context.cluster}],
            "users": [{"name": "current", "user": user}],
            "contexts": [{"name": "current", "context": {"cluster": "current", "user": "current"}}],
        }
        await load_kube_config_from_dict(only_this_context, "current", configuration)

    async def _connect(self, configuration: Any) -> None:
        """Keep the open connections, unless what they were made with has changed."""
        for api, idle_at in list(self._replaced.items()):
            if time.monotonic() > idle_at:
                await api.close()
                del self._replaced[api]
        settings = _connection_settings(configuration)
        if settings != self._connection_settings:
            previous, self._api = self._api, _new_client(configuration)
            self._connection_settings = settings
            if previous:
                self._replaced[previous] = time.monotonic() + _LONGEST_REQUEST_SECONDS


def _connection_settings(configuration: Any) -> list[object]:
    files = (configuration.ssl_ca_cert, configuration.cert_file)
    contents = [Path(name).read_bytes() for name in files if name]
    return [configuration.proxy, configuration.tls_server_name, configuration.verify_ssl, *contents]


def _new_client(configuration: Any) -> ApiClient:
    configuration.connection_pool_maxsize = _MOST_CONNECTIONS
    # Many clusters' own authorities fail Python 3.13's default.
    configuration.disable_strict_ssl_verification = True
    # aiohttp would look for proxies and ~/.netrc at every request, and not by kubectl's rules.
    configuration.trust_env = False
    try:
        api: Any = ApiClient(configuration)
    except ssl.SSLError as error:
        raise InputError(
            "certificate-authority, or client-certificate with client-key, "
            f"is not valid PEM: {error.strerror}"
        ) from None
    # An intermediate authority is enough, as it is for kubectl. The library has no option for that.
    api.rest_client.pool_manager.connector._ssl.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    client: ApiClient = api
    return client
