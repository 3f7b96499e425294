"""The kinds that Allot watches. Nothing is decided until each has been listed."""

import operator
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import reduce

import msgspec

from schemas import storage
from schemas.budget import Budget, read_budget
from schemas.dra.allocation import API as DRA_API
from schemas.dra.claims import ResourceClaim, read_resource_claim
from schemas.dra.devices import TAINT_RULES, DeviceClass, ResourceSlice, read_device_class, read_slice
from schemas.fact import Fact, Json, identity
from schemas.gangs.controllers import CONTROLLERS
from schemas.gangs.kubernetes import ALL_POD_GROUPS
from schemas.gangs.membership import FINISHED, FinishedMember, read_finished_member
from schemas.gangs.owners import WORKLOADS
from schemas.gangs.priority import PriorityClass, read_priority_class
from schemas.mix import Mix
from schemas.namespace import Namespace, read_namespace
from schemas.node import Node, read_node
from schemas.pause import PAUSES, Pause, read_pause
from schemas.pod import Pod, read_pod
from schemas.queues.dialects import QUEUE_DEFINITIONS, QUEUES
from schemas.queues.usage import USAGES, Usage, read_usage
from schemas.quota import Quota, read_quota
from schemas.rejections import FAILED, Rejection, read_rejection
from schemas.topology.trees import TREE_KINDS


@dataclass(frozen=True)
class Kind:
    fact: type[Fact]
    path: str  # The collection, over all namespaces.
    # Takes the object and the annotation keys worth keeping. None means that the object counts as gone.
    read: Callable[[Json, Container[str]], Fact | None]
    optional: bool = False  # While its CRD is absent, or it may not be listed, it counts as empty.
    # The kind whose list and watch serve this one too. A selector would make etcd read every object again.
    among: type[Fact] | None = None

    @property
    def name(self) -> str:
        return self.fact.kind()

    def reduce(self, raw: Json, wanted: Container[str]) -> Fact | None:
        """Read an object. One that cannot be read becomes a fact that says so, and holds up no other."""
        try:
            return self.read(raw, wanted)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            return self.fact(**identity(raw), problem=f"{type(error).__name__}: {error}"[:200])


KINDS = (
    Kind(Node, "/api/v1/nodes", read_node),
    Kind(Pod, "/api/v1/pods", read_pod),
    Kind(Budget, "/apis/policy/v1/poddisruptionbudgets", read_budget),
    Kind(Namespace, "/api/v1/namespaces", read_namespace),
    Kind(storage.VolumeClaim, "/api/v1/persistentvolumeclaims", storage.read_claim),
    Kind(storage.Volume, "/api/v1/persistentvolumes", storage.read_volume),
    Kind(storage.StorageClass, "/apis/storage.k8s.io/v1/storageclasses", storage.read_class),
    Kind(storage.StorageCapacity, "/apis/storage.k8s.io/v1/csistoragecapacities", storage.read_capacity),
    Kind(storage.Driver, "/apis/storage.k8s.io/v1/csidrivers", storage.read_driver),
    Kind(storage.NodeDrivers, "/apis/storage.k8s.io/v1/csinodes", storage.read_node_drivers),
    Kind(storage.Attachment, "/apis/storage.k8s.io/v1/volumeattachments", storage.read_attachment),
    Kind(Quota, "/api/v1/resourcequotas", read_quota),
    Kind(FinishedMember, f"/api/v1/pods?fieldSelector={FINISHED}", read_finished_member, among=Pod),
    Kind(Rejection, f"/api/v1/pods?fieldSelector={FAILED}", read_rejection, among=Pod),
    Kind(Pause, PAUSES, read_pause, optional=True),
    Kind(PriorityClass, "/apis/scheduling.k8s.io/v1/priorityclasses", read_priority_class),
    *(
        Kind(each, f"/apis/{each.api}/{each.plural}", each.read, optional=True)
        for each in (*ALL_POD_GROUPS, *WORKLOADS)
    ),
    *(Kind(each, f"/apis/{each.api}/{each.plural}", each.read, optional=True) for each in TREE_KINDS),
    *(Kind(each, f"/apis/{each.api}/{each.plural}", each.read, optional=True) for each in QUEUES),
    *(Kind(each, each.collection(), each.read, optional=True) for each in QUEUE_DEFINITIONS),
    Kind(DeviceClass, f"/apis/{DRA_API}/deviceclasses", read_device_class, optional=True),
    Kind(ResourceSlice, f"/apis/{DRA_API}/resourceslices", read_slice, optional=True),
    Kind(ResourceClaim, f"/apis/{DRA_API}/resourceclaims", read_resource_claim, optional=True),
    *(Kind(each, f"/apis/{each.api}/devicetaintrules", each.read, optional=True) for each in TAINT_RULES),
    Kind(Usage, USAGES, read_usage, optional=True),
    *(
        Kind(each, f"/apis/{each.api}/{each.plural}", each.read_if_relevant, optional=True)
        for each in CONTROLLERS
    ),
)

WATCHED_KINDS = tuple(kind for kind in KINDS if kind.among is None)

_DECODER: msgspec.json.Decoder[Fact] = msgspec.json.Decoder(
    reduce(operator.or_, (kind.fact for kind in KINDS), Mix)
)
decode_fact = _DECODER.decode
ANY_FACT = _DECODER.type
