"""Manifests for affinity, spread and volumes."""

from tests.support.builders import a_node, merged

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
