"""Seeded stories in which every feature meets every other, for three workers that race."""

import random
from itertools import count

from schemas import keys
from tests.support.builders import a_node, a_pod
from tests.support.gangs import a_gang, a_group, members, sla
from tests.support.preemption import a_budget
from tests.support.quotas import a_quota
from tests.support.recordings import RecordedWorld
from tests.support.rules import HOST, ZONE, a_claim, a_class, a_term, apart, mounting, near, spread
from tests.support.topology import a_hypernode

REPLICA_NAME = "statefulset.kubernetes.io/pod-name"


_WISHES = (
    {keys.TOPOLOGY_REQUIRED: ZONE},
    {keys.TOPOLOGY_PREFERRED: f"{ZONE},{HOST}"},
    {keys.KAI_SEGMENT_SIZE: "2", keys.KAI_SEGMENT_REQUIRED: ZONE},
    {keys.VOLCANO_TIER: "1"},
)


class Story:
    """Every fifth seed has enough nodes for the workers to deal them out."""

    def __init__(self, seed, *, topology=False):
        self._topology = topology
        self._dice, self._numbers = random.Random(seed), count()
        self._scale = 12 if seed % 5 == 4 else 1
        size = 100 if self._scale > 1 else self._dice.randint(2, 6)
        nodes = (
            a_node(f"n{i}", self._one(1, 2, 4) if self._scale == 1 else 1, labels={ZONE: self._one(*"ab")})
            for i in range(size)
        )
        self.world = RecordedWorld(
            *nodes,
            a_class(),
            *(a_hypernode(zone, 1, labels={ZONE: zone}) for zone in "ab" if topology),
            a_quota(40_000 * self._scale, namespace="team"),
            seed=seed,
            sla_hold_seconds=60.0,
            partial_gang_seconds=40.0,
            node_policy=self._one("least-waste", "least-waste", "binpack", "spread"),
        )

    def run(self, steps):
        events = {
            self._replicas: 7,
            self._gang: 4,
            self._time_passes: 5,
            self._pods_end: 4,
            self._victims_end: 2,
            self._budget: 1,
            self._volumes_come: 1,
            self._node_goes: 0.2,
        }
        for event in self._dice.choices(list(events), list(events.values()), k=steps):
            event()
        return self.world

    def _one(self, *options):
        return self._dice.choice(options)

    def _template(self, name):
        app = self._one("web", "db", "batch")
        rules = self._one(
            *[{}] * 6,
            apart(a_term(HOST, app=app)),
            apart(a_term(HOST, **{REPLICA_NAME: "0"})),
            near(a_term(ZONE, app=app)),
            spread(ZONE, app=app),
            mounting(name),
        )
        namespace = self._one("default", "default", "team")
        if "volumes" in rules:
            self.world.add(a_claim(name, namespace=namespace))
        never = {"preemptionPolicy": "Never"} if self._dice.random() < 0.15 else {}
        return {
            "namespace": namespace,
            "labels": {"app": app},
            "annotations": self._one({}, {}, sla("10s"), sla("45s"), sla("soon")),
            "spec": {"priority": self._one(0, 0, 10, 100, 1000), **rules, **never},
            **self._one({"cards": 1}, {"cards": 2}, {"mib": 4000}, {"mib": 9000}, {"mib": 6000, "cores": 50}),
        }

    def _replicas(self):
        pods = []
        for _ in range(self._one(1, 1, 3)):
            name = f"p{next(self._numbers)}"
            fields = self._template(name)
            for i in range(self._one(1, 1, 2, 4) * self._scale):
                labels = fields["labels"] | {REPLICA_NAME: str(i)}
                pods.append(a_pod(f"{name}-{i}", **fields | {"labels": labels}))
        self.world.add(*pods)

    def _gang(self):
        name, size = f"g{next(self._numbers)}", self._dice.randint(1, 4)
        fields, minimum = self._template(name), self._dice.randint(max(1, size - 1), size)
        if self._topology:
            fields["annotations"] = fields["annotations"] | self._one(*_WISHES)
        if dialect := self._one("", "volcano", "kai"):
            group = a_group(name, minimum, dialect, namespace=fields["namespace"])
            self.world.add(group, *members(name, size, dialect, **fields))
        else:
            self.world.add(*a_gang(name, size, minimum=minimum, **fields))

    def _time_passes(self):
        self.world.wait(self._one(1, 2, 11, 35, 70))

    def _pods_end(self):
        pods = sorted(name for kind, name in self.world.objects if kind == "pod")
        for name in self._dice.sample(pods, min(len(pods), self._one(1, 2, 5) * self._scale)):
            if self.world.node_of(name) and self._dice.random() < 0.3:
                self.world.terminate(name)
            else:
                self.world.remove(name)

    def _victims_end(self):
        self.world.finish()

    def _budget(self):
        app = self._one("web", "db")
        if ("poddisruptionbudget", app) in self.world.objects:
            self.world.remove(app, "poddisruptionbudget")
        else:
            self.world.add(a_budget(app, self._one(0, 1, 3), app=app))

    def _volumes_come(self):
        for (kind, name), claim in list(self.world.objects.items()):
            awaited = kind == "persistentvolumeclaim" and "volumeName" not in claim["spec"]
            if awaited and claim["metadata"]["namespace"] == "default" and self.world.selected_node(name):
                self.world.provision(name)

    def _node_goes(self):
        nodes = sorted(name for kind, name in self.world.objects if kind == "node")
        if len(nodes) > 2:
            self.world.remove(self._one(*nodes), "node")
