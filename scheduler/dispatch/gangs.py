"""Keeps each PodGroup's status in step with its gang, and ends gangs that stay partly bound."""

from collections.abc import Iterable

from scheduler.core.gangs.gang import Gang, read_gang
from scheduler.core.gangs.partial import eviction_time, partly_bound_since
from scheduler.core.gangs.status import progress_of
from scheduler.core.victims.pdb import Budgets
from scheduler.core.view.view import View
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas.evictions import Victim
from schemas.gangs.membership import FinishedMember, GangName, membership
from schemas.gangs.podgroups import POD_GROUPS
from schemas.ledger import Table
from schemas.orders import Evict, TellGroup, ticket_for

_PAUSE_SECONDS = 0.5  # Between two looks at a gang that keeps changing.
_VICTIMS_IN_ONE_ORDER = 256
_POD_GROUPS = {group.kind(): group for group in POD_GROUPS}


class Gangs(Reconciler):
    """Its subjects are the gangs' shapes."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._gang_of: dict[str, GangName] = {}  # By the key of a fact, which is gone when that is noticed.
        self._names: dict[str, GangName] = {}
        self._next_look: dict[str, float] = {}
        self._seen_short: dict[str, float] = {}  # When each partly bound gang was first seen so.
        self._ending: set[str] = set()

    def on_change(self, table: Table, key: str) -> None:
        old = new = self._names.get(key) if table is Table.VERDICT else self._gang_of.get(key)
        if table is Table.FACT and (new := self._name_in(key)) != old:
            self._gang_of.pop(key, None)
            self._gang_of.update({key: new} if new else {})
        for name in filter(None, (old, new)):
            self._names[name.shape] = name
            self.enqueue(name.shape, self._next_look.get(name.shape, 0))

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        if subject not in self._names:
            return
        gang = read_gang(self.view, self._names[subject])
        self._next_look[subject] = now + _PAUSE_SECONDS + len(gang.pods) / 2000
        if not (gang.group or gang.pods):
            del self._names[subject], self._next_look[subject]
        yield from _tell(gang)
        if self._is_out_of_time(subject, gang, now):
            yield from _evict(gang)

    def _is_out_of_time(self, subject: str, gang: Gang, now: float) -> bool:
        if partly_bound_since(gang) is None:
            self._seen_short.pop(subject, None)
            self._ending.discard(subject)
            return False
        # A member that is gone leaves no sign of when it went, so the time also runs from the first sight.
        least = self._seen_short.setdefault(subject, now) + self.view.policy.partial_gang_seconds
        if (end := eviction_time(gang)) is None:
            return False
        if now >= (end := max(end, least)):
            self._ending.add(subject)  # The first victims and their replacements buy the rest no time.
        elif subject not in self._ending:
            self.enqueue(subject, end)
        return subject in self._ending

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


def _tell(gang: Gang) -> Iterable[DesiredOrder]:
    group, progress = gang.group, progress_of(gang)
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
        yield DesiredOrder(f"{group.version} {hash(progress)}", lambda: order, urgent=not gang.pods)


def _evict(gang: Gang) -> Iterable[DesiredOrder]:
    view, budgets = gang.view, Budgets(gang.view)
    victims = tuple(
        Victim(ticket=ticket_for(pod), budget=next((each.name for each in budgets.covering(pod)), ""))
        for pod in gang.pods
        if pod.node and view.policy.serves(pod.scheduler)
    )[:_VICTIMS_IN_ONE_ORDER]
    message = (
        f"{gang.name.title} has been below its minimum of {gang.minimum} "
        f"for {view.policy.partial_gang_seconds:g} s, as its other members found no room."
    )
    if victims:
        order = Evict(epoch=view.epoch, victims=victims, message=message, reason="GangIncomplete")
        # The delay lets the core try a member that has only just arrived.
        yield DesiredOrder(f"evict {victims[0].ticket.uid}", lambda: order, delay=1)
