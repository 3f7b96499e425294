"""The one way in which pods of a shape differ: another pod's anti-affinity can name a per-replica label."""

from collections.abc import Hashable

from scheduler.core.constraints.census import Bearers
from scheduler.core.constraints.pod_sets import selects
from scheduler.core.queueing import PER_REPLICA_LABELS, likeness
from scheduler.core.view import View
from schemas.pod import Pod
from schemas.rules import Term


def singling_terms(view: View, pod: Pod) -> frozenset[Term]:
    """Return the seated pods' terms that shun this pod, and may not shun all that are like it."""
    terms = (term for term in view.index(Bearers).selecting(pod) if not term.weight)
    return frozenset(t for t in terms if any(each.key in PER_REPLICA_LABELS for each in t.pods.labels))


def is_shunned_by_all(view: View, terms: frozenset[Term], pod: Pod) -> bool:
    return all(selects(view, term.pods, pod) for term in terms)


def fate_of(view: View, pod: Pod) -> Hashable:
    """Return what is equal for pods of which none fits if one does not."""
    return likeness(pod), singling_terms(view, pod)
