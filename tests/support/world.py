"""A cluster without servers: the real worker and dispatcher, on the in-memory ledger, fed with manifests."""

import copy
from itertools import count

from allot.offline.cluster import Offline
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.set_aside import FAILED
from schemas import keys
from schemas.events import Gone
from schemas.kinds import KINDS
from schemas.orders import Bind, Report
from schemas.policy import Policy
from schemas.text import write_time
from tests.support.builders import assignment_of

START = 1_800_000_000
MOST_ROUNDS = 5000  # Between two rests.


class World:
    """Each change is followed by `settle`. To act on more orders, subclass it and extend `carry_out`."""

    def __init__(self, *manifests, faulty=False, **policy):
        self._faulty = faulty
        self.now = START
        self.offline = Offline(Policy(**policy))
        self.view = self.offline.view
        self.objects = {}  # (kind of fact, name) -> manifest
        self.orders = []
        self.rounds = 0
        self._versions = count(1)
        self._dispatcher = Dispatcher(self.view)
        self.offline.mirror.listeners.append(self._dispatcher.follow)
        self.add(*manifests)

    def add(self, *manifests, kind=None):
        """Create objects at one moment. `kind` names the fact, if not the manifest's kind in lower case."""
        for manifest in map(copy.deepcopy, manifests):
            meta = manifest["metadata"]
            meta.setdefault("uid", f"{meta['name']}.{next(self._versions)}")
            meta.setdefault("creationTimestamp", write_time(self.now))
            self.publish(kind or manifest["kind"].lower(), manifest)
        return self.settle()

    def add_in_turn(self, *manifests):
        for manifest in manifests:
            self.add(manifest)
        return self

    def change(self, name, patch, kind="pod"):
        """Apply a merge patch."""
        self.publish(kind, merged(self.objects[kind, name], patch))
        return self.settle()

    def terminate(self, name, grace=30):
        return self.change(name, {"metadata": {"deletionTimestamp": write_time(self.now + grace)}})

    def remove(self, name, kind="pod"):
        uid = self.objects.pop((kind, name))["metadata"]["uid"]
        self.offline.observe([Gone(key=f"{kind}/{uid}", version=str(next(self._versions)))])
        return self.settle()

    def wait(self, seconds):
        self.now += seconds
        return self.settle()

    def publish(self, kind, manifest):
        meta = manifest["metadata"]
        meta["resourceVersion"] = version = str(next(self._versions))
        self.objects[kind, meta["name"]] = manifest
        fact = next(each for each in KINDS if each.name == kind).read(
            manifest, self.view.vendors.annotation_keys
        )
        self.offline.observe([fact or Gone(key=f"{kind}/{meta['uid']}", version=version)])

    def settle(self):
        failures = _failures()
        for _ in range(MOST_ROUNDS):
            if self.offline.step(self.now):
                self.rounds += 1
            elif orders := self._dispatcher.orders(self.now):
                self.orders += orders
                for order in orders:
                    self.carry_out(order)
            else:
                assert self._faulty or _failures() == failures, "something was set aside: see the log"
                return self
        raise AssertionError("the scheduler never comes to rest")

    def carry_out(self, order):
        """Stand in for a binder and a plugin that are instant."""
        if not isinstance(order, Bind | Report):
            return
        pod = self.objects.get(("pod", order.ticket.name))
        if pod is None or pod["metadata"]["resourceVersion"] != order.ticket.version:
            return
        if isinstance(order, Bind):
            notes = {keys.WHY: order.why, **order.annotations} | (
                {keys.ASSIGNED_NODE: order.node} if order.mark else {}
            )
            status = {"conditions": None, "nominatedNodeName": None, "startTime": write_time(self.now)}
            patch = {"metadata": {"annotations": notes}, "spec": {"nodeName": order.node}, "status": status}
        else:
            told = {"reason": order.condition.reason, "message": order.condition.message}
            condition = {"type": "PodScheduled", "status": "False", **told}
            patch = {"status": {"conditions": [condition], "nominatedNodeName": order.nominated or None}}
        self.publish("pod", merged(pod, patch))

    def pod(self, name):
        return self.objects["pod", name]

    def node_of(self, name):
        return self.pod(name)["spec"].get("nodeName")

    def cards_of(self, name):
        """Return the indices of a bound pod's cards, in the order of its assignment."""
        assert self.node_of(name), self.message(name)
        return [int(card.rpartition("-")[2]) for card, _, _ in assignment_of(self.pod(name))]

    def bound(self):
        return sorted(name for kind, name in self.objects if kind == "pod" and self.node_of(name))

    def condition(self, name):
        """Return what a waiting pod is told, once the pause between two reports is over."""
        self.wait(1.5)
        assert not self.node_of(name), f"{name} is bound to {self.node_of(name)}"
        return self.pod(name)["status"]["conditions"][0]

    def message(self, name):
        return self.condition(name)["message"]

    def used(self, node="n", card=0):
        """Return a card's booked MiB, cores and slots."""
        counters = self.view.nodes[node].now
        return tuple(counters.get(f"{what}:GPU-{node}-{card}", 0) for what in ("memory", "cores", "slots"))


def _failures():
    return FAILED.collect()[0].samples[0].value


def merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result
