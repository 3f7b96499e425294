"""A gang's Bindings are not atomic, and members can die. Those that are left then idle on their room."""

from scheduler.core.gangs.gang import Gang
from scheduler.core.gangs.minimum import Minimum


def partly_bound_since(gang: Gang) -> float | None:
    """Return since when waiting members have kept a started gang from being whole, if they do.

    A gang that is below its minimum only because that was raised is left to run.
    """
    if not (gang.seated and gang.waiting) or gang.obstacle:
        return None
    promised, at = gang.last_start
    if promised < gang.minimum and len(gang.present) >= promised:
        return None
    if not Minimum(gang.rule, gang.present).shortfall():
        return None
    # An elastic member may have waited for days while the gang was whole, so the last sign of change counts.
    pods = gang.view.pods
    return max(
        int(at),
        *(pods[member.key].created for member in gang.waiting),
        *(pods[member.key].deleted or 0 for member in gang.leaving),
        *(each.ended for each in gang.finished),
    )


def eviction_time(gang: Gang) -> float | None:
    """A gang that lacks pods, and not room, is never evicted: its job may be winding down."""
    since = partly_bound_since(gang)
    if since is None or not Minimum(gang.rule, gang.present + gang.leaving, gang.waiting).reach():
        return None
    # It must have been tried, and must not be waiting for victims of its own.
    holds = filter(None, (gang.view.holds.get(member.key) for member in gang.waiting))
    if gang.name.shape not in gang.view.verdicts or any(hold.nominates for hold in holds):
        return None
    return since + gang.view.policy.partial_gang_seconds
