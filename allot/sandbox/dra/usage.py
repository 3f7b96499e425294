"""Whether allocations fit the devices that they name. The API server does not check that."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from schemas.fact import Json
from schemas.quantity import parse_quantity


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


def device_id(result: Json) -> DeviceId:
    return DeviceId(result["driver"], result["pool"], result["device"])


def results_of(claim: Json) -> list[Json]:
    results: list[Json] = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])
    return results


def reserved_for(claim: Json) -> set[str]:
    return {user["uid"] for user in claim.get("status", {}).get("reservedFor", ())}


class Inventory:
    """The devices and counters that slices publish."""

    def __init__(self, slices: Iterable[Json]) -> None:
        self.devices: dict[DeviceId, Json] = {}
        self._counter_sets: dict[DeviceId, Json] = {}
        for spec in sorted((each["spec"] for each in slices), key=lambda spec: spec["pool"]["generation"]):
            for listed, entries in (("devices", self.devices), ("sharedCounters", self._counter_sets)):
                for entry in spec.get(listed, ()):
                    entries[DeviceId(spec["driver"], spec["pool"]["name"], entry["name"])] = entry

    def faults(self, claims: Iterable[Json]) -> Iterator[str]:
        """Name each device that these claims have twice, or beyond its capacity or its counters."""
        uses: defaultdict[DeviceId, list[Json]] = defaultdict(list)
        for claim in claims:
            for result in results_of(claim):
                if not result.get("adminAccess"):
                    uses[device_id(result)].append(result | {"claim": claim["metadata"]["name"]})
        for name, results in uses.items():
            if name not in self.devices:
                yield f"no slice has the device {name}"
            else:
                yield from self._beyond_capacity(name, results)
        yield from self._beyond_counters(uses.keys() & self.devices.keys())

    def _beyond_capacity(self, name: DeviceId, results: list[Json]) -> Iterator[str]:
        device, holders = self.devices[name], ", ".join(sorted(each["claim"] for each in results))
        if not device.get("allowMultipleAllocations") or not all("shareID" in each for each in results):
            if len(results) > 1:
                yield f"{name} is allocated {len(results)} times, to {holders}"
            return
        for resource, capacity in device.get("capacity", {}).items():
            shares = (each.get("consumedCapacity", {}).get(resource, capacity["value"]) for each in results)
            if sum(map(parse_quantity, shares)) > parse_quantity(capacity["value"]):
                yield f"{name} has less {resource} than is allocated to {holders}"

    def _beyond_counters(self, names: Iterable[DeviceId]) -> Iterator[str]:
        drawn: defaultdict[DeviceId, Counter[str]] = defaultdict(Counter)
        for name in names:
            for draw in self.devices[name].get("consumesCounters", ()):
                drawn[name._replace(name=draw["counterSet"])].update(_values(draw["counters"]))
        for counter_set, totals in drawn.items():
            limits = _values(self._counter_sets[counter_set]["counters"])
            if beyond := [counter for counter, total in totals.items() if total > limits[counter]]:
                yield f"{counter_set} has less {min(beyond)} than its allocated devices draw"


def _values(counters: Json) -> dict[str, Fraction]:
    return {name: parse_quantity(counter["value"]) for name, counter in counters.items()}
