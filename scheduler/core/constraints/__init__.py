"""The rules that span nodes or depend on time, in the order in which they are asked."""

from scheduler.core.constraints.base import Constraint
from scheduler.core.constraints.handover import StalledNodes
from scheduler.core.constraints.quota import Quotas
from scheduler.core.constraints.untranslated import Untranslated
from scheduler.core.constraints.wiring import Wiring

CONSTRAINTS: tuple[type[Constraint], ...] = (
    Untranslated,
    Quotas,
    StalledNodes,
    Wiring,
)
