"""The metrics of what workloads state: protection from preemption, and lines that are not enforced."""

from collections import Counter
from collections.abc import Iterator

from runtime.exposition import Page, labels
from scheduler.core.gangs.remarks import differing_objects
from scheduler.core.victims.protection import ProtectionKind, protection_of
from scheduler.core.view.view import View

GAUGES = {
    "allot_protected_pods": "Bound pods that are non-preemptible, or within their minimum runtime.",
    "allot_protected_memory_bytes": "The card memory of those pods.",
    "allot_differing_objects": "Objects with a line that Allot refuses or does not enforce, by its key.",
}


def add_workload_metrics(page: Page, view: View, now: float) -> Iterator[None]:
    """Yield after each short step. The view may change between two."""
    pods, memory_mib = Counter[ProtectionKind](), Counter[ProtectionKind]()
    for state in list(view.nodes.values()):
        for key, seat in state.seats.items():
            if key in view.pods and (protection := protection_of(view, view.pods[key], now)):
                pods[protection.kind] += 1
                memory_mib[protection.kind] += sum(grant.memory_mib for grant in seat.grants)
        yield
    for kind in ProtectionKind:
        named = labels({"cause": kind.value})
        page.add("allot_protected_pods", named, pods[kind])
        page.add("allot_protected_memory_bytes", named, memory_mib[kind] << 20)
    for (key, treatment), paths in differing_objects(view).items():
        page.add("allot_differing_objects", labels({"key": key, "treatment": treatment}), len(paths))
