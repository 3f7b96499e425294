"""What each vendor's device plugin puts on a node, for simulated nodes."""

from collections.abc import Iterable
from functools import singledispatch

from allot.sandbox.manifests import card_entry, node_manifest
from schemas.errors import InputError
from schemas.fact import Json
from schemas.text import quoted, to_json
from schemas.vendors import Vendors
from schemas.vendors.ascend import Ascend
from schemas.vendors.counted import Counted
from schemas.vendors.enflame import Enflame
from schemas.vendors.kunlun import Xpu
from schemas.vendors.metax import MetaxSgpu
from schemas.vendors.neuron import Neuron
from schemas.vendors.plain import BySlot
from schemas.vendors.vendor import Vendor
from schemas.vendors.volcano import Volcano

CARD_MIB = 49152
_SLOTS = 10

# As the plugins' source spells them, so that a wrong definition finds no cards.
_REGISTER_KEYS = {
    "AMD": "hami.io/node-amd-register",
    "Biren": "hami.io/node-biren-register",
    "DCU": "hami.io/node-dcu-register",
    "Enflame": "enflame.com/gcu-drs-capacity",
    "HCU": "hami.io/node-hcu-register",
    "NVIDIA": "hami.io/node-nvidia-register",
    "Volcano": "volcano.sh/node-vgpu-register",
}

# What is registered, and the node's extended resources.
Advert = tuple[object, dict[str, int]]


def nodes_of_vendors(names: Iterable[str], vendors: Vendors) -> tuple[Json, ...]:
    known, nodes = {vendor.name.lower(): vendor for vendor in vendors}, {}
    for name in names:
        if not (vendor := known.get(name.lower())):
            listed = ", ".join(each.name for each in vendors)
            raise InputError(f"--vendor is {quoted(name)}. Use one of {listed}")
        nodes[vendor.name] = simulated_node(vendor, name.lower().replace("_", "-"), cards=8)
    return tuple(nodes.values())


def simulated_node(vendor: Vendor, name: str, cards: int) -> Json:
    registration, resources = _advert(vendor, name, cards)
    node = node_manifest(name, [], {resource: str(amount) for resource, amount in resources.items()})
    if registration:
        key = _REGISTER_KEYS.get(vendor.name, vendor.register_key)
        node["metadata"]["annotations"][key] = (
            registration if isinstance(registration, str) else to_json(registration)
        )
    return node


def _registered(vendor: Vendor, node: str, cards: int, mib: int, slots: int = _SLOTS) -> Advert:
    entries = [
        card_entry(node, i, mib, id=f"{vendor.name}-{node}-{i}", type=vendor.name, count=slots)
        for i in range(cards)
    ]
    return entries, {vendor.count_resource: cards * slots}


@singledispatch
def _advert(vendor: Vendor, node: str, cards: int) -> Advert:
    return _registered(vendor, node, cards, CARD_MIB)


@_advert.register
def _(vendor: Ascend, node: str, cards: int) -> Advert:
    return _registered(vendor, node, cards, vendor.allocatable_mib)


@_advert.register
def _(vendor: Xpu, node: str, cards: int) -> Advert:
    return _registered(vendor, node, cards, 2 * CARD_MIB, slots=4)


@_advert.register
def _(vendor: BySlot, node: str, cards: int) -> Advert:
    return _registered(vendor, node, cards, CARD_MIB, slots=1)


@_advert.register
def _(vendor: Counted, node: str, cards: int) -> Advert:
    if not vendor.memory_resource:
        return None, {vendor.count_resource: cards}
    units = CARD_MIB // vendor.mib_per_memory_unit
    return None, {vendor.cores_resource: cards * vendor.card_cores, vendor.memory_resource: cards * units}


@_advert.register
def _(vendor: Neuron, node: str, cards: int) -> Advert:
    return None, {vendor.count_resource: cards, vendor.cores_resource: 2 * cards}


@_advert.register
def _(vendor: MetaxSgpu, node: str, cards: int) -> Advert:
    size = {"totalDevCount": _SLOTS, "totalCompute": 100, "totalVRam": CARD_MIB, "healthy": True}
    entries = [{"uuid": f"sgpu-{node}-{i}", "linkZone": 1 + i // 4, **size} for i in range(cards)]
    return entries, {vendor.count_resource: cards * _SLOTS}


@_advert.register
def _(vendor: Enflame, node: str, cards: int) -> Advert:
    devices = [{"index": str(i), "minor": str(i), "capacity": 6} for i in range(cards)]
    profiles = {"1g.6gb": "0", "3g.20gb": "1", "6g.40gb": "2"}
    return {"devices": devices, "profiles": profiles}, {vendor.count_resource: cards * 6}


@_advert.register
def _(vendor: Volcano, node: str, cards: int) -> Advert:
    units = CARD_MIB // vendor.mib_per_memory_unit
    entries = (f"GPU-{node}-{i},{_SLOTS},{units},NVIDIA-NVIDIA L40,true,hami-core:" for i in range(cards))
    each = {"volcano.sh/vgpu-number": _SLOTS, "volcano.sh/vgpu-memory": units, "volcano.sh/vgpu-cores": 100}
    return "".join(entries), {resource: cards * amount for resource, amount in each.items()}
