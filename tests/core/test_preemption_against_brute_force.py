"""The search against every subset of the pods of small nodes, judged by arithmetic that shares no code."""

import random
from collections import Counter
from dataclasses import dataclass
from itertools import chain, combinations, product

import pytest

from tests.support.builders import a_container, a_node
from tests.support.preemption import a_budget, a_high_pod, a_low_pod
from tests.support.world import World

MIB, SLOTS, CPU, PRIORITY = 12, 3, 8, 50
PORT = [{"containerPort": 80, "hostPort": 80}]


@dataclass(frozen=True)
class Running:
    name: str
    node: str
    cards: tuple
    mib: int
    cores: int
    cpu: int
    port: bool
    priority: int
    age: int
    app: str

    def manifest(self):
        shares = "".join(f"GPU-{self.node}-{card},NVIDIA,{self.mib},{self.cores}:" for card in self.cards)
        return a_low_pod(
            self.name,
            self.mib,
            self.node,
            cards=len(self.cards),
            cpu=self.cpu,
            ports=PORT if self.port else None,
            priority=self.priority,
            age=self.age,
            labels={"app": self.app},
            annotations={"hami.io/vgpu-devices-allocated": f"{shares};"},
        )


class Case:
    def __init__(self, seed):
        pick = random.Random(seed).choice
        self.cards, self.nodes = pick([1, 2, 3]), ["a", "b", "c"][: pick([1, 2, 3])]
        self.budgets = {app: pick([0, 1, 1, 2]) for app in "xy"[: pick([0, 1, 2])]}
        self.asks = [
            (pick(range(1, self.cards + 1)), pick([2, 4, 6, 9, 12]), pick([0, 10, 50, 100]))
            for _ in range(pick([1, 1, 1, 2]))
        ]
        self.cpu, self.port = pick([0, 1, 3, 6]), pick([False, False, True])
        priorities, self.pods = pick([[10], [10, 10, 20, 60], [-5, 10, 20, 30, 50]]), []
        for node, i in product(self.nodes, range(12)):
            cards = tuple({pick(range(self.cards)) for _ in range(pick([1, 1, 2]))})
            sizes = pick([1, 3, 4, 6, 8]), pick([0, 20, 50]), pick([0, 1, 2]), pick([False] * 5 + [True])
            pod = Running(
                f"{node}{i}", node, cards, *sizes, pick(priorities), pick(range(1, 30)), pick("xyz")
            )
            there = [each for each in self.pods if each.node == node]
            if len(there) < 7 and self.holds([*there, pod]):
                self.pods.append(pod)

    def holds(self, pods):
        return (
            sum(pod.cpu for pod in pods) <= CPU
            and sum(pod.port for pod in pods) <= 1
            and all(
                mib <= MIB and cores <= 100 and slots <= SLOTS
                for mib, cores, slots in self.loads(pods).values()
            )
        )

    def loads(self, pods):
        on = {card: [pod for pod in pods if card in pod.cards] for card in range(self.cards)}
        return {c: (sum(p.mib for p in on[c]), sum(p.cores for p in on[c]), len(on[c])) for c in on}

    def fits_without(self, node, victims):
        pods = [pod for pod in self.pods if pod.node == node and pod not in victims]
        if sum(pod.cpu for pod in pods) + self.cpu > CPU or (self.port and any(pod.port for pod in pods)):
            return False
        return self.places(self.asks, self.loads(pods))

    def places(self, asks, loads):
        if not asks:
            return True
        (count, mib, cores), *rest = asks
        free = [
            card
            for card, (used_mib, used_cores, slots) in loads.items()
            if used_mib + mib <= MIB
            and used_cores + max(cores, 1) <= 100
            and slots < (1 if cores == 100 else SLOTS)
        ]
        return any(
            self.places(
                rest, loads | {c: (loads[c][0] + mib, loads[c][1] + cores, loads[c][2] + 1) for c in chosen}
            )
            for chosen in combinations(free, count)
        )

    def working_sets(self, node):
        lower = [pod for pod in self.pods if pod.node == node and pod.priority < PRIORITY]
        for victims in chain.from_iterable(combinations(lower, n) for n in range(len(lower) + 1)):
            apps = Counter(pod.app for pod in victims)
            if all(apps[app] <= n for app, n in self.budgets.items()) and self.fits_without(node, victims):
                yield frozenset(victims)

    def run(self, nodes):
        world = World(
            *(
                a_node(n, [{"count": SLOTS}] * self.cards, mib=MIB, allocatable={"cpu": str(CPU)})
                for n in nodes
            ),
            *(pod.manifest() for pod in self.pods if pod.node in nodes),
            *(a_budget(app, allowed, app=app) for app, allowed in self.budgets.items()),
        )
        containers = [a_container(mib, cards=count, cores=cores) for count, mib, cores in self.asks]
        containers.append(a_container(cpu=self.cpu, ports=PORT if self.port else None))
        world.add(a_high_pod("h", priority=PRIORITY, containers=containers))
        return frozenset(pod for pod in self.pods if pod.name in world.evicted), world.finish().node_of("h")


def harm(victims):
    top = max(pod.priority for pod in victims)
    oldest = max(pod.age for pod in victims if pod.priority == top)
    return top, sum(pod.priority + 2**31 for pod in victims), len(victims), oldest


@pytest.mark.parametrize("seeds", [range(start, start + 100) for start in range(0, 300, 100)], ids=str)
def test_a_valid_minimal_set_is_found_whenever_one_exists(seeds):
    kinds = Counter()
    for seed in seeds:
        case = Case(seed)
        sets = {node: list(case.working_sets(node)) for node in case.nodes}
        every = [each for found in sets.values() for each in found]

        victims, node = case.run(case.nodes)

        assert bool(node) == bool(every), seed
        if not every or frozenset() in every:
            assert not victims, seed
            continue
        kinds[min(len(victims), 2)] += 1
        assert victims in sets[node], seed
        assert not any(case.fits_without(node, victims - {spared}) for spared in victims), seed
        assert harm(victims)[0] == min(harm(each)[0] for each in every), seed
        # No bound may hide a node: each alone must do no better.
        alone = [case.run([other])[0] for other in case.nodes if sets[other] and other != node]
        assert all(harm(victims) <= harm(each) for each in alone), seed
    assert kinds[1] > 5 and kinds[2] > 5
