"""Makes kube-scheduler try a pod again when room appears that no event of its own tells it of.

A quota is raised, an init container ends, a hold lapses, or kube-scheduler simply heard of a deletion before
the ledger did. It would wait five minutes; any change of the pod ends that wait.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress

from scheduler.core.pending import signature
from scheduler.core.view.view import View
from scheduler.extender.filter import judging
from scheduler.sending import send
from scheduler.session import Session
from schemas.errors import InputError
from schemas.orders import Void, ticket_for
from schemas.pod import Pod

_EVERY_SECONDS = 1


class Reminders:
    def __init__(self) -> None:
        self._turned_away: dict[str, tuple[str, float]] = {}  # The pod's key -> its shape, and when.
        self._nodes: dict[str, Sequence[str]] = {}  # Shape -> the nodes that it was last offered.

    def note(self, pod: Pod, nodes: Sequence[str], *, fitted: bool, now: float) -> None:
        self._turned_away.pop(pod.key, None)
        if not fitted:
            shape = signature(pod)
            self._turned_away[pod.key], self._nodes[shape] = (shape, now), nodes

    def due(self, view: View, now: float) -> Iterator[Void]:
        """Remind one pod of each shape that fits now. Its binding is an event that wakes the others."""
        first: dict[str, Pod] = {}
        for key, (shape, since) in list(self._turned_away.items()):
            pod = view.pods.get(key)
            if pod and not pod.node and key not in view.seats:
                first.setdefault(shape, pod)
            elif pod or now - since > 60:  # A new pod may reach kube-scheduler before it reaches the ledger.
                del self._turned_away[key]
        self._nodes = {shape: self._nodes[shape] for shape, _ in self._turned_away.values()}
        for shape, pod in first.items():
            if node := _fitting_node(view, pod, self._nodes[shape], now):
                del self._turned_away[pod.key]
                yield Void(
                    ticket=ticket_for(pod), node=node, message="there is room now; the pod is tried again"
                )

    async def run(self, session: Session) -> None:
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            for order in list(self.due(session.mirror.view, session.ledger.clock.now())):
                await send(session, order)


def _fitting_node(view: View, pod: Pod, nodes: Sequence[str], now: float) -> str:
    with suppress(InputError), judging(view, pod, now) as judge:
        return next(judge.fitting(nodes), "")
    return ""
