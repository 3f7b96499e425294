"""`allot cordon`, `uncordon` and `drain`, for one card. They need no store."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, NamedTuple

import typer

from allot.commands.options import Stated, with_stated
from allot.reports.sources import list_facts
from allot.reports.terminal import console, plain
from binders.evict import post_eviction
from runtime.kube import ApiError, Kube, node_path
from runtime.settings import Settings
from scheduler.core.placement.seats import seat_of, view_of
from scheduler.core.view import counters
from scheduler.core.view.view import View
from schemas import keys
from schemas.dra.allocation import DRA
from schemas.dra.devices import ResourceSlice
from schemas.errors import InputError
from schemas.evictions import show_names
from schemas.fact import Json, annotations_of
from schemas.kinds import KINDS
from schemas.node import read_node
from schemas.orders import ticket_for
from schemas.pod import Pod, read_pod
from schemas.policy import Policy
from schemas.text import comma_list, quoted
from schemas.vendors import vendors_of
from schemas.vendors.cards import Card

_POLL_SECONDS = 1
_SLICES = [kind for kind in KINDS if kind.fact is ResourceSlice]

_First = Annotated[str, typer.Argument(metavar="UUID|NODE", help="A card's id, or its node.")]
_Second = Annotated[
    str | None, typer.Argument(metavar="[INDEX]", help="After a node: the card's index or id.")
]


class _Found(NamedTuple):
    node: str
    vendor: str
    card: Card
    neighbours: list[Card]  # The node's other cards.

    @property
    def title(self) -> str:
        return f"card {self.card.index} of node {self.node} ({self.card.id})"


@with_stated
def cordon(stated: Stated, first: _First, second: _Second = None) -> None:
    """Keep new pods off one card. Those that run there stay."""
    with stated.over_release(None) as settings:
        asyncio.run(_switch(settings, first, second, cordoned=True))


@with_stated
def uncordon(stated: Stated, first: _First, second: _Second = None) -> None:
    """Let a cordoned card take pods again."""
    with stated.over_release(None) as settings:
        asyncio.run(_switch(settings, first, second, cordoned=False))


@with_stated
def drain(
    stated: Stated,
    first: _First,
    second: _Second = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also evict pods that no controller replaces.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the pods that would be evicted.")
    ] = False,
    timeout: Annotated[
        int, typer.Option(min=0, help="Seconds to wait for disruption budgets and for the pods to end.")
    ] = 300,
) -> None:
    """Cordon one card, and evict its pods through the Eviction API. Exit with 1 if any is left."""

    async def run(settings: Settings) -> bool:
        async with _kubernetes(settings) as kube:
            found = await _find(kube, settings.policy, first, second)
            return await _Drain(kube, settings.policy, found, force=force).run(timeout, dry_run=dry_run)

    with stated.over_release(None) as settings:
        is_drained = asyncio.run(run(settings))
    raise typer.Exit(0 if is_drained else 1)


@asynccontextmanager
async def _kubernetes(settings: Settings) -> AsyncIterator[Kube]:
    try:
        async with Kube.of(settings) as kube:
            yield kube
    except ApiError as error:
        raise InputError(
            f"a request to Kubernetes failed ({error}). Check KUBECONFIG and its rights"
        ) from None


async def _switch(settings: Settings, first: str, second: str | None, *, cordoned: bool) -> None:
    async with _kubernetes(settings) as kube:
        await _set_cordon(kube, await _find(kube, settings.policy, first, second), cordoned=cordoned)


async def _find(kube: Kube, policy: Policy, first: str, second: str | None) -> _Found:
    wanted = vendors_of(policy).annotation_keys
    facts = [read_node(raw, wanted) async for _, items in kube.pages("/api/v1/nodes") for raw in items]
    view = view_of(policy, [*facts, *await list_facts(kube, policy, kinds=_SLICES)])
    nodes = view.nodes
    if second is None and first in nodes:
        raise InputError(f"{first} is a node. Add the card's index, or use kubectl for the whole node")
    if second is not None and first not in nodes:
        raise InputError(f"there is no node {quoted(first)}. Name a card by its id, or by NODE INDEX")
    matches = []
    for state in nodes.values() if second is None else [nodes[first]]:
        cards = [(vendor, card) for vendor, devices in state.devices.items() for card in devices.cards]
        for vendor, card in cards:
            if card.id == first if second is None else second in (card.id, str(card.index)):
                matches.append(
                    _Found(state.name, vendor, card, [other for _, other in cards if other != card])
                )
    if not matches:
        who = "no node has a" if second is None else f"node {first} has no"
        raise InputError(
            f"{who} card {quoted(second or first)}. `allot top --json` lists their ids and indices"
        )
    if len(matches) > 1:
        raise InputError(
            f"that names {show_names([each.title for each in matches])}. Give the node and the card's id"
        )
    if matches[0].vendor == DRA:
        raise InputError(_taint_instead(view, matches[0]))
    if matches[0].card.anonymous:
        raise InputError(
            f"on node {matches[0].node} the kubelet picks the cards. Use kubectl for the whole node"
        )
    return matches[0]


def _taint_instead(view: View, found: _Found) -> str:
    pool = next(each for each in view.claims.pools.local_to(found.node) if found.card in each.cards)
    devices = show_names([device.spec.name for device in pool.devices if device.card == found.card])
    return (
        f"{found.title} is served by DRA, where a DeviceTaintRule takes the place of a cordon. Select driver "
        f"{pool.driver}, pool {pool.name} and device {devices}. The effect NoSchedule keeps new claims off, "
        "and NoExecute evicts too"
    )


async def _set_cordon(kube: Kube, found: _Found, *, cordoned: bool) -> None:
    """The version in the patch keeps it from undoing another's edit of the list."""
    while True:
        node = await kube.get(node_path(found.node))
        old = comma_list(annotations_of(node).get(keys.CARD_CORDON, ""))
        if any(map(found.card.is_named, old)) == cordoned:
            _say(f"{found.title} is {'already' if cordoned else 'not'} cordoned")
            return
        new = [*old, found.card.id] if cordoned else _without(found, old)
        metadata: Json = {
            "resourceVersion": node["metadata"]["resourceVersion"],
            "annotations": {keys.CARD_CORDON: ",".join(new) or None},
        }
        try:
            await kube.patch(node_path(found.node), {"metadata": metadata})
        except ApiError as error:
            if error.status != 409:
                raise
        else:
            _say(f"{found.title} {'cordoned' if cordoned else 'uncordoned'}")
            return


def _without(found: _Found, entries: tuple[str, ...]) -> list[str]:
    """An index also names the card of another vendor, which stays cordoned."""
    own = [entry for entry in entries if found.card.is_named(entry)]
    namesakes = [card.id for card in found.neighbours if any(map(card.is_named, own))]
    return [*(entry for entry in entries if entry not in own), *namesakes]


class _Drain:
    def __init__(self, kube: Kube, policy: Policy, found: _Found, *, force: bool) -> None:
        self._kube, self._vendors, self._found, self._force = kube, vendors_of(policy), found, force
        self._told: dict[str, str] = {}

    async def run(self, seconds: int, *, dry_run: bool) -> bool:
        """Return whether the card is empty, or in a dry run whether all its pods would be evicted."""
        tenants = await self._tenants()
        if dry_run:
            _say(f"{self._found.title} would be cordoned, and has {len(tenants)} pod(s)")
            for pod, obstacle in tenants:
                self._tell(pod, f"would stay: {obstacle}" if obstacle else "would be evicted")
            return not any(obstacle for _, obstacle in tenants)
        await _set_cordon(self._kube, self._found, cordoned=True)
        end = time.monotonic() + seconds
        while True:
            for pod, obstacle in tenants:
                await self._evict(pod, obstacle)
            # The last look comes after a pause, since a Binding may have been on its way.
            await asyncio.sleep(_POLL_SECONDS)
            tenants = await self._tenants()
            if all(obstacle for _, obstacle in tenants) or time.monotonic() >= end:
                break
        left = show_names([pod.path for pod, _ in tenants])
        _say(f"{self._found.title} {f'still has {left}, and stays cordoned' if left else 'drained'}")
        return not tenants

    async def _evict(self, pod: Pod, obstacle: str) -> None:
        if obstacle:
            self._tell(pod, f"stays: {obstacle}")
        elif pod.deleted is None:
            refusal = await post_eviction(self._kube, ticket_for(pod))
            self._tell(pod, f"was not evicted, and is tried again: {refusal}" if refusal else "evicted")

    async def _tenants(self) -> list[tuple[Pod, str]]:
        """Return the pods that use the card or may, each with what keeps it from being evicted."""
        listed = await self._kube.get("/api/v1/pods", fieldSelector=f"spec.nodeName={self._found.node}")
        pods = filter(None, (read_pod(raw, self._vendors.annotation_keys) for raw in listed["items"]))
        tenants = []
        for pod in sorted(pods, key=lambda pod: pod.path):
            seat = seat_of(pod, self._vendors)
            assert seat
            if self._found.card.counters[2] in seat.amounts:
                tenants.append((pod, self._obstacle(pod)))
            elif counters.blind(self._found.vendor) in seat.amounts:
                tenants.append(
                    (pod, "it has no readable assignment, and may use another card. Evict it yourself")
                )
        return tenants

    def _obstacle(self, pod: Pod) -> str:
        if pod.deleted is not None:
            return ""
        if pod.belongs_to_node:
            return "it belongs to the node, as a DaemonSet's or a static pod. Change its manifest"
        return (
            ""
            if pod.owner or self._force
            else "no controller would replace it. To evict it anyway, add --force"
        )

    def _tell(self, pod: Pod, news: str) -> None:
        if self._told.get(pod.key) != news:
            self._told[pod.key] = news
            _say(f"pod {pod.path} {news}")


def _say(text: str) -> None:
    console.print(plain(text), soft_wrap=True)
