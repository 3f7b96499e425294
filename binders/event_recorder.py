"""Kubernetes Events. They are written in the background, and dropped rather than allowed to delay a bind."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from prometheus_client import Counter

from runtime.kube import ApiError, Kube
from runtime.service import together
from schemas.fact import Json
from schemas.lock import Ticket
from schemas.text import write_time

_LONGEST_BACKLOG = 20_000
_LONGEST_DELAY_SECONDS = 30  # For this long an Event yields to other orders.
_WRITERS = 8
_NOTE_BYTES = 1024

DROPPED = Counter("allot_events_dropped_total", "Kubernetes Events that were not written.")


def pod_reference(ticket: Ticket) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": ticket.namespace,
        "name": ticket.name,
        "uid": ticket.uid,
    }


class EventWriter:
    def __init__(self, kube: Kube, instance: str, is_busy: Callable[[], bool]) -> None:
        self._kube, self._instance, self._is_busy = kube, instance[-128:], is_busy
        self._backlog: deque[tuple[float, Json]] = deque(maxlen=_LONGEST_BACKLOG)
        self._filled = asyncio.Event()

    def emit(
        self,
        regarding: Json,
        reason: str,
        action: str,
        note: str,
        *,
        warning: bool = False,
        related: Json | None = None,
    ) -> None:
        if len(self._backlog) == _LONGEST_BACKLOG:
            DROPPED.inc()
        name = f"{regarding['name'][:230].rstrip('.-')}.{time.time_ns():x}"
        event = {
            "metadata": {"name": name, "namespace": regarding.get("namespace", "default")},
            "eventTime": write_time(time.time(), micro=True),
            "reportingController": "allot",
            "reportingInstance": self._instance,
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "action": action,
            "regarding": regarding,
            "related": related,
            "note": note.encode()[:_NOTE_BYTES].decode(errors="ignore"),
        }
        self._backlog.append((time.monotonic(), event))
        self._filled.set()

    async def run(self) -> None:
        try:
            await together(*(self._write_forever() for _ in range(_WRITERS)))
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await together(*(self._write_backlog() for _ in range(_WRITERS)))

    async def _write_forever(self) -> None:
        while True:
            await self._filled.wait()
            await self._write_backlog()
            self._filled.clear()

    async def _write_backlog(self) -> None:
        while self._backlog:
            emitted, event = self._backlog.popleft()
            try:
                await self._kube.post(
                    f"/apis/events.k8s.io/v1/namespaces/{event['metadata']['namespace']}/events", event
                )
            except ApiError:
                DROPPED.inc()
            if self._is_busy() and time.monotonic() - emitted < _LONGEST_DELAY_SECONDS:
                await asyncio.sleep(0.5)
