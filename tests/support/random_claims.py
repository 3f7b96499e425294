"""Seeded random pods with claims, for `random_devices`, which lists the defects that are named here."""

from random import Random

from allot.sandbox.dra.drivers import PCIE_ROOT
from allot.sandbox.dra.manifests import claim_manifest, first_available, request, with_claims
from tests.support.builders import a_container, a_pod
from tests.support.random_devices import SERIAL

_KINDS = ("whole", "whole", "whole", "shared", "shared", "shared", "part", "part", "any", "nic")
_MAY_BE_SHARED = ("shared", "any")
_REQUESTS_BY_CLAIM = ((1,), (1,), (1,), (2,), (2,), (3,), (1, 1), (2, 1))
_TOLERATIONS = (
    {"operator": "Exists"},
    {"key": "xid", "operator": "Exists"},
    {"key": "xid", "operator": "Equal", "value": "79"},
    {"key": "lost", "operator": "Exists", "effect": "NoSchedule"},
)
# {a} stands for the driver's attributes, and {c} for its capacities.
_SELECTORS = (
    "{a}.model == 'A100'",
    "{a}.model in ['A100', 'H100']",
    "{a}.model.lowerAscii().matches('^[al]')",
    "!{a}.model.startsWith('L')",
    "{a}.numa == 0",
    "{a}.numa + 1 > 1 || {a}.model.size() == 4",
    "{a}.compute.compareTo(semver('8.6.0')) >= 0",
    "{a}.compute.isLessThan(semver('9.0.0'))",
    "{a}.compute.major() == 8 && {a}.compute.minor() < 9",
    "{a}.compute == semver('8.0.0')",
    "{c}.memory.compareTo(quantity('16Gi')) >= 0",
    "{c}.memory.isGreaterThan(quantity('17G'))",
    "{c}.memory == quantity('16384Mi')",
    "sign({c}.memory.sub(quantity('20Gi'))) < 0",
    "{c}.memory.add(1).asInteger() % 2 == 1",
    "has({a}.ecc)",
    "'ecc' in {a} && {a}.ecc",
    "{a}.?ecc.orValue(true)",
    "{a}.ecc || true",
    "cel.bind(own, {a}, own.numa == 1 || own.model == 'H100')",
    "!has(device.attributes['other.example.com'].model)",
    "device.attributes['resource.kubernetes.io'].pcieRoot != 'pci0'",
    "['L40', 'H100'].exists(model, model == {a}.model)",
    "!device.allowMultipleAllocations",
)
_FAILING_SELECTORS = ("{a}.absent == 1", "{a}.compute.isLessThan(semver('7.5'))")


class RandomPod:
    def __init__(self, world, number):
        self.name = f"{world.name}-p{number}"
        self.features, self.claims = set(), []
        self._world, self._random = world, Random(self.name)
        self._sizes = self._random.choice(_REQUESTS_BY_CLAIM)
        self.manifest = self._pod()

    def _chance(self, probability):
        return self._random.random() < probability

    def _uses(self, feature, probability):
        is_used = self._chance(probability)
        if is_used:
            self.features.add(feature)
        return is_used

    def _pod(self):
        containers = [a_container()]
        if self._uses("extended resource", 0.12):
            counts = self._random.choice(((1,), (1,), (2,), (3,), (1, 1)))
            containers = [a_container(limits={self._world.resource: count}) for count in counts]
        pod = a_pod(self.name, containers=containers, spec={"nodeSelector": {"world": self._world.name}})
        if self.features and self._chance(0.6):
            return pod
        self.claims = [self._claim(position) for position in range(len(self._sizes))]
        if len(self.claims) > 1:
            self.features.add("several claims")
        named = list(self.claims)
        if self._world.claims and self._uses("shared claim", 0.1):
            named.append(self._random.choice(self._world.claims))
        return with_claims(pod, *(claim["metadata"]["name"] for claim in named))

    def _claim(self, position):
        size, driver = self._sizes[position], self._world.driver
        ends_search = position == len(self._sizes) - 1 and "extended resource" not in self.features
        requests = [self._request(f"r{i}", ends_search and i == size - 1) for i in range(size)]
        constraints = []
        if self._uses("matchAttribute", 0.25):
            own = f"{driver}/{self._random.choice(('numa', 'model', 'lane', 'parent', 'compute'))}"
            attribute = self._random.choice((PCIE_ROOT, own, own))
            constraints.append({"matchAttribute": attribute, "requests": self._some_of(requests)})
        if size > 1 and self._uses("distinctAttribute", 0.3):
            # DISTINCT BY ADDRESS: no two devices share a uuid.
            constraints.append({"distinctAttribute": f"{driver}/uuid", "requests": self._some_of(requests)})
        last = requests[-1].get("exactly", {})
        if last.get("count", 1) > 1 and last["deviceClassName"].endswith(_MAY_BE_SHARED):
            # ONE CARD TWICE: this forbids it, as long as the search does not come back to the request.
            constraints.append({"distinctAttribute": f"{driver}/{SERIAL}", "requests": [f"r{size - 1}"]})
            self.features.add("two shared cards")
        return claim_manifest(f"{self.name}-c{position}", *requests, constraints=constraints)

    def _some_of(self, requests):
        """An empty list stands for all."""
        if self._chance(0.6):
            return []
        names = [each["name"] for each in requests]
        for each in requests:
            names += [f"{each['name']}/{other['name']}" for other in each.get("firstAvailable", ())]
        return self._random.sample(names, min(2, len(names)))

    def _request(self, name, ends_search):
        if self._uses("firstAvailable", 0.2):
            # LATE ALL: only the first may ask for all.
            others = [self._exactly(f"a{i}", may_take_all=i == 0) for i in range(self._random.randint(2, 3))]
            return first_available(*others, name=name)
        made = self._exactly(name, may_take_all=True, most_shared=2 if ends_search else 1)
        if self._uses("admin access", 0.07):
            made["exactly"]["adminAccess"] = True
        if self._uses("failing selector", 0.015):
            made["exactly"]["selectors"] = [{"cel": {"expression": self._selector(_FAILING_SELECTORS)}}]
        return made

    def _exactly(self, name, may_take_all, most_shared=1):
        choice = self._random.choice
        kind = "absent" if self._uses("missing class", 0.005) else choice(_KINDS)
        self.features.add(f"class {kind}")
        count = choice((1, 1, 1, 2, 2, 3) if kind != "nic" else (1, 1, 1, 2))
        if kind in _MAY_BE_SHARED:
            count = min(count, most_shared)
            # WRONG CARD: for `All`, that check is the only one that counts the pod's other requests.
            may_take_all = may_take_all and self._sizes == (1,)
        if may_take_all and self._uses("All", 0.12):
            count = None
        fields, selectors = {}, []
        if kind != "nic" and self._uses("selector", 0.4):
            selectors = [self._selector(_SELECTORS) for _ in range(choice((1, 1, 2)))]
        if self._uses("capacity", 0.8 if kind == "shared" else 0.1):
            fields["capacity"] = self._capacity()
        if self._uses("toleration", 0.3):
            fields["tolerations"] = self._random.sample(_TOLERATIONS, choice((1, 2)))
        return request(f"{self._world.name}-{kind}", *selectors, name=name, count=count, **fields)

    def _capacity(self):
        memory = self._random.choice(("1", "1000000001", "3Gi", "5Gi", "8Gi", "11500Mi", "13Gi", "17Gi"))
        capacity = {f"{self._world.driver}/memory" if self._chance(0.03) else "memory": memory}
        return capacity | ({"cores": self._random.choice((1, 25, 55))} if self._chance(0.25) else {})

    def _selector(self, patterns):
        attributes, capacity = (
            f"device.{each}['{self._world.driver}']" for each in ("attributes", "capacity")
        )
        return self._random.choice(patterns).format(a=attributes, c=capacity)
