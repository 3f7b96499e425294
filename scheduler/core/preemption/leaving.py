"""Pods that are on their way out, and the holds that wait for them."""

from collections.abc import Iterable

import msgspec

from scheduler.core import topics
from scheduler.core.plan import Draft, Plan, Wait
from scheduler.core.preemption.obstacles import earliest
from scheduler.core.preemption.roster import Roster
from scheduler.core.view import View
from schemas.decisions import WAITING
from schemas.evictions import show_names
from schemas.pod import Condition
from schemas.seat import Seat, Stage


def mark_lingering(draft: Draft, now: float) -> Plan:
    """Count in the `next` plane again the pods that should have ended by now. The plan is in the draft."""
    view = draft.view
    overdue = sorted(key for key, deadline in _deadlines(view).items() if deadline <= now)
    plan = Plan(
        seats={key: msgspec.structs.replace(view.seats[key], stage=Stage.LINGERING) for key in overdue}
    )
    draft.adopt(plan)
    return plan


def wait_for_room(view: View, holds: Iterable[Seat], unfit: Wait) -> Wait:
    """`unfit` says why the pods cannot be bound yet. They are also woken if their holds may be void."""
    holds = list(holds)
    nodes = sorted({hold.node for hold in holds})
    victims = {key for hold in holds for key in hold.victims if key in view.seats}
    others = (key for node in nodes for key in view.nodes[node].seats if key in view.preemptors)
    ending = (key for key in view.index(Roster).terminating if view.seats[key].node in nodes)
    awaited = [view.pods[key].path for key in victims or {*others, *ending} if key in view.pods]
    who, verb = show_names(awaited) or "pods on other nodes", "has" if len(awaited) == 1 else "have"
    message = f"Room is held on {show_names(nodes)}, until {who} {verb} left."
    return Wait(
        condition=Condition(reason=WAITING, message=message),
        wakes=tuple(sorted({*unfit.wakes, topics.ROOM, *map(topics.seats_topic, nodes), *victims})),
        # Through a quota or a zone, a hold can rest on a pod of any node.
        alarm=earliest(unfit.alarm, *_deadlines(view).values()),
    )


def _deadlines(view: View) -> dict[str, float]:
    pods = filter(None, map(view.pods.get, view.index(Roster).terminating))
    return {pod.key: (pod.deleted or 0) + view.policy.linger_seconds for pod in pods}
