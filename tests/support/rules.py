"""Manifests for affinity, spread and volumes, and a `World` with a volume controller."""

from schemas.orders import ClaimVolumes, Void
from schemas.seat import Setback
from schemas.text import to_json
from tests.support.builders import a_node
from tests.support.world import World, merged

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
DRIVER = "csi.example.com"


def zoned(*names, **fields):
    """Nodes whose zone is the first letter of their name."""
    return [a_node(name, labels={ZONE: name[0]}, **fields) for name in names]


def a_term(key=ZONE, fields=None, **labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **(fields or {})}


def near(*terms):
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def apart(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def spread(key=ZONE, fields=None, **labels):
    usual = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [usual | a_term(key, fields, **labels)]}


def mounting(*claims):
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def on_nodes(key, *values):
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]}


def a_namespace(name, **labels):
    labels["kubernetes.io/metadata.name"] = name
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def of_storage(kind, name, **fields):
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}, **fields}


def a_class(name="late", provisioner=DRIVER, mode="WaitForFirstConsumer", **fields):
    provisioner = provisioner or "kubernetes.io/no-provisioner"
    return of_storage("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)


def a_csi_node(name, limit, driver=DRIVER):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": limit}}]
    return of_storage("CSINode", name, spec={"drivers": drivers})


def an_attachment(volume, node, driver=DRIVER):
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume}}
    return of_storage("VolumeAttachment", f"{volume}-on-{node}", spec=spec)


def a_capacity(name, size, topology, storage_class="late"):
    fields = {"storageClassName": storage_class, "capacity": size, "nodeTopology": {"matchLabels": topology}}
    return merged(of_storage("CSIStorageCapacity", name, **fields), {"metadata": {"namespace": "default"}})


def a_claim(name, size="1Gi", *, namespace="default", mode="ReadWriteOnce", metadata=None, **spec):
    usual = {"storageClassName": "late", "accessModes": [mode], "resources": {"requests": {"storage": size}}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": namespace, **(metadata or {})},
        "spec": usual | spec,
    }


def a_volume(name, size="1Gi", *, nodes=None, labels=None, mode="ReadWriteOnce", **spec):
    usual = {
        "storageClassName": "late",
        "accessModes": [mode],
        "capacity": {"storage": size},
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "nodeAffinity": nodes and {"required": nodes},
    }
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": merged({}, usual | spec),
        "status": {"phase": "Available"},
    }


def a_bound_claim(name, *, namespace="default", mode="ReadWriteOnce", metadata=None, **volume):
    """Return a volume and its claim, both of this name."""
    metadata = {"annotations": {BIND_COMPLETED: "yes"}, **(metadata or {})}
    return [
        a_volume(name, mode=mode, claimRef={"namespace": namespace, "name": name}, **volume),
        a_claim(name, namespace=namespace, mode=mode, metadata=metadata, volumeName=name),
    ]


class VolumeWorld(World):
    """Its binder also writes choices and voids orders. Claims are bound only when the test says so."""

    def carry_out(self, order):
        if isinstance(order, ClaimVolumes):
            for choice in order.choices:
                namespace, name = choice.claim.split("/")
                if choice.volume:
                    patch = {"spec": {"claimRef": {"namespace": namespace, "name": name}}}
                    self._patch("persistentvolume", choice.volume, patch)
                else:
                    self._annotate("persistentvolumeclaim", name, SELECTED_NODE, order.node)
        elif isinstance(order, Void):
            ticket, node = order.ticket, order.node if order.avoid_node else ""
            note = Setback(
                order=ticket.order, uid=ticket.uid, message=order.message, node=node, until=self.now + 2
            )
            self._annotate("pod", ticket.name, "allot.io/setback", to_json(note))
        else:
            super().carry_out(order)

    def selected_node(self, claim):
        return (
            self.objects["persistentvolumeclaim", claim]["metadata"].get("annotations", {}).get(SELECTED_NODE)
        )

    def claim_of(self, volume):
        return self.objects["persistentvolume", volume]["spec"].get("claimRef", {}).get("name")

    def complete(self, claim, volume):
        patch = {"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": volume}}
        return self.change(claim, patch, "persistentvolumeclaim")

    def provision(self, claim, **fields):
        self.add(a_volume(f"for-{claim}", claimRef={"namespace": "default", "name": claim}, **fields))
        return self.complete(claim, f"for-{claim}")

    def _annotate(self, kind, name, key, value):
        self._patch(kind, name, {"metadata": {"annotations": {key: value}}})

    def _patch(self, kind, name, patch):
        self.publish(kind, merged(self.objects[kind, name], patch))
