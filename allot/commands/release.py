"""Finds the installed Helm release, so that a tool needs only a kubeconfig."""

import asyncio
import base64
import sys
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from runtime.config import SETTINGS, read_settings_file
from runtime.kube import ApiError, Kube, pod_path
from runtime.port_forward import forwarded_port
from runtime.settings import Settings
from schemas.errors import InputError
from schemas.fact import Json, labels_of
from schemas.policy import Policy
from schemas.text import printable

_INSTANCE = "app.kubernetes.io/instance"
_PORTS = {"nats": 4222, "redis": 6379}
# A release has no say in which of this machine's files are read, or on which addresses a tool listens.
_SHARED_SETTINGS = {*Policy.__struct_fields__, "namespace", "trace_url", "lock_expiry_seconds"}


class _UnreachableError(Exception):
    """The tool goes on without the release."""


@contextmanager
def release_settings(settings: Settings, store: str | None) -> Iterator[Mapping[str, Any]]:
    """Give the release's settings, with an address and a login for `store` that work while the block runs."""
    # Each tool runs its own loops, so the tunnel has a thread.
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        opening = stack.enter_async_context(_reached(settings, store))
        yield asyncio.run_coroutine_threadsafe(opening, loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@asynccontextmanager
async def _reached(settings: Settings, store: str | None) -> AsyncIterator[Mapping[str, Any]]:
    async with AsyncExitStack() as stack:
        values: dict[str, Any] = {}
        try:
            kube = await _logged_in(stack, settings)
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="allot-")))
            if scheduler := await _find_scheduler(kube, settings.namespace):
                release = _Release(kube, scheduler, folder)
                values = await release.settings()
                if store:
                    values |= await release.connection(store, stack)
            elif store:
                place = f"namespace {settings.namespace}" if settings.namespace else "the cluster"
                raise _UnreachableError(f"{place} has none")
        except (ApiError, _UnreachableError) as error:
            unused = f"The release's {store} is not" if values else "No installed release is"
            is_denied = isinstance(error, ApiError) and error.status == 403
            cure = ". To use it, ask an administrator for that right" if is_denied else ""
            _say(f"{unused} used: {str(error).rstrip('.')}{cure}")
        yield values


async def installed_version(kube: Kube, namespace: str) -> str:
    """Return the version of the release's chart, or nothing if it cannot be told."""
    with suppress(ApiError, InputError):
        if scheduler := await _find_scheduler(kube, namespace):
            return labels_of(scheduler).get("app.kubernetes.io/version", "")
    return ""


async def _logged_in(stack: AsyncExitStack, settings: Settings) -> Kube:
    try:
        return await stack.enter_async_context(Kube.of(settings))
    except InputError:
        raise _UnreachableError("there is no usable kubeconfig") from None


def _say(text: str) -> None:
    print(printable(f"{text.rstrip('.')}."), file=sys.stderr)


def _selector(component: str) -> str:
    return f"app.kubernetes.io/name=allot,app.kubernetes.io/component={component}"


async def _find_scheduler(kube: Kube, namespace: str) -> Json | None:
    scope = f"/namespaces/{namespace}" if namespace else ""
    listed = await kube.get(f"/apis/apps/v1{scope}/deployments", labelSelector=_selector("scheduler"))
    found: list[Json] = [each for each in listed["items"] if _INSTANCE in each["metadata"]["labels"]]
    if len(found) > 1:
        names = ", ".join(
            f"{each['metadata']['namespace']}/{each['metadata']['labels'][_INSTANCE]}" for each in found
        )
        raise InputError(
            f"several releases are installed: {names}. Set ALLOT_NAMESPACE to the namespace of one, "
            "or name its store with --redis-url or --nats-url"
        )
    return found[0] if found else None


class _Release:
    """Reads what the scheduler's pods are given: their variables, and the files that those name."""

    def __init__(self, kube: Kube, scheduler: Json, folder: Path) -> None:
        self._kube, self._folder = kube, folder
        meta, self._pod = scheduler["metadata"], scheduler["spec"]["template"]["spec"]
        self._namespace, self._instance = meta["namespace"], meta["labels"][_INSTANCE]
        self._prefix = meta["name"].removesuffix("-scheduler")
        self._container = self._pod["containers"][0]
        self._variables = {each["name"]: each for each in self._container.get("env", ())}

    async def settings(self) -> dict[str, Any]:
        stated = read_settings_file(await self._copy(await self._variable("ALLOT_CONFIG")))
        values = {name: value for name, value in stated.items() if name in _SHARED_SETTINGS}
        return values | await self._from_variables([*_SHARED_SETTINGS, "hami_config"])

    async def connection(self, store: str, stack: AsyncExitStack) -> dict[str, Any]:
        values = await self._from_variables(name for name in SETTINGS if name.startswith(f"{store}_"))
        url = values.get(f"{store}_url", "")
        host = urlsplit(url).hostname or ""
        if url == f"{store}://{self._prefix}-{store}:{_PORTS[store]}":
            tunnel = forwarded_port(
                self._kube,
                lambda: self._running_pod(store),
                _PORTS[store],
                lambda error: _say(f"The tunnel to the release's {store} failed: {error}"),
            )
            values[f"{store}_url"] = f"{store}://127.0.0.1:{await stack.enter_async_context(tunnel)}"
        elif "." not in host or "svc" in host.split("."):
            raise _UnreachableError(
                f"it is not the bundled one, and {host} is known only in the cluster. Give --{store}-url"
            )
        return values

    async def _from_variables(self, names: Iterable[str]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name in names:
            if text := await self._variable(SETTINGS[name].variable):
                is_file = name.endswith(("_file", "_config"))
                values[name] = str(await self._copy(text)) if is_file else SETTINGS[name].read(text, name)
        return values

    async def _running_pod(self, store: str) -> str:
        listed = await self._kube.get(
            f"/api/v1/namespaces/{self._namespace}/pods",
            labelSelector=f"{_selector(store)},{_INSTANCE}={self._instance}",
            fieldSelector="status.phase=Running",
        )
        for pod in listed["items"]:
            if "deletionTimestamp" not in pod["metadata"]:
                return pod_path(self._namespace, pod["metadata"]["name"])
        raise ApiError(0, f"{self._namespace}/{self._prefix}-{store} has no running pod")

    async def _variable(self, name: str) -> str:
        entry = self._variables.get(name, {})
        source = entry.get("valueFrom", {})
        for field, collection in (("secretKeyRef", "secrets"), ("configMapKeyRef", "configmaps")):
            if reference := source.get(field):
                return await self._stored(collection, reference["name"], reference["key"])
        return str(entry.get("value", ""))

    async def _stored(self, collection: str, name: str, key: str) -> str:
        stored = await self._kube.get(f"/api/v1/namespaces/{self._namespace}/{collection}/{name}")
        text: str = stored.get("data", {}).get(key, "")
        return base64.b64decode(text).decode(errors="replace") if collection == "secrets" else text

    async def _copy(self, path_in_pod: str) -> Path:
        path = PurePosixPath(path_in_pod)
        mounts = {each["mountPath"]: each["name"] for each in self._container.get("volumeMounts", ())}
        volumes = {each["name"]: each for each in self._pod.get("volumes", ())}
        volume = volumes.get(mounts.get(str(path.parent)), {})
        if "configMap" in volume:
            text = await self._stored("configmaps", volume["configMap"]["name"], path.name)
        elif "secret" in volume:
            text = await self._stored("secrets", volume["secret"]["secretName"], path.name)
        else:
            raise _UnreachableError(f"its scheduler's file {path} is in no ConfigMap or Secret")
        copy = self._folder / f"{volume['name']}-{path.name}"
        copy.write_text(text, encoding="utf-8")
        return copy
