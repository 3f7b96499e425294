"""Keeps each PodGroup's status in step with its gang, and notes when a gang falls short."""

from collections.abc import Iterable

from scheduler.core.gangs.gang import Gang, read_gang
from scheduler.core.gangs.partial import noted_short_at, partly_bound_since
from scheduler.core.gangs.status import progress_of
from scheduler.core.victims.candidates import runs_in_pool
from scheduler.core.view.view import View
from scheduler.dispatch.admissions import Admissions
from scheduler.dispatch.notes import annotate
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas import keys
from schemas.gangs.kubernetes import ALL_POD_GROUPS
from schemas.gangs.membership import FinishedMember, GangName, membership
from schemas.ledger import Table
from schemas.orders import TellGroup
from schemas.queues.dialects import QUEUE_DEFINITIONS

_PAUSE_SECONDS = 0.5  # Between two looks at a gang that keeps changing.
_MOST_NOTES = 3  # One is enough, but its pod may be the next to go.
_POD_GROUPS = {group.kind(): group for group in ALL_POD_GROUPS}
_QUEUE_CRDS = tuple(f"{each.kind()}/" for each in QUEUE_DEFINITIONS)
_ADMISSION = "admission"


class Gangs(Reconciler):
    """Its subjects are the gangs' shapes, and a pass over the groups that wait to be admitted."""

    review_seconds = 8  # In a burst a status waits behind the Bindings, and every change is followed.

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._gang_of: dict[str, GangName] = {}  # By the key of a fact, which is gone when that is noticed.
        self._names: dict[str, GangName] = {}
        self._next_look: dict[str, float] = {}
        self._admissions = Admissions(view)

    def on_change(self, table: Table, key: str) -> None:
        if table is Table.FACT:
            self._admissions.follow(key)
            for shape in self._names if key.startswith(_QUEUE_CRDS) else ():
                self.enqueue(shape)  # Whether the queue that it names is enforced.
        if self._admissions.has_refused:
            self.enqueue(_ADMISSION, self._admissions.next_pass)
        old = new = self._names.get(key) if table is Table.VERDICT else self._gang_of.get(key)
        if table is Table.FACT and (new := self._name_in(key)) != old:
            self._gang_of.pop(key, None)
            self._gang_of.update({key: new} if new else {})
        for name in filter(None, (old, new)):
            self._names[name.shape] = name
            self.enqueue(name.shape, self._next_look.get(name.shape, 0))

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        for name in self._admissions.make_pass(now) if subject == _ADMISSION else ():
            self.enqueue(name.shape)
        if subject not in self._names:
            return
        gang = read_gang(self.view, self._names[subject])
        self._next_look[subject] = now + _PAUSE_SECONDS + len(gang.pods) / 2000
        if not (gang.group or gang.pods):
            del self._names[subject], self._next_look[subject]
        refusal = self._admissions.refusal(gang)
        if refusal is None:
            self.enqueue(_ADMISSION, self._admissions.next_pass)
        else:
            yield from _tell(gang, refusal)
        yield from _note_shortfall(gang, now)

    def _name_in(self, key: str) -> GangName | None:
        kind = key.partition("/")[0]
        if pod := self.view.pods.get(key):
            member = membership(pod)
        elif finished := self.view.facts(FinishedMember).get(key):
            member = finished.membership
        elif kind in _POD_GROUPS and (group := self.view.facts(_POD_GROUPS[kind]).get(key)):
            return GangName(family=group.family, namespace=group.namespace, name=group.name)
        else:
            return None
        return member.gang if member else None


def _tell(gang: Gang, refusal: str) -> Iterable[DesiredOrder]:
    group, progress = gang.group, progress_of(gang, refusal)
    if group and progress and progress != group.progress:
        order = TellGroup(
            kind=group.kind(),
            namespace=group.namespace,
            name=group.name,
            uid=group.uid,
            seen=group.progress,
            progress=progress,
        )
        # A controller is waiting for the first phase before it creates any pod.
        yield DesiredOrder(
            f"{group.version} {hash(progress)}", lambda: order, urgent=not (gang.pods or refusal)
        )


def _note_shortfall(gang: Gang, now: float) -> Iterable[DesiredOrder]:
    """The core times a partly bound gang by this note, which outlives the leader and the ledger."""
    view = gang.view
    bound = [pod for pod in gang.pods if pod.node and view.policy.serves(pod.scheduler)]
    if any(not view.pods[member.key].node for member in gang.seated):
        return  # A bind that fails again must not start the time anew.
    if partly_bound_since(gang) is None:
        noted, text = [pod for pod in bound if keys.GANG_SHORT in pod.annotations], ""
    elif noted_short_at(gang) is None:
        noted = [pod for pod in bound if pod.key in view.seats and runs_in_pool(view, pod.key)][:_MOST_NOTES]
        text = str(int(now))
    else:
        return
    for pod in noted:
        yield annotate(pod, keys.GANG_SHORT, text)
