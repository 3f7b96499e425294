"""When pods must have ended, by their own activeDeadlineSeconds and by that of their Jobs."""

from collections.abc import Iterator

from scheduler.core.reasons import earliest
from scheduler.core.view.indexes import FactIndex, Grouped
from scheduler.core.view.view import View
from schemas.fact import Fact
from schemas.gangs.controllers import Job
from schemas.pod import Pod


def job_uid(pod: Pod) -> str:
    return pod.owner.uid if pod.owner and pod.owner.kind == Job.family else ""


def stopped_at(view: View, pod: Pod, start: float | None) -> float:
    """Return when a pod that starts then is told to stop, or 0 if that is not known."""
    own = start + pod.active_deadline_seconds if start and pod.active_deadline_seconds else 0
    job = view.facts(Job).get(f"{Job.kind()}/{job_uid(pod)}")
    return earliest(own, job.stopped_at if job else 0)


def gone_by(view: View, pod: Pod, start: float | None) -> float:
    """Return when its grace period is over too, or 0."""
    stop = stopped_at(view, pod, start)
    return earliest(stop + pod.grace_seconds if stop else 0, pod.deleted or 0)


class TimeLimits(FactIndex):
    """The pods that have a deadline."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._own: set[str] = set()
        self._limited_jobs: set[str] = set()
        self._by_job = Grouped[str, bool]()

    def take_in(self) -> None:
        self.take_in_facts(Job)
        for pod in self.view.pods.values():
            if pod.active_deadline_seconds or pod.owner:
                self.file(pod, present=True)

    @property
    def is_empty(self) -> bool:
        return not (self._own or self._limited_jobs)

    def pods(self) -> Iterator[Pod]:
        """Yield each once, in no order."""
        of_jobs = (self._by_job.of(uid) for uid in self._limited_jobs)
        return (self.view.pods[key] for key in self._own.union(*of_jobs))

    def file(self, fact: Fact, *, present: bool) -> None:
        if isinstance(fact, Job) and fact.stopped_at:
            _mark(self._limited_jobs, fact.uid, present=present)
        elif isinstance(fact, Pod):
            if fact.active_deadline_seconds:
                _mark(self._own, fact.key, present=present)
            if uid := job_uid(fact):
                self._by_job.put(uid, fact.key, present or None)


def _mark(members: set[str], member: str, *, present: bool) -> None:
    if present:
        members.add(member)
    else:
        members.discard(member)
