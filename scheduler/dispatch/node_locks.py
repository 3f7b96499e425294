"""Takes a node's reservations through its lock, one at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from scheduler.core.fit.filters import in_pool
from scheduler.core.view.view import View
from scheduler.dispatch.binding import (
    bind_pod,
    harmful_change,
    locks_by_vendor,
    needs_lock,
    void_order,
    void_seat,
)
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from scheduler.dispatch.resource_claims import Readiness, readiness
from scheduler.dispatch.volumes import awaits_volumes
from schemas.ledger import Table
from schemas.lock import Ticket
from schemas.node import Node
from schemas.orders import Order, Unlock
from schemas.seat import Stage
from schemas.text import digest

# The longest that a node's next order waits for a pod that two plugins must serve.
_SECOND_PLUGIN_SECONDS = 5
_SECONDS_FOR_NEWS = 2
_PLUGIN_SECONDS = 4  # HAMi's takes 2 s a pod. A binder that looked sooner would find the lock still needed.
_HAND_OVER_SECONDS = 10  # A lock that has been seen to stay for this long is not that of an ordinary bind.


@dataclass
class _Turn:
    order: str  # The one that is next on a node.
    since: float
    had_lock: bool = False
    sent_on: str = ""  # The occasion on which the order last left the outbox.


def _noting(turn: _Turn, desired: DesiredOrder, occasion: str, now: float) -> DesiredOrder:
    """Start the node's time when the order is first sent: its wait in the outbox is not the node's fault."""

    def make() -> Order:
        if not turn.sent_on:
            turn.since = now
        turn.sent_on = occasion
        return desired.make()

    return replace(desired, make=make)


class NodeLocks(Reconciler):
    """For each node: sends the next order when its lock is free, and sees to a lock that stays."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._node_of: dict[str, str] = {}  # For the reservations that wait for a lock.
        self._turns: dict[str, _Turn] = {}  # By node.
        self._shared_turns: dict[str, str] = {}  # node -> its last pod, if that needs several plugins

    def on_change(self, table: Table, key: str) -> None:
        if table is Table.FACT and (node := self.view.facts(Node).get(key)):
            self.enqueue(node.name)
        elif table is Table.BOOKING:
            if earlier := self._node_of.pop(key, None):
                self.enqueue(earlier)
            if self._awaits_lock(key):
                self._node_of[key] = self.view.seats[key].node
                self.enqueue(self._node_of[key])

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        state = self.view.nodes.get(subject)
        turn = self._turns.pop(subject, None)
        if state is None or (node := state.node) is None:
            return
        lock, holder = node.lock, node.lock.ticket.order if node.lock.ticket else None
        keys = (key for key in state.seats if key in self._node_of and not awaits_volumes(self.view, key))
        line = sorted(keys, key=lambda key: (state.seats[key].order != holder, state.seats[key].at, key))
        first = state.seats[line[0]].order if line else ""
        # Outside the pool, a lock that Allot did not take is for the node's own scheduler to clear.
        if lock.value and first != holder and (holder or in_pool(node, self.view.policy)):
            yield self._see_to(node, now)
        if line:
            turn = turn if turn and turn.order == first else _Turn(first, now)
            turn.had_lock |= first == holder
            self._turns[subject] = turn
            yield from self._serve(node, line, turn, now)

    def _awaits_lock(self, key: str) -> bool:
        seat = self.view.seats.get(key)
        if seat is None or seat.stage is not Stage.RESERVED or key not in self.view.pods:
            return False
        if seat.claims and readiness(self.view, key) is not Readiness.READY:
            return False
        return needs_lock(self.view, seat) and not awaits_volumes(self.view, key)

    def _awaits_second_plugin(self, node: str, upcoming: str, waited: float) -> bool:
        """The first plugin to serve a pod frees the lock. The second must not find the next pod in it."""
        view, last = self.view, self._shared_turns.pop(node, "")
        seat, patience = (
            view.seats.get(last),
            min(_SECOND_PLUGIN_SECONDS, view.policy.bind_timeout_seconds / 2),
        )
        if (
            seat
            and seat.stage is Stage.BOUND
            and last in view.pods
            and not view.pods[last].started
            and waited < patience
        ):
            self._shared_turns[node] = last
            return True
        if len(locks_by_vendor(view, view.seats[upcoming])) > 1:
            self._shared_turns[node] = upcoming
        return False

    def _see_to(self, node: Node, now: float) -> DesiredOrder:
        """The binder judges the lock by the live pod, so acting on a view that lags does no harm."""
        lock = node.lock
        if lock.ticket:
            message = "an earlier attempt was withdrawn, and the pod is being placed again"
            void = void_order(lock.ticket, node.name, message, delay=1)
            if self._awaits_plugin(lock.ticket, node):
                return replace(void, key=f"{void.key} at its plugin", delay=_PLUGIN_SECONDS)
            return void
        since = now if node.locked_since is None else node.locked_since
        # In HAMi's protocol a lock expires by its own stamp, whose clock may be far behind.
        believes_stamp = now - since >= _HAND_OVER_SECONDS
        if believes_stamp and lock.since is not None:
            since = min(since, lock.since)
        order = Unlock(node=node.name, lock=digest(lock.value), age_seconds=int(now - since))
        return DesiredOrder(f"unlock {order.lock} {believes_stamp}", lambda: order, delay=0.2)

    def _awaits_plugin(self, ticket: Ticket, node: Node) -> bool:
        pod = self.view.pods.get(f"pod/{ticket.uid}")
        return pod is not None and pod.node == node.name and pod.started is None and not pod.deleted

    def _serve(self, node: Node, line: list[str], turn: _Turn, now: float) -> Iterator[DesiredOrder]:
        waited = now - turn.since
        view, lock, patience = self.view, node.lock, self.view.policy.bind_timeout_seconds
        if change := harmful_change(view, line[0], node, now):
            yield replace(void_seat(view, line[0], change), delay=1)  # `Reservations` sends it first.
        elif not lock.value and self._awaits_second_plugin(node.name, line[0], waited):
            self.enqueue(node.name, now + 0.05)
        elif waited > patience and (lock.value or turn.sent_on):
            yield void_seat(
                view, line[0], f"node {node.name} did not take the pod in {patience:g} s", avoid_node=True
            )
        elif not lock.value:
            # Each fact that shows the lock free is a new occasion: the last order may have found it taken.
            # But if it has had the lock, the news of its Binding is most likely still on its way.
            delay = _SECONDS_FOR_NEWS if turn.had_lock else 0
            yield _noting(turn, bind_pod(view, line[0], node, node.version, delay), node.version, now)
        elif lock.ticket and lock.ticket.order == turn.order:
            # It is the same order to the outbox, and so counts as in flight until the pod is bound.
            yield bind_pod(view, line[0], node, turn.sent_on or "locked", _SECONDS_FOR_NEWS)
        elif (node.locked_since or 0) < int(now - patience):
            yield from (
                void_seat(view, key, f"the lock of node {node.name} is not being released") for key in line
            )
