"""The gauges of HAMi's scheduler, under its names and labels, so that dashboards made for it work."""

import math
import platform
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from runtime.exposition import Page, labels
from runtime.release import release
from scheduler.core.constraints.quota.usage import read_limits
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.view import View
from schemas.dra.allocation import DRA
from schemas.fact import Json
from schemas.pod import Pod
from schemas.quota import Quota
from schemas.seat import Seat, plugin_grants
from schemas.vendors.cards import Card, card_counters

_MIG_ALLOCATIONS = "hami.io/vgpu-mig-allocations"
_MIB = 2**20


class _Family(NamedTuple):
    description: str
    legacy_name: str  # What HAMi called it earlier, if it had it.


FAMILIES = {
    "hami_gpu_memory_limit_bytes": _Family("A card's memory.", "GPUDeviceMemoryLimit"),
    "hami_gpu_memory_allocated_bytes": _Family("A card's booked memory.", "GPUDeviceMemoryAllocated"),
    "hami_gpu_core_limit_ratio": _Family("A card's cores, in percent.", "GPUDeviceCoreLimit"),
    "hami_gpu_core_allocated_ratio": _Family("A card's booked cores, in percent.", "GPUDeviceCoreAllocated"),
    "hami_gpu_shared_count": _Family("A card's used slots.", "GPUDeviceSharedNum"),
    "hami_node_gpu_overview": _Family("A card's booked memory, labelled with its size.", "nodeGPUOverview"),
    "hami_node_gpu_memory_allocated_ratio": _Family(
        "A card's booked memory, 0 to 1.", "nodeGPUMemoryPercentage"
    ),
    "hami_node_gpu_mig_instance_info": _Family("1 for each MIG instance.", "nodeGPUMigInstance"),
    "hami_vgpu_memory_allocated_bytes": _Family(
        "The memory that a pod has of a card.", "vGPUMemoryAllocated"
    ),
    "hami_vgpu_core_allocated_ratio": _Family("The cores that a pod has of a card.", "vGPUCoreAllocated"),
    "hami_resource_quota_used": _Family("What a namespace uses of a GPU quota.", "QuotaUsed"),
    "hami_resource_quota_limit": _Family("A namespace's GPU quota.", ""),
}
_LEGACY_LABELS = {
    "node": "nodeid",
    "device_uuid": "deviceuuid",
    "device_index": "deviceidx",
    "device_type": "devicetype",
    "device_cores": "devicecores",
    "device_memory_limit": "devicememorylimit",
}
_LEGACY_POD_LABELS = {
    "namespace": "podnamespace",
    "node": "nodename",
    "pod": "podname",
    "container_index": "containeridx",
    "device_uuid": "deviceuuid",
}
# Legacy name -> the labels that it keeps, and what it calls them.
_RELABELLED = {
    "nodeGPUMemoryPercentage": {"node": "nodeid", "device_uuid": "deviceuuid", "device_index": "deviceidx"},
    "nodeGPUMigInstance": _LEGACY_LABELS | {"profile": "migname"},
    "vGPUMemoryAllocated": _LEGACY_POD_LABELS,
    "vGPUCoreAllocated": _LEGACY_POD_LABELS,
    "QuotaUsed": {"namespace": "quotanamespace", "quota_name": "quotaName", "limit": "limit"},
}


class _Samples(NamedTuple):
    named: Json  # Labels.
    values: dict[str, float]  # By family.


class _QuotaFigures(NamedTuple):
    limit: float
    used: float


class HamiMetrics:
    def __init__(self, page: Page, view: View, *, legacy: bool) -> None:
        self._page, self._view, self._legacy = page, view, legacy
        for name, (description, old_name) in FAMILIES.items():
            page.declare(name, description)
            if legacy and old_name:
                page.declare(old_name, description)
        page.declare("hami_build_info", "Allot's version.")
        unknown = dict.fromkeys(("revision", "build_date", "go_version", "compiler"), "")
        system = f"{platform.system()}/{platform.machine()}".lower()
        page.add(
            "hami_build_info", labels({"version": f"allot-{release()}", "platform": system} | unknown), 1
        )

    def add_node(self, state: NodeState) -> None:
        cards = {card.id: card for devices in state.devices.values() for card in devices.cards}
        for vendor, devices in state.devices.items():
            for card in devices.cards if vendor != DRA else ():
                self._add(_card(state, card, in_units=self._view.vendors[vendor].cores_in_units))
        for key, seat in state.seats.items():
            if seat.grants and seat.in_now and (pod := self._view.pods.get(key)):
                self._add(_tenant(pod, seat))
                self._add(_mig_instances(pod, seat, cards))

    def add_quotas(self) -> None:
        """HAMi knows one limit for each resource of a namespace. Of several, the tightest is shown."""
        found: dict[tuple[str, str], list[_QuotaFigures]] = {}
        for quota in self._view.facts(Quota).values():
            for each in read_limits(quota, self._view.vendors):
                used = each.in_units(each.used(self._view, Plane.BOTH))
                figures = _QuotaFigures(each.in_units(each.limit), used)
                found.setdefault((quota.namespace, each.resource), []).append(figures)
        for (namespace, resource), limits in found.items():
            limit, used = min(limits, key=lambda figures: (figures.limit - figures.used, figures))
            named = {"namespace": namespace, "quota_name": resource}
            self._add([_Samples(named, {"hami_resource_quota_limit": limit})])
            self._add([_Samples(named | {"limit": limit}, {"hami_resource_quota_used": used})])

    def _add(self, samples: Iterable[_Samples]) -> None:
        for named, values in samples:
            text = labels(named | {"zone": "vGPU"})
            for name, value in values.items():
                self._page.add(name, text, value)
                if self._legacy and (old_name := FAMILIES[name].legacy_name):
                    renamed = _RELABELLED.get(old_name, _LEGACY_LABELS)
                    old = {renamed[label]: named[label] for label in named if label in renamed}
                    if "migname" in old:  # Two instances of one profile must stay two series.
                        old["migname"] = f"{named['profile']}-{named['placement_start']}"
                    self._page.add(old_name, labels(old | {"zone": "vGPU"}), value)


def _card(state: NodeState, card: Card, *, in_units: bool) -> Iterator[_Samples]:
    memory_mib, used_cores, slots = (state.now.get(counter, 0) for counter in card.counters)
    cores = card.cores
    if in_units and cores:
        cores, used_cores = 100, math.ceil(100 * used_cores / cores)
    named = {
        "node": state.name,
        "device_uuid": card.id,
        "device_index": card.index,
        "device_type": card.model,
    }
    yield _Samples(
        named,
        {
            "hami_gpu_memory_limit_bytes": card.memory_mib * _MIB,
            "hami_gpu_core_limit_ratio": cores,
            "hami_gpu_core_allocated_ratio": used_cores,
            "hami_gpu_shared_count": slots,
            "hami_node_gpu_memory_allocated_ratio": memory_mib / (card.memory_mib or 1),
        },
    )
    named = named | {"device_cores": card.cores}
    yield _Samples(named, {"hami_gpu_memory_allocated_bytes": memory_mib * _MIB})
    yield _Samples(
        named | {"device_memory_limit": card.memory_mib}, {"hami_node_gpu_overview": memory_mib * _MIB}
    )


def _tenant(pod: Pod, seat: Seat) -> Iterator[_Samples]:
    named = {"namespace": pod.namespace, "node": seat.node, "pod": pod.name, "container_index": 0}
    for card in dict.fromkeys(grant.card for grant in plugin_grants(seat.grants)):
        memory_mib, cores, _ = (seat.amounts.get(counter, 0) for counter in card_counters(card))
        values = {
            "hami_vgpu_memory_allocated_bytes": memory_mib * _MIB,
            "hami_vgpu_core_allocated_ratio": cores,
        }
        yield _Samples(named | {"device_uuid": card}, dict(values))


def _mig_instances(pod: Pod, seat: Seat, cards: dict[str, Card]) -> Iterator[_Samples]:
    """An instance exists once the plugin has written its ids into the pod's annotation."""
    if text := pod.annotations.get(_MIG_ALLOCATIONS):
        with suppress(msgspec.DecodeError, KeyError, TypeError):
            for each in msgspec.json.decode(text, type=list[Json]):
                if each.get("migUUID"):
                    named = {
                        "node": seat.node,
                        "device_uuid": each["gpuUUID"],
                        "device_index": cards[each["gpuUUID"]].index,
                        "mig_uuid": each["migUUID"],
                        "profile": each["profile"],
                        "gpu_instance_id": each["gpuInstanceID"],
                        "compute_instance_id": each["computeInstanceID"],
                        "placement_start": each["placement"]["start"],
                        "placement_size": each["placement"]["size"],
                    }
                    yield _Samples(named, {"hami_node_gpu_mig_instance_info": 1})
