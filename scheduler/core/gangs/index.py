"""Finds a gang's members and its group, and the objects that speak for a pod."""

from itertools import compress

from scheduler.core.gangs.replicas import ByReplicas
from scheduler.core.view.indexes import FactIndex, Grouped, find
from scheduler.core.view.view import View
from schemas.fact import Fact, sortable
from schemas.gangs.controllers import CONTROLLER_KINDS, Deployment
from schemas.gangs.group import Group
from schemas.gangs.membership import FinishedMember, GangName, membership, membership_by_owner
from schemas.pod import Owner, Pod


class GangIndex(FactIndex):
    """The members and the group of every gang."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.roles = Grouped[GangName, str]()
        self.regrouped = Grouped[GangName, str]()  # The roles of a workload's pods that name a group.
        self.finished = Grouped[GangName, FinishedMember]()
        self._groups = Grouped[str, Group]()  # A recreated one can precede its namesake's deletion.

    def take_in(self) -> None:
        self.take_in_facts(Group, FinishedMember)
        pods = self.view.pods.values()
        for pod in compress(pods, ByReplicas(membership).answers(pods)):
            self.file(pod, present=True)

    def group_of(self, name: GangName) -> Group | None:
        namesakes = self._groups.of(name.signal).values()
        return max(namesakes, key=lambda group: (group.created, sortable(group.version)), default=None)

    def workload_behind(self, group: Group, pod: Pod) -> GangName | None:
        """Return the gang that a member was in before a controller made this group, and put it there."""
        implied = membership_by_owner(pod)
        if implied is None or pod.owner is None:
            return None
        workload = self.group_of(implied.gang)
        # Volcano's and KAI's both put the UID of the workload in the name.
        is_made_for_it = pod.owner.uid in group.name or (workload is not None and workload.uid in group.name)
        return implied.gang if is_made_for_it else None

    def file(self, fact: Fact, *, present: bool) -> None:
        if isinstance(fact, Pod):
            if member := membership(fact):
                self.roles.put(member.gang, fact.key, member.role if present else None)
                if not member.gang.is_derived and (implied := membership_by_owner(fact)):
                    self.regrouped.put(implied.gang, fact.key, implied.role if present else None)
        elif isinstance(fact, Group):
            self._groups.put(fact.signals()[0], fact.key, fact if present else None)
        elif isinstance(fact, FinishedMember) and fact.membership:
            self.finished.put(fact.membership.gang, fact.key, fact if present else None)


def groups_of(view: View, pod: Pod) -> list[Group]:
    """Return the pod's PodGroup and its workloads, as far as they are known. The first has the last word."""
    member = membership(pod)
    group = view.index(GangIndex).group_of(member.gang) if member else None
    controllers = controllers_of(view, pod)
    return [group, *controllers] if group and group not in controllers else controllers


def controllers_of(view: View, pod: Pod) -> list[Group]:
    """Return the pod's Deployment and its direct owner, if they say anything about scheduling."""
    controller = _controller(view, pod.namespace, pod.owner)
    if controller is None:
        return []
    above = _controller(view, pod.namespace, controller.owner)
    return [above, controller] if above else [controller]


def deployment_of(group: Group) -> GangName | None:
    owner = group.owner
    if owner and CONTROLLER_KINDS.get((owner.api_version, owner.kind)) is Deployment:
        return GangName(family=Deployment.family, namespace=group.namespace, name=owner.name)
    return None


def _controller(view: View, namespace: str, owner: Owner | None) -> Group | None:
    kind = CONTROLLER_KINDS.get((owner.api_version, owner.kind)) if owner else None
    return find(view, kind, f"{namespace}/{owner.name}") if owner and kind and view.facts(kind) else None
