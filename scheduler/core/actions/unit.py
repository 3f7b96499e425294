"""A unit is what is placed whole or not at all: one pod, a gang's minimum, or a further sub-group."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from scheduler.core.constraints.pods.index import TermIndex, selects
from scheduler.core.gangs.gang import Member
from scheduler.core.gangs.placement_groups import GangTopology
from scheduler.core.gangs.precedence import Precedence
from scheduler.core.pending import GENERATED_LABELS, signature, urgency_of
from scheduler.core.sla import Turn
from scheduler.core.view.claim_request import claims_fate
from scheduler.core.view.view import View
from schemas.gangs.group import Rule
from schemas.pod import Pod
from schemas.rules import Term
from schemas.seat import ORDINARY, standing_for

_ONE_POD = Rule()


@dataclass(kw_only=True, slots=True)
class Unit:
    waiting: Sequence[Member]
    rule: Rule = _ONE_POD
    present: Sequence[Member] = ()
    shape: str  # Where members wait while they hold room.
    priority: int
    may_preempt: bool = True
    evicts_from: float = 0  # The end of its preemption delay.
    urgency: str = ORDINARY  # With any other, it collects room.
    topology: GangTopology | None = None
    moves_when_held: bool = False  # It waits in another shape now, so nobody reads why it got a hold.

    def follow(self, precedence: Precedence, waits_since: int) -> None:
        self.priority, self.may_preempt = precedence.priority, precedence.may_preempt
        self.evicts_from = waits_since + precedence.preemption_delay if precedence.preemption_delay else 0

    @property
    def is_single(self) -> bool:
        return len(self.waiting) == 1 and not self.present and self.rule == _ONE_POD

    @property
    def collects(self) -> bool:
        return self.urgency != ORDINARY

    @property
    def standing(self) -> str:
        """No two units that collect room have the same, so one of them always gives way."""
        return standing_for(self.priority, f"{self.urgency}/{self.shape}" if self.collects else ORDINARY)


def unit_of_pod(pod: Pod, shape: str, turn: Turn) -> Unit:
    """Return the unit of a pod that goes by its own priority and its own SLA."""
    urgency = urgency_of(turn.deadline) if turn.holds else ORDINARY
    return Unit(
        waiting=[Member(pod.key, "", pod.labels)], shape=shape, priority=pod.priority, urgency=urgency
    )


def singling_terms(view: View, pod: Pod) -> frozenset[Term]:
    """Return the seated pods' anti-affinity terms that select this pod by a label that its replicas lack."""
    required = (term for term in view.index(TermIndex).selecting(pod) if not term.weight)
    return frozenset(
        term for term in required if any(label.key in GENERATED_LABELS for label in term.pods.labels)
    )


def is_shunned_by_all(view: View, terms: frozenset[Term], pod: Pod) -> bool:
    return all(selects(view, term.pods, pod) for term in terms)


def fate_of(view: View, pod: Pod, topology: GangTopology | None = None) -> Hashable:
    """Return a value that is equal for pods of which none fits if one does not."""
    groups = topology.groups_of(pod.key) if topology else ()
    return signature(pod), singling_terms(view, pod), claims_fate(view.claims, pod), *groups
