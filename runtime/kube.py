"""Calls, lists and watches of the Kubernetes API, as plain JSON."""

import asyncio
import os
import random
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlencode

import aiohttp
import msgspec

from runtime.kube_library import import_without_models
from runtime.settings import Settings
from runtime.turns import Turns
from schemas.errors import InputError
from schemas.fact import Json

JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
PAGE_SIZE = 500

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REQUEST_SECONDS = 30
_TRIES = 4
_DEEPEST = 100
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|([\[{])|([\]}])')
_decode = msgspec.json.Decoder(Json).decode


class ApiError(Exception):
    """Status 0 means that no answer came."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(f"{status}: {message}" if status else message)
        self.status, self.message, self.retry_after = status, message, retry_after

    @property
    def refused(self) -> bool:
        """The request certainly had no effect, and repeating it will not help."""
        return 400 <= self.status < 500 and self.status not in (401, 408, 429)


class ListPage(NamedTuple):
    version: str  # Of the whole list.
    items: list[Json]


def pod_path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods/{name}"


def node_path(name: str) -> str:
    return f"/api/v1/nodes/{name}"


def home_namespace(settings: Settings) -> str:
    if settings.namespace:
        return settings.namespace
    return _OWN_NAMESPACE.read_text().strip() if _OWN_NAMESPACE.exists() else "kube-system"


class Kube:
    def __init__(self, kubeconfig: str = "", context: str = "", turns: Turns | None = None) -> None:
        # The library is slow to import, and many commands that import this module never connect.
        import_without_models()
        from runtime.kube_client import KubeClient

        self._client = KubeClient(kubeconfig or os.environ.get("KUBECONFIG", ""), context)
        self._turns = turns

    @classmethod
    def of(cls, settings: Settings, turns: Turns | None = None) -> Self:
        return cls(settings.kubeconfig, settings.context, turns)

    async def __aenter__(self) -> Self:
        try:
            await self._client.log_in()
        except BaseException:
            await self._client.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    @property
    def host(self) -> str:
        return self._client.host

    async def get(self, path: str, **query: str | int) -> Json:
        return await self.request("GET", path, query=query)

    async def find(self, path: str) -> Json | None:
        """Return the object, or None if there is none."""
        try:
            return await self.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def post(self, path: str, body: Json) -> Json:
        return await self.request("POST", path, body)

    async def patch(self, path: str, body: object, kind: str = MERGE_PATCH, **query: str) -> Json:
        """Return the patched object's metadata."""
        reply = await self.request(
            "PATCH", path, body, {"Content-Type": kind, "Accept": _METADATA_ONLY}, query
        )
        metadata: Json = reply["metadata"]
        return metadata

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        query: Mapping[str, str | int] | None = None,
        *,
        tries: int = _TRIES,
    ) -> Json:
        with await self._turns.take() if self._turns else nullcontext():
            async with self._open(method, path, body, headers, query, _REQUEST_SECONDS, tries) as response:
                return decode_reply(await response.read())

    async def pages(self, path: str, **query: str | int) -> AsyncIterator[ListPage]:
        """Yield each page of one consistent list."""
        query = {"limit": PAGE_SIZE, **query}
        while True:
            page = await self.get(path, **query)
            yield ListPage(page["metadata"]["resourceVersion"], page.get("items") or [])
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def watch(
        self,
        path: str,
        version: str,
        gather: Callable[[], Awaitable[None]] | None = None,
        /,
        **query: str | int,
    ) -> AsyncGenerator[list[Json]]:
        """Yield the events after `version`, as many at a time as have arrived, until the server closes.

        `gather` is awaited when an event has arrived, and those that follow meanwhile come with it.
        """
        # A quiet kind may get no bookmarks, so only the watch's end shows that its connection is alive.
        seconds = random.randint(80, 140)
        query |= {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": seconds,
        }
        async with self._open("GET", path, None, None, query, seconds + 10, _TRIES) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                if gather:
                    await gather()
                *lines, rest = (rest + chunk + response.content.read_nowait()).split(b"\n")
                events = [decode_reply(line) for line in lines if line]
                if good := [event for event in events if event["type"] != "ERROR"]:
                    yield good
                if len(good) < len(events):
                    status = events[-1]["object"]
                    raise ApiError(status.get("code", 500), status.get("message", ""))

    async def websocket(self, path: str, protocol: str) -> aiohttp.ClientWebSocketResponse:
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                return await self._client.websocket(path, protocol)
        except aiohttp.WSServerHandshakeError as error:
            raise ApiError(error.status, f"the API server refused {path}") from None
        except (aiohttp.ClientError, OSError, InputError) as error:
            raise ApiError(0, f"{self.host}: {str(error) or type(error).__name__}") from None

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        body: object,
        headers: Mapping[str, str] | None,
        query: Mapping[str, str | int] | None,
        seconds: float,
        tries: int,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if query:
            path += ("&" if "?" in path else "?") + urlencode(query)
        timeout = aiohttp.ClientTimeout(total=seconds, sock_connect=10)
        try:
            for tries_left in reversed(range(tries)):
                async with await self._client.send(method, path, body, headers, timeout) as response:
                    if response.status < 300:
                        yield response
                        return
                    error = await _read_error(response)
                if error.status not in (401, 429) or not tries_left:
                    raise error
                if error.status == 401:
                    self._client.note_rejection(response)
                else:
                    await asyncio.sleep((error.retry_after or 1) * random.uniform(1, 1.25))
        except (aiohttp.ClientError, OSError, msgspec.DecodeError, InputError) as error:
            raise ApiError(0, f"{self.host}: {str(error) or type(error).__name__}") from None


def decode_reply(data: bytes) -> Json:
    try:
        return _decode(data)
    except RecursionError:
        return _decode(_shallow(data))


def _shallow(data: bytes) -> bytes:
    """Empty what is nested deeper than anything that Allot reads. Kubernetes stores 10,000 levels."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        opens, closes = token.groups()
        if opens:
            depth += 1
            if depth == _DEEPEST:
                kept.append(data[start : token.end()])
        elif closes:
            if depth == _DEEPEST:
                start = token.start()
            depth -= 1
    return b"".join([*kept, data[start:]])


async def _read_error(response: aiohttp.ClientResponse) -> ApiError:
    text = await response.text(errors="replace")
    try:
        message = str(msgspec.json.decode(text, type=dict)["message"])
    except (msgspec.DecodeError, KeyError):
        message = text[:200].strip() or str(response.reason)
    retry_after = response.headers.get("Retry-After", "")
    return ApiError(response.status, message, min(int(retry_after), 60) if retry_after.isdecimal() else 0)
