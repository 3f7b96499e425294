"""Seeded random slices, classes and claims in use, on which kube-scheduler 1.34.3 is a sound judge.

Where a defect of that release is kept out, here or in `random_claims`, it is named in capitals:

- WRONG CARD. It also checks the room of a request's n-th device on the slice's n-th, and crashes without one.
- ONE CARD TWICE. It gives both devices of `count: 2` on one shared card.
- DISTINCT BY ADDRESS. `distinctAttribute` compares pointers, so it tells devices apart, not values.
- LATE ALL. After the first device of an alternative with `All`, it goes on with the first alternative.
- SHARES DRAW NOTHING. A shared device that is in use is not taken off its counters.
- LEAKED COUNTERS. A device that a taint or a constraint refuses keeps its draw for the rest of the search.
- INCOMPLETE POOLS. It allocates from them.

These cannot be kept out, nor can counters that leak by a constraint. The differential test excuses them:

- ADMIN NEEDS ROOM. Admin access to a device in use must fit its capacity and counters once more.
- SERVED TWICE. If a pod has claims, an extended resource takes DRA devices even where a plugin serves it.
- HIDDEN TAINT. A tainted card fails a request for `All`, but not if it is shared and lacks room.
"""

from copy import deepcopy
from random import Random
from uuid import UUID

from allot.sandbox.dra.drivers import PCIE_ROOT
from allot.sandbox.dra.manifests import (
    Version,
    allocated,
    amounts,
    claim_manifest,
    class_manifest,
    device,
    request,
    result,
    slice_manifest,
)
from allot.sandbox.dra.usage import Inventory
from tests.support.builders import a_node

NODES = 6
_FILLER, SERIAL = "filler", "serial"
_SOME_POD = {"metadata": {"name": "elsewhere", "uid": "elsewhere"}}
_MEMORY_POLICIES = (
    None,
    {"default": "4Gi", "validRange": {"min": "1Gi"}},
    {"default": "16Gi", "validRange": {"min": "1Mi", "max": "16Gi", "step": "1Mi"}},
    {"default": "5Gi", "validRange": {"min": "2Gi", "max": "11Gi", "step": "3Gi"}},
    {"default": "4Gi", "validValues": ["2Gi", "4Gi", "12Gi"]},
)


def without_workarounds(raw):
    """Return an object without what is there for kube-scheduler's defects alone."""
    raw = deepcopy(raw)
    if raw["kind"] == "ResourceSlice":
        raw["spec"]["devices"] = [each for each in raw["spec"]["devices"] if _FILLER not in each["name"]]
    if raw["kind"] == "ResourceClaim":
        constraints = raw["spec"]["devices"].get("constraints", [])
        constraints[:] = [each for each in constraints if SERIAL not in each.get("distinctAttribute", "")]
    return raw


class RandomDevices:
    """Its nodes, drivers and classes are named after the seed, so that many can share an API server."""

    def __init__(self, seed):
        self._random, self.name = Random(seed), f"w{seed}"
        self.driver, self._nic_driver = (f"{kind}.{self.name}.example.com" for kind in ("gpu", "nic"))
        self.resource = f"{self.name}.example.com/gpu"
        self._serials = iter(range(10**6))
        self.nodes = [self._node(number) for number in range(NODES)]
        self._names = [node["metadata"]["name"] for node in self.nodes]
        self.slices = [each for node in self._names for each in self._local_slices(node)]
        self.slices += self._network_slices()
        self.claims = self._claims_in_use()

    @property
    def objects(self):
        return [*self.nodes, *self._classes(), *self._padded_slices(), *self.claims]

    def _chance(self, probability):
        return self._random.random() < probability

    def _node(self, number):
        labels = {"world": self.name, "rack": f"{self.name}-r{number % 3}"}
        from_plugin = {self.resource: "2"} if self._chance(0.15) else None
        return a_node(f"{self.name}-n{number}", 0, labels=labels, allocatable=from_plugin)

    def _classes(self):
        ours, kind = f"device.driver == '{self.driver}'", f"device.attributes['{self.driver}'].kind"
        nics = f"device.driver == '{self._nic_driver}' && has(device.attributes['{self._nic_driver}'].numa)"
        return [
            class_manifest(
                f"{self.name}-whole", ours, f"{kind} == 'whole'", extendedResourceName=self.resource
            ),
            class_manifest(f"{self.name}-part", f"{ours} && {kind} == 'part'"),
            class_manifest(f"{self.name}-shared", f"{ours} && {kind} == 'shared'"),
            class_manifest(f"{self.name}-any", ours, f"{kind} != '{_FILLER}'"),
            class_manifest(f"{self.name}-nic", nics),
        ]

    def _device(self, kind, memory, **fields):
        choice, serial = self._random.choice, next(self._serials)
        attributes = {
            "kind": kind,
            "uuid": f"GPU-{serial}",
            SERIAL: serial,
            choice(("model", f"{self.driver}/model")): choice(("A100", "A100", "H100", "L40")),
            "numa": choice((0, 1)),
            "compute": Version(choice(("8.0.0", "8.6.0", "9.0.0", "10.0.0", "9.0.0-rc.1"))),
            PCIE_ROOT: choice(("pci0", "pci1")),
        }
        if self._chance(0.6):
            attributes["ecc"] = self._chance(0.7)
        if self._chance(0.8):
            attributes["lane"] = choice((1, 1, "1", True, Version("1.0.0")))
        if self._chance(0.15) and "consumesCounters" not in fields:  # LEAKED COUNTERS
            taint = choice(({"key": "xid", "value": "79"}, {"key": "xid", "value": "48"}, {"key": "lost"}))
            fields["taints"] = [taint | {"effect": choice(("NoSchedule", "NoExecute"))}]
        if self._chance(0.05):
            fields |= {"bindsToNode": True, "bindingConditions": ["Up"], "bindingFailureConditions": ["Down"]}
        return device(f"{kind}-{serial}", attributes, {"memory": memory}, **fields)

    def _whole(self, **fields):
        return self._device("whole", self._random.choice(("16Gi", "24Gi", "80G")), **fields)

    def _shared(self, **fields):
        """SHARES DRAW NOTHING: it has no counters."""
        policy = self._random.choice(_MEMORY_POLICIES)
        memory = {"value": "16Gi"} | ({"requestPolicy": policy} if policy else {})
        card = self._device("shared", memory, allowMultipleAllocations=True, **fields)
        if self._chance(0.6):
            by_tens = {"min": "0", "max": "100", "step": "10"}
            policy = {"default": self._random.choice(("0", "30", "100")), "validRange": by_tens}
            card["capacity"]["cores"] = {"value": "100", "requestPolicy": policy}
        return card

    def _partitioned(self, card):
        """Return a card of four memory slices as its counter set, and some ways to divide it."""

        def counters(start, size):
            return amounts({f"slice-{start + i}": 1 for i in range(size)} | {"engines": min(size, 3)})

        devices = []
        for start, size in self._random.sample([(0, 4), (0, 2), (2, 2), (0, 1), (1, 1), (2, 1), (3, 1)], 4):
            draws = [{"counterSet": card, "counters": counters(start, size)}]
            devices.append(
                self._device("whole" if size == 4 else "part", f"{8 * size}Gi", consumesCounters=draws)
            )
            devices[-1]["attributes"]["parent"] = {"string": card}
        return {"devices": devices, "sharedCounters": [{"name": card, "counters": counters(0, 4)}]}

    def _nic(self, **fields):
        choice = self._random.choice
        attributes = {"numa": choice((0, 1)), PCIE_ROOT: choice(("pci0", "pci1"))}
        return device(f"nic-{next(self._serials)}", attributes, **fields)

    def _local_slices(self, node):
        """INCOMPLETE POOLS: the newest generation has all its slices."""
        random, parts = self._random, []
        if self._chance(0.75):
            parts.append({"devices": [self._whole() for _ in range(random.randint(1, 4))]})
        if self._chance(0.55):
            parts.append({"devices": [self._shared() for _ in range(random.randint(1, 3))]})
        parts += [self._partitioned(f"card-{number}") for number in range(random.choice((0, 0, 1, 2)))]
        slices = [
            slice_manifest(self.driver, node, part=number, parts=len(parts), generation=2, **part)
            for number, part in enumerate(parts)
        ]
        if parts and self._chance(0.25):
            slices.append(slice_manifest(self.driver, node, [self._whole(), self._shared()], generation=1))
        if self._chance(0.6):
            slices.append(slice_manifest(self._nic_driver, node, [self._nic()], generation=2))
        return slices

    def _reach(self):
        rack = {"key": "rack", "operator": "In", "values": [f"{self.name}-r{self._random.randrange(3)}"]}
        by_rack = {"nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": [rack]}]}}
        return self._random.choice((by_rack, by_rack, {"allNodes": True}, {"nodeName": self._names[0]}))

    def _network_slices(self):
        slices = []
        for driver, make in (
            (self.driver, self._whole),
            (self.driver, self._shared),
            (self._nic_driver, self._nic),
        ):
            pool = f"{self.name}-net{len(slices)}"
            if self._chance(0.3):
                slices.append(slice_manifest(driver, pool, [make()], generation=2, **self._reach()))
            elif self._chance(0.3):
                devices = [make(**self._reach()) for _ in range(2)]
                slices.append(
                    slice_manifest(driver, pool, devices, generation=2, perDeviceNodeSelection=True)
                )
        return slices

    def _padded_slices(self):
        """WRONG CARD: each slice starts with roomy devices of no class, as many as a request can take."""
        slices, fillers = deepcopy(self.slices), self._most_in_reach()
        for spec in (each["spec"] for each in slices):
            where = {"nodeName": "nowhere"} if "perDeviceNodeSelection" in spec else {}
            spec["devices"][:0] = [
                device(
                    f"{_FILLER}-{next(self._serials)}",
                    {"kind": _FILLER},
                    {"memory": "1Ti", "cores": 1000},
                    **where,
                )
                for _ in range(fillers)
            ]
        return slices

    def _most_in_reach(self):
        def in_reach(node):
            specs = (each["spec"] for each in self.slices if each["spec"]["driver"] == self.driver)
            return sum(len(spec["devices"]) for spec in specs if spec.get("nodeName", node) == node)

        return max(5, *map(in_reach, self._names))

    def _claims_in_use(self):
        current = [each for each in self.slices if each["spec"]["pool"]["generation"] == 2]
        inventory, claims, load = Inventory(current), [], self._random.choice((0.1, 0.3, 0.5))
        for spec in (each["spec"] for each in current):
            for card in spec["devices"] * 2:
                if self._chance(load / 2) or (self._chance(load) and "allowMultipleAllocations" in card):
                    claim = self._allocated(f"{self.name}-used{len(claims)}", spec, card)
                    if not any(inventory.faults([*claims, claim])):
                        claims.append(claim)
        return claims

    def _allocated(self, name, spec, card):
        """It is reserved, or kube-scheduler would free it for a pod that cannot reach it."""
        admin = {"adminAccess": True} if self._chance(0.1) else {}
        taken = result(spec["driver"], spec["pool"]["name"], card["name"], **admin)
        if "allowMultipleAllocations" in card:
            used = {
                "memory": self._random.choice(("2Gi", "4Gi", "11Gi")),
                "cores": self._random.choice(("0", "40")),
            }
            taken["shareID"] = str(UUID(int=self._random.getrandbits(128), version=4))
            taken["consumedCapacity"] = {key: used[key] for key in card["capacity"]}
        where = card if "perDeviceNodeSelection" in spec else spec
        claim = claim_manifest(name, request(f"{self.name}-any", **admin))
        claim = allocated(claim, where.get("nodeName", ""), taken, pods=[_SOME_POD])
        if "nodeSelector" in where:
            claim["status"]["allocation"]["nodeSelector"] = where["nodeSelector"]
        return claim
