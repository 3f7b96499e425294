"""Runs a kubeconfig's exec plugin as kubectl does.

kubernetes-asyncio's own runner hides what a plugin asks of the user, and gives it no cluster information.
"""

import asyncio
import base64
import os
import sys
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from runtime.kubeconfig import Context
from schemas.errors import InputError
from schemas.fact import Json
from schemas.text import quoted

MOST_SECONDS = 300  # Enough to log in through a browser.

_EXTENSION = "client.authentication.k8s.io/exec"
_SHARED_WITH_PLUGIN = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)


class _Variable(msgspec.Struct):
    name: str
    value: str


class _Plugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None


class Credential(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None

    def seconds_left(self) -> float:
        if self.expiration_timestamp is None:
            return float("inf")
        return self.expiration_timestamp.timestamp() - time.time()

    def user_fields(self) -> Json:
        """Return it as the fields of a kubeconfig's user, for the library to load."""
        fields = {"token": self.token} if self.token else {}
        if self.client_certificate_data and self.client_key_data:
            fields["client-certificate-data"] = _base64(self.client_certificate_data.encode())
            fields["client-key-data"] = _base64(self.client_key_data.encode())
        return fields


class _Reply(msgspec.Struct, rename="camel"):
    api_version: str
    status: Credential


async def run_plugin(context: Context) -> Credential:
    try:
        plugin = msgspec.convert(context.user["exec"], _Plugin)
    except msgspec.ValidationError as error:
        raise InputError(f"exec cannot be read: {error}") from None
    name = f"the exec command {plugin.command}"
    try:
        reply = msgspec.json.decode(await _output(plugin, context.cluster, name), type=_Reply)
    except msgspec.DecodeError as error:
        raise InputError(f"{name} printed no ExecCredential: {error}") from None
    if reply.api_version != plugin.api_version:
        raise InputError(f"{name} answers in {quoted(reply.api_version)}, which is not exec's apiVersion")
    if not reply.status.user_fields():
        raise InputError(f"{name} gave neither a token nor a certificate with its key")
    return reply.status


async def _output(plugin: _Plugin, cluster: Json, name: str) -> bytes:
    interactive = _is_interactive(plugin)
    spec: Json = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    environment = os.environ | {variable.name: variable.value for variable in plugin.env or []}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    try:
        # It shares our standard error, where its prompts go.
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args or [],
            env=environment,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        hint = f". {plugin.install_hint}" if plugin.install_hint else ""
        raise InputError(f"{name} cannot be run: {error.strerror}{hint}") from None
    try:
        async with asyncio.timeout(MOST_SECONDS):
            output, _ = await process.communicate()
    except TimeoutError:
        raise InputError(f"{name} did not end within {MOST_SECONDS} seconds") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise InputError(f"{name} ended with status {process.returncode}")
    return output


def _is_interactive(plugin: _Plugin) -> bool:
    has_terminal = sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not has_terminal:
        raise InputError("exec's interactiveMode is Always, but standard input is not a terminal")
    return has_terminal and plugin.interactive_mode != "Never"


def _cluster_info(cluster: Json) -> Json:
    info = {field: cluster[field] for field in _SHARED_WITH_PLUGIN if field in cluster}
    if "certificate-authority" in cluster and "certificate-authority-data" not in cluster:
        info["certificate-authority-data"] = _base64(Path(cluster["certificate-authority"]).read_bytes())
    info["config"] = None
    for extension in cluster.get("extensions", []):
        if extension["name"] == _EXTENSION:
            info["config"] = extension["extension"]
    return info


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
