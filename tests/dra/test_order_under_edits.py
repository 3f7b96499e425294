"""One device goes to equal pods by their age, however their orders are interrupted."""

from random import Random

import pytest

from allot.sandbox.dra.drivers import NVIDIA
from allot.sandbox.dra.manifests import (
    claim_manifest,
    class_manifest,
    device,
    request,
    slice_manifest,
    with_claims,
)
from schemas import keys
from schemas.orders import Bind, ReleaseClaim, Report
from tests.support.builders import CARD_MIB, a_node, a_pod, merged
from tests.support.dra import (
    CLAIM,
    CLASSES,
    a_claiming_pod,
    a_cpu_pod,
    a_dra_node,
    a_share,
    allocate,
    by_limit,
    free_claims,
)
from tests.support.preemption import a_low_pod
from tests.support.queues import an_own_queue
from tests.support.world import World

pytestmark = pytest.mark.usefixtures("no_refreshes")

NAMES = [f"p{i}" for i in range(5)]


ON_THE_ARENA = {"nodeSelector": {"kubernetes.io/hostname": "n"}}
NIC = "nic.example.com"
NIC_CLASS = class_manifest(NIC, f"device.driver == '{NIC}'")
# Each has room for one such request. The last has a device plugin.
ARENAS = [
    (a_dra_node(), request(NVIDIA)),
    (a_dra_node(kind="hami"), a_share("10Gi", 60)),
    ([a_node(cards=0), NIC_CLASS, slice_manifest(NIC, "n", [device("nic", {})])], request(NIC)),
    (
        [a_node(cards=0), NIC_CLASS, slice_manifest(NIC, "rack", [device("nic", {})], allNodes=True)],
        request(NIC),
    ),
    ([a_node()], None),
]


def a_contestant(name, asked, labels, random):
    labels = labels | {"shape": random.choice("ab")}
    if asked is None:
        return [a_pod(name, CARD_MIB, labels=labels, spec=ON_THE_ARENA)]
    if asked == request(NVIDIA) and random.random() < 0.4:
        return [merged(by_limit(name, 0, labels=labels), {"spec": ON_THE_ARENA})]
    if random.random() < 0.3:
        return [claim_manifest(name, asked), with_claims(a_cpu_pod(name, labels=labels), name)]
    return a_claiming_pod(name, asked, pod=a_cpu_pod(name, labels=labels))


class Contest:
    def __init__(self, seed):
        self.random, self.winners = Random(seed), []
        arena, asked = ARENAS[seed % len(ARENAS)]
        labels = {keys.QUEUE: "team"} if self.random.random() < 0.4 else {}
        low = a_low_pod("low", 1000, "other", priority=-1, labels=labels)  # So that pods may preempt.
        queues = [an_own_queue("team", 4)] if labels else []
        self.world = World(*CLASSES, *queues, *arena, a_node("other"), low, stalled=[Bind])
        for name in NAMES:
            self.world.add(*a_contestant(name, asked, labels, self.random)).wait(1)

    def step(self):
        moves = (self.edit, self.stall, self.allocate, self.half_release, self.terminate, self.end, self.wait)
        self.random.choice(moves)()
        self.winners += [name for name in self._running() if name not in self.winners]

    def edit(self):
        if waiting := [name for name in NAMES if name not in self.winners]:
            name = self.random.choice([waiting[0], *waiting])
            self.world.change(name, {"metadata": {"annotations": {"edit": str(self.random.random())}}})

    def stall(self):
        self.world.stalled = {kind for kind in (Bind, ReleaseClaim, Report) if self.random.random() < 0.5}

    def allocate(self):
        """A bind gets as far as its claim."""
        allocate(self.world, self._last(Bind))
        self.world.settle()

    def half_release(self):
        if order := self._last(ReleaseClaim):
            claim = self.world.objects.get((CLAIM, order.claim.partition("/")[2]))
            if claim and claim["metadata"]["resourceVersion"] == order.version:
                self.world.publish(CLAIM, merged(claim, {"status": None}))
                self.world.settle()

    def terminate(self):
        for name in self._running():
            self.world.terminate(name)

    def end(self):
        if self.random.random() < 0.5:
            self.world.remove_all(self._running())
        else:
            self.world.enter("Succeeded", *self._running())
        if self.random.random() < 0.7:
            self.winners += [name for name in self._running() if name not in self.winners]
            free_claims(self.world)

    def wait(self):
        self.world.wait(1)

    def _running(self):
        return [name for name in self.world.bound() if name in NAMES]

    def _last(self, kind):
        return next((order for order in reversed(self.world.orders) if isinstance(order, kind)), None)


def test_the_device_goes_to_the_oldest_pod():
    served = 0
    for seed in range(80):
        contest = Contest(seed)
        for _ in range(60):
            contest.step()

        assert contest.winners == NAMES[: len(contest.winners)], seed
        served += len(contest.winners)
    assert served > 100
