"""The rule that order was kept. Like the checker, it imports nothing of Allot.

A fault may let a pod go out of turn: the worker that has the first one can stall, and a lost ledger loses its
reservations. So the rule judges the calm after each storm, on the queue that the storm has left,
and on a contest that is staged for one card.
"""

ARENA = "chaos.allot.io/arena"  # Labels and taints the contest's node.


class Order:
    """A pod is passed over if a later one that is no smaller is bound while it goes on waiting."""

    def __init__(self):
        self.is_judging = False
        self.judged = 0  # Bindings for which some other pod was waiting.
        self.contested = 0  # Those in the arena.
        self._passed_over = {}  # uid -> what happened

    def see(self, before, pod, others):
        """`pod` is None once it is gone."""
        if pod is None or not _is_in_line(pod):
            # It may have had its place already, and only be bound later.
            self._passed_over.pop((pod or before).uid, None)
        if self.is_judging and pod and pod.node and before and not before.node:
            in_line = [other for other in others if _is_in_line(other) and other.in_arena == pod.in_arena]
            self.judged += bool(in_line)
            for other in in_line:
                if _goes_before(other, pod) and _would_fit_instead(other, pod):
                    self._passed_over[other.uid] = _complaint(pod, other)

    def judge_winner(self, winner, others):
        """The arena has room for one, so a contestant that is passed over cannot merely be bound later."""
        rivals = [other for other in others if other.in_arena and other.waits]
        self.contested += bool(rivals)
        for rival in rivals:
            if _goes_before(rival, winner):
                yield _complaint(winner, rival)

    def unfinished(self):
        return list(self._passed_over.values())


def _complaint(bound, waiting):
    return f"out of order: {bound.name} was bound before {waiting.name}"


def _is_in_line(pod):
    return pod.waits and pod.lacks_room and not (pod.promised or pod.gang)


def _goes_before(one, other):
    if one.queue not in ("", other.queue):
        return False  # The order of the queues decides.
    if one.priority != other.priority:
        return one.priority > other.priority
    return not other.gang and one.created < other.created


def _would_fit_instead(one, other):
    if one.wants or other.wants:
        return one.wants == other.wants
    shares_its_quota = one.namespace in (other.namespace, "default")
    has_lower_limit = one.queue and other.statement.preemptible and not one.statement.preemptible
    return (
        shares_its_quota
        and not has_lower_limit
        and 0 < one.cards <= other.cards
        and one.mib <= other.mib
        and one.cores <= other.cores
    )
