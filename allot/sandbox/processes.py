"""Child processes that never outlive their parent."""

import asyncio
import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from schemas.errors import InputError

_PR_SET_PDEATHSIG = 1
START_SECONDS = 90
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
_ports_given: set[int] = set()


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


async def accepts_connections(port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return False
    writer.close()
    return True


def die_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Child:
    """A program with a log file. It can be stopped, and started again with the same arguments."""

    def __init__(
        self,
        name: str,
        command: Sequence[object],
        folder: Path,
        is_ready: Callable[[], Awaitable[bool]] | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.log = name, folder / f"{name}.log"
        self.command = [str(word) for word in command]
        self._folder, self._is_ready, self._environment = folder, is_ready, environment
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    def start(self) -> None:
        with self.log.open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches only the parent, which stops things in order.
            self._process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=self._environment,
                start_new_session=True,
                preexec_fn=die_with_parent,
            )

    async def ready(self, patience: float = START_SECONDS) -> None:
        deadline = time.monotonic() + patience
        while self._is_ready and not await self._is_ready():
            if not self.running or time.monotonic() > deadline:
                raise InputError(f"{self.name} did not start. Its log ends with:\n{self.log_tail()}")
            await asyncio.sleep(0.05)

    def log_tail(self, lines: int = 8) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])

    def send(self, number: signal.Signals) -> None:
        if self.running:
            os.kill(self.pid, number)

    async def stop(self, number: signal.Signals = signal.SIGTERM, patience: float = 15) -> int:
        """Return the exit code."""
        if self._process is None:
            return 0
        self.send(number)
        self.send(signal.SIGCONT)
        try:
            return await asyncio.to_thread(self._process.wait, patience)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()
