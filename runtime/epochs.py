"""The epoch names one life of the ledger. It is kept in a Lease, so it survives Redis and NATS."""

from runtime.kube import ApiError, Kube
from schemas.fact import Json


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

    async def _lease(self) -> Json | None:
        return await self._kube.find(f"{leases_path(self._namespace)}/{self._NAME}")


def _spec(lease: Json | None) -> Json:
    return (lease or {}).get("spec") or {}
