"""How the cluster is occupied: each node's cards and their pods, the pending pods, and held room."""

import time
from collections import defaultdict
from collections.abc import Mapping
from math import ceil

import msgspec

from allot.reports.devices import PodlessClaim, PoolUse, podless_claims, pool_uses, sharers_of
from allot.reports.kai_shares import KaiShare, kai_shares
from allot.reports.topology import DomainUse, domain_uses, in_counting_order
from scheduler.core.actions.holds import holder_of
from scheduler.core.constraints.rejections import in_words, rejections_on
from scheduler.core.constraints.unrecorded import discrepancy
from scheduler.core.gangs.remarks import differing_objects
from scheduler.core.pauses import pauses_in
from scheduler.core.pending import waiting_pods
from scheduler.core.victims.protection import ProtectionKind, protected_pods
from scheduler.core.view.node import NodeState
from scheduler.core.view.view import View
from schemas.dra.allocation import DRA
from schemas.plugin_speed import plugin_seconds
from schemas.seat import Seat, Stage
from schemas.vendors.cards import Card


class Tenant(msgspec.Struct, frozen=True, kw_only=True):
    pod: str
    stage: Stage
    memory_mib: int
    cores: int
    sharers: list[str] = []  # Other pods that use this part of the card, through the same claim.


class CardUse(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    index: int
    vendor: str
    model: str
    numa: int
    state: str  # "ok", "unhealthy", "cordoned" or "tainted".
    memory_mib: int
    used_memory_mib: int
    cores: int
    used_cores: int
    slots: int | None  # A DRA driver has none.
    used_slots: int
    pods: list[Tenant]
    driver: str = ""  # The DRA driver that serves it.
    claims: list[PodlessClaim] = []


class NodeUse(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    cpu_milli: int
    used_cpu_milli: int
    memory_bytes: int
    used_memory_bytes: int
    pods: int
    lock: str
    problems: list[str]
    warnings: list[str]  # Of pods whose assignment annotations are wrong.
    cards: list[CardUse]
    kai_shares: list[KaiShare] = []
    plugin_seconds: float | None = None  # What its device plugin takes for a pod, once that is measured.
    pools: list[PoolUse] = []


class Pending(msgspec.Struct, frozen=True, kw_only=True):
    pod: str
    reason: str
    message: str


class Holding(msgspec.Struct, frozen=True, kw_only=True):
    holder: str
    cause: str  # "overdue", "partly bound", "preempting", "reclaiming" or "moving".
    pods: list[str]
    nodes: list[str]
    cards: int
    memory_mib: int  # All that is held, whether or not it is free yet.
    latest_start: int | None = None  # By the deadlines of the pods in its way.
    borrowers: list[str] = []


class Differing(msgspec.Struct, frozen=True, kw_only=True):
    key: str
    treatment: str
    objects: list[str]


class Occupancy(msgspec.Struct, frozen=True, kw_only=True):
    nodes: list[NodeUse]
    pending: list[Pending]
    held: list[Holding]
    protected: dict[ProtectionKind, list[str]] = {}  # The pods that cannot be victims.
    differences: list[Differing] = []
    domains: list[DomainUse] = []  # Of the network, if the cluster describes one.
    paused: dict[str, str] = {}  # What is, and a sentence about it.
    pools: list[PoolUse] = []  # Those whose DRA devices span nodes.


def occupancy(view: View, now: float | None = None) -> Occupancy:
    now = now or time.time()
    waiting = sorted(waiting_pods(view, list(view.pods)), key=lambda pod: pod.path)
    podless = podless_claims(view)
    return Occupancy(
        nodes=[
            _node_use(view, state, podless, now)
            for state in sorted(view.nodes.values(), key=lambda state: in_counting_order(state.name))
            if state.node
        ],
        pending=[
            Pending(pod=p.path, reason=p.condition.reason, message=p.condition.message) for p in waiting
        ],
        domains=domain_uses(view),
        paused={each.name: each.sentence for each in pauses_in(view)},
        held=holdings(view),
        pools=list(pool_uses(view, view.claims.pools.spanning)),
        protected=protected_pods(view, now),
        differences=[
            Differing(key=line.key, treatment=line.treatment, objects=objects)
            for line, objects in differing_objects(view).items()
        ],
    )


def holdings(view: View) -> list[Holding]:
    """List the held room by holder. An earlier holder may displace a later one."""
    by_holder: dict[tuple[str, str], dict[str, Seat]] = defaultdict(dict)
    for key, hold in sorted(view.holds.items(), key=lambda item: (item[1].standing, item[0])):
        if hold.node and (pod := view.pods.get(key)):
            by_holder[holder_of(pod), hold.hold_kind.value][pod.path] = hold
        elif hold.move:
            by_holder[f"the replacement of {hold.move.path}", hold.hold_kind.value][hold.move.path] = hold
    borrowers = defaultdict(list)
    for key in view.borrowers.keys() & view.pods.keys():
        borrowers[view.borrowers[key].lender].append(view.pods[key].path)
    return [
        Holding(
            holder=holder,
            # A gang's victims are all named by one of its holds.
            cause="reclaiming" if any(hold.reclaims for hold in holds.values()) else cause,
            pods=sorted(holds),
            nodes=sorted({hold.node for hold in holds.values()}),
            cards=len({(hold.node, grant.card) for hold in holds.values() for grant in hold.grants}),
            memory_mib=sum(grant.memory_mib for hold in holds.values() for grant in hold.grants),
            latest_start=ceil(max(hold.free_by for hold in holds.values())) or None,
            borrowers=sorted(borrowers[holder]),
        )
        for (holder, cause), holds in by_holder.items()
    ]


def _node_use(
    view: View, state: NodeState, podless: Mapping[tuple[str, str], list[PodlessClaim]], now: float
) -> NodeUse:
    assert state.node
    blind = (
        key
        for key, seat in state.seats.items()
        if any(name.startswith("blind:") and name in state.now for name in seat.amounts)
    )
    return NodeUse(
        name=state.name,
        cpu_milli=state.node.allocatable.get("cpu", 0),
        used_cpu_milli=state.now.get("cpu", 0),
        memory_bytes=state.node.allocatable.get("memory", 0),
        used_memory_bytes=state.now.get("memory", 0),
        pods=state.now.get("pods", 0),
        lock=state.node.lock.value,
        problems=[
            *filter(None, [state.node.problem, *(devices.problem for devices in state.devices.values())]),
            *_unregistered(view, state),
            *filter(None, [in_words(rejections_on(view, state.name, now), now)]),
            *sorted(f"{view.pods[key].path} has no readable assignment" for key in blind if key in view.pods),
        ],
        warnings=sorted(
            f"{view.pods[key].path}: {remark}"
            for key in state.seats
            if key in view.pods and (remark := discrepancy(view, key))
        ),
        cards=[
            _card_use(view, state, vendor, card, podless.get((state.name, card.id), []))
            for vendor in state.devices
            for card in state.cards(vendor)
        ],
        kai_shares=kai_shares(view, state),
        plugin_seconds=plugin_seconds(state.node),
        pools=list(pool_uses(view, view.claims.pools.local_to(state.name))),
    )


def _unregistered(view: View, state: NodeState) -> list[str]:
    if state.devices.keys() - {DRA} or not state.node:
        return []
    return [
        f"the node offers {vendor.count_resource} but registers no cards. Check HAMi's device plugin "
        "there or, for NVIDIA's own plugin, select the node with stock_plugin_nodes"
        for vendor in view.vendors
        if state.node.allocatable.get(vendor.count_resource)
    ]


def _card_use(view: View, state: NodeState, vendor: str, card: Card, claims: list[PodlessClaim]) -> CardUse:
    memory, cores, slots = card.counters
    tenants = [
        Tenant(
            pod=seat.move.path if seat.move and key not in view.pods else view.pods[key].path,
            stage=seat.stage,
            memory_mib=seat.amounts.get(memory, 0),
            cores=seat.amounts.get(cores, 0),
            sharers=sharers_of(view, key, (use for use in seat.claims if slots in use.amounts)),
        )
        for key, seat in state.seats.items()
        if slots in seat.amounts and (key in view.pods or seat.move)
    ]
    return CardUse(
        id=card.id,
        index=card.index,
        vendor=vendor,
        model=card.model,
        numa=card.numa,
        state=_dra_state_of(view, state, card) if vendor == DRA else _state_of(card),
        memory_mib=card.memory_mib,
        used_memory_mib=state.now.get(memory, 0),
        cores=card.cores,
        used_cores=state.now.get(cores, 0),
        slots=None if vendor == DRA else card.slots,
        used_slots=state.now.get(slots, 0),
        pods=sorted(tenants, key=lambda tenant: tenant.pod),
        driver=card.mode if vendor == DRA else "",
        claims=claims,
    )


def _dra_state_of(view: View, state: NodeState, card: Card) -> str:
    if card.healthy:
        return "ok"
    pools = view.claims.pools.local_to(state.name)
    return "unhealthy" if any(pool.problem and card in pool.cards for pool in pools) else "tainted"


def _state_of(card: Card) -> str:
    if not card.healthy:
        return "unhealthy"
    return "cordoned" if card.cordoned else "ok"
