"""Holds a gang's orders against its live group, and writes PodGroups' status."""

import time
from weakref import WeakValueDictionary

from binders.context import Context
from binders.reading import SharedRead
from runtime.kube import ApiError
from schemas import keys
from schemas.gangs.controllers import CONTROLLERS
from schemas.gangs.group import Group
from schemas.gangs.kubernetes import ALL_POD_GROUPS
from schemas.gangs.owners import WORKLOADS
from schemas.gangs.quorum import Quorum
from schemas.orders import TellGroup
from schemas.text import write_time

_POD_GROUPS = {group.kind(): group for group in ALL_POD_GROUPS}
_GROUPS: dict[str, type[Group]] = {
    group.kind(): group for group in (*ALL_POD_GROUPS, *WORKLOADS, *CONTROLLERS)
}
_reads: WeakValueDictionary[str, SharedRead[Group | None]] = WeakValueDictionary()


async def outgrown(context: Context, namespace: str, quorum: Quorum) -> str:
    """Say how the live group differs from what a reservation assumed, if that matters."""
    if not quorum.kind:
        return ""
    kind = _GROUPS[quorum.kind]
    path = kind.api_path(namespace, quorum.name)

    async def read() -> Group | None:
        raw = await context.kube.find(path)
        return kind.read(raw) if raw else None

    try:
        group = await (_reads.get(path) or _reads.setdefault(path, SharedRead(read))).fresh()
    except ApiError as error:
        if error.status != 403:
            raise
        return f"Allot may not get {kind.plural}, so its gang's size is unknown. Grant it that right"
    if group is None:
        is_lone = kind in CONTROLLERS and quorum.minimum == 1
        return "" if is_lone else "its group has been deleted"
    if group.rule.minimum > quorum.members:
        return f"its group now needs {group.rule.minimum} members"
    changed = group.problem or group.refused_keys or group.rule.structure != quorum.structure
    return "its group has changed" if changed else ""


async def tell_group(context: Context, order: TellGroup) -> None:
    """Each patch names only Allot's fields, and is conditional because a list can only be replaced whole."""
    kind, progress = _POD_GROUPS[order.kind], order.progress
    path = kind.api_path(order.namespace, order.name)
    raw = await context.kube.find(path)
    if raw is None or raw["metadata"]["uid"] != order.uid or kind.read_progress(raw) != order.seen:
        return
    status = raw.get("status") or {}
    patch = kind.status_patch(progress, status, write_time(time.time()))
    metadata = {"resourceVersion": raw["metadata"]["resourceVersion"]}
    try:
        if progress.notice != order.seen.notice:
            notes = {"annotations": {keys.NOTICE: progress.notice or None}}
            patched = await context.kube.patch(path, {"metadata": metadata | notes})
            metadata["resourceVersion"] = patched["resourceVersion"]
            if progress.notice:
                regarding = {"apiVersion": kind.api, "kind": "PodGroup", "uid": order.uid}
                regarding |= {"namespace": order.namespace, "name": order.name}
                context.events.emit(regarding, "NotEnforced", "Scheduling", progress.notice, warning=True)
        if any((status.get(field) or None) != (value or None) for field, value in patch.items()):
            await context.kube.patch(path + kind.status_path, {"metadata": metadata, "status": patch})
    except ApiError as error:
        if error.status not in (404, 409):
            raise
