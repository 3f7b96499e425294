"""What drivers and administrators publish: ResourceSlices, DeviceClasses and DeviceTaintRules."""

from collections.abc import Container, Set
from typing import ClassVar, Self

import msgspec

from schemas.dra.allocation import pool_signal, thousandths
from schemas.fact import Fact, Json, Record, identity
from schemas.selectors import NodeSelector, Taint
from schemas.text import read_time

IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"  # With a class's name, an extended resource.

_REACH_FIELDS = {"nodeName", "nodeSelector", "allNodes"}
_SLICE_FIELDS = {"driver", "pool", "devices", "sharedCounters", "perDeviceNodeSelection", *_REACH_FIELDS}
_DEVICE_FIELDS = {
    "name",
    "attributes",
    "capacity",
    "allowMultipleAllocations",
    "consumesCounters",
    "taints",
    "bindsToNode",
    "bindingConditions",
    "bindingFailureConditions",
    *_REACH_FIELDS,
}
_ATTRIBUTE_FIELDS = {"int", "bool", "string", "version"}

Counters = dict[str, dict[str, int]]  # By counter set, and then by counter.


def unknown_field(raw: Json, known: Set[str]) -> str:
    return min(raw.keys() - known, default="")


class Capacity(Record, frozen=True, kw_only=True):
    """In thousandths. The other fields are its requestPolicy."""

    value: int
    default: int | None = None
    least: int = 0
    most: int | None = None
    step: int = 0
    choices: tuple[int, ...] = ()  # Ascending.

    def consumption(self, asked: int | None) -> int | None:
        """Return what a share takes, or None if the policy allows no such amount."""
        if asked is None:
            return self.value if self.default is None else self.default
        if self.choices:
            return next((choice for choice in self.choices if choice >= asked), None)
        amount = max(asked, self.least)
        if self.step:
            amount += (self.least - amount) % self.step
        return amount if self.most is None or amount <= self.most else None


class Device(Record, frozen=True, kw_only=True):
    name: str
    attributes: dict[str, bool | int | str] = {}  # By their names as written.
    versions: dict[str, str] = {}  # The attributes of that type.
    capacity: dict[str, Capacity] = {}
    shareable: bool = False
    draws: Counters = {}
    taints: tuple[Taint, ...] = ()
    node: str = ""  # With the next: which nodes reach it. Without either, all do.
    nodes: NodeSelector | None = None
    binds_to_node: bool = False
    conditions: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    unknown: str = ""  # A field that Allot does not know. It never allocates such a device.


class DraFact(Fact, frozen=True, kw_only=True):
    """A kind that only Dynamic Resource Allocation has."""


class ResourceSlice(DraFact, frozen=True, kw_only=True, tag="resourceslice"):
    driver: str = ""
    pool: str = ""
    generation: int = 0
    slices: int = 0  # How many the pool has in this generation.
    node: str = ""
    devices: tuple[Device, ...] = ()
    counters: Counters = {}

    @property
    def pool_id(self) -> str:
        return f"{self.driver}/{self.pool}"

    def signals(self) -> tuple[str, ...]:
        return (self.kind(), pool_signal(self.pool_id))


def read_slice(raw: Json, wanted: Container[str]) -> ResourceSlice:
    spec = raw["spec"]
    return ResourceSlice(
        **identity(raw),
        driver=spec["driver"],
        pool=spec["pool"]["name"],
        generation=spec["pool"].get("generation") or 0,
        slices=spec["pool"].get("resourceSliceCount") or 1,
        node=spec.get("nodeName") or "",
        devices=tuple(_read_device(device, spec) for device in spec.get("devices") or ()),
        counters=_read_counters(spec.get("sharedCounters"), "name"),
    )


def _read_device(raw: Json, of_slice: Json) -> Device:
    reach, attributes = (
        raw if of_slice.get("perDeviceNodeSelection") else of_slice,
        raw.get("attributes") or {},
    )
    unknown = (
        unknown_field(of_slice, _SLICE_FIELDS),
        unknown_field(raw, _DEVICE_FIELDS),
        *(unknown_field(each, _ATTRIBUTE_FIELDS) for each in attributes.values()),
        *(unknown_field(each, {"value", "requestPolicy"}) for each in (raw.get("capacity") or {}).values()),
        *(unknown_field(each, {"counterSet", "counters"}) for each in raw.get("consumesCounters") or ()),
    )
    return Device(
        name=raw["name"],
        attributes={
            name: each[kind]
            for name, each in attributes.items()
            for kind in ("int", "bool", "string")
            if kind in each
        },
        versions={name: each["version"] for name, each in attributes.items() if "version" in each},
        capacity={name: _read_capacity(each) for name, each in (raw.get("capacity") or {}).items()},
        shareable=bool(raw.get("allowMultipleAllocations")),
        draws=_read_counters(raw.get("consumesCounters"), "counterSet"),
        taints=msgspec.convert(raw.get("taints") or (), tuple[Taint, ...]),
        node=reach.get("nodeName") or "",
        nodes=msgspec.convert(reach.get("nodeSelector"), NodeSelector | None),
        binds_to_node=bool(raw.get("bindsToNode")),
        conditions=tuple(raw.get("bindingConditions") or ()),
        failures=tuple(raw.get("bindingFailureConditions") or ()),
        unknown=next(filter(None, unknown), ""),
    )


def _read_capacity(raw: Json) -> Capacity:
    policy = raw.get("requestPolicy") or {}
    bounds = {name: thousandths(amount) for name, amount in (policy.get("validRange") or {}).items()}
    return Capacity(
        value=thousandths(raw["value"]),
        default=thousandths(policy["default"]) if policy.get("default") is not None else None,
        least=bounds.get("min", 0),
        most=bounds.get("max"),
        step=bounds.get("step", 0),
        choices=tuple(sorted(map(thousandths, policy.get("validValues") or ()))),
    )


def _read_counters(sets: list[Json] | None, naming_field: str) -> Counters:
    return {
        each[naming_field]: {
            name: thousandths(counter["value"]) for name, counter in (each.get("counters") or {}).items()
        }
        for each in sets or ()
    }


def read_selectors(raw: Json) -> tuple[str, ...]:
    return tuple(selector["cel"]["expression"] for selector in raw.get("selectors") or ())


class DeviceClass(DraFact, frozen=True, kw_only=True, tag="deviceclass"):
    selectors: tuple[str, ...] = ()
    config: tuple[Json, ...] = ()  # As written. Only drivers read it.
    resource: str = ""  # The extended resource that it serves.
    created: int = 0


def read_device_class(raw: Json, wanted: Container[str]) -> DeviceClass:
    spec = raw.get("spec") or {}
    unknown = unknown_field(spec, {"selectors", "config", "extendedResourceName"})
    return DeviceClass(
        **identity(raw),
        problem=f"Allot does not know its field spec.{unknown}" if unknown else "",
        selectors=read_selectors(spec),
        config=tuple(spec.get("config") or ()),
        resource=spec.get("extendedResourceName") or "",
        created=read_time(raw["metadata"].get("creationTimestamp")) or 0,
    )


class TaintRule(DraFact, frozen=True, kw_only=True):
    """Taints devices from outside their slices. An empty name stands for any."""

    api: ClassVar[str]

    taint: Taint | None = None  # None if the rule selects nothing.
    driver: str = ""
    pool: str = ""
    device: str = ""

    @classmethod
    def read(cls, raw: Json, wanted: Container[str]) -> Self:
        selector = raw["spec"].get("deviceSelector")
        if selector is None:
            return cls(**identity(raw))
        # Before 1.35 a rule could also select by class or CEL. It then taints all that its other fields name.
        unknown = unknown_field(selector, {"driver", "pool", "device"})
        return cls(
            **identity(raw),
            problem=f"Allot does not read its deviceSelector.{unknown}" if unknown else "",
            taint=msgspec.convert(raw["spec"]["taint"], Taint),
            driver=selector.get("driver") or "",
            pool=selector.get("pool") or "",
            device=selector.get("device") or "",
        )

    def covers(self, driver: str, pool: str, device: str) -> bool:
        return self.driver in ("", driver) and self.pool in ("", pool) and self.device in ("", device)

    def signals(self) -> tuple[str, ...]:
        return (ResourceSlice.kind(), DeviceClass.kind())


class AlphaTaintRule(TaintRule, frozen=True, kw_only=True, tag="devicetaintrule.v1alpha3"):
    api = "resource.k8s.io/v1alpha3"


class BetaTaintRule(TaintRule, frozen=True, kw_only=True, tag="devicetaintrule.v1beta2"):
    api = "resource.k8s.io/v1beta2"


TAINT_RULES = (AlphaTaintRule, BetaTaintRule)
