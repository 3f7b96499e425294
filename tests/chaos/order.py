"""The rule that order was kept. Like the checker, it imports nothing of Allot.

A fault may let a pod go out of turn: the worker that has the first one can stall, and a lost ledger loses its
reservations. So the rule judges the calm after each storm, on the queue that the storm has left.
"""


class Order:
    """A pod is passed over if a later one that is no smaller is bound while it goes on waiting."""

    def __init__(self):
        self.is_judging = False
        self.judged = 0  # Bindings for which some other pod was waiting.
        self._passed_over = {}  # uid -> what happened

    def see(self, before, pod, others):
        """`pod` is None once it is gone."""
        if pod is None or not _is_in_line(pod):
            # It may have had its place already, and only be bound later.
            self._passed_over.pop((pod or before).uid, None)
        if self.is_judging and pod and pod.node and before and not before.node:
            in_line = [other for other in others if _is_in_line(other)]
            self.judged += bool(in_line)
            for other in in_line:
                if _goes_before(other, pod) and _would_fit_instead(other, pod):
                    self._passed_over[other.uid] = f"out of order: {pod.name} was bound before {other.name}"

    def unfinished(self):
        return list(self._passed_over.values())


def _is_in_line(pod):
    return pod.waits and pod.lacks_room and not (pod.promised or pod.gang)


def _goes_before(one, other):
    if one.priority != other.priority:
        return one.priority > other.priority
    return not other.gang and one.created < other.created


def _would_fit_instead(one, other):
    shares_its_quota = one.namespace in (other.namespace, "default")
    return (
        shares_its_quota
        and 0 < one.cards <= other.cards
        and one.mib <= other.mib
        and one.cores <= other.cores
    )
