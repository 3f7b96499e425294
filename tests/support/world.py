"""A cluster without servers: the real worker and dispatcher, on the in-memory ledger, fed with manifests."""

import copy
from itertools import count

from msgspec.structs import asdict

from allot.offline.cluster import OfflineCluster
from scheduler.set_aside import FAILED
from schemas.events import Gone
from schemas.gangs.kubernetes import ALL_POD_GROUPS
from schemas.gangs.membership import FinishedMember
from schemas.gangs.owners import WORKLOADS
from schemas.kinds import KINDS
from schemas.policy import Policy
from schemas.queues.dialects import QUEUES
from schemas.rejections import Rejection
from schemas.text import write_time
from tests.support.binder import ManifestBinder, annotated
from tests.support.builders import assignment_of, merged
from tests.support.gangs import DIALECTS
from tests.support.rules import BIND_COMPLETED, SELECTED_NODE, a_volume

START = 1_800_000_000
MOST_STEPS = 5000  # Between two rests.

_READERS = {kind.name: kind.read for kind in KINDS}
# The custom resources, whose facts are not named after their manifests' kind.
_CUSTOM_KINDS = {(each.api, "PodGroup"): each.kind() for each in ALL_POD_GROUPS}
_CUSTOM_KINDS |= {(each.api, each.family): each.kind() for each in WORKLOADS}
_CUSTOM_KINDS |= {(each.api, "Queue"): each.kind() for each in QUEUES}


class World:
    """Each change is followed by `settle`, in which every order is carried out at once.

    Victims stay terminating until `finish` or `remove`. Claims stay unbound until `complete` or `provision`.

    stalled: kinds of orders that the binders drop, or `[Order]` for all. They are still listed in `orders`.
    refusing: names of pods whose eviction is refused. Both are sets, which a test may change as it goes.
    slow_kubelets: a pod that is bound does not start until the test says so.
    faulty: the scheduler may set something aside, which otherwise fails the test.
    """

    def __init__(self, *manifests, stalled=(), refusing=(), slow_kubelets=False, faulty=False, **policy):
        self.stalled, self.refusing = set(stalled), set(refusing)
        self.slow_kubelets, self._faulty = slow_kubelets, faulty
        self.offline = OfflineCluster(Policy(**policy), START)
        self.view = self.offline.view
        self.objects = {}  # (kind of fact, name) -> manifest
        self.orders = []
        self.evicted = []  # Names, in the order of their evictions.
        self._binder = ManifestBinder(self)
        self._versions = count(1)
        self.add(*manifests)

    @property
    def now(self):
        return self.offline.now

    @now.setter
    def now(self, now):
        self.offline.now = now

    @property
    def rounds(self):
        return self.offline.rounds

    # Changing the cluster.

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
        return self.remove_all([name], kind)

    def remove_all(self, names, kind="pod"):
        """Delete objects at one moment."""
        uids = [self.objects.pop((kind, name))["metadata"]["uid"] for name in names]
        self.offline.observe([Gone(key=f"{kind}/{uid}", version=str(next(self._versions))) for uid in uids])
        return self.settle()

    def wait(self, seconds):
        self.now += seconds
        return self.settle()

    def change_group(self, name, patch, dialect="volcano"):
        return self.change(name, patch, DIALECTS[dialect].kind())

    def enter(self, phase, *names):
        for name in names:
            ended = [{"name": "app0", "state": {"terminated": {"finishedAt": write_time(self.now)}}}]
            self.change(name, {"status": {"phase": phase, "containerStatuses": ended}})
        return self

    def finish(self):
        """Let every evicted pod end."""
        for name in self.evicted:
            if ("pod", name) in self.objects:
                self.remove(name)
        return self

    def complete(self, claim, volume):
        """Bind a claim, as the volume controller does."""
        patch = annotated({BIND_COMPLETED: "yes"}) | {"spec": {"volumeName": volume}}
        return self.change(claim, patch, "persistentvolumeclaim")

    def provision(self, claim, **fields):
        self.add(a_volume(f"for-{claim}", claimRef={"namespace": "default", "name": claim}, **fields))
        return self.complete(claim, f"for-{claim}")

    def after_ledger_loss(self):
        """Return a world that knows only what Kubernetes does."""
        return World(*self.objects.values(), **asdict(self.view.policy))

    def rebuild(self):
        """Lose the ledger and the leader, and go on at the same moment."""
        self.offline = OfflineCluster(self.view.policy, self.now)
        self.view = self.offline.view
        for (kind, _), manifest in list(self.objects.items()):
            self._store(kind, manifest)
        return self.settle()

    # Running the scheduler.

    def publish(self, kind, manifest):
        """Store a new version of an object and tell the ledger, without settling."""
        kind = _CUSTOM_KINDS.get((manifest.get("apiVersion"), manifest.get("kind")), kind)
        self._store(kind, manifest)
        if kind == "pod" and manifest.get("status", {}).get("phase") in ("Succeeded", "Failed"):
            # The watcher sees finished pods through a watch of their own.
            self._store(FinishedMember.kind(), self.objects.pop((kind, manifest["metadata"]["name"])))
            if manifest["status"]["phase"] == "Failed":
                self._store(Rejection.kind(), manifest)

    def _store(self, kind, manifest):
        meta = manifest["metadata"]
        meta["resourceVersion"] = version = str(next(self._versions))
        self.objects[kind, meta["name"]] = manifest
        fact = _READERS[kind](manifest, self.view.vendors.annotation_keys)
        self.offline.observe([fact or Gone(key=f"{kind}/{meta['uid']}", version=version)], self.now)

    def settle(self):
        failures = _failures()
        self.offline.settle(self.carry_out, MOST_STEPS)
        assert self._faulty or _failures() == failures, "something was set aside: see the log"
        return self

    def carry_out(self, order):
        self.orders.append(order)
        if not isinstance(order, tuple(self.stalled)):
            self._binder.carry_out(order)

    # Looking at the outcome.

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

    def nominated(self, name):
        self.wait(1.5)
        return self.pod(name).get("status", {}).get("nominatedNodeName")

    def held(self):
        """Return the node on which each pod holds room."""
        return {
            self.view.pods[key].name: seat.node for key, seat in self.view.holds.items() if not seat.expires
        }

    def group(self, name, dialect="volcano"):
        """Return a PodGroup, once the pause between two writes of its status is over."""
        return self.wait(1).objects[DIALECTS[dialect].kind(), name]

    def selected_node(self, claim):
        metadata = self.objects["persistentvolumeclaim", claim]["metadata"]
        return metadata.get("annotations", {}).get(SELECTED_NODE)

    def claim_of(self, volume):
        return self.objects["persistentvolume", volume]["spec"].get("claimRef", {}).get("name")

    def used(self, node="n", card=0):
        """Return a card's booked MiB, cores and slots."""
        counters = self.view.nodes[node].now
        return tuple(counters.get(f"{what}:GPU-{node}-{card}", 0) for what in ("memory", "cores", "slots"))


def _failures():
    return FAILED.collect()[0].samples[0].value
