"""Which queue each pod is in."""

from collections.abc import Set
from typing import NamedTuple

from scheduler.core.gangs.index import deployment_of, groups_of
from scheduler.core.gangs.named_queue import NamedQueue, is_defined, is_kueues, named_queues
from scheduler.core.gangs.precedence import precedence_of
from scheduler.core.queues.tree import Cap, QueueNode, QueueTree, Rules
from scheduler.core.view.indexes import Grouped
from scheduler.core.view.view import View
from schemas.gangs.group import Group, group_signal
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.text import quoted


class Member(NamedTuple):
    queue: QueueNode | None = None
    refusal: str = ""  # Why it may not be placed.
    is_fixed: bool = False  # It is not preemptible, and so must stay within its queue's quota.
    group: Group | None = None  # Its PodGroup, if that states minResources.

    @property
    def caps(self) -> tuple[Cap, ...]:
        if self.queue is None:
            return ()
        return self.queue.fixed_caps if self.is_fixed else self.queue.caps


_OUTSIDE = Member()


class Members:
    """Remembers each answer until the pod, or an object that speaks for it, changes."""

    def __init__(self, view: View, tree: QueueTree) -> None:
        self._view, self._tree = view, tree
        self._known: dict[str, Member] = {}
        self._speakers: dict[str, Set[str]] = {}  # By pod: the signals of those objects.
        self._pods = Grouped[str, bool]()  # By such a signal.

    def of(self, pod: Pod) -> Member:
        key = pod.key
        if key not in self._known:
            member = membership(pod)
            groups = groups_of(self._view, pod) if member or pod.owner else []
            self._known[key] = self._resolve(pod, groups, is_member=member is not None)
            speakers = {name.signal for name in map(deployment_of, groups) if name}
            if member:
                speakers.add(member.gang.signal)
            if pod.owner:
                speakers.add(group_signal(pod.owner.kind, pod.namespace, pod.owner.name))
            if speakers:
                self._speakers[key] = speakers
            for signal in speakers:
                self._pods.put(signal, key, True)
        return self._known[key]

    def of_group(self, group: Group) -> Member:
        """Return where the pods of a PodGroup will be, if they say nothing themselves."""
        pod = Pod(uid="", name="", version="", namespace=group.namespace, scheduler="allot")
        return self._resolve(pod, [group], is_member=True)

    def forget(self, key: str) -> None:
        self._known.pop(key, None)
        for signal in self._speakers.pop(key, ()):
            self._pods.put(signal, key, None)

    def spoken_for(self, group: Group) -> list[str]:
        return list(self._pods.of(group.signals()[0]))

    def _resolve(self, pod: Pod, groups: list[Group], *, is_member: bool) -> Member:
        # A workload names the queue only of pods that follow it: others share a shape with strangers.
        found = self._recorded(pod) or self._named(pod, groups if is_member else [])
        if isinstance(found, NamedQueue):
            missing = f"Queue {quoted(found.name)} ({found.kind.api}) was not found."
            return Member(refusal=f"{missing} Create it, or name another.")
        if found is None:
            return _OUTSIDE
        is_fixed = found.rules is Rules.KAI and (
            any(group.preemptible is False for group in groups)
            or not precedence_of(self._view, pod).preemptible
        )
        group = groups[0] if groups and groups[0].min_resources else None
        return Member(found, "" if pod.node else found.refusal(pod.namespace), is_fixed, group)

    def _recorded(self, pod: Pod) -> QueueNode | None:
        charge = pod.recorded_charge
        return self._tree.queues.get(charge.queue) if charge else None

    def _named(self, pod: Pod, groups: list[Group]) -> QueueNode | NamedQueue | None:
        """Return the queue, or the name of one that is missing."""
        if is_kueues(pod):
            return None
        default = None
        for named in named_queues(self._view, pod, groups):
            queue = self._tree.queues.get(named.id)
            if named.is_default:
                default = default or queue
            elif pod.node and not (queue and queue.is_open_to(pod.namespace)) and self._own_queue(pod):
                break  # It runs already, so no refusal keeps its owner from editing the name.
            elif queue or is_defined(self._view, named.kind):
                return queue or named
        return self._own_queue(pod) or default

    def _own_queue(self, pod: Pod) -> QueueNode | None:
        """Return the queue that lists the pod's namespace, if Allot places such pods."""
        return self._tree.of_namespace(pod.namespace) if self._view.policy.places(pod.scheduler) else None
