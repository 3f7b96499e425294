"""What pods mount, and the objects that say where it can be mounted."""

from collections.abc import Container, Iterator

import msgspec

from schemas.fact import Fact, Json, Record, annotations_of, identity
from schemas.quantity import accounted, milli
from schemas.selectors import NodeSelector, NodeTerm, Requirement, Requirements, read_requirements

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
# A zone label of a volume -> the label that a node may have in its place.
ZONE_LABELS = {
    f"{prefix}kubernetes.io/{name}": f"topology.kubernetes.io/{name}"
    for prefix in ("topology.", "failure-domain.beta.")
    for name in ("zone", "region")
}

_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
# The in-tree disks that CSI drivers now attach: source field -> its identifying field, provisioner, driver.
_MIGRATED = {
    "awsElasticBlockStore": ("volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    "azureDisk": ("diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    "cinder": ("volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    "gcePersistentDisk": ("pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    "portworxVolume": ("volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
}
_DRIVER_OF = {provisioner: driver for _, provisioner, driver in _MIGRATED.values()}

Handle = tuple[str, str]  # A CSI driver, and its name for one volume.


class Disk(Record, frozen=True, kw_only=True):
    """An inline disk that two pods of one node can share only if both may."""

    name: str
    shareable: bool = False


class Mounts(Record, frozen=True, kw_only=True):
    claims: tuple[str, ...] = ()  # As NAMESPACE/NAME.
    ephemeral: tuple[str, ...] = ()  # Those of them that must belong to the pod.
    disks: tuple[Disk, ...] = ()
    handles: tuple[Handle, ...] = ()  # Of inline disks.


class VolumeClaim(Fact, frozen=True, kw_only=True, tag="persistentvolumeclaim"):
    storage_class: str = ""
    size: int = 0
    access_modes: tuple[str, ...] = ()
    block: bool = False
    attributes_class: str = ""
    selector: Requirements = ()
    volume: str = ""
    bound: bool = False
    selected_node: str = ""
    owner: str = ""  # The UID of its controller.
    lost: bool = False
    deleting: bool = False

    @property
    def spans_nodes(self) -> bool:
        return "ReadWriteMany" in self.access_modes or "ReadOnlyMany" in self.access_modes

    def signals(self) -> tuple[str, ...]:
        return (claim_signal(self.path),)


class Volume(Fact, frozen=True, kw_only=True, tag="persistentvolume"):
    storage_class: str = ""
    size: int = 0
    access_modes: tuple[str, ...] = ()
    block: bool = False
    attributes_class: str = ""
    labels: dict[str, str] = {}
    nodes: NodeSelector | None = None
    handle: Handle | None = None
    claim: str = ""  # As NAMESPACE/NAME.
    claim_uid: str = ""
    available: bool = False
    deleting: bool = False

    def is_for(self, claim: VolumeClaim) -> bool:
        return self.claim == claim.path and self.claim_uid in ("", claim.uid)

    def signals(self) -> tuple[str, ...]:
        return (volume_signal(self.name), class_signal(self.storage_class))


class StorageClass(Fact, frozen=True, kw_only=True, tag="storageclass"):
    provisioner: str = ""  # Empty if it has none.
    waits_for_pod: bool = False
    nodes: NodeSelector | None = None

    @property
    def driver(self) -> str:
        return _DRIVER_OF.get(self.provisioner, self.provisioner)

    def signals(self) -> tuple[str, ...]:
        return (self.kind(), class_signal(self.name))


class StorageCapacity(Fact, frozen=True, kw_only=True, tag="csistoragecapacity"):
    storage_class: str = ""
    largest: int = -1  # The size of the largest volume that can be made.
    nodes: NodeSelector | None = NodeSelector()

    def signals(self) -> tuple[str, ...]:
        return (class_signal(self.storage_class),)


class Driver(Fact, frozen=True, kw_only=True, tag="csidriver"):
    reports_capacity: bool = False
    must_be_on_node: bool = False  # Its volumes' pods go only to nodes whose CSINode lists it.


class NodeDrivers(Fact, frozen=True, kw_only=True, tag="csinode"):
    limits: dict[str, int] = {}  # driver -> the most volumes that it attaches to this node
    installed: tuple[str, ...] = ()


class Attachment(Fact, frozen=True, kw_only=True, tag="volumeattachment"):
    node: str = ""
    driver: str = ""
    volume: str = ""


def name_claim(path: str) -> str:
    """Name a claim in a message to a pod of its namespace."""
    return f'persistentvolumeclaim "{path.partition("/")[2]}"'


def claim_signal(path: str) -> str:
    return f"claim-named/{path}"


def volume_signal(name: str) -> str:
    return f"volume-named/{name}"


def class_signal(name: str) -> str:
    """Name the signal of a storage class, its volumes and its capacity."""
    return f"storage-of-class/{name}"


def read_mounts(raw: Json) -> Mounts | None:
    """Return None for a pod whose volumes do not bear on where it runs."""
    meta, volumes = raw["metadata"], raw["spec"].get("volumes")
    if not volumes:
        return None
    named = [
        each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each
    ]
    ephemeral = [f"{meta['name']}-{each['name']}" for each in volumes if "ephemeral" in each]
    mounts = Mounts(
        claims=tuple(sorted({f"{meta['namespace']}/{name}" for name in named + ephemeral})),
        ephemeral=tuple(f"{meta['namespace']}/{name}" for name in ephemeral),
        disks=tuple(dict.fromkeys(disk for each in volumes for disk in _disks(each))),
        handles=tuple(filter(None, map(_migrated_handle, volumes))),
    )
    return mounts if mounts.claims or mounts.disks or mounts.handles else None


def _disks(volume: Json) -> Iterator[Disk]:
    if source := volume.get("awsElasticBlockStore"):
        yield Disk(name=f"EBS volume {source['volumeID']}")
    elif source := volume.get("gcePersistentDisk"):
        yield Disk(name=f"GCE disk {source['pdName']}", shareable=bool(source.get("readOnly")))
    elif source := volume.get("iscsi"):
        yield Disk(name=f"iSCSI target {source['iqn']}", shareable=bool(source.get("readOnly")))
    elif source := volume.get("rbd"):
        image = f"{source.get('pool') or 'rbd'}/{source['image']}"
        for monitor in source["monitors"]:
            yield Disk(name=f"RBD image {image} at {monitor}", shareable=bool(source.get("readOnly")))


def _migrated_handle(sources: Json) -> Handle | None:
    for field in _MIGRATED.keys() & sources.keys():
        identifier, _, driver = _MIGRATED[field]
        return driver, sources[field][identifier]
    return None


def _size(quantity: str | None) -> int:
    return accounted("storage", milli(quantity or 0))


def _common_fields(raw: Json) -> Json:
    """Read what a claim asks for and a volume offers in the same words."""
    spec = raw.get("spec") or {}
    return {
        **identity(raw),
        "storage_class": annotations_of(raw).get(_OLD_CLASS, spec.get("storageClassName") or ""),
        "access_modes": tuple(spec.get("accessModes") or ()),
        "block": spec.get("volumeMode") == "Block",
        "attributes_class": spec.get("volumeAttributesClassName") or "",
        "deleting": "deletionTimestamp" in raw["metadata"],
    }


def read_claim(raw: Json, wanted: Container[str]) -> VolumeClaim:
    spec, notes = raw.get("spec") or {}, annotations_of(raw)
    owners = raw["metadata"].get("ownerReferences") or ()
    return VolumeClaim(
        **_common_fields(raw),
        size=_size(((spec.get("resources") or {}).get("requests") or {}).get("storage")),
        selector=read_requirements(spec.get("selector")) or (),
        volume=spec.get("volumeName") or "",
        bound=bool(spec.get("volumeName")) and _BIND_COMPLETED in notes,
        selected_node=notes.get(SELECTED_NODE, ""),
        owner=next((owner["uid"] for owner in owners if owner.get("controller")), ""),
        lost=(raw.get("status") or {}).get("phase") == "Lost",
    )


def read_volume(raw: Json, wanted: Container[str]) -> Volume:
    spec = raw.get("spec") or {}
    claim, csi = spec.get("claimRef"), spec.get("csi")
    return Volume(
        **_common_fields(raw),
        size=_size((spec.get("capacity") or {}).get("storage")),
        labels=raw["metadata"].get("labels") or {},
        nodes=msgspec.convert((spec.get("nodeAffinity") or {}).get("required"), NodeSelector | None),
        handle=(csi["driver"], csi["volumeHandle"]) if csi else _migrated_handle(spec),
        claim="" if claim is None else f"{claim.get('namespace', '')}/{claim.get('name', '')}",
        claim_uid=(claim or {}).get("uid", ""),
        available=(raw.get("status") or {}).get("phase") == "Available",
    )


def read_class(raw: Json, wanted: Container[str]) -> StorageClass:
    terms = tuple(
        NodeTerm(
            tuple(
                Requirement(each["key"], "In", tuple(each["values"]))
                for each in term.get("matchLabelExpressions") or ()
            )
        )
        for term in raw.get("allowedTopologies") or ()
    )
    return StorageClass(
        **identity(raw),
        provisioner="" if raw["provisioner"] == _NO_PROVISIONER else raw["provisioner"],
        waits_for_pod=raw.get("volumeBindingMode") == "WaitForFirstConsumer",
        nodes=NodeSelector(terms) if terms else None,
    )


def read_capacity(raw: Json, wanted: Container[str]) -> StorageCapacity:
    topology = read_requirements(raw.get("nodeTopology"))
    largest = raw.get("maximumVolumeSize", raw.get("capacity"))
    return StorageCapacity(
        **identity(raw),
        storage_class=raw["storageClassName"],
        largest=-1 if largest is None else _size(largest),
        nodes=None if topology == () else NodeSelector((NodeTerm(topology),) if topology else ()),
    )


def read_driver(raw: Json, wanted: Container[str]) -> Driver:
    spec = raw.get("spec") or {}
    return Driver(
        **identity(raw),
        reports_capacity=bool(spec.get("storageCapacity")),
        must_be_on_node=bool(spec.get("preventPodSchedulingIfMissing")),
    )


def read_node_drivers(raw: Json, wanted: Container[str]) -> NodeDrivers:
    drivers = (raw.get("spec") or {}).get("drivers") or ()
    counts = ((driver["name"], (driver.get("allocatable") or {}).get("count")) for driver in drivers)
    return NodeDrivers(
        **identity(raw),
        limits={name: count for name, count in counts if count is not None},
        installed=tuple(sorted(driver["name"] for driver in drivers)),
    )


def read_attachment(raw: Json, wanted: Container[str]) -> Attachment:
    spec = raw["spec"]
    return Attachment(
        **identity(raw),
        node=spec["nodeName"],
        driver=spec["attacher"],
        volume=spec["source"].get("persistentVolumeName") or "",
    )
