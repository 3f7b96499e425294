"""The rules that span nodes or depend on time, in the order in which they are asked."""

from scheduler.core.constraints.base import Constraint
from scheduler.core.constraints.domains import Within
from scheduler.core.constraints.interconnect import Interconnect
from scheduler.core.constraints.node_lock import StalledNodes
from scheduler.core.constraints.node_pools import KaiNodePool
from scheduler.core.constraints.paused import Paused
from scheduler.core.constraints.pods.affinity import Affinity, AntiAffinity
from scheduler.core.constraints.pods.spread import TopologySpread
from scheduler.core.constraints.preferences import Preferences
from scheduler.core.constraints.queue_limits import QueueLimits
from scheduler.core.constraints.quota.rule import Quotas
from scheduler.core.constraints.rejections import RejectingNodes
from scheduler.core.constraints.resource_claims import ResourceClaims
from scheduler.core.constraints.separate_cards import SeparateCards
from scheduler.core.constraints.unbindable import Unbindable
from scheduler.core.constraints.unrecorded import DoubtedAssignments
from scheduler.core.constraints.untranslated import Untranslated
from scheduler.core.constraints.volumes.attach import AttachLimits, ExclusiveMounts, InstalledDrivers
from scheduler.core.constraints.volumes.binding import VolumeClaims

CONSTRAINTS: tuple[type[Constraint], ...] = (
    Paused,
    Untranslated,
    Unbindable,
    QueueLimits,
    Quotas,
    VolumeClaims,
    InstalledDrivers,
    ResourceClaims,
    KaiNodePool,
    Affinity,
    TopologySpread,
    AntiAffinity,
    ExclusiveMounts,
    AttachLimits,
    SeparateCards,
    RejectingNodes,
    StalledNodes,
    DoubtedAssignments,
    Within,  # After the others, so that their causes are found outside the domain too, and wake the pod.
    Interconnect,
    Preferences,
)
