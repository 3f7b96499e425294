"""The status that a gang's PodGroup should show, in its own dialect."""

from collections.abc import Callable

import msgspec

from scheduler.core.gangs.gang import Gang
from scheduler.core.gangs.minimum import Minimum
from scheduler.core.gangs.remarks import remarks_on_group
from schemas.decisions import SCHEDULER_ERROR, UNSCHEDULABLE
from schemas.gangs.group import Progress
from schemas.gangs.kubernetes import SCHEDULED, KubernetesGroup
from schemas.gangs.podgroups import CoschedulingGroup, KaiGroup, VolcanoGroup
from schemas.pod import Condition

_NO_CONDITION = ("", "", "")
INQUEUE = "Inqueue"
WITHHOLDING = ("", "Pending")  # Job controllers create no pods for a Volcano PodGroup in these phases.


def progress_of(gang: Gang, refusal: str = "") -> Progress | None:
    """Return None where the group is not Allot's to write. `refusal` is why its queue does not admit it."""
    if gang.group is None or not is_ours(gang):
        return None
    counts = Progress(
        running=sum(pod.running for pod in gang.pods),
        succeeded=len(gang.succeeded),
        failed=len(gang.finished) - len(gang.succeeded),
    )
    progress = _DIALECTS[gang.name.family](gang, counts, gang.group.progress)
    if refusal:
        progress = _in_phase(
            counts, gang.group.progress, "Pending", ("Unschedulable", "NotAdmitted", refusal)
        )
    if progress.phase == INQUEUE and not _schedulers(gang) and not gang.group.progress.notice:
        return progress  # Whose pods will come is not known yet.
    return msgspec.structs.replace(
        progress,
        notice=" ".join(filter(None, (*remarks_on_group(gang.view, gang.group), gang.sla.complaint))),
    )


def _schedulers(gang: Gang) -> set[str]:
    leaving = (gang.view.pods[member.key] for member in gang.leaving)
    return {pod.scheduler for pod in (*gang.pods, *leaving)} | {each.scheduler for each in gang.finished}


def is_ours(gang: Gang) -> bool:
    """Say whether the status of the gang's group is Allot's to write."""
    if gang.group is None or gang.name.is_derived:
        return False
    policy, seen = gang.view.policy, gang.group.progress
    if schedulers := _schedulers(gang):
        return any(map(policy.serves, schedulers))
    if seen.condition:
        return True
    # A PodGroup names no scheduler, so only a setting can say whose an empty one is.
    queue = gang.group.queue or "default"
    admitted = not {"*", queue}.isdisjoint(policy.volcano_queues)
    has_ended = seen.running > 0  # Its pods are gone, and the count is left over.
    return gang.name.family == VolcanoGroup.family and admitted and (seen.phase in WITHHOLDING or has_ended)


def _complaint(gang: Gang) -> Condition | None:
    """Return why the gang is below its minimum, if it is and has been tried."""
    verdict = gang.view.verdicts.get(gang.name.shape)
    if verdict and verdict.condition.reason and gang.waiting:
        return verdict.condition if gang.obstacle or Minimum(gang.rule, gang.present).shortfall() else None
    return None


def _volcano(gang: Gang, counts: Progress, seen: Progress) -> Progress:
    bound = sum(bool(pod.node) for pod in gang.pods)
    if complaint := _complaint(gang):
        enough = Minimum(gang.rule, gang.present, gang.waiting).reach()
        reason = "NotEnoughResources" if enough or gang.obstacle else "NotEnoughTasks"
        phase, condition = (
            "Unknown" if counts.running else INQUEUE,
            ("Unschedulable", reason, complaint.message),
        )
    elif bound + len(gang.finished) >= gang.minimum or (not gang.pods and _has_run(gang, seen)):
        is_leaving = any(gang.view.pods[member.key].node for member in gang.leaving)
        phase = "Running" if bound or gang.waiting or is_leaving else "Completed"
        condition = ("Scheduled", "Scheduled", "The gang has its minimum.")
    else:
        phase, condition = INQUEUE, _NO_CONDITION  # In Pending, no lost member would be replaced.
    return _in_phase(counts, seen, phase, condition)


def _in_phase(counts: Progress, seen: Progress, phase: str, condition: tuple[str, str, str]) -> Progress:
    # Volcano's scheduler would put its own condition back, once in every cycle.
    kind, reason, message = _NO_CONDITION if condition[0] in seen.others else condition
    return msgspec.structs.replace(
        counts, phase=phase, condition=kind, reason=reason, message=message, others=seen.others
    )


def _has_run(gang: Gang, seen: Progress) -> bool:
    """A job that ends deletes some or all of its pods, so too few may be left to count."""
    if seen.others and seen.phase in ("Pending", INQUEUE):
        return False  # Volcano's scheduler has queued it again, and would in every cycle.
    return bool(gang.finished or seen.running) or seen.phase in ("Running", "Unknown", "Completed")


def _kai(gang: Gang, counts: Progress, seen: Progress) -> Progress:
    if complaint := _complaint(gang):
        return Progress(
            condition="UnschedulableOnNodePool", reason=complaint.reason, message=complaint.message
        )
    return Progress()


def _coscheduling(gang: Gang, counts: Progress, seen: Progress) -> Progress:
    """These are the rules of the plugin's own controller, so the two agree if it still runs."""
    if seen.phase in ("Failed", "Finished"):
        return seen
    started = counts.running + counts.succeeded
    phases = {
        "Pending": len(gang.pods) + len(gang.leaving) + len(gang.finished) < gang.minimum,
        "Finished": counts.succeeded >= gang.minimum,
        "Failed": counts.failed > 0 and counts.failed + started >= gang.minimum,
        "Running": started >= gang.minimum,
    }
    return msgspec.structs.replace(
        counts, phase=next((name for name in phases if phases[name]), "Scheduling")
    )


def _kubernetes(gang: Gang, counts: Progress, seen: Progress) -> Progress:
    """Its condition tells of the first start alone, and knows two reasons for a wait."""
    assert isinstance(gang.group, KubernetesGroup)
    if seen.reason == SCHEDULED:
        return seen
    if len([pod for pod in gang.pods if pod.node]) + len(gang.succeeded) >= gang.minimum:
        reason, message = SCHEDULED, "The gang has its minimum."
    elif complaint := _complaint(gang):
        reason = SCHEDULER_ERROR if complaint.reason == SCHEDULER_ERROR else UNSCHEDULABLE
        message = complaint.message
    else:
        return seen
    return Progress(condition=gang.group.condition_type, reason=reason, message=message)


_DIALECTS: dict[str, Callable[[Gang, Progress, Progress], Progress]] = {
    VolcanoGroup.family: _volcano,
    KaiGroup.family: _kai,
    CoschedulingGroup.family: _coscheduling,
    KubernetesGroup.family: _kubernetes,
}
