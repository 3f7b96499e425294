"""The roles of Allot as child processes."""

import asyncio
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import aiohttp
import msgspec

from allot.sandbox.processes import START_SECONDS, Child, free_port
from runtime.config import SETTINGS
from runtime.settings import Settings

CONNECTIONS = ("kubeconfig", "nats_", "redis_", "http_address")
OWN_COMMAND = (sys.executable, "-m", "allot")


def settings_environment(settings: Settings) -> dict[str, str]:
    """Return the variables that give a child the same settings, its connections apart."""
    values = {name: getattr(settings, name) for name in SETTINGS if not name.startswith(CONNECTIONS)}
    return {
        SETTINGS[name].variable: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for name, value in values.items()
        if value != SETTINGS[name].default
    }


def child_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Add to our own environment, without its settings: they may point at a real cluster."""
    return {name: value for name, value in os.environ.items() if not name.startswith("ALLOT_")} | dict(
        environment
    )


class RoleProcess(Child):
    def __init__(
        self,
        role: str,
        number: int,
        folder: Path,
        environment: Mapping[str, str],
        *flags: str,
        allot: Sequence[str] = OWN_COMMAND,
    ) -> None:
        self.role, self.address = role, f"127.0.0.1:{free_port()}"
        environment = child_environment({**environment, "ALLOT_HTTP_ADDRESS": self.address})
        super().__init__(f"{role}-{number}", [*allot, role, *flags], folder, self.is_ready, environment)

    async def get(self, path: str) -> tuple[int, str]:
        """Call one of the role's HTTP routes. Status 0 means no answer."""
        try:
            async with aiohttp.request("GET", f"http://{self.address}{path}") as response:
                return response.status, await response.text()
        except (aiohttp.ClientError, OSError):
            return 0, ""

    async def is_ready(self) -> bool:
        return (await self.get("/readyz"))[0] == 200


def role_processes(folder: Path, environment: Mapping[str, str], **counts: int) -> list[RoleProcess]:
    return [RoleProcess(role, n, folder, environment) for role, count in counts.items() for n in range(count)]


async def start_all(children: Iterable[Child], patience: float = START_SECONDS) -> None:
    children = list(children)
    for child in children:
        child.start()
    for child in children:
        await child.ready(patience)


async def stop_all(children: Iterable[Child]) -> None:
    await asyncio.gather(*(child.stop() for child in children))
