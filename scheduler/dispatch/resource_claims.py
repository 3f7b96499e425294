"""Says what a bind must write on its pod's ResourceClaims, and takes back what no bind will use."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto

from msgspec.structs import replace

from scheduler.core.view.claim_request import extended_claim, served_by_classes
from scheduler.core.view.claims import ClaimState, claim_paths
from scheduler.core.view.view import CLAIM_KEYS, View
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas.dra.allocation import ClaimUse
from schemas.dra.claims import ResourceClaim
from schemas.dra.writes import ClaimWrite, allocation_status, spec_manifest
from schemas.ledger import Table
from schemas.orders import ReleaseClaim, ticket_for
from schemas.pod import Pod
from schemas.seat import Seat, Stage

BINDING_SECONDS = 600  # As in kube-scheduler.
_SECONDS_FOR_NEWS = 2


class Readiness(Enum):
    """Of a reserved pod's devices that have binding conditions."""

    UNWRITTEN = auto()
    AWAITED = auto()
    READY = auto()


def claim_writes(view: View, pod: Pod, seat: Seat) -> Iterator[ClaimWrite]:
    classes = view.claims.classes
    for use in seat.claims:
        write = ClaimWrite(
            claim=use.claim, uid=use.uid, version=use.version, allocation=use.allocation, order=use.order
        )
        if not use.uid:
            request, served = extended_claim(pod, dict(served_by_classes(view.claims, pod)))
            status = allocation_status(use, request.spec, (), classes)
            write = replace(write, status=status, spec=spec_manifest(request.spec), served=served)
        elif use.is_new and (claim := _claim(view, use)):
            write = replace(write, status=allocation_status(use, claim.spec, claim.config, classes))
        yield write


def devices_without_grants(view: View, seat: Seat) -> set[str]:
    """Name the pod's devices that are no cards, or that it is not charged for."""
    granted, found = {grant.card for grant in seat.grants}, set()
    for result in (result for use in seat.claims for result in use.allocation.results):
        device = view.claims.pools.device_of(result)
        if not (device and device.card and device.card.id in granted):
            found.add(f"{result.driver}/{result.device}")
    return found


def unusable_claim(view: View, pod: Pod, seat: Seat) -> str:
    """Say why a reserved pod must not be bound with the devices that were chosen, if it must not."""
    for use in seat.claims:
        claim, name = _claim(view, use), use.claim.partition("/")[2]
        if use.uid and (claim is None or claim.deleting or claim.uid != use.uid):
            return f"resourceclaim {name} was deleted before the pod was bound"
        if use.is_new and (change := _changed_source(view, pod, use, claim)):
            return f"{change} before the pod was bound"
    return ""


def failed_preparation(view: View, seat: Seat, now: float) -> str:
    if failed := next(_conditions(view, seat, failures=True), None):
        return f"the driver reported {failed}"
    if now - seat.at > BINDING_SECONDS and (unmet := next(_conditions(view, seat, failures=False), None)):
        return f"the driver did not report {unmet} in {BINDING_SECONDS} s"
    return ""


def readiness(view: View, key: str) -> Readiness:
    seat = view.seats[key]
    if not (any(_conditions(view, seat, failures=False)) or any(_conditions(view, seat, failures=True))):
        return Readiness.READY
    claims, uid = (_claim(view, use) for use in seat.claims), key.partition("/")[2]
    return Readiness.AWAITED if all(claim and uid in claim.pods for claim in claims) else Readiness.UNWRITTEN


def pods_using(view: View, key: str) -> list[str]:
    """Return the keys of the reserved pods whose wait the fact with this key may have ended."""
    claim = view.facts(ResourceClaim).get(key)
    users = view.claims.states[claim.path].uses if claim and claim.conditions else ()
    return sorted(user for user in users if view.seats[user].stage is Stage.RESERVED)


def _claim(view: View, use: ClaimUse) -> ResourceClaim | None:
    state = view.claims.states.get(use.claim)
    return state.claim if state else None


def _changed_source(view: View, pod: Pod, use: ClaimUse, claim: ResourceClaim | None) -> str:
    """The allocation repeats the settings of its classes, and names devices that must still be there."""
    book = view.claims
    spec = (
        claim.spec if claim and use.uid else extended_claim(pod, dict(served_by_classes(book, pod)))[0].spec
    )
    choices = {choice.name: choice for request in spec.requests for choice in request}
    for result in use.allocation.results:
        choice, device = choices.get(result.request), book.pools.device_of(result)
        if choice is None or choice.device_class not in book.classes:
            return f"the deviceclass of request {result.request} went away"
        if device is None or not all(
            any(each.tolerates(taint) for each in choice.tolerations) for taint in device.taints
        ):
            return f"device {result.device_id} went away or was tainted"
    return ""


def _conditions(view: View, seat: Seat, *, failures: bool) -> Iterator[str]:
    """Name the failure conditions that are true, or else the binding conditions that are not."""
    for use in seat.claims:
        for result in use.allocation.results:
            for condition in result.failures if failures else result.conditions:
                claim = _claim(view, use)
                if failures == bool(claim and (result.device_id, condition) in claim.conditions):
                    yield f"{condition} for device {result.device_id}"


class AbandonedClaims(Reconciler):
    """For each claim: withdraws what an order wrote on it, or may yet write, once that order is dead."""

    def on_change(self, table: Table, key: str) -> None:
        view = self.view
        if not view.claims.states:
            return
        if key.startswith(CLAIM_KEYS):
            self.enqueue(key)
        elif (pod := view.pods.get(key)) and not pod.node:
            for path in claim_paths(pod):
                if claim := view.claims.states[path].claim:
                    self.enqueue(claim.key)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        view, claim = self.view, self.view.facts(ResourceClaim).get(subject)
        if claim is None or (state := view.claims.states[claim.path]).claim is not claim:
            return
        reserved = {key: use for key, use in state.uses.items() if view.seats[key].stage is Stage.RESERVED}
        if reserved:
            self.enqueue(subject, now + 1)  # A pod that is deleted no longer says which claims it had.
        is_dead = state.pending_order and all(use.order != state.pending_order for use in reserved.values())
        stranded = [pod for uid in claim.pods if (pod := self._waiting(uid)) and pod.key not in reserved]
        is_unused = claim.is_extended and not reserved and self._is_superseded(claim)
        if (is_dead or stranded or is_unused) and not any(pod.assigned for pod in stranded):
            order = ReleaseClaim(
                claim=claim.path,
                uid=claim.uid,
                version=claim.version,
                pods=tuple(map(ticket_for, stranded)),
                deletes=is_unused,
            )
            yield DesiredOrder(f"release {claim.version}", lambda: order, _delay(state))
        elif stranded:
            self.enqueue(subject, now + 1)  # Until the pod's mark is voided.

    def _waiting(self, uid: str) -> Pod | None:
        pod = self.view.pods.get(f"{Pod.kind()}/{uid}")
        return pod if pod and not pod.node and self.view.policy.serves(pod.scheduler) else None

    def _is_superseded(self, claim: ResourceClaim) -> bool:
        """Say whether a claim for extended resources is one of Allot's that its pod will never use."""
        pod = self.view.pods.get(f"{Pod.kind()}/{claim.owner}")
        if pod is None or pod.problem or not self.view.policy.serves(pod.scheduler):
            return False
        if pod.assigned and any(use.claim == claim.path for use in pod.assigned.claims):
            return False
        return claim.path not in claim_paths(pod) if pod.node else not pod.assigned


def _delay(state: ClaimState) -> float:
    """If a pod is bound, the news of its claim's allocation is most likely still on its way."""
    return _SECONDS_FOR_NEWS if state.carrier else 0
