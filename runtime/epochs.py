"""The epoch names one life of the ledger. It is kept in a Lease, so it survives Redis and NATS."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

from runtime.kube import ApiError, Kube
from schemas.fact import Json

_SERVED = "served.allot.io/"


def leases_path(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


async def write_lease(kube: Kube, namespace: str, name: str, old: Json | None, spec: Json) -> Json | None:
    """Replace the Lease that was read as `old`. Return None if somebody else wrote first."""
    path = leases_path(namespace)
    try:
        if old is None:
            return await kube.post(path, {"metadata": {"name": name}, "spec": spec})
        return await kube.request("PUT", f"{path}/{name}", {**old, "spec": spec})
    except ApiError as error:
        if error.status != 409:
            raise
        return None


class Epochs:
    _NAME = "allot-epoch"

    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace
        self._unnoted: set[tuple[str, str]] = set()  # Kinds, each with its epoch.
        self._noting = asyncio.Lock()

    async def read(self) -> str:
        return _epoch_in(await self._lease())

    async def watch(self) -> AsyncIterator[str]:
        """Yield the epoch, and then each new one, until the server closes the watch."""
        path, named = leases_path(self._namespace), f"metadata.name={self._NAME}"
        listed = await self._kube.get(path, fieldSelector=named)
        yield _epoch_in(next(iter(listed["items"]), None))
        version = listed["metadata"]["resourceVersion"]
        async with aclosing(self._kube.watch(path, version, fieldSelector=named)) as stream:
            async for events in stream:
                for event in events:
                    if event["type"] != "BOOKMARK":
                        yield "" if event["type"] == "DELETED" else _epoch_in(event["object"])

    async def advance(self, life: str) -> str:
        """Give the next epoch to one life of the ledger. Asking again for the same life changes nothing."""
        while True:
            lease = await self._lease()
            epoch = _epoch_in(lease)
            if epoch.endswith(f"-{life}"):
                return epoch
            number = _spec(lease).get("leaseTransitions", 0) + 1
            spec = {"holderIdentity": f"{number}-{life}", "leaseTransitions": number}
            await write_lease(self._kube, self._namespace, self._NAME, lease, spec)

    async def note_served(self, kind: str, epoch: str) -> None:
        """Tell later watchers that the ledger of this epoch may hold objects of a custom kind."""
        self._unnoted.add((kind, epoch))
        async with self._noting:  # All kinds are listed at once, and their writes would only conflict.
            while (kind, epoch) in self._unnoted:
                lease = await self._lease()
                taken = set(self._unnoted)
                notes = {
                    _SERVED + name: of
                    for name, of in taken
                    if of == _epoch_in(lease) and _served_in(lease, name) != of
                }
                if lease and notes:
                    lease["metadata"].setdefault("annotations", {}).update(notes)
                    if not await write_lease(self._kube, self._namespace, self._NAME, lease, _spec(lease)):
                        continue
                self._unnoted -= taken

    async def was_served(self, kind: str, epoch: str) -> bool:
        return _served_in(await self._lease(), kind) == epoch

    async def _lease(self) -> Json | None:
        return await self._kube.find(f"{leases_path(self._namespace)}/{self._NAME}")


def _epoch_in(lease: Json | None) -> str:
    return str(_spec(lease).get("holderIdentity", ""))


def _served_in(lease: Json | None, kind: str) -> str | None:
    """Return the last epoch in which the kind was listed."""
    annotations: dict[str, str] = lease["metadata"].get("annotations", {}) if lease else {}
    return annotations.get(_SERVED + kind)


def _spec(lease: Json | None) -> Json:
    return (lease or {}).get("spec") or {}
