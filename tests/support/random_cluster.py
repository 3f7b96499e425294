"""Seeded random clusters, and pods for them that use every hard rule.

Every vocabulary is tiny, so that rules often meet what they speak of.
"""

import random

from tests.support import rules
from tests.support.builders import a_node, a_pod
from tests.support.rules import DRIVER, HOST, REQUIRED, ZONE

NAMESPACES = ("default", "red", "blue")
_EBS = "ebs.csi.aws.com"
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_NODE_LABELS = {ZONE: "abc", "rack": "1234", "disk": ("ssd", "hdd", "")}
_POD_LABELS = {"app": ("web", "db", "job"), "tier": "xy", "revision": "12"}
_NAMESPACE_LABELS = {"team": ("ml", "ops")}
_CLASSES = ("local", "local", "late", "late", "metered", "metered", "old-ebs", "eager", "absent")


class RandomCluster:
    """Create `objects`, then `running` and `waiting` pods, then the claims that pods own."""

    def __init__(self, seed, waiting):
        self._random = random.Random(seed)
        self._sizes = iter(self._random.sample(range(1, 90), 89))  # Equal volumes would leave a choice open.
        self.nodes = [f"n{i}" for i in range(self._random.randint(4, 12))]
        self.claims = {namespace: [] for namespace in NAMESPACES}
        self.owned = []
        self.objects = [
            *(rules.a_namespace(name, **self._labels(_NAMESPACE_LABELS, 0.8)) for name in NAMESPACES),
            *map(self._node, self.nodes),
            *self._classes(),
            *self._volumes(),
        ]
        self.running = [self._running(f"old{i}") for i in range(self._random.randint(5, 30))]
        self.terminating = [pod for pod in self.running if self._chance(0.15)]
        self.waiting = [self._waiting(f"new{i}") for i in range(waiting)]

    def _chance(self, probability):
        return self._random.random() < probability

    def _one(self, options):
        return self._random.choice(list(options))

    def _some(self, options, most=2):
        return self._random.sample(list(options), self._random.randint(1, min(most, len(options))))

    def _several(self, make):
        return [make() for _ in range(self._one((1, 1, 2)))]

    def _maybe(self, probability, **fields):
        return {name: value for name, value in fields.items() if self._chance(probability)}

    def _labels(self, vocabulary, probability):
        return {key: self._one(values) for key, values in vocabulary.items() if self._chance(probability)}

    def _requirement(self, vocabulary, *more_operators):
        key = self._one(vocabulary)
        operator = self._one(("In", "In", "In", "NotIn", "Exists", "DoesNotExist", *more_operators))
        if operator in ("Gt", "Lt"):
            return {"key": self._one(("rack", "rack", "disk")), "operator": operator, "values": ["2"]}
        values = self._some(vocabulary[key]) if operator.endswith("In") else []
        return {"key": key, "operator": operator, "values": values}

    def _selector(self, vocabulary):
        if self._chance(0.5):
            return {"matchLabels": {key: self._one(vocabulary[key]) for key in self._some(vocabulary)}}
        if self._chance(0.1):
            return {}
        return {"matchExpressions": self._several(lambda: self._requirement(vocabulary))}

    def _node_selector(self):
        def term():
            return {"matchExpressions": self._several(lambda: self._requirement(_NODE_LABELS, "Gt", "Lt"))}

        return {"nodeSelectorTerms": self._several(term)}

    def _node(self, name):
        effect = self._one(("NoSchedule", "NoExecute", "PreferNoSchedule"))
        taint = {"key": "reserved", "value": self._one("12"), "effect": effect}
        return a_node(
            name,
            cards=0,
            labels=self._labels(_NODE_LABELS, 0.9) | self._labels({_OLD_ZONE: "abc"}, 0.1),
            allocatable={"cpu": self._one(("4", "8", "16")), "pods": self._one(("4", "20", "20", "20"))},
            spec=self._maybe(0.15, taints=[taint]) | self._maybe(0.07, unschedulable=True),
        )

    def _classes(self):
        topology = {"matchLabelExpressions": [{"key": ZONE, "values": self._some("abc")}]}
        yield rules.a_class("local", None)
        yield rules.a_class("late", allowedTopologies=[topology])
        yield rules.a_class("metered", "metered.example.com")
        yield rules.a_class("old-ebs", "kubernetes.io/aws-ebs")
        yield rules.a_class("eager", mode="Immediate")
        yield rules.of_storage(
            "CSIDriver", "metered.example.com", spec={"storageCapacity": self._chance(0.9)}
        )
        for i in range(4):
            sizes = self._maybe(0.3, maximumVolumeSize=f"{self._one((10, 60))}Gi")
            topology = {"nodeTopology": self._selector(_NODE_LABELS) if self._chance(0.9) else None}
            yield rules.a_capacity(f"c{i}", f"{self._one((10, 60))}Gi", {}, "metered") | sizes | topology
        for node in self.nodes:
            if self._chance(0.8):
                yield rules.a_csi_node(node, self._one((0, 1, 1, 2, 3)), self._one((DRIVER, DRIVER, _EBS)))

    def _reach(self):
        if self._chance(0.5):
            return rules.on_nodes(HOST, *self._some(self.nodes, 4))
        return self._node_selector() if self._chance(0.5) else None

    def _volume_fields(self):
        fields = {"size": f"{next(self._sizes)}Gi", "nodes": self._reach()}
        if self._chance(0.15):
            fields |= {"csi": None, "awsElasticBlockStore": {"volumeID": f"vol-{self._one('123')}"}}
        return fields

    def _volumes(self):
        for i in range(16):
            name, namespace = f"bound{i}", self._one(NAMESPACES)
            zones = self._labels(dict.fromkeys((ZONE, _OLD_ZONE), ("a", "b", "a__c", "b__c")), 0.2)
            mode = self._one(("ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"))
            fields = (
                self._volume_fields() | {"labels": zones} | ({"nodes": None} if self._chance(0.5) else {})
            )
            volume, claim = rules.a_bound_claim(name, namespace=namespace, mode=mode, **fields)
            self.claims[namespace].append(name)
            yield claim | self._maybe(0.03, status={"phase": "Lost"})
            if self._chance(0.97):
                yield volume
            if "csi" in volume["spec"] and self._chance(0.3):
                yield rules.an_attachment(name, self._one(self.nodes))
        for i in range(14):
            fields = self._volume_fields() | self._maybe(0.1, volumeMode="Block", mode="ReadOnlyMany")
            fields |= self._maybe(0 if "csi" in fields else 0.05, volumeAttributesClassName="fast")
            kind, labels = self._one(("local", "local", "local", "late")), self._labels({"speed": "12"}, 0.7)
            volume = rules.a_volume(f"free{i}", storageClassName=kind, labels=labels, **fields)
            yield volume | self._maybe(0.1, status={"phase": "Released"})
        for i in range(14):
            namespace = self._one(NAMESPACES)
            self.claims[namespace].append(f"unbound{i}")
            yield from self._unbound(f"unbound{i}", namespace, {})

    def _unbound(self, name, namespace, metadata):
        kind, size = self._one(_CLASSES), f"{self._random.randint(1, 50)}Gi"
        fields = self._maybe(0.1, volumeMode="Block", selector=self._selector({"speed": "12"}))
        fields |= self._maybe(0.03, volumeName="free0")
        if self._chance(0.1):
            metadata = metadata | {"annotations": {rules.SELECTED_NODE: self._one(self.nodes)}}
        yield rules.a_claim(
            name, size, namespace=namespace, storageClassName=kind, metadata=metadata, **fields
        )
        if kind == "local" and self._chance(0.2):
            promise = {"claimRef": {"namespace": namespace, "name": name}, "nodes": self._reach()}
            yield rules.a_volume(f"promised-{name}", "40Gi", storageClassName=kind, **promise)

    def _disk(self):
        name, read_only = self._one("1112"), {"readOnly": self._chance(0.5)}
        return self._one(
            (
                {"gcePersistentDisk": {"pdName": name, **read_only}},
                {"awsElasticBlockStore": {"volumeID": f"vol-{name}", **read_only}},
                {
                    "iscsi": {
                        "targetPortal": "127.0.0.1",
                        "iqn": f"iqn.2001-04.com.example:{name}",
                        "lun": 0,
                        **read_only,
                    }
                },
                {"rbd": {"monitors": self._some("xyz"), "image": "image", **read_only}},
            )
        )

    def _mounts(self, namespace, probability):
        claims = self.claims[namespace] + ["missing"] * self._chance(0.1)
        volumes = (
            rules.mounting(*self._some(claims, 3))["volumes"] if claims and self._chance(probability) else []
        )
        return volumes + [{"name": "disk", **self._disk()}] * self._chance(probability * 0.8)

    def _term(self):
        term = {"topologyKey": self._one((ZONE, HOST, HOST, "rack", "disk"))}
        term |= self._maybe(0.2, namespaces=self._some(NAMESPACES))
        term |= self._maybe(0.3, namespaceSelector=self._selector(_NAMESPACE_LABELS))
        # kube-scheduler 1.34 takes a selector that an unlabelled namespace would meet for one of all
        # namespaces (kubernetes/kubernetes#141526). Every namespace has this label, so the meaning stays.
        if requirements := term.get("namespaceSelector", {}).get("matchExpressions"):
            requirements.append({"key": "kubernetes.io/metadata.name", "operator": "Exists"})
        if self._chance(0.03):
            return term
        if self._chance(0.2):
            keys = {self._one(("matchLabelKeys", "mismatchLabelKeys")): ["revision"]}
            return term | keys | {"labelSelector": self._selector({"app": _POD_LABELS["app"]})}
        return term | {"labelSelector": self._selector(_POD_LABELS)}

    def _spread(self, key):
        policies = {
            name: self._one(("Honor", "Ignore")) for name in ("nodeAffinityPolicy", "nodeTaintsPolicy")
        }
        spread = {
            "topologyKey": key,
            "maxSkew": self._one((1, 1, 1, 2)),
            "whenUnsatisfiable": "DoNotSchedule",
        }
        spread |= self._maybe(0.6, **policies) | self._maybe(0.25, minDomains=self._one((2, 3, 4, 9)))
        if self._chance(0.03):
            return spread
        if self._chance(0.2):
            selector = self._selector({"app": _POD_LABELS["app"]})
            return spread | {"matchLabelKeys": ["revision"], "labelSelector": selector}
        return spread | {"labelSelector": self._selector(_POD_LABELS)}

    def _pod(self, name, namespace, spec):
        port = {"containerPort": 80, "hostPort": 80, "protocol": self._one(("TCP", "UDP"))}
        ports = [port | self._maybe(0.5, hostIP=f"127.0.0.{self._one('12')}")] if self._chance(0.15) else None
        labels, cpu = self._labels(_POD_LABELS, 0.85), self._one(("100m", "500m", "500m", "2"))
        return a_pod(name, namespace=namespace, labels=labels, spec=spec, cpu=cpu, ports=ports)

    def _namespace(self):
        return self._one((*NAMESPACES, "default", "default"))

    def _running(self, name):
        namespace = self._namespace()
        sides = self._maybe(0.1, podAntiAffinity={REQUIRED: self._several(self._term)})
        sides |= self._maybe(0.1, podAffinity={REQUIRED: [self._term()]})
        spec = {"nodeName": self._one(self.nodes), "affinity": sides, "volumes": self._mounts(namespace, 0.4)}
        return self._pod(name, namespace, spec)

    def _waiting(self, name):
        namespace, nodes = self._namespace(), self._node_selector()
        if self._chance(0.2):
            by_name = {"key": "metadata.name", "operator": self._one(("In", "NotIn")), "values": ["n1"]}
            nodes["nodeSelectorTerms"].append({"matchFields": [by_name]})
        sides = {side: {REQUIRED: self._several(self._term)} for side in ("podAffinity", "podAntiAffinity")}
        toleration = self._one(
            ({"operator": "Exists"}, {"key": "reserved", "value": "1", "effect": "NoSchedule"})
        )
        spec = {
            "affinity": self._maybe(0.25, **sides, nodeAffinity={REQUIRED: nodes}),
            "volumes": self._mounts(namespace, 0.3),
            **self._maybe(0.15, nodeSelector=self._labels(_NODE_LABELS, 0.3)),
            **self._maybe(0.4, tolerations=[toleration]),
            **self._maybe(
                0.4, topologySpreadConstraints=list(map(self._spread, self._some((ZONE, HOST, "rack"))))
            ),
        }
        if self._chance(0.08):
            template = {"spec": rules.a_claim("")["spec"]}
            spec["volumes"].append({"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}})
            owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller": True}
            self.owned += self._unbound(
                f"{name}-scratch", namespace, self._maybe(0.9, ownerReferences=[owner])
            )
        return self._pod(name, namespace, spec)
