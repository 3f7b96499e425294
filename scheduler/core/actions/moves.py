"""The life of a move. A *placeholder*, which is a hold without a pod, keeps room for the replacement."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from scheduler.core.actions.holds import at_least_the_use
from scheduler.core.constraints.base import Situation
from scheduler.core.fit.filters import fixed_cause
from scheduler.core.pending import solo_shape
from scheduler.core.placement.attempt import Attempt
from scheduler.core.plan import Draft, Plan
from scheduler.core.victims.movable import Replacements, lineage_of, move_key, replacement_of
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas.evictions import spared_until
from schemas.gangs.membership import membership
from schemas.ledger import Ceiling
from schemas.pod import Pod
from schemas.seat import Move, Seat, Stage

RECENT_MOVES = "recent-moves"  # A counter that spans nodes.
_MINUTE = 60
# A place is held for at least half as long after the old pod is gone.
_HOLD_SECONDS = 120
_IN_FLIGHT_SECONDS = 5  # An eviction may still land so soon after its plan was made, though it was dropped.


def hold_places(draft: Draft, leaving: Iterable[str], purpose: str, now: float) -> Plan | Pod:
    """Hold a place for the replacement of each pod, which a hold in the draft must name as its victim.

    Return the plan, which is in the draft, or the first pod for which there is none.
    """
    view, plan = draft.view, Plan()
    for pod in sorted((view.pods[key] for key in leaving), key=lambda pod: _largest_first(view, pod)):
        successor = replacement_of(view, pod)
        attempt = Attempt(Situation(view, successor, view.request(successor), now, Plane.NEXT))
        seat = attempt.best_seat()
        if seat is None:
            return pod
        own = attempt.plan(seat)
        move = Move(
            pod=pod.key, path=pod.path, lineage=lineage_of(pod), requests=pod.requests, purpose=purpose
        )
        placeholder = replace(own.new_seats()[0], move=move, expires=now + _HOLD_SECONDS, why="")
        draft.seat(move_key(pod), placeholder)
        plan += Plan(seats={move_key(pod): placeholder}, ceilings=own.ceilings, guards=own.guards)
    return plan


def _largest_first(view: View, pod: Pod) -> tuple[int, int, int, str]:
    grants = view.seats[pod.key].grants
    return -len(grants), -sum(each.memory_mib for each in grants), -pod.requests.get("cpu", 0), pod.path


def count_moves(draft: Draft, leaving: Collection[str], now: float) -> Plan:
    """Book the moves for a minute, in a placeholder without room. The plan is in the draft."""
    counting = Seat(
        stage=Stage.HELD,
        node="",
        amounts={},
        shared={RECENT_MOVES: len(leaving)},
        at=now,
        expires=now + _MINUTE,
    )
    limit = Ceiling(counter=RECENT_MOVES, limit=draft.view.policy.moves_per_minute, next_only=True)
    plan = Plan(seats={f"{RECENT_MOVES}/{min(leaving)}/{now}": counting}, ceilings=(limit,))
    draft.adopt(plan)
    return plan


def moves_left(view: View) -> int:
    return view.policy.moves_per_minute - view.shared(RECENT_MOVES, Plane.NEXT)


def as_one(view: View, plan: Plan) -> Plan:
    """Each of the plan's seats was judged beside those before it, so its ceilings make way for the later."""
    ceilings = tuple(at_least_the_use(view, ceiling) for ceiling in plan.ceilings)
    return Plan(seats=plan.seats, ceilings=ceilings, guards=plan.guards)


def handed_over(view: View) -> Plan | None:
    """Give each replacement that has come its place, as a hold of its own."""
    seats: dict[str, Seat | None] = {}
    moves = {key: hold.move for key, hold in view.placeholders.items() if hold.move}
    # Replicas are evicted one after another, and the first replacement may come before the last has gone.
    for key in sorted(moves, key=lambda key: (_still_runs(view, moves[key]), key)):
        waiting = view.index(Replacements).without_seat(moves[key].lineage)
        if heir := next((pod for pod in waiting if pod.key not in seats), None):
            member = membership(heir)
            shape = member.gang.shape if member else solo_shape(heir)
            # If the old pod still runs, this is one more replica, and the old one must stay.
            seats |= _called_off(view, key, moves[key])
            seats[heir.key] = replace(view.placeholders[key], shape=shape, nominates=True, expires=0)
    return Plan(seats=seats) if seats else None


def placeholder_upkeep(view: View, now: float) -> Plan | None:
    """Return what time and events have made due. No shape waits for it, so no round would do it."""
    due = (_due(view, key, hold, now) for key, hold in sorted(view.placeholders.items()))
    seats = {key: seat for each in due for key, seat in each.items()}
    return Plan(seats=seats) if seats else None


def _due(view: View, key: str, hold: Seat, now: float) -> dict[str, Seat | None]:
    old = view.seats.get(hold.move.pod) if hold.move else None
    if hold.move is None or old is None or old.stage is Stage.LINGERING:
        return {key: None} if hold.expires <= now else {}
    if old.stage is Stage.BOUND:
        pod = view.pods[hold.move.pod]
        if pod.key not in view.preemptors:
            return {key: None} if hold.at + _IN_FLIGHT_SECONDS <= now else {}
        if spared_until(pod) > hold.at or not _is_usable(view, pod, hold):
            return _called_off(view, key, hold.move)
    is_running_out = hold.expires - now < _HOLD_SECONDS / 2
    return {key: replace(hold, expires=now + _HOLD_SECONDS)} if is_running_out else {}


def _is_usable(view: View, pod: Pod, hold: Seat) -> bool:
    state = view.nodes[hold.node]
    if state.node is None or fixed_cause(
        state, state.node, view.request(replacement_of(view, pod)), view.policy
    ):
        return False
    return all(
        any(
            card.id == grant.card and card.healthy and not card.cordoned for card in state.cards(grant.vendor)
        )
        for grant in hold.grants
    )


def _called_off(view: View, key: str, move: Move) -> dict[str, Seat | None]:
    """Drop the placeholder, and the holds that would still evict its pod."""
    evicting = view.preemptors.get(move.pod, ()) if _still_runs(view, move) else ()
    return dict.fromkeys((key, *sorted(evicting)))


def _still_runs(view: View, move: Move) -> bool:
    return move.pod in view.seats and view.seats[move.pod].stage is Stage.BOUND
