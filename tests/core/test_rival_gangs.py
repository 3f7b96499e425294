"""Three workers on one ledger. The seed chooses when each claims, decides and commits."""

import random
from collections import Counter

import pytest

from allot.offline.cluster import at_once
from allot.reports.audit import overbookings
from scheduler.claims import Claims
from scheduler.commits import commit_for
from scheduler.core.decide import decide
from scheduler.core.view.view import View
from scheduler.mirror import Mirror
from schemas.seat import Stage
from tests.support.builders import a_node, a_pod
from tests.support.gangs import a_group, members, sla
from tests.support.world import World

NODES, CARDS = 3, 2


class RacingWorld(World):
    """Nothing settles by itself: `move` takes one step of one actor."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.accepted = Counter()
        super().__init__(*(a_node(f"n{i}", CARDS) for i in range(NODES)), sla_hold_seconds=20)
        self.workers = [self._work(name) for name in "abc"]

    def settle(self):
        return self

    def move(self):
        if self.random.random() < 0.8:
            next(self.random.choice(self.workers))
        else:
            for order in self.offline.dispatcher.orders(self.now):
                self.carry_out(order)
        at_once(self.offline.mirror.advance())

    def _work(self, name):
        ledger = self.offline.ledger
        mirror = Mirror(ledger, View(self.view.policy, self.view.epoch))
        claims = Claims(name, mirror)
        while True:
            yield
            at_once(mirror.advance())
            if claim := at_once(claims.next(2, self.now)):
                yield
                commit = commit_for(
                    mirror.view, claim, decide(mirror.view, claim.keys, self.now), name, self.now
                )
                yield
                before = self.seated()
                accepted = at_once(ledger.commit(commit))
                self.accepted[accepted == len(commit.transactions)] += 1
                at_once(self.offline.mirror.advance())
                for gang, count in (self.seated() - before).items():
                    assert before[gang] + count >= self.minimum(gang)

    def seated(self):
        pods = (self.view.pods[key] for key, seat in self.view.seats.items() if seat.stage is not Stage.HELD)
        return Counter(pod.name.partition("-")[0] for pod in pods if pod.name.startswith("gang"))

    def minimum(self, gang):
        return self.objects["volcano-podgroup", gang]["spec"]["minMember"]

    def pods(self, unit):
        return [name for kind, name in self.objects if kind == "pod" and name.partition("-")[0] == unit]


def arrivals(chance):
    """Each gang fits the empty cluster, and most pairs do not."""
    manifests = [a_pod(f"lone{i}", chance.choice([4096, 16384])) for i in range(4)]
    for i in range(4):
        mib = chance.choice([8192, 12288, 16384])
        size = chance.randint(3, NODES * CARDS)
        notes = chance.choice([{}, sla("1s"), sla("3s")])
        manifests.append(a_group(f"gang{i}", size, annotations=notes))
        manifests += members(f"gang{i}", size + chance.randint(0, 1), mib=mib)
    chance.shuffle(manifests)
    return manifests


def race(seed):
    world = RacingWorld(seed)
    chance = world.random
    coming, units = arrivals(chance), {f"{kind}{i}" for kind in ("gang", "lone") for i in range(4)}
    for _ in range(20_000):
        world.move()
        event = chance.random()
        if event < 0.3 and coming:
            world.add(coming.pop())
        elif event < 0.33:
            world.now += chance.choice([0.5, 1, 6])  # The longest lets another worker take over a claim.
        elif event < 0.34 and ("volcano-podgroup", gang := f"gang{chance.randrange(4)}") in world.objects:
            if not world.seated()[gang] and not coming and gang in units:
                world.change_group(
                    gang, {"spec": {"minMember": chance.randint(2, min(6, len(world.pods(gang))))}}
                )
        elif event < 0.4 and not coming:
            unit = chance.choice(sorted(units))
            bound = [name for name in world.pods(unit) if world.node_of(name)]
            if len(bound) >= (world.minimum(unit) if unit.startswith("gang") else 1):
                assert not list(overbookings(world.view))
                for name in world.pods(unit):
                    world.remove(name)
                units.remove(unit)
        if not units:
            return world
    raise AssertionError(f"{sorted(units)} never started")


@pytest.mark.parametrize("seeds", [range(start, start + 10) for start in (0, 10, 20)], ids=str)
def test_no_gang_is_committed_below_its_minimum_and_every_rival_gets_its_turn(seeds):
    worlds = [race(seed) for seed in seeds]

    assert sum(world.accepted[False] for world in worlds) > len(worlds)  # The workers did collide.
    assert all(at_once(world.offline.ledger.counters()) == {} for world in worlds)
