"""What a simulation starts from."""

from collections import Counter
from dataclasses import dataclass, field

from schemas.dra.claims import ResourceClaim
from schemas.fact import Fact
from schemas.node import Node
from schemas.pod import Pod
from schemas.queues.queue import Queue

MOST_BYTES = 128 * 2**20  # Of a file.
MOST_PODS = 2_000_000  # In a file, and in one run.


@dataclass
class Scenario:
    nodes: list[Node] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)  # In the order of the files. Those with a node stay there.
    others: list[Fact] = field(default_factory=list)  # Quotas, groups and the like.
    templates: dict[str, ResourceClaim] = field(default_factory=dict)  # ResourceClaimTemplates, by path.
    ignored: Counter[str] = field(default_factory=Counter)  # Objects that do not bear on scheduling, by kind.
    names_matter: bool = False  # A pod or a volume may name a node, so the nodes cannot be shuffled.

    @property
    def queues(self) -> list[Queue]:
        return [fact for fact in self.others if isinstance(fact, Queue)]
