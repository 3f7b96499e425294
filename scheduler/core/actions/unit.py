"""A unit is what is seated whole or not at all: a gang's minimum, a further sub-group, or one pod."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from scheduler.core.constraints.pods.index import TermIndex, selects
from scheduler.core.gangs.gang import Member
from scheduler.core.pending import ORDINARY, PER_REPLICA_LABELS, signature, standing_for, urgency_of
from scheduler.core.sla import Turn, lone_sla, turn_at
from scheduler.core.view.view import View
from schemas.gangs.group import Rule
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.rules import Term


@dataclass(frozen=True, kw_only=True)
class Unit:
    waiting: Sequence[Member]
    rule: Rule = field(default_factory=Rule)
    present: Sequence[Member] = ()
    shape: str  # Where members wait while they hold room.
    priority: int
    may_preempt: bool = True
    urgency: str = ORDINARY  # With any other, it collects room.

    @property
    def collects(self) -> bool:
        return self.urgency != ORDINARY

    @property
    def standing(self) -> str:
        """No two units that collect room have the same, so one of them always gives way."""
        return standing_for(self.priority, f"{self.urgency}/{self.shape}" if self.collects else ORDINARY)


def alone(pod: Pod, shape: str, policy: Policy, now: float) -> tuple[Unit, Turn]:
    """Return the unit of a pod that goes by its own priority and its own SLA."""
    deadline = lone_sla(pod, policy).deadline
    turn = turn_at(deadline, now, policy)
    urgency = urgency_of(deadline) if turn.holds else ORDINARY
    return Unit(
        waiting=[Member(pod.key, "", pod.labels)], shape=shape, priority=pod.priority, urgency=urgency
    ), turn


def singling_terms(view: View, pod: Pod) -> frozenset[Term]:
    """Return the seated pods' terms that shun this pod, and may not shun all that are like it."""
    terms = (term for term in view.index(TermIndex).selecting(pod) if not term.weight)
    return frozenset(t for t in terms if any(each.key in PER_REPLICA_LABELS for each in t.pods.labels))


def is_shunned_by_all(view: View, terms: frozenset[Term], pod: Pod) -> bool:
    return all(selects(view, term.pods, pod) for term in terms)


def fate_of(view: View, pod: Pod) -> Hashable:
    """Return what is equal for pods of which none fits if one does not."""
    return signature(pod), singling_terms(view, pod)
