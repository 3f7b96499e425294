"""Binders read the pauses themselves, so that they stop even when the rest of Allot does not answer."""

import time
from collections.abc import Sequence

from binders.reading import SharedRead
from runtime.kube import ApiError, Kube
from schemas.pause import PAUSES, Activity, Pause, editions_of, read_pause

_CURRENT_SECONDS = 0.5


class Pauses:
    def __init__(self, kube: Kube) -> None:
        self._kube, self._list = kube, SharedRead(self._read)
        self._known: list[Pause] = []
        self._current_until = 0.0

    async def stop_binds(self) -> bool:
        pauses = self._known if time.monotonic() < self._current_until else await self._list.fresh()
        return any(each.paused and each.name == Activity.BINDS for each in pauses)

    async def stop_evictions(self, planned_under: Sequence[str]) -> bool:
        pauses = await self._list.fresh()
        return any(each.paused for each in pauses) or editions_of(pauses) != tuple(planned_under)

    async def _read(self) -> list[Pause]:
        began = time.monotonic()
        try:
            items = (await self._kube.get(PAUSES))["items"]
        except ApiError as error:
            if error.status not in (403, 404):  # Without the CRD or the right, the watcher sees none either.
                raise
            items = []
        self._known, self._current_until = (
            list(filter(None, map(read_pause, items))),
            began + _CURRENT_SECONDS,
        )
        return self._known
