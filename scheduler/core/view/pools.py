"""The devices that DRA drivers publish, by pool and by node, and which of them count as cards."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass

from schemas.dra.allocation import DRA, Result
from schemas.dra.devices import Counters, Device, ResourceSlice, TaintRule
from schemas.node import Node
from schemas.seat import Grant
from schemas.selectors import Taint
from schemas.vendors.cards import Card
from schemas.vendors.vendor import NOMINAL_MIB

ALL_CORES = 100
MANY_SLOTS = 1000  # A driver sets no limit on a device's sharers.
_MIB = 1000 << 20  # In thousandths of a byte.
_LARGEST = 2**24  # Of a card's MiB or cores, which scores multiply.


@dataclass(eq=False, slots=True)
class PoolDevice:
    spec: Device
    pool: "Pool"
    id: str
    taints: tuple[Taint, ...]  # Those that need a toleration.
    whole: str  # Names the counter of the allocations that take all of it,
    shares: str  # and that of those that take a share.
    card: Card | None = None  # The one that it is, or is a part of.

    def capacity_counter(self, name: str) -> str:
        return f"capacity:{self.id}:{name}"

    def attribute(self, name: str) -> Hashable:
        """Return the value at DOMAIN/NAME, together with its type, or None."""
        spec = self.spec
        for written in (name, name.removeprefix(f"{self.pool.driver}/")):
            if written in spec.attributes:
                return type(spec.attributes[written]).__name__, spec.attributes[written]
            if written in spec.versions:
                return spec.versions[written]
        return None

    def is_reached_by(self, node: Node) -> bool:
        if self.spec.node:
            return self.spec.node == node.name
        return self.spec.nodes is None or self.spec.nodes.matches(node.name, node.labels)

    def grant(self, consumed: Sequence[tuple[str, int]] | None) -> Grant | None:
        """Return what an allocation takes of the card, for scores, queues and reports."""
        if self.card is None:
            return None
        if consumed is None:
            memory_mib = _memory_mib(self.spec) or self.card.memory_mib
            cores = self.card.cores if memory_mib >= self.card.memory_mib else 0
        else:
            amounts = dict(consumed)
            memory_mib = min(-(-amounts.get("memory", 0) // _MIB), self.card.memory_mib)
            cores = min(-(-amounts.get("cores", 0) // 1000), self.card.cores)
        return Grant(
            container=0, vendor=DRA, card=self.card.id, memory_mib=memory_mib, cores=cores, lasting=True
        )


class Pool:
    """The slices of one pool's latest generation. It is made anew when one of them changes."""

    def __init__(self, slices: Collection[ResourceSlice], rules: Collection[TaintRule]) -> None:
        generation = max(each.generation for each in slices)
        current = sorted(
            (each for each in slices if each.generation == generation), key=lambda each: each.name
        )
        self.id, self.driver, self.name = current[0].pool_id, current[0].driver, current[0].pool
        # Only if one node reaches all of it can that node's own counters say what is in use.
        self.node = current[0].node if all(each.node == current[0].node for each in current) else ""
        self.counters: Counters = {name: sizes for each in current for name, sizes in each.counters.items()}
        self.devices = [self._device(device, rules) for each in current for device in each.devices]
        self.by_name = {device.spec.name: device for device in self.devices}
        self.drawing_on: dict[str, list[PoolDevice]] = {}  # By counter set.
        for device in self.devices:
            for name in device.spec.draws:
                self.drawing_on.setdefault(name, []).append(device)
        self.problem = self._problem(current)
        self.cards = tuple(self._make_cards())

    def _device(self, spec: Device, rules: Collection[TaintRule]) -> PoolDevice:
        added = (
            rule.taint for rule in rules if rule.taint and rule.covers(self.driver, self.name, spec.name)
        )
        taints = {taint for taint in (*spec.taints, *added) if taint.effect in ("NoSchedule", "NoExecute")}
        device_id = f"{self.id}/{spec.name}"
        in_order = tuple(sorted(taints, key=lambda taint: (taint.key, taint.value, taint.effect)))
        return PoolDevice(spec, self, device_id, in_order, f"device:{device_id}", f"shares:{device_id}")

    def _problem(self, slices: Sequence[ResourceSlice]) -> str:
        if unread := next((each for each in slices if each.problem), None):
            return f"its ResourceSlice {unread.name} cannot be read: {unread.problem}"
        if len(slices) != slices[0].slices:
            return f"it has {len(slices)} of its {slices[0].slices} ResourceSlices"
        if len(self.by_name) < len(self.devices):
            return "it lists a device twice"
        for device in self.devices:
            for name, draws in device.spec.draws.items():
                if name not in self.counters or not draws.keys() <= self.counters[name].keys():
                    return f"its device {device.spec.name} draws on a counter that it lacks"
        return ""

    def _make_cards(self) -> Iterator[Card]:
        """Devices that draw on one counter set, or that have one parent, are parts of one card."""
        groups: dict[Hashable, list[PoolDevice]] = {}
        for device in self.devices:
            spec = device.spec
            if "memory" in spec.capacity or serves_gpus(self.driver):
                parent = min(spec.draws, default=None) or spec.attributes.get("parentUUID")
                groups.setdefault(parent or device, []).append(device)
        for index, parts in enumerate(groups.values()):
            card = self._card(index, parts)
            for part in parts:
                part.card = card
            yield card

    def _card(self, index: int, parts: Sequence[PoolDevice]) -> Card:
        largest = max(parts, key=lambda part: _memory_mib(part.spec))
        spec = largest.spec
        memory_mib = _memory_mib(spec) if spec.draws else sum(_memory_mib(part.spec) for part in parts)
        cores = spec.capacity["cores"].value // 1000 if spec.shareable and "cores" in spec.capacity else 0
        return Card(
            id=f"{self.driver}/{spec.name}" if self.name == self.node else largest.id,
            index=index,
            model=str(spec.attributes.get("productName", self.driver)),
            memory_mib=min(memory_mib, _LARGEST) or NOMINAL_MIB,
            cores=min(cores, _LARGEST) or ALL_CORES,
            slots=MANY_SLOTS if any(part.spec.shareable for part in parts) else len(parts),
            mode=self.driver,
            healthy=not self.problem and not all(part.taints for part in parts),
        )


def serves_gpus(driver: str) -> bool:
    return "gpu" in driver


def _memory_mib(device: Device) -> int:
    return min(device.capacity["memory"].value // _MIB, _LARGEST) if "memory" in device.capacity else 0


class Pools:
    def __init__(self) -> None:
        self.by_id: dict[str, Pool] = {}
        self._slices: dict[str, dict[str, ResourceSlice]] = {}
        self._rules: dict[str, TaintRule] = {}
        self._by_node: dict[str, list[Pool]] = {}  # Sorted. Those that span nodes are under "".

    def local_to(self, node: str) -> Sequence[Pool]:
        return self._by_node.get(node, ())

    @property
    def spanning(self) -> Sequence[Pool]:
        return self._by_node.get("", ())

    def device_of(self, result: Result) -> PoolDevice | None:
        pool = self.by_id.get(result.pool_id)
        return pool.by_name.get(result.device) if pool else None

    def file_slice(self, old: ResourceSlice | None, new: ResourceSlice | None) -> set[str]:
        """Return the ids of the pools that must be made anew."""
        if old:
            del self._slices[old.pool_id][old.key]
        if new:
            self._slices.setdefault(new.pool_id, {})[new.key] = new
        return {each.pool_id for each in (old, new) if each}

    def file_rule(self, old: TaintRule | None, new: TaintRule | None) -> set[str]:
        if old:
            del self._rules[old.key]
        if new:
            self._rules[new.key] = new
        rules = [rule for rule in (old, new) if rule]
        pools = self.by_id.values()
        return {
            pool.id for pool in pools for rule in rules if rule.covers(pool.driver, pool.name, rule.device)
        }

    def remake(self, pool_id: str) -> set[str]:
        """Return the nodes that it was or is local to, with "" for all."""
        nodes = set()
        if old := self.by_id.pop(pool_id, None):
            nodes.add(old.node)
            self._by_node[old.node].remove(old)
            if not self._by_node[old.node]:
                del self._by_node[old.node]
        if slices := self._slices[pool_id]:
            new = self.by_id[pool_id] = Pool(slices.values(), self._rules.values())
            nodes.add(new.node)
            self._by_node[new.node] = sorted([*self.local_to(new.node), new], key=lambda pool: pool.id)
        else:
            del self._slices[pool_id]
        return nodes
