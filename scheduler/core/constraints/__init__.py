"""The rules that span nodes or depend on time, in the order in which they are asked."""

from scheduler.core.constraints.base import Constraint
from scheduler.core.constraints.handover import StalledNodes

CONSTRAINTS: tuple[type[Constraint], ...] = (StalledNodes,)
