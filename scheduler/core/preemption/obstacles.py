"""Why preemption cannot help a pod."""

from collections import Counter
from dataclasses import dataclass, field, replace

from scheduler.core.causes import Cause
from scheduler.core.plan import Wait
from schemas.pod import Condition

_MOST_CAUSES = 4


@dataclass
class Obstacles:
    reason: str = ""  # One that holds for all nodes.
    nodes: Counter[str] = field(default_factory=Counter)
    wakes: set[str] = field(default_factory=set)
    alarm: float = 0

    def count(self, cause: Cause, nodes: int = 1) -> None:
        if nodes:
            self.nodes[cause.text] += nodes
            self.wakes.update(cause.wakes)
            self.wake_at(cause.alarm)

    def wake_at(self, alarm: float) -> None:
        self.alarm = earliest(self.alarm, alarm)

    @property
    def text(self) -> str:
        common = Counter(dict(sorted(self.nodes.items()))).most_common(_MOST_CAUSES)
        parts = [f"{count} {text}" for text, count in common]
        if len(self.nodes) > _MOST_CAUSES:
            parts.append(f"and {len(self.nodes) - _MOST_CAUSES} rarer causes")
        detail = self.reason or ", ".join(parts)
        return f"Preemption cannot help: {detail}." if detail else ""

    def added_to(self, wait: Wait) -> Wait:
        message = f"{wait.condition.message} {self.text}".rstrip()
        return replace(
            wait,
            condition=Condition(reason=wait.condition.reason, message=message),
            wakes=tuple(sorted(self.wakes.union(wait.wakes))),
            alarm=earliest(wait.alarm, self.alarm),
        )


def earliest(*alarms: float) -> float:
    return min(filter(None, alarms), default=0)
