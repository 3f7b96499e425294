"""Keeps back the version of a pod that shows its mark, since that of its Binding soon follows.

The ledger has booked the room already, and a new epoch learns of marks from a list.
"""

import asyncio
import time
from collections.abc import AsyncIterator

from schemas import keys
from schemas.fact import Json, annotations_of

LONGEST_DELAY_SECONDS = 1


def awaits_binding(pod: Json) -> bool:
    is_unbound = not pod["spec"].get("nodeName") and "deletionTimestamp" not in pod["metadata"]
    return is_unbound and keys.MARK in annotations_of(pod)


class Postponed:
    def __init__(self) -> None:
        self._pods: dict[str, tuple[float, Json]] = {}  # By UID, in the order in which they are due.
        self._added = asyncio.Event()

    def add(self, pod: Json) -> None:
        """A newer version takes the place of the older, and waits no longer."""
        uid = pod["metadata"]["uid"]
        due = self._pods[uid][0] if uid in self._pods else time.monotonic() + LONGEST_DELAY_SECONDS
        self._pods[uid] = due, pod
        self._added.set()

    def discard(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def clear(self) -> None:
        self._pods.clear()

    async def overdue(self) -> AsyncIterator[list[Json]]:
        """Yield the pods of which no later version has come in time."""
        while True:
            await self._added.wait()
            await asyncio.sleep(LONGEST_DELAY_SECONDS / 4)
            now = time.monotonic()
            late = [uid for uid, (due, _) in self._pods.items() if due <= now]
            yield [self._pods.pop(uid)[1] for uid in late]
            if not self._pods:
                self._added.clear()
