"""Holds a cluster's history against Allot's promises.

It reads only what the API server gave, and imports nothing of Allot, so that it cannot share a mistake.
Its workload has one container a pod, NVIDIA's cards, and one claim at most.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from tests.chaos.budgets import Disruptions, budget_refusals, is_guarded
from tests.chaos.devices import DRA, PLENTY, Claim, Devices
from tests.chaos.gains import YARD, Gains, Signs, is_staged, read_signs
from tests.chaos.order import ARENA, Order
from tests.chaos.queues import QUEUE, Reclaims, charge, room_in_queue
from tests.chaos.racks import RACK, REQUIRED, allowed_node_sets, judge_rack
from tests.chaos.stated import Stated, Statement, read_statement

LOCK = "hami.io/mutex.lock"
HIGHEST_PRIORITY = 1000
GROUP, MINIMUM = "allot.io/gang", "allot.io/gang-minimum"


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    name: str  # namespace/name
    node: str
    phase: str
    failure: str
    priority: int
    gang: str
    minimum: int
    cards: int
    mib: int
    cores: int
    shares: tuple  # (card, MiB, cores)
    unserved: bool
    leaving: bool
    evicted: bool
    created: str
    told: str
    lacks_room: bool  # That, and no refusal or quota, is why it waits.
    promised: bool  # Marked for a node, or nominated to one.
    in_arena: bool  # It can run only on the node of the staged contest, and no other pod can.
    needs_one_rack: bool
    queue: str
    wants: str  # Of DRA. Such pods have their nodes to themselves.
    signs: Signs
    statement: Statement
    guarded: bool = False  # It is under the disruption budget.
    budget_refusals: int = 0

    @property
    def namespace(self):
        return self.name.partition("/")[0]

    @property
    def occupies(self):
        return bool(self.node) and self.phase in ("Pending", "Running")

    @property
    def waits(self):
        return not self.node and not self.leaving


@dataclass(frozen=True, slots=True)
class Node:
    uid: str
    name: str
    cards: tuple  # (card, MiB, cores, slots)
    lock: str  # namespace/name of the pod
    is_arena: bool
    is_yard: bool
    has_drivers: bool
    rack: str


def read_pod(raw):
    meta, spec, status = raw["metadata"], raw["spec"], raw["status"]
    notes, limits = meta.get("annotations", {}), spec["containers"][0]["resources"].get("limits", {})
    assigned = notes.get("hami.io/vgpu-devices-allocated", "").replace(";", "")
    conditions = {(c["type"], c["status"]): c.get("message", "") for c in status.get("conditions", ())}
    return Pod(
        uid=meta["uid"],
        name=f"{meta['namespace']}/{meta['name']}",
        node=spec.get("nodeName", ""),
        phase=status["phase"],
        failure=status.get("message", ""),
        priority=spec.get("priority", 0),
        gang=notes.get(GROUP, ""),
        minimum=int(notes.get(MINIMUM, 1)),
        cards=int(limits.get("nvidia.com/gpu", 0)),
        mib=int(limits.get("nvidia.com/gpumem", 0)),
        cores=int(limits.get("nvidia.com/gpucores", 0)),
        shares=tuple((f[0], int(f[2]), int(f[3])) for s in assigned.split(":") if s and (f := s.split(","))),
        unserved=notes.get("hami.io/bind-phase") == "allocating" and status["phase"] == "Pending",
        leaving="deletionTimestamp" in meta,
        evicted=("DisruptionTarget", "True") in conditions,
        created=meta.get("creationTimestamp", ""),
        lacks_room=any(c.get("reason") == "Unschedulable" for c in status.get("conditions", ())),
        told=conditions.get(("PodScheduled", "False"), ""),
        promised="allot.io/mark" in notes
        or ("allot.io/Assigned", "True") in conditions
        or "nominatedNodeName" in status,
        in_arena=ARENA in spec.get("nodeSelector", {}),
        needs_one_rack=notes.get(REQUIRED) == RACK,
        queue=meta.get("labels", {}).get(QUEUE, ""),
        wants=notes.get(DRA, ""),
        signs=read_signs(raw),
        guarded=is_guarded(raw),
        budget_refusals=budget_refusals(raw),
        statement=read_statement(raw),
    )


def read_node(raw):
    meta = raw["metadata"]
    notes = meta.get("annotations", {})
    cards = json.loads(notes.get("hami.io/node-nvidia-register", "[]"))
    return Node(
        uid=meta["uid"],
        name=meta["name"],
        cards=tuple((c["id"], c["devmem"], c["devcore"], c["count"]) for c in cards),
        lock="/".join(notes.get(LOCK, "").split(",")[1:]),
        is_arena=ARENA in meta["labels"],
        is_yard=YARD in meta["labels"],
        has_drivers=DRA in meta["labels"],
        rack=meta["labels"].get(RACK, ""),
    )


def _is_for(node, pod):
    kind = (pod.in_arena, pod.signs.in_yard, bool(pod.wants))
    return (node.is_arena, node.is_yard, node.has_drivers) == kind


def _copies_on_cards(pod, rooms):
    copies = [min(mib // pod.mib, cores // pod.cores, slots) for mib, cores, slots in rooms]
    return sum(copies) if pod.cards == 1 else sum(n > 0 for n in copies) // pod.cards


class Checker:
    """Is shown every version of every pod, node and claim, in the order in which etcd wrote them."""

    def __init__(self, quotas, inventory=None):
        self.quotas = quotas  # namespace -> MiB
        self.pods, self.nodes = {}, {}
        self.broken, self.tally = [], Counter()
        self.order = Order()
        self.disruptions = Disruptions()
        self._reclaims = Reclaims(self.tally)
        self._gains = Gains(self._reclaims.had_rival)
        self._stated = Stated(self.tally)
        self._devices = Devices(inventory, self.tally)

    def see(self, version, state, gone=False):
        if isinstance(state, Node):
            problems = self._see_node(state)
        elif isinstance(state, Claim):
            problems = self._devices.see(state, gone, self.pods)
        else:
            before = self.pods.pop(state.uid, None)
            if before and before.node:  # It uses what it was bound with, whatever its owner writes later.
                state = replace(state, shares=before.shares, queue=before.queue)
            is_over = gone or is_staged(state)
            self.order.see(before or state, None if is_over else state, self.pods.values())
            if not is_over:
                self.pods[state.uid] = state
            problems = [
                *self._reclaims.see(state, self.pods.values()),
                *self._gains.see(state, gone),
                *self.disruptions.see(before, state),
                *self._stated.see(before, state),
                *(() if is_staged(state) else self._see_pod(before, state)),
            ]
        self.broken += [f"at version {version}: {problem}" for problem in problems]

    def _see_node(self, node):
        before, self.nodes[node.name] = self.nodes.get(node.name), node
        if before and before.lock != node.lock:
            for pod in self.pods.values():
                if pod.name == before.lock and pod.node == node.name and pod.unserved:
                    yield f"wrong hand-over: {pod.name} lost the lock of {node.name} before it was served"

    def _see_pod(self, before, pod):
        if pod.node and not (before and before.node):
            self.tally["pods bound"] += 1
            self.tally["of them in gangs"] += bool(pod.gang)
            self.tally["of those in one rack"] += pod.needs_one_rack
            self.tally["bound with claims"] += bool(pod.wants)
            yield from self._judge_binding(pod)
            yield from self._devices.judge_binding(pod)
        if pod.phase == "Failed" and before and before.phase != "Failed":
            yield f"wrong hand-over: {pod.node} rejected {pod.name}: {pod.failure}"
        if pod.evicted and before and not before.evicted:
            self.tally["pods evicted"] += 1
            if pod.priority >= HIGHEST_PRIORITY and not pod.gang and not self._reclaims.had_rival(pod):
                yield f"needless eviction: no pod outranks {pod.name}"

    def _judge_binding(self, pod):
        node = self.nodes[pod.node]
        yield from judge_rack(pod, self.pods.values(), self.nodes)
        if pod.in_arena:
            yield from self.order.judge_winner(pod, self.pods.values())
        if pod.cards and node.lock != pod.name:
            yield f"wrong hand-over: {pod.name} was bound while the lock of {node.name} named {node.lock!r}"
        distinct = {card for card, _, _ in pod.shares} & {card for card, *_ in node.cards}
        if len(distinct) != pod.cards or [s[1:] for s in pod.shares] != [(pod.mib, pod.cores)] * pod.cards:
            yield f"wrong hand-over: {pod.name} on {node.name} was given {pod.shares}"
        for card, room in self._room()[node.name].items():
            if card in distinct and min(room) < 0:
                yield f"overbooked: {pod.name} leaves {card} with {room} MiB, cores and slots"
        if pod.cards and self._quota_left(pod.namespace) < 0:
            yield f"quota exceeded: {pod.name} takes it {-self._quota_left(pod.namespace)} MiB over"
        if (room := room_in_queue(pod, self.pods.values())) < 0:
            yield f"limit exceeded: {pod.name} takes {pod.queue} or its parent {-room / 1000} cards over"

    def unfinished(self):
        """Yield what must not be so once the faults have stopped and the cluster has come to rest."""
        yield from (f"{n.name} is still locked for {n.lock}" for n in self.nodes.values() if n.lock)
        yield from self.order.unfinished()
        yield from self._devices.unfinished(self.pods.values())
        gangs = defaultdict(list)
        for pod in self.pods.values():
            if pod.leaving or (pod.node and pod.phase == "Pending"):
                yield f"{pod.name} is still starting or stopping"
            elif pod.waits and (pod.promised or not pod.told):
                yield f"{pod.name} waits with a stale promise, or without a reason"
            gangs[pod.gang or pod.uid].append(pod)
        for members in gangs.values():
            waiting = [pod for pod in members if pod.waits]
            bound, first = len(members) - len(waiting), members[0]
            if not waiting or len(members) < first.minimum:
                continue
            if 0 < bound < first.minimum:
                yield f"gang {first.gang} has {bound} of {first.minimum} members bound"
            elif self._how_many_fit(waiting[0]) >= max(1, first.minimum - bound):
                yield f"{waiting[0].name} fits, but is told: {waiting[0].told}"

    def _room(self):
        room = {name: {card: list(size) for card, *size in node.cards} for name, node in self.nodes.items()}
        for pod in self.pods.values():
            for card, mib, cores in pod.shares if pod.occupies else ():
                if free := room[pod.node].get(card):
                    free[:] = free[0] - mib, free[1] - cores, free[2] - 1
        return room

    def _quota_left(self, namespace):
        pods = (pod for pod in self.pods.values() if pod.occupies and pod.namespace == namespace)
        return self.quotas.get(namespace, 2**62) - sum(mib for pod in pods for _, mib, _ in pod.shares)

    def _how_many_fit(self, pod):
        """Count the copies of a pod that fit. This is exact for one copy, and for pods of one card."""
        if not pod.cards and not pod.wants:
            return pod.minimum
        counts = Counter()
        for name, cards in self._room().items():
            if _is_for(self.nodes[name], pod):
                counts[name] = _copies_on_cards(pod, cards.values()) if pod.cards else PLENTY
                if pod.wants:
                    counts[name] = min(counts[name], self._devices.copies(pod, name))
        allowed = allowed_node_sets(pod, self.pods.values(), self.nodes)
        count = max(sum(counts[name] for name in names) for names in allowed)
        if not pod.cards:
            return count
        if pod.queue:
            count = min(count, room_in_queue(pod, self.pods.values()) // charge(pod))
        return min(count, self._quota_left(pod.namespace) // (pod.mib * pod.cards))
