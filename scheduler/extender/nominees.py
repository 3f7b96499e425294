"""kube-scheduler keeps a preemptor's CPU and memory for it, but tells an extender nothing of nominations."""

from scheduler.core.view import Index, View
from schemas.fact import Fact
from schemas.pod import Pod


class Nominees(Index):
    """The waiting pods that kube-scheduler has nominated to a node."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._pods: dict[str, Pod] = {}

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if isinstance(old, Pod):
            self._pods.pop(old.key, None)
        if not isinstance(new, Pod) or new.node or new.deleted is not None:
            return
        if new.nominated and new.scheduler in self.view.policy.extender_scheduler_name:
            self._pods[new.key] = new

    def ahead_of(self, pod: Pod) -> list[Pod]:
        """Return those whose room the pod must leave alone, the highest first."""
        ahead = (each for key, each in self._pods.items() if key != pod.key and key not in self.view.seats)
        # Of two equal nominees one must give way, or room for one would stay empty.
        limit = _place(pod) if pod.nominated else (1 - pod.priority, "")
        return sorted((each for each in ahead if _place(each) < limit), key=_place)


def _place(pod: Pod) -> tuple[int, str]:
    return -pod.priority, pod.path
