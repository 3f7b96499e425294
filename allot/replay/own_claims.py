"""In a rerun, a claim has the devices that it got there, whatever it had in the recording."""

from collections.abc import Callable

from msgspec.structs import replace

from scheduler.core.view.view import View
from schemas.dra.claims import EXTENDED_RESOURCES, ResourceClaim
from schemas.events import Gone
from schemas.pod import Pod


class OwnClaims:
    def __init__(self, view: View, is_decided_here: Callable[[str], bool]) -> None:
        """The function says of a pod's key whether the rerun places it, or has evicted it."""
        self._view, self._is_decided_here = view, is_decided_here
        self._claims = view.facts(ResourceClaim)
        self._ours: set[str] = set()  # Claims whose recorded allocation was for such a pod.
        self._deleted: set[str] = set()  # In the recording, while a pod here may still use them.

    def version_of(self, recorded: ResourceClaim) -> ResourceClaim | None:
        """Return None for one that the recorded scheduler made, since the rerun makes its own."""
        consumers = (*recorded.pods, recorded.owner) if recorded.is_extended else recorded.pods
        if any(self._is_decided_here(_key(uid)) for uid in consumers):
            self._ours.add(recorded.key)
        known = self._claims.get(recorded.key)
        if known is None and recorded.is_extended and recorded.key in self._ours:
            return None
        staying = self._users(known) if known else set()
        if not staying and recorded.key not in self._ours:
            return replace(recorded, mark=None)
        others = {uid for uid in self._users(recorded) if not self._is_decided_here(_key(uid))}
        pods, source = tuple(sorted(staying | others)), known if known and staying else recorded
        allocation = source.allocation if pods else None
        return replace(recorded, allocation=allocation, pods=pods, is_protected=bool(allocation), mark=None)

    def delete(self, key: str) -> None:
        self._ours.discard(key)
        self._deleted.add(key)

    def due_deletions(self) -> list[Gone]:
        """A pod that only the recording evicted keeps its claim for as long as it runs here."""
        due = [key for key in self._deleted if not (key in self._claims and self._users(self._claims[key]))]
        self._deleted.difference_update(due)
        return [Gone(key=key, version="") for key in sorted(due)]

    def _users(self, claim: ResourceClaim) -> set[str]:
        return {uid for uid in claim.pods if _key(uid) in self._view.pods}


def with_own_extended_claim(recorded: Pod, known: Pod) -> Pod:
    """A bound pod's fact has a claim in place of the resources that DRA serves, and each run has its own."""
    if all(entry.name != EXTENDED_RESOURCES for entry in (*recorded.claims, *known.claims)):
        return recorded
    stated = (entry for entry in recorded.claims if entry.name != EXTENDED_RESOURCES)
    made = (entry for entry in known.claims if entry.name == EXTENDED_RESOURCES)
    return replace(recorded, claims=(*stated, *made), containers=known.containers, requests=known.requests)


def _key(uid: str) -> str:
    return f"{Pod.kind()}/{uid}"
