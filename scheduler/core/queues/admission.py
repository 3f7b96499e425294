"""Which of Volcano's PodGroups their queues admit. A job's controller creates no pods before that."""

from collections import defaultdict

from scheduler.core.gangs.gang import Gang
from scheduler.core.gangs.precedence import class_named
from scheduler.core.queues.accounts import Accounts
from scheduler.core.queues.limits import rooms_for
from scheduler.core.queues.members import Member
from scheduler.core.queues.tree import Bound, QueueNode
from scheduler.core.queues.wording import resource_name, show
from scheduler.core.view.node import Plane, add_amounts
from schemas import keys
from schemas.resources import Amounts


class Admission:
    """One pass. Only limits count: a group that a full cluster kept out could never reclaim."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._admitted: defaultdict[QueueNode, Amounts] = defaultdict(dict)

    def keep_room_for(self, gang: Gang) -> None:
        """Count a group that is admitted. Once it has started, the accounts do."""
        group, leaf = gang.group, self._member(gang).queue
        if group and leaf and self._accounts.needed_to_start(group) is not None:
            for queue in leaf.path:
                add_amounts(self._admitted[queue], group.min_resources, 1)

    def refusal(self, gang: Gang) -> str:
        """Say why the group is not admitted. The words stay the same while it waits, to save writes."""
        assert gang.group
        member = self._member(gang)
        if member.refusal or member.queue is None:
            return member.refusal
        for room in rooms_for(self._accounts, Member(member.queue), gang.group.min_resources, Plane.NEXT):
            queue, resource, bound = room.cap.queue, room.cap.resource, room.cap.bound
            kept = room.kept + self._admitted[queue].get(resource, 0)
            if bound is Bound.LIMIT and not room._replace(kept=kept).suffices:
                figures = f"asked {show(resource, room.asked)}, limit {show(resource, room.size)}"
                beside = " beside what is held and admitted" if room.asked <= room.size else ""
                return (
                    f"Its minResources exceed the limit of queue {queue.name}{beside} "
                    f"({resource_name(resource)}: {figures})."
                )
        return ""

    def _member(self, gang: Gang) -> Member:
        assert gang.group
        members = self._accounts.members
        return members.of(gang.pods[0]) if gang.pods else members.of_group(gang.group)


def admission_rank(gang: Gang) -> tuple[int, int, str]:
    """By priority and then age. Without pods, only the group's own class gives it a priority."""
    group, priority = gang.group, gang.priority
    assert group
    if not gang.pods:
        names = (group.annotations.get(keys.PRIORITY_CLASS, ""), group.priority_class)
        classes = (class_named(gang.view, name, [group]) for name in names)
        priority = next((each.value for each in classes if each), 0)
    return -priority, group.created, group.path
