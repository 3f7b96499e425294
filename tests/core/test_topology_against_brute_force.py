"""Seeded small trees: a domain is found whenever one exists, at the lowest level, and through evictions too.

The reference tries every assignment of members to cards. TOPOLOGY_SEEDS=2000 searches longer.
"""

import os
from itertools import combinations, product
from random import Random

from schemas import keys
from tests.support.builders import CARD_MIB, a_node
from tests.support.gangs import a_gang
from tests.support.preemption import HIGH, LOW, a_low_pod
from tests.support.rules import HOST, ZONE
from tests.support.topology import RACK, a_hypernode
from tests.support.world import World

SEEDS = range(int(os.environ.get("TOPOLOGY_SEEDS", "40")))
LEVELS = (ZONE, RACK, HOST)  # A node's name has one letter for each.


class Case:
    def __init__(self, seed):
        self.random = random = Random(seed)
        names = ["".join(path) for path in product("ab", "abc", "ab") if random.random() < 0.7] or ["aaa"]
        self.cards = {name: random.randint(1, 3) for name in names}
        self.tenants = {
            (node, card): (random.choice([4000, 9000, CARD_MIB]), random.choice([LOW, LOW, HIGH]))
            for node, count in self.cards.items()
            for card in range(count)
            if random.random() < 0.55
        }
        self.size, self.depth = random.randint(1, 6), random.randint(0, 2)  # Of the required level.
        self.mib, self.each = random.choice([(CARD_MIB, 1), (CARD_MIB, 1), (CARD_MIB, 2), (7000, 1)])

    def world(self, priority=0, annotations=None):
        nodes = (
            a_node(name, count, labels={ZONE: name[0], RACK: name[1]}) for name, count in self.cards.items()
        )
        tenants = (
            a_low_pod(f"{node}-{card}", mib, node, card, priority=own)
            for (node, card), (mib, own) in self.tenants.items()
        )
        tree, notes = self._by_labels() if self.random.random() < 0.5 else self._by_hypernodes()
        gang = a_gang(
            "g",
            self.size,
            self.mib,
            cards=self.each,
            annotations=notes | (annotations or {}),
            spec={"priority": priority},
        )
        return World(*nodes, *tenants, *tree, *gang)

    def _by_labels(self):
        required, preferred = LEVELS[: self.depth], LEVELS[self.depth :]
        return [], {keys.TOPOLOGY_REQUIRED: ",".join(required), keys.TOPOLOGY_PREFERRED: ",".join(preferred)}

    def _by_hypernodes(self):
        tree = [a_hypernode(name, 1, nodes=[name]) for name in self.cards]
        for depth in (2, 1):
            for name in self.domains(depth):
                below = [each for each in self.domains(depth + 1) if each.startswith(name)]
                tree.append(a_hypernode(name, 4 - depth, children=below))
        return tree, {keys.VOLCANO_TIER: str(4 - self.depth)}

    def domains(self, depth):
        return sorted({name[:depth] for name in self.cards})

    def fits(self, domain, evicted=()):
        free = {
            (node, card): CARD_MIB
            - (0 if (node, card) in evicted else self.tenants.get((node, card), (0,))[0])
            for node, count in self.cards.items()
            for card in range(count)
            if node.startswith(domain)
        }
        places = [each for each in combinations(free, self.each) if len({node for node, _ in each}) == 1]

        def place(left, start):
            for position in range(start, len(places)) if left else ():
                if all(free[card] >= self.mib for card in places[position]):
                    free.update({card: free[card] - self.mib for card in places[position]})
                    if place(left - 1, position):
                        return True
                    free.update({card: free[card] + self.mib for card in places[position]})
            return not left

        return place(self.size, 0)

    def deepest_that_fits(self, evicted=()):
        fitting = (
            d for d in range(self.depth, 4) if any(self.fits(each, evicted) for each in self.domains(d))
        )
        return max(fitting, default=None)


def shared_depth(world):
    nodes = [world.node_of(name) for name in world.bound() if name.startswith("g-")]
    return len(os.path.commonprefix(nodes)) if nodes else None  # noqa: RUF071


def test_a_domain_is_found_whenever_one_exists_at_the_lowest_level():
    outcomes = set()
    for seed in SEEDS:
        case = Case(seed)
        found = shared_depth(case.world())
        assert found == case.deepest_that_fits(), seed
        outcomes.add(found)
    assert outcomes >= {None, 1, 2, 3}


def test_evictions_find_a_domain_whenever_they_could_and_touch_no_other():
    evicting = 0
    for seed in SEEDS:
        case = Case(f"preemption {seed}")
        lower = {card for card, (_, priority) in case.tenants.items() if priority < HIGH}
        world = case.world(priority=HIGH).finish()

        assert (shared_depth(world) is None) == (case.deepest_that_fits(lower) is None), seed
        if world.evicted:
            evicting += 1
            assert case.deepest_that_fits() is None, seed
            assert shared_depth(world) >= case.depth, seed
            assert {name[: case.depth] for name in world.evicted} == {world.node_of("g-0")[: case.depth]}, (
                seed
            )
    assert evicting


def test_each_segment_gets_a_host_whenever_the_required_domain_has_enough():
    segments = {keys.KAI_SEGMENT_SIZE: "2", keys.KAI_SEGMENT_REQUIRED: HOST}
    for seed in SEEDS:
        case = Case(f"segments {seed}")
        case.size, case.mib, case.each = 2 * case.random.randint(1, 3), CARD_MIB, 1
        world = case.world(annotations=segments)

        case.size, case.each = case.size // 2, 2  # A segment needs what a pod of two cards does.
        assert shared_depth(world) == case.deepest_that_fits(), seed
        if shared_depth(world) is not None:
            assert all(
                world.node_of(f"g-{2 * i}") == world.node_of(f"g-{2 * i + 1}") for i in range(case.size)
            )
