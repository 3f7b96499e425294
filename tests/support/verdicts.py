"""What the core says of each node for one pod."""

from scheduler.core.constraints.base import Situation
from scheduler.core.placement.attempt import Attempt
from scheduler.core.reasons import Cause
from scheduler.core.view.node import Plane


def verdicts(view, pod, plane=Plane.BOTH, request=None):
    """Return each node's refusal or None, having checked that the search over all nodes agrees."""
    attempt = Attempt(Situation(view, pod, request or view.request(pod), 0, plane))
    outcomes = {name: attempt.seat_on(state) for name, state in view.nodes.items() if state.node}
    causes = {name: outcome if isinstance(outcome, Cause) else None for name, outcome in outcomes.items()}
    fitting = [name for name, cause in causes.items() if cause is None]
    for rule in attempt.constraints:
        for cause, blocked in rule.blocks():
            assert not any(blocked[view.nodes[name].row] for name in fitting), cause
    seat = attempt.best_seat()
    assert seat.node in fitting if seat else not fitting
    return causes
