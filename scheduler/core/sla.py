"""Waiting-time SLAs: a unit's deadline, and when it may hold room."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from schemas import keys
from schemas.gangs.duration import positive_seconds
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.text import quoted

# What to call an object, and its annotations.
Source = tuple[str, Mapping[str, str]]


@dataclass(frozen=True)
class Sla:
    deadline: float | None = None
    complaint: str = ""  # About the first value that could not be used.


NO_SLA = Sla()


def resolve_sla(created: int, group: Source | None, pods: Iterable[Source], policy: Policy) -> Sla:
    """Take the group's value, else the shortest of the pods', else the setting."""
    setting = {keys.SLA_KEYS[-1]: policy.sla_waiting_time} if policy.sla_waiting_time else {}
    complaints: list[str] = []
    for sources in ([group] if group else [], pods, [("Allot's settings", setting)]):
        waits = list(filter(None, (_waiting_time(source, complaints) for source in sources)))
        if waits:
            return Sla(created + min(waits), min(complaints, default=""))
    return Sla(None, min(complaints, default=""))


def lone_sla(pod: Pod, policy: Policy) -> Sla:
    if not policy.sla_waiting_time and pod.annotations.keys().isdisjoint(keys.SLA_KEYS):
        return NO_SLA
    return resolve_sla(pod.created, None, [("the pod", pod.annotations)], policy)


def _waiting_time(source: Source, complaints: list[str]) -> float | None:
    where, annotations = source
    for key in keys.SLA_KEYS:
        if key in annotations:
            if seconds := positive_seconds(annotations[key]):
                return seconds
            complaints.append(
                f"{key} {quoted(annotations[key], 40)} of {where} is ignored: "
                "write a duration above zero, such as 90s or 1h30m."
            )
    return None


@dataclass(frozen=True, kw_only=True)
class Turn:
    """From its deadline on, a unit holds room and pauses by turns. No state is needed to know which."""

    deadline: float | None = None
    is_overdue: bool = False
    holds: bool = False
    ends: float = 0  # 0 for never.


NO_TURN = Turn()


def turn_at(deadline: float | None, now: float, policy: Policy) -> Turn:
    if deadline is None:
        return NO_TURN
    if now < deadline:
        return Turn(deadline=deadline, ends=deadline)
    length = policy.sla_hold_seconds
    number = int((now - deadline) // length)
    if deadline + (number + 1) * length <= now:  # Rounding must not set an alarm for a moment that has come.
        number += 1
    ends = deadline + (number + 1) * length
    return Turn(deadline=deadline, is_overdue=True, holds=number % 2 == 0, ends=ends)


def own_turn(pod: Pod, now: float, policy: Policy) -> Turn:
    """Return the turn of a pod that belongs to no gang. A member goes by its gang's."""
    return NO_TURN if membership(pod) else turn_at(lone_sla(pod, policy).deadline, now, policy)
