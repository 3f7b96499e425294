"""ResourceClaims, and how pods name them."""

from collections.abc import Container
from typing import Annotated

import msgspec

from schemas import keys
from schemas.dra.allocation import API, Allocation, ClaimMark, Result, amounts_in, claim_signal
from schemas.dra.devices import DraFact, read_selectors, unknown_field
from schemas.errors import InputError
from schemas.fact import Json, Record, annotations_of, identity
from schemas.selectors import NodeSelector, Toleration

FINALIZER = "resource.kubernetes.io/delete-protection"
FOR_EXTENDED_RESOURCES = "resource.kubernetes.io/extended-resource-claim"
EXTENDED_RESOURCES = "extended-resources"  # Names that claim among a pod's.
MOST_CONSUMERS, MOST_RESULTS = 256, 32  # Of one claim, by the API's rules.

_Count = Annotated[int, msgspec.Meta(gt=0)]
_CHOICE_FIELDS = {
    "name",
    "deviceClassName",
    "selectors",
    "allocationMode",
    "count",
    "tolerations",
    "capacity",
}


class DeviceToleration(Toleration, frozen=True):
    toleration_seconds: int | None = None


class Choice(Record, frozen=True, kw_only=True, cache_hash=True):
    """A request under `exactly`, or one alternative under `firstAvailable`."""

    name: str  # As a result names it.
    device_class: str
    selectors: tuple[str, ...] = ()
    count: int = 1  # 0 is all that match.
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: tuple[tuple[str, int], ...] = ()
    admin: bool = False

    @property
    def fewest(self) -> int:
        """Return how many devices it takes at least, if it can be served at all."""
        return min(self.count or 1, MOST_RESULTS)

    def is_among(self, requests: Container[str]) -> bool:
        """A request's name also stands for each of its alternatives."""
        return self.name in requests or self.name.partition("/")[0] in requests


class AttributeRule(Record, frozen=True, kw_only=True):
    """A constraint: the devices of these requests, or of all, must agree or differ in an attribute."""

    attribute: str
    distinct: bool = False
    requests: tuple[str, ...] = ()


class ClaimSpec(Record, frozen=True, kw_only=True, cache_hash=True):
    requests: tuple[tuple[Choice, ...], ...] = ()  # Each with its choices, the preferred first.
    rules: tuple[AttributeRule, ...] = ()


class ResourceClaim(DraFact, frozen=True, kw_only=True, tag="resourceclaim"):
    vital = ("allocation", "mark", "pods")  # What it takes, and for whom.

    spec: ClaimSpec = ClaimSpec()
    config: tuple[Json, ...] = ()  # As written. Only drivers read it.
    allocation: Allocation | None = None
    pods: tuple[str, ...] = ()  # The UIDs of those that it is reserved for.
    other_consumers: int = 0
    owner: str = ""  # The UID of the pod that it was made for.
    is_extended: bool = False  # A scheduler made it, for that pod's extended resources.
    is_protected: bool = False  # It has the finalizer, without which nobody frees its devices.
    deleting: bool = False
    mark: ClaimMark | None = None  # Only while that allocation may still land.
    conditions: tuple[tuple[str, str], ...] = ()  # Those that are true, each after its device's id.

    @property
    def is_named_by_version(self) -> bool:
        return True

    def signals(self) -> tuple[str, ...]:
        return (claim_signal(self.path),)


def claim_url(path: str) -> str:
    """Return the address of the claim at NAMESPACE/NAME."""
    namespace, _, name = path.partition("/")
    return f"/apis/{API}/namespaces/{namespace}/resourceclaims/{name}"


def read_resource_claim(raw: Json, wanted: Container[str] = ()) -> ResourceClaim:
    meta, status = raw["metadata"], raw.get("status") or {}
    consumers = status.get("reservedFor") or ()
    pods = tuple(sorted(c["uid"] for c in consumers if c["resource"] == "pods" and not c.get("apiGroup")))
    owners = (
        ref["uid"]
        for ref in meta.get("ownerReferences") or ()
        if ref["kind"] == "Pod" and ref.get("controller")
    )
    allocation, is_protected = status.get("allocation"), FINALIZER in (meta.get("finalizers") or ())
    deleting = bool(meta.get("deletionTimestamp"))
    claim = ResourceClaim(
        **identity(raw),
        allocation=None if allocation is None else _read_allocation(allocation),
        pods=pods,
        other_consumers=len(consumers) - len(pods),
        owner=next(owners, ""),
        is_extended=annotations_of(raw).get(FOR_EXTENDED_RESOURCES) == "true",
        is_protected=is_protected,
        deleting=deleting,
        mark=_read_mark(raw) if allocation is None and is_protected and not deleting else None,
        conditions=tuple(
            (f"{each['driver']}/{each['pool']}/{each['device']}", condition["type"])
            for each in status.get("devices") or ()
            for condition in each.get("conditions") or ()
            if condition["status"] == "True"
        ),
    )
    # What it has must count, whatever is odd in what it asks for.
    try:
        devices = _known(raw.get("spec") or {}, {"devices"}, "spec").get("devices") or {}
        return msgspec.structs.replace(
            claim, spec=_read_spec(devices), config=tuple(devices.get("config") or ())
        )
    except InputError as error:
        return msgspec.structs.replace(claim, problem=str(error))
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        return msgspec.structs.replace(claim, problem=f"{type(error).__name__}: {error}"[:200])


def _known(raw: Json, fields: set[str], where: str) -> Json:
    if unknown := unknown_field(raw, fields):
        raise InputError(f"Allot does not know the field {unknown} of {where}")
    return raw


def _read_spec(raw: Json) -> ClaimSpec:
    _known(raw, {"requests", "constraints", "config"}, "spec.devices")
    return ClaimSpec(
        requests=tuple(map(_read_request, raw.get("requests") or ())),
        rules=tuple(map(_read_rule, raw.get("constraints") or ())),
    )


def _read_request(raw: Json) -> tuple[Choice, ...]:
    name = raw["name"]
    _known(raw, {"name", "exactly", "firstAvailable"}, f"request {name}")
    if "exactly" in raw:
        return (_read_choice(name, raw["exactly"]),)
    return tuple(_read_choice(f"{name}/{each['name']}", each) for each in raw["firstAvailable"])


def _read_choice(name: str, raw: Json) -> Choice:
    _known(raw, {*_CHOICE_FIELDS, "adminAccess"}, f"request {name}")
    mode, capacity = raw.get("allocationMode") or "ExactCount", raw.get("capacity") or {}
    if mode not in ("ExactCount", "All"):
        raise InputError(f"Allot does not know the allocationMode {mode} of request {name}")
    for selector in raw.get("selectors") or ():
        _known(selector, {"cel"}, f"a selector of request {name}")
    return Choice(
        name=name,
        device_class=raw["deviceClassName"],
        selectors=read_selectors(raw),
        count=0 if mode == "All" else msgspec.convert(raw.get("count") or 1, _Count),
        tolerations=msgspec.convert(raw.get("tolerations") or (), tuple[DeviceToleration, ...]),
        capacity=amounts_in(
            _known(capacity, {"requests"}, f"the capacity of request {name}").get("requests") or {}
        ),
        admin=bool(raw.get("adminAccess")),
    )


def _read_rule(raw: Json) -> AttributeRule:
    _known(raw, {"requests", "matchAttribute", "distinctAttribute"}, "a constraint")
    return AttributeRule(
        attribute=raw.get("matchAttribute") or raw["distinctAttribute"],
        distinct=not raw.get("matchAttribute"),
        requests=tuple(raw.get("requests") or ()),
    )


def _read_allocation(raw: Json) -> Allocation:
    results = (
        Result(
            request=each["request"],
            driver=each["driver"],
            pool=each["pool"],
            device=each["device"],
            consumed=amounts_in(each.get("consumedCapacity") or {}) if each.get("shareID") else None,
            admin=bool(each.get("adminAccess")),
            conditions=tuple(each.get("bindingConditions") or ()),
            failures=tuple(each.get("bindingFailureConditions") or ()),
        )
        for each in (raw.get("devices") or {}).get("results") or ()
    )
    return Allocation(
        results=tuple(results), nodes=msgspec.convert(raw.get("nodeSelector"), NodeSelector | None)
    )


def _read_mark(raw: Json) -> ClaimMark | None:
    """Its owner can write anything there. Such a mark is withdrawn like any that no order stands behind."""
    try:
        mark = msgspec.json.decode(annotations_of(raw).get(keys.MARK, ""), type=ClaimMark)
    except (msgspec.DecodeError, RecursionError):
        return None
    amounts = (amount for result in mark.allocation.results for _, amount in result.consumed or ())
    is_sound = len(mark.allocation.results) <= MOST_RESULTS and all(0 <= each < 2**63 for each in amounts)
    return mark if mark.order and is_sound else None


class PodClaim(Record, frozen=True, kw_only=True):
    """An entry of a pod's spec.resourceClaims."""

    name: str
    claim: str = ""  # Empty until one is made from the template.
    template: str = ""


def read_pod_claims(spec: Json, status: Json) -> tuple[PodClaim, ...]:
    made = {each["name"]: each.get("resourceClaimName") for each in status.get("resourceClaimStatuses") or ()}
    claims = []
    for entry in spec.get("resourceClaims") or ():
        name = _known(
            entry, {"name", "resourceClaimName", "resourceClaimTemplateName"}, "spec.resourceClaims"
        )["name"]
        if entry.get("resourceClaimName"):
            claims.append(PodClaim(name=name, claim=entry["resourceClaimName"]))
        elif made.get(name, "") is not None:  # A status without a name says that no claim is needed.
            claims.append(
                PodClaim(name=name, claim=made.get(name) or "", template=entry["resourceClaimTemplateName"])
            )
    return tuple(claims)
