"""Keeps count, on each node, of the pods that its kubelet has rejected."""

from collections import defaultdict
from collections.abc import Iterable

from scheduler.core.constraints.rejections import MEMORY_SECONDS, forgotten_at, in_words, rejections_on
from scheduler.core.view.view import View
from scheduler.dispatch.notes import annotate
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas import keys
from schemas.ledger import Table
from schemas.node import Node
from schemas.rejections import Rejection, RejectionNote, read_rejection_note
from schemas.text import to_json


class RejectionNotes(Reconciler):
    """Its subjects are nodes' names."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        # By node. A StatefulSet deletes a failed pod at once, which must not keep it from being counted.
        self._unnoted: defaultdict[str, list[Rejection]] = defaultdict(list)
        self._noted: set[str] = set()

    def on_change(self, table: Table, key: str) -> None:
        if table is not Table.FACT:
            return
        if pod := self.view.pods.get(key):
            if pod.node in self._noted and pod.started is not None:
                self.enqueue(pod.node)
        elif rejection := self.view.facts(Rejection).get(key):
            self._unnoted[rejection.node].append(rejection)
            self.enqueue(rejection.node)
        elif (node := self.view.facts(Node).get(key)) and keys.REJECTIONS in node.annotations:
            self.enqueue(node.name)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        state, unnoted = self.view.nodes.get(subject), self._unnoted.pop(subject, [])
        self._noted.discard(subject)
        if state is None or state.node is None:
            return
        node, written = state.node, read_rejection_note(state.node.annotations)
        note = rejections_on(self.view, subject, now, unnoted)
        # Without a row, the note only keeps recent pods from being counted twice.
        expiry = forgotten_at(note) if note.count else note.bound + MEMORY_SECONDS + 1
        if now < expiry:
            self._noted.add(subject)
            self.enqueue(subject, expiry)
        else:
            note = RejectionNote()
        if note == written:
            return
        self._unnoted[subject] = unnoted
        text = "" if note == RejectionNote() else to_json(note)
        if note.until > written.until:
            message = f"Allot avoids the node: {in_words(note, now)}. Check its kubelet and device plugin."
            yield annotate(node, keys.REJECTIONS, text, "RejectingPods", message)
        else:
            yield annotate(node, keys.REJECTIONS, text)
