"""What NVIDIA's and HAMi's DRA drivers publish, as their source and charts spell it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from allot.sandbox.dra.manifests import Attribute, Version, amounts, class_manifest, device, slice_manifest
from allot.sandbox.manifests import card_entry, node_manifest
from schemas.errors import InputError
from schemas.fact import Json
from schemas.text import quoted

# Drivers. NVIDIA's class of whole cards, and HAMi's and the fabric's one class, have their driver's name.
NVIDIA = "gpu.nvidia.com"
HAMI = "hami-core-gpu.project-hami.io"
COMPUTE_DOMAIN = "compute-domain.nvidia.com"
FABRIC = "fabric.example.com"  # Invented: neither real driver has binding conditions.

MIG_CLASS = "mig.nvidia.com"
CHANNEL_CLASS = "compute-domain-default-channel.nvidia.com"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
ATTACHED, ATTACH_FAILED = "Attached", "AttachFailed"


class MigProfile(NamedTuple):
    name: str
    id: int
    memory_mib: int
    multiprocessors: int
    copy_engines: int
    memory_slices: int
    starts: Iterable[int]


# Of an A100 with 80 GB. The last takes the whole card.
MIG_PROFILES = (
    MigProfile("1g.10gb", 19, 9728, 14, 1, 1, range(7)),
    MigProfile("2g.20gb", 14, 19968, 28, 2, 2, (0, 2, 4)),
    MigProfile("3g.40gb", 9, 40192, 42, 3, 4, (0, 4)),
    MigProfile("4g.40gb", 5, 40192, 56, 4, 4, (0,)),
    MigProfile("7g.80gb", 0, 80640, 98, 7, 8, (0,)),
)


def device_classes() -> list[Json]:
    def of_type(driver: str, kind: str) -> str:
        return f"device.driver == '{driver}' && device.attributes['{driver}'].type == '{kind}'"

    first_channel = f"{of_type(COMPUTE_DOMAIN, 'channel')} && device.attributes['{COMPUTE_DOMAIN}'].id == 0"
    return [
        class_manifest(NVIDIA, of_type(NVIDIA, "gpu"), extendedResourceName="nvidia.com/gpu"),
        class_manifest(MIG_CLASS, of_type(NVIDIA, "mig")),
        class_manifest("vfio.gpu.nvidia.com", of_type(NVIDIA, "vfio")),
        class_manifest(CHANNEL_CLASS, first_channel),
        class_manifest("compute-domain-daemon.nvidia.com", of_type(COMPUTE_DOMAIN, "daemon")),
        class_manifest(HAMI, of_type(HAMI, "hami-gpu")),
        class_manifest(FABRIC, f"device.driver == '{FABRIC}'"),
    ]


def _model(product: str = "NVIDIA A100-SXM4-80GB", capability: str = "8.0.0") -> dict[str, Attribute]:
    return {
        "productName": product,
        "brand": "Nvidia",
        "architecture": "Ampere",
        "cudaComputeCapability": Version(capability),
        "driverVersion": Version("580.82.7"),
        "cudaDriverVersion": Version("13.0.0"),
    }


def _uuid(node: str, minor: int) -> str:
    return f"GPU-{node}-{minor}"


def _bus(minor: int) -> str:
    return f"0000:{7 + minor:02x}:00.0"


def _root(minor: int) -> str:
    """Two cards share a PCIe root."""
    return f"pci0000:{minor // 2:02x}"


def nvidia_card(node: str, minor: int, **fields: object) -> Json:
    attributes: dict[str, Attribute] = {
        **_model(),
        "type": "gpu",
        "uuid": _uuid(node, minor),
        "resource.kubernetes.io/pciBusID": _bus(minor),
        PCIE_ROOT: _root(minor),
        "resource.kubernetes.io/numaNode": minor // 4,
    }
    return device(f"gpu-{minor}", attributes, {"memory": "80Gi"}) | fields


def nvidia_slices(node: str, cards: int) -> list[Json]:
    return [slice_manifest(NVIDIA, node, [nvidia_card(node, minor) for minor in range(cards)])]


def mig_slices(node: str, cards: int) -> list[Json]:
    """Dynamic MIG: each placement is a device. A card and its counters fill one slice, as 1.34 needs."""
    return [_mig_slice(node, minor, cards) for minor in range(cards)]


def _mig_slice(node: str, minor: int, cards: int) -> Json:
    counter_set = f"gpu-{minor}-counter-set"

    def capacity(profile: MigProfile) -> Json:
        return {
            "memory": f"{profile.memory_mib}Mi",
            "multiprocessors": profile.multiprocessors,
            "copyEngines": profile.copy_engines,
        }

    def counters(profile: MigProfile, start: int) -> Json:
        drawn = capacity(profile)
        drawn["copy-engines"] = drawn.pop("copyEngines")
        return amounts(drawn | {f"memory-slice-{start + i}": 1 for i in range(profile.memory_slices)})

    def draws(profile: MigProfile, start: int) -> list[Json]:
        return [{"counterSet": counter_set, "counters": counters(profile, start)}]

    whole = MIG_PROFILES[-1]
    card = nvidia_card(node, minor, capacity=amounts(capacity(whole)), consumesCounters=draws(whole, 0))
    instances = [
        device(
            f"gpu-{minor}-mig-{profile.name.replace('.', '')}-{profile.id}-{start}",
            _model() | {"type": "mig", "parentUUID": _uuid(node, minor), "profile": profile.name},
            capacity(profile),
            consumesCounters=draws(profile, start),
        )
        for profile in MIG_PROFILES
        for start in profile.starts
    ]
    shared = [{"name": counter_set, "counters": counters(whole, 0)}]
    return slice_manifest(NVIDIA, node, [card, *instances], part=minor, parts=cards, sharedCounters=shared)


def hami_card(node: str, minor: int, memory_mib: int = 16384) -> Json:
    def consumable(least: str, most: str, step: str) -> Json:
        policy = {"default": most, "validRange": {"min": least, "max": most, "step": step}}
        return {"value": most, "requestPolicy": policy}

    attributes: dict[str, Attribute] = {
        **_model("NVIDIA A10", "8.6.0"),
        "type": "hami-gpu",
        "uuid": _uuid(node, minor),
        "minor": minor,
        "pcieBusID": _bus(minor),
        PCIE_ROOT: _root(minor),
    }
    capacity = {"cores": consumable("0", "100", "1"), "memory": consumable("1Mi", f"{memory_mib}Mi", "1Mi")}
    return device(f"hami-gpu-{minor}", attributes, capacity, allowMultipleAllocations=True)


def hami_slices(node: str, cards: int, memory_mib: int = 16384) -> list[Json]:
    return [slice_manifest(HAMI, node, [hami_card(node, minor, memory_mib) for minor in range(cards)])]


def compute_domain_slices(node: str) -> list[Json]:
    devices = [device(f"{kind}-0", {"type": kind, "id": 0}) for kind in ("channel", "daemon")]
    return [slice_manifest(COMPUTE_DOMAIN, node, devices)]


def fabric_slices(node: str, cards: int) -> list[Json]:
    """Cards that the driver must attach to the node before a pod may be bound."""
    waits = {
        "bindsToNode": True,
        "bindingConditions": [ATTACHED],
        "bindingFailureConditions": [ATTACH_FAILED],
    }
    devices = [device(f"gpu-{minor}", {"type": "gpu"}, {"memory": "80Gi"}, **waits) for minor in range(cards)]
    return [slice_manifest(FABRIC, node, devices)]


_CARD_SLICES: dict[str, Callable[[str, int], list[Json]]] = {
    "nvidia": nvidia_slices,
    "mig": mig_slices,
    "hami": hami_slices,
    "fabric": fabric_slices,
}
NODE_KINDS = (*_CARD_SLICES, "compute-domain")


def dra_node(kind: str, name: str, cards: int) -> list[Json]:
    """Return a node of one of NODE_KINDS, and then its slices."""
    if kind == "compute-domain":
        from_plugin = [card_entry(name, index) for index in range(cards)]
        return [node_manifest(name, from_plugin), *compute_domain_slices(name)]
    if kind not in _CARD_SLICES:
        raise InputError(f"--dra is {quoted(kind)}. Use one of {', '.join(NODE_KINDS)}")
    return [node_manifest(name, []), *_CARD_SLICES[kind](name, cards)]


def dra_cluster(kinds: list[str], cards: int) -> list[Json]:
    """Return the classes, and a node for each mention of a kind."""
    manifests = device_classes() if kinds else []
    for position, kind in enumerate(kinds):
        manifests += dra_node(kind, f"dra-{kind}-{kinds[:position].count(kind)}", cards)
    return manifests
