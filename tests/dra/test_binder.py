"""What the binder writes on a claim, for states that a live run seldom reaches."""

from types import SimpleNamespace

import pytest

from allot.offline.cluster import at_once
from allot.sandbox.dra.drivers import NVIDIA
from allot.sandbox.dra.manifests import allocated, claim_manifest, request, result
from binders.resource_claims import ClaimChangedError, allocate_claims, release_claim
from schemas import keys
from schemas.dra.allocation import Allocation, ClaimMark, Result
from schemas.dra.claims import FINALIZER
from schemas.dra.writes import ClaimWrite
from schemas.lock import Ticket
from schemas.orders import ReleaseClaim
from schemas.text import to_json
from tests.support.builders import merged
from tests.support.dra import a_cpu_pod

CLAIM = merged(claim_manifest("c", request(NVIDIA)), {"metadata": {"uid": "c", "resourceVersion": "1"}})


class OneClaim:
    """Stands for an API server, and notes each write."""

    def __init__(self, claim):
        self.claim, self.writes = claim, []

    async def find(self, path):
        return self.claim

    async def patch(self, path, body, content_type):
        self.writes.append(body)
        return {"resourceVersion": "2"}

    async def request(self, method, path, body):
        self.writes.append(method)


def test_an_extended_claim_is_freed_although_its_pod_was_bound_with_another():
    pod = merged(a_cpu_pod("p"), {"metadata": {"uid": "p"}})
    owner = {"kind": "Pod", "name": "p", "uid": "p", "controller": True}
    claim = allocated(CLAIM, "n", result(NVIDIA, "n", "gpu-0"), pods=[pod])
    kube = OneClaim(
        merged(claim, {"metadata": {"ownerReferences": [owner], "annotations": {keys.MARK: "{}"}}})
    )

    order = ReleaseClaim(claim="default/c", uid="c", version="1", deletes=True)
    at_once(release_claim(SimpleNamespace(kube=kube), order))

    assert kube.writes[0]["status"]["allocation"] is None
    assert kube.writes[-1] == "DELETE"


def test_no_devices_are_written_under_a_mark_that_no_longer_books_them():
    chosen = Allocation(results=(Result(request="gpu", driver=NVIDIA, pool="n", device="gpu-0"),))
    write = ClaimWrite(claim="default/c", uid="c", version="0", allocation=chosen, order="o", status={"a": 1})
    pod = Ticket(namespace="default", name="p", uid="p", version="1", order="o")

    def allocate_under(allocation):
        notes = {keys.MARK: to_json(ClaimMark(order="o", allocation=allocation))}
        kube = OneClaim(merged(CLAIM, {"metadata": {"finalizers": [FINALIZER], "annotations": notes}}))
        at_once(allocate_claims(kube, pod, [write], [""]))
        return kube.writes

    assert allocate_under(chosen)
    with pytest.raises(ClaimChangedError):
        allocate_under(Allocation())
