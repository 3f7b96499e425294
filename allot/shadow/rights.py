"""Tries the kubeconfig's rights before a trial begins. A review of them would be a POST."""

import asyncio
from contextlib import aclosing, suppress

from allot.shadow.evictions import EVENTS, KAI_GROUPS
from runtime.kube import ApiError, Kube
from schemas.errors import InputError
from schemas.kinds import KINDS
from watchers.discovery import Discovery

_REFUSAL_SECONDS = 1  # A watch that is allowed may stay silent.


async def unreadable(kube: Kube) -> list[str]:
    """Return the collections that the trial must do without. Refuse where a reflector would wait for ever."""
    needed = {kind.path.partition("?")[0] for kind in KINDS if not kind.optional}
    discovery = Discovery(kube)
    try:
        # The API server checks the right before it looks for the CRD.
        useful = {kind.path for kind in KINDS if kind.optional and await discovery.serves(kind.path)}
    except ApiError as error:
        raise InputError(f"cannot read the cluster ({error}). Check KUBECONFIG") from None
    paths = sorted(needed | useful | ({EVENTS} if KAI_GROUPS in useful else set()))
    verbs = await asyncio.gather(*(_denied_verb(kube, path) for path in paths))
    denied = {path: verb for path, verb in zip(paths, verbs, strict=True) if verb}
    blocking = [
        f"{verb} {resource_of(path)}"
        for path, verb in denied.items()
        if path in needed or (verb == "watch" and path != EVENTS)
    ]
    if blocking:
        raise InputError(
            f"this kubeconfig may not {', '.join(blocking)}. Grant list and watch in all namespaces"
        )
    return list(denied)


def resource_of(path: str) -> str:
    """Name a collection as kubectl does."""
    _, root, group, *rest = path.partition("?")[0].split("/")
    return rest[-1] if root == "api" else f"{rest[-1]}.{group}"


async def _denied_verb(kube: Kube, path: str) -> str:
    verb = "list"
    try:
        version = (await kube.get(path, limit=1))["metadata"]["resourceVersion"]
        verb = "watch"
        with suppress(TimeoutError):
            async with asyncio.timeout(_REFUSAL_SECONDS), aclosing(kube.watch(path, version)) as stream:
                await anext(stream, None)
    except ApiError as error:
        if error.status == 403:
            return verb
    return ""  # A reflector deals with any other error.
