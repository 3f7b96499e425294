"""Keeps a pod off all nodes while the fault is its own."""

from typing import Self

from scheduler.core.constraints.base import Situation, Veto
from scheduler.core.reasons import Cause
from scheduler.core.view.indexes import FactIndex, Grouped
from scheduler.core.view.view import View
from schemas import keys
from schemas.decisions import SCHEDULER_ERROR
from schemas.fact import Fact
from schemas.node import Node
from schemas.orders import Void
from schemas.pod import Pod
from schemas.seat import read_setback
from schemas.withdrawals import read_withdrawals


class Withdrawals(FactIndex):
    """The voids that wait on nodes, by their pods' UIDs."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.voids = Grouped[str, Void]()

    def take_in(self) -> None:
        self.take_in_facts(Node)

    def file(self, fact: Fact, *, present: bool) -> None:
        if isinstance(fact, Node) and keys.WITHDRAWN in fact.annotations:
            for void in read_withdrawals(fact.annotations):
                self.voids.put(void.ticket.uid, fact.name, void if present else None)


def withdrawal_of(view: View, pod: Pod) -> Void | None:
    """Return the void that could not be written on the pod, if nothing has been since."""
    voids = view.index(Withdrawals).voids.of(pod.uid)
    return next((voids[node] for node in sorted(voids) if voids[node].ticket.version == pod.version), None)


class Unbindable(Veto):
    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        pod = situation.pod
        if void := withdrawal_of(situation.view, pod):
            text = f"It cannot be bound until admission lets Allot update it: {void.message}."
            return cls(Cause(text, wakes=(pod.key,), reason=SCHEDULER_ERROR))
        setback = read_setback(pod.uid, pod.annotations)
        if setback and situation.now < setback.pauses_until:
            text = f"It pauses after {setback.failures} failures to bind it. The last: {setback.failure}."
            return cls(Cause(text, alarm=setback.pauses_until, reason=SCHEDULER_ERROR))
        return None
