"""KAI's and Volcano's ways to ask for part of a GPU."""

from collections.abc import Container

from schemas import keys
from schemas.pod import Pod
from schemas.vendors import Vendors
from schemas.vendors.nvidia import NVIDIA
from schemas.vendors.volcano import Volcano

_VOLCANO_PREFIXES = ("volcano.sh/vgpu-", "volcano.sh/gpu-")


def foreign_request(pod: Pod, vendors: Vendors, served: Container[str] = ()) -> str:
    """Name a field by which the pod asks for a GPU that no HAMi plugin would give it, if there is one."""
    for key in (keys.KAI_FRACTION, keys.KAI_MEMORY):
        # Applying a pod's manifest again puts back the annotation that the webhook has replaced.
        if key in pod.annotations and not _asks_for_share(pod, vendors):
            return f"KAI's annotation {key}"
    foreign = [
        name
        for name in pod.requests
        if name.startswith(_VOLCANO_PREFIXES) and name not in served and not is_claimed(name, vendors)
    ]
    return f"Volcano's resource {min(foreign)}" if foreign else ""


def is_claimed(resource: str, vendors: Vendors) -> bool:
    """Say whether the settings give the name to a vendor, whose plugin then serves it as it is."""
    rewritten = [vendor for vendor in vendors if isinstance(vendor, Volcano) and vendor.rewrite_requests]
    return any(resource in vendor.resources() and vendor not in rewritten for vendor in vendors)


def _asks_for_share(pod: Pod, vendors: Vendors) -> bool:
    target = vendors[NVIDIA.name]
    sized = target.memory_resource in pod.requests or target.percent_resource in pod.requests
    return sized and target.count_resource in pod.requests
