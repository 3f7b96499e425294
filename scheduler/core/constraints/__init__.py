"""The rules that span nodes or depend on time, in the order in which they are asked."""

from scheduler.core.constraints.affinity import Affinity, AntiAffinity
from scheduler.core.constraints.base import Constraint
from scheduler.core.constraints.claims import VolumeClaims
from scheduler.core.constraints.gangs import GangSeats
from scheduler.core.constraints.handover import StalledNodes
from scheduler.core.constraints.mounts import AttachLimits, ExclusiveMounts
from scheduler.core.constraints.preferences import Preferences
from scheduler.core.constraints.quota import Quotas
from scheduler.core.constraints.spread import TopologySpread
from scheduler.core.constraints.untranslated import Untranslated
from scheduler.core.constraints.wiring import Wiring

CONSTRAINTS: tuple[type[Constraint], ...] = (
    Untranslated,
    Quotas,
    VolumeClaims,
    Affinity,
    TopologySpread,
    AntiAffinity,
    ExclusiveMounts,
    AttachLimits,
    StalledNodes,
    Wiring,
    Preferences,
    GangSeats,
)
