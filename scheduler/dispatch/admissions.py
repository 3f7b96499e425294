"""Remembers what the queues have answered to Volcano's PodGroups that are not admitted yet."""

from scheduler.core.gangs.gang import Gang, read_gang
from scheduler.core.gangs.status import INQUEUE, WITHHOLDING, is_ours
from scheduler.core.queues.accounts import accounts_of
from scheduler.core.queues.admission import Admission, admission_rank
from scheduler.core.view.view import View
from schemas.gangs.membership import GangName
from schemas.gangs.podgroups import VolcanoGroup

_PAUSE_SECONDS, _OBJECTS_A_SECOND = 0.2, 1000  # Between two passes.


class Admissions:
    def __init__(self, view: View) -> None:
        self._view, self._groups = view, view.facts(VolcanoGroup)
        # By the group's key:
        self._inqueue: dict[str, GangName] = {}
        self._withheld: dict[str, GangName] = {}
        self._admitted: set[str] = set()  # That is never taken back, since its write may be on its way.
        self._refused: dict[str, str] = {}
        self.next_pass = 0.0

    @property
    def has_refused(self) -> bool:
        return bool(self._refused)

    def follow(self, key: str) -> None:
        """Call it when a fact has changed."""
        self._inqueue.pop(key, None)
        self._withheld.pop(key, None)
        group = self._groups.get(key)
        if group:
            name = GangName(family=group.family, namespace=group.namespace, name=group.name)
            if group.progress.phase in WITHHOLDING:
                self._withheld[key] = name
                return
            if group.progress.phase == INQUEUE and group.min_resources:
                self._inqueue[key] = name
        self._admitted.discard(key)
        self._refused.pop(key, None)

    def refusal(self, gang: Gang) -> str | None:
        """Return why the gang's group is not admitted, if it is not. None: the next pass will say."""
        key = gang.group.key if gang.group else ""
        if key not in self._withheld or key in self._admitted or not _applies(gang):
            return ""
        return self._refused.get(key) if accounts_of(self._view) else ""

    def make_pass(self, now: float) -> list[GangName]:
        """Judge the groups that wait, the first first, and name those that have a new answer."""
        view, earlier = self._view, self._refused
        self._refused = {}
        accounts = accounts_of(view)
        if accounts is None:
            return [self._withheld[key] for key in earlier]
        admission, changed = Admission(accounts), []
        admitted = self._read(self._inqueue | {key: self._withheld[key] for key in self._admitted})
        for gang in admitted.values():
            admission.keep_room_for(gang)
        waiting = self._read({key: name for key, name in self._withheld.items() if key not in self._admitted})
        for key, gang in sorted(waiting.items(), key=lambda item: admission_rank(item[1])):
            if not _applies(gang):
                continue
            if refusal := admission.refusal(gang):
                self._refused[key] = refusal
            else:
                self._admitted.add(key)
                admission.keep_room_for(gang)
            if refusal != earlier.get(key):
                changed.append(gang.name)
        objects = sum(1 + len(gang.pods) for gang in (*admitted.values(), *waiting.values()))
        self.next_pass = now + _PAUSE_SECONDS + objects / _OBJECTS_A_SECOND
        return changed

    def _read(self, names: dict[str, GangName]) -> dict[str, Gang]:
        gangs = {key: read_gang(self._view, name) for key, name in names.items()}
        # A group that was created again can be seen before its namesake's deletion.
        return {key: gang for key, gang in gangs.items() if gang.group and gang.group.key == key}


def _applies(gang: Gang) -> bool:
    """A gang that was given room has passed its queue's limits."""
    return is_ours(gang) and not gang.present
