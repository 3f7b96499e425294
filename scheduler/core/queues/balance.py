"""What one queue and those below it hold and wait for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from scheduler.core.queues.tree import FIXED, QueueNode
from scheduler.core.view.node import Plane
from schemas.resources import Amounts


@dataclass(eq=False, slots=True)
class Balance:
    queue: QueueNode
    now: Amounts = field(default_factory=dict)
    held: Amounts = field(default_factory=dict)  # In the *next* plane: with holds, and without victims.
    waiting: Amounts = field(default_factory=dict)
    promised: Amounts = field(default_factory=dict)  # The rest of the minResources of groups that run.
    idle_below: Amounts = field(default_factory=dict)  # The guarantees that the queues below do not use.
    pods: int = 0  # Those that are held.
    waiting_pods: int = 0
    changes: int = 0
    demand_changes: int = 0  # A pod that gets its room is none.

    def used(self, resource: str, plane: Plane) -> int:
        held = self.held.get(resource, 0)
        return held if plane is Plane.NEXT else max(held, self.now.get(resource, 0))

    def demand(self, resource: str) -> int:
        return self.held.get(resource, 0) + self.waiting.get(resource, 0)

    def idle(self, resource: str) -> int:
        """Return how much is kept idle for it, and for the queues below it."""
        unused = self.queue.terms_for(resource).guarantee - self.held.get(resource, 0)
        return max(unused, self.idle_below.get(resource, 0))


def with_fixed(amounts: Mapping[str, int]) -> Amounts:
    return {**amounts, **{FIXED + name: amount for name, amount in amounts.items()}}
