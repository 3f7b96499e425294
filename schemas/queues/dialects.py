"""Reads the Queues of KAI, Volcano and Allot."""

import re
from math import ceil
from typing import Annotated

import msgspec

from schemas.errors import InputError
from schemas.fact import Json
from schemas.gangs.duration import signed_seconds
from schemas.quantity import LARGEST_AMOUNT, milli
from schemas.queues.queue import CPU, GPU, MEMORY, MODEL, ONE, UNLIMITED, Queue, QueueDefinition, Terms
from schemas.queues.status import OwnStatus, PeerStatus
from schemas.selectors import Spec
from schemas.text import quoted

_Quantity = str | int | float
_Weight = Annotated[float, msgspec.Meta(ge=0, le=10**9)]
_USUAL_PRIORITY = 100
_KAI_UNLIMITED = -1
_KAI_UNITS = {GPU: ONE, CPU: 1, MEMORY: 10**6}  # Cards, millicores and megabytes.


class _KaiTerms(Spec, frozen=True):
    quota: float = 0
    limit: float = 0
    over_quota_weight: _Weight = 0


class _Timers(Spec, frozen=True):
    preempt_min_runtime: str | None = None
    reclaim_min_runtime: str | None = None

    def read(self) -> Json:
        return {
            "preempt_min_runtime": _seconds("preemptMinRuntime", self.preempt_min_runtime),
            "reclaim_min_runtime": _seconds("reclaimMinRuntime", self.reclaim_min_runtime),
        }


class _KaiSpec(_Timers, frozen=True):
    display_name: str = ""
    priority: int = _USUAL_PRIORITY
    resources: dict[str, _KaiTerms] = {}


class KaiQueue(Queue, frozen=True, kw_only=True, tag="kai-queue"):
    api, dialect = "scheduling.run.ai/v2", "kai"
    status_format = PeerStatus(
        amounts=("allocated", "allocatedNonPreemptible", "requested"), names=("childQueues",)
    )

    @classmethod
    def read_place(cls, spec: Json) -> Json:
        return {"parent": msgspec.convert(spec.get("parentQueue") or "", str)}

    @classmethod
    def read_spec(cls, raw: Json) -> Json:
        spec = msgspec.convert(raw.get("spec") or {}, _KaiSpec)
        # What is left out is 0, and a limit of 0 forbids the resource.
        terms = {name: _kai_terms(name, spec.resources.get(name, _KaiTerms())) for name in _KAI_UNITS}
        return {"display_name": spec.display_name, "priority": spec.priority, "terms": terms} | spec.read()


def _kai_terms(resource: str, stated: _KaiTerms) -> Terms:
    def amount(field: str, number: float) -> int | None:
        if number == _KAI_UNLIMITED:
            return None
        if not number >= 0:
            raise InputError(f"resources.{resource}.{field} is {number}. Write 0 or more, or -1 for no bound")
        return round(min(number * _KAI_UNITS[resource], LARGEST_AMOUNT))

    quota = amount("quota", stated.quota)
    return Terms(
        quota=UNLIMITED if quota is None else quota,
        limit=amount("limit", stated.limit),
        weight=_weight(stated.over_quota_weight),
    )


class _Guarantee(Spec, frozen=True):
    resource: dict[str, _Quantity] = {}


class _VolcanoSpec(Spec, frozen=True):
    weight: _Weight = 1
    priority: int = 0
    reclaimable: bool = True
    deserved: dict[str, _Quantity] = {}
    guarantee: _Guarantee = _Guarantee()
    capability: dict[str, _Quantity] = {}


class VolcanoQueue(Queue, frozen=True, kw_only=True, tag="volcano-queue"):
    api, dialect = "scheduling.volcano.sh/v1beta1", "volcano"
    status_format = PeerStatus(amounts=("allocated",))

    @classmethod
    def read_place(cls, spec: Json) -> Json:
        return {"parent": msgspec.convert(spec.get("parent") or "", str)}

    @classmethod
    def read_spec(cls, raw: Json) -> Json:
        spec = msgspec.convert(raw.get("spec") or {}, _VolcanoSpec)
        deserved = read_amounts("deserved", spec.deserved)
        guarantee = read_amounts("guarantee.resource", spec.guarantee.resource)
        stated = read_amounts("capability", spec.capability)
        # For CPU and memory, Volcano cannot tell 0 from nothing.
        limits = {name: amount for name, amount in stated.items() if amount or name not in (CPU, MEMORY)}
        return {
            "terms": {
                name: Terms(
                    quota=deserved.get(name), guarantee=guarantee.get(name, 0), limit=limits.get(name)
                )
                for name in sorted({*deserved, *guarantee, *limits})
            },
            "weight": _weight(spec.weight),
            "priority": spec.priority,
            "reclaimable": spec.reclaimable,
            # Without Volcano's queue controller the state stays empty.
            "closed": (raw.get("status") or {}).get("state") in ("Closing", "Closed"),
        }


class _OwnTerms(Spec, frozen=True, forbid_unknown_fields=True):
    quota: _Quantity | None = None
    guarantee: _Quantity = 0
    limit: _Quantity | None = None


class _OwnPlace(Spec, frozen=True):
    parent: str = ""
    namespaces: tuple[str, ...] = ()


class _OwnSpec(_Timers, frozen=True, forbid_unknown_fields=True):
    parent: str = ""
    namespaces: tuple[str, ...] = ()
    weight: _Weight = 1
    priority: int = _USUAL_PRIORITY
    reclaimable: bool = True
    closed: bool = False
    resources: dict[str, _OwnTerms] = {}
    models: dict[str, _OwnTerms] = {}


class AllotQueue(Queue, frozen=True, kw_only=True, tag="allot-queue"):
    api, dialect = "allot.io/v1alpha1", "allot"
    status_format = OwnStatus()

    @classmethod
    def read_place(cls, spec: Json) -> Json:
        return msgspec.structs.asdict(msgspec.convert(spec, _OwnPlace))

    @classmethod
    def read_spec(cls, raw: Json) -> Json:
        spec = msgspec.convert(raw.get("spec") or {}, _OwnSpec)
        for name in spec.resources:
            if name not in (GPU, CPU, MEMORY) and "/" not in name:
                raise InputError(
                    f"resources has {quoted(name)}. Write gpu, cpu, memory or a name like nvidia.com/gpu"
                )
        terms = {name: _own_terms(f"resources.{name}", name, each) for name, each in spec.resources.items()}
        for model, each in spec.models.items():
            name = MODEL + model.strip().upper()
            if not re.search("[A-Za-z0-9]", model):
                raise InputError(
                    f"models has {quoted(model)}, which has no letter or digit. "
                    "Write a model such as H100, or use resources.gpu for all"
                )
            if name in terms:
                raise InputError(f"models has {quoted(model)} twice. Remove one")
            terms[name] = _own_terms(f"models.{model}", name, each)
        return spec.read() | {
            "terms": dict(sorted(terms.items())),
            "weight": _weight(spec.weight),
            "priority": spec.priority,
            "reclaimable": spec.reclaimable,
            "closed": spec.closed,
        }


def _own_terms(field: str, resource: str, stated: _OwnTerms) -> Terms:
    given = {key: text for key, text in msgspec.structs.asdict(stated).items() if text is not None}
    amounts = {key: _amount(f"{field}.{key}", resource, text) for key, text in given.items()}
    for floor in ("quota", "guarantee"):
        if amounts.get(floor, 0) > amounts.get("limit", UNLIMITED):
            raise InputError(f"{field}.{floor} is above its limit. Lower the one or raise the other")
    return Terms(**amounts)


def read_amounts(field: str, quantities: dict[str, _Quantity]) -> dict[str, int]:
    """Read a list of resources in the units of queues."""
    return {name: _amount(f"{field}.{name}", name, text) for name, text in quantities.items()}


def _amount(field: str, resource: str, quantity: _Quantity) -> int:
    try:
        thousandths = milli(quantity)
    except InputError as error:
        raise InputError(f"{field}: {error}") from None
    if thousandths < 0:
        raise InputError(f"{field} is {quantity}. Write 0 or more, or leave it out for no bound")
    return min(-(-thousandths // ONE) if resource == MEMORY else thousandths, LARGEST_AMOUNT)


def _weight(number: float) -> int:
    return ceil(round(number * ONE, 6))


def _seconds(field: str, text: str | None) -> int | None:
    if text is None:
        return None
    seconds = signed_seconds(text)
    if seconds is None or seconds < 0:
        raise InputError(f"{field} is {quoted(text)}. Write a duration, such as 0s, 90s or 1h30m")
    return ceil(seconds)


class KaiDefinition(QueueDefinition, frozen=True, kw_only=True, tag="kai-queue-crd"):
    defines = KaiQueue


class VolcanoDefinition(QueueDefinition, frozen=True, kw_only=True, tag="volcano-queue-crd"):
    defines = VolcanoQueue


class AllotDefinition(QueueDefinition, frozen=True, kw_only=True, tag="allot-queue-crd"):
    defines = AllotQueue


QUEUE_DEFINITIONS: tuple[type[QueueDefinition], ...] = (AllotDefinition, KaiDefinition, VolcanoDefinition)
QUEUES = tuple(each.defines for each in QUEUE_DEFINITIONS)
QUEUE_KINDS = {each.kind(): each for each in QUEUES}
