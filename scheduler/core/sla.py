"""Waiting-time SLAs: a unit's deadline, and when it may hold room."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from schemas import keys
from schemas.gangs.duration import positive_seconds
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
        if waits := [wait for source in sources if (wait := _waiting_time(source, complaints))]:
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


@dataclass(frozen=True)
class Turn:
    """From its deadline on, a unit holds room and pauses by turns. No state is needed to know which."""

    holds: bool
    ends: float  # 0 for never.


def turn_at(deadline: float | None, now: float, policy: Policy) -> Turn:
    if deadline is None or now < deadline:
        return Turn(holds=False, ends=deadline or 0)
    length = policy.sla_hold_seconds
    number = int((now - deadline) // length)
    if deadline + (number + 1) * length <= now:  # Rounding must not set an alarm for a moment that has come.
        number += 1
    return Turn(holds=number % 2 == 0, ends=deadline + (number + 1) * length)
