"""The epoch names one life of the ledger. It is kept in a Lease, so it survives Redis and NATS."""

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

    async def read(self) -> str:
        return str(_spec(await self._lease()).get("holderIdentity", ""))

    async def advance(self, life: str) -> str:
        """Give the next epoch to one life of the ledger. Asking again for the same life changes nothing."""
        while True:
            lease = await self._lease()
            epoch: str = _spec(lease).get("holderIdentity", "")
            if epoch.endswith(f"-{life}"):
                return epoch
            number = _spec(lease).get("leaseTransitions", 0) + 1
            spec = {"holderIdentity": f"{number}-{life}", "leaseTransitions": number}
            await write_lease(self._kube, self._namespace, self._NAME, lease, spec)

    async def note_served(self, kind: str, epoch: str) -> None:
        """Tell later watchers that the ledger of this epoch may hold objects of a custom kind."""
        while True:
            lease = await self._lease()
            is_current = _spec(lease).get("holderIdentity") == epoch
            if lease is None or not is_current or _served_in(lease, kind) == epoch:
                return
            lease["metadata"].setdefault("annotations", {})[_SERVED + kind] = epoch
            if await write_lease(self._kube, self._namespace, self._NAME, lease, _spec(lease)):
                return

    async def was_served(self, kind: str, epoch: str) -> bool:
        return _served_in(await self._lease(), kind) == epoch

    async def _lease(self) -> Json | None:
        return await self._kube.find(f"{leases_path(self._namespace)}/{self._NAME}")


def _served_in(lease: Json | None, kind: str) -> str | None:
    """Return the last epoch in which the kind was listed."""
    annotations: dict[str, str] = lease["metadata"].get("annotations", {}) if lease else {}
    return annotations.get(_SERVED + kind)


def _spec(lease: Json | None) -> Json:
    return (lease or {}).get("spec") or {}
