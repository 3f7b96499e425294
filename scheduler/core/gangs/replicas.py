"""Asks once for all of a workload's pods, where a question is put to every pod of the cluster."""

from collections.abc import Callable, Collection, Hashable
from operator import attrgetter
from typing import Generic, TypeVar

from schemas import keys
from schemas.gangs.membership import membership
from schemas.pod import Pod

_T = TypeVar("_T")

_TELLING = frozenset(keys.READ_ON_PODS - keys.WRITTEN_BY_ALLOT | {keys.EVICTION})
_whose = attrgetter("namespace", "scheduler", "owner", "scheduling_group", "mirror", "priority", "problem")
_labels, _annotations = attrgetter("labels"), attrgetter("annotations")


class ByReplicas(Generic[_T]):
    """A pod that is in no gang, and says nothing in annotations, has the standing of its replicas.

    Use it only while the facts that the answers rest on stay as they are.
    """

    def __init__(self, ask: Callable[[Pod], _T]) -> None:
        self._ask = ask
        self._known: dict[Hashable, tuple[_T]] = {}  # In a tuple, since an answer may be None.

    def answers(self, pods: Collection[Pod]) -> list[_T]:
        labels = map(tuple, map(dict.items, map(_labels, pods)))
        traits = zip(map(_whose, pods), labels, map(tuple, map(_annotations, pods)), strict=True)
        recall = self._known.get
        return [(recall(each) or self._learn(pod, each))[0] for pod, each in zip(pods, traits, strict=True)]

    def _learn(self, pod: Pod, traits: Hashable) -> tuple[_T]:
        answer = (self._ask(pod),)
        says_nothing = keys.KAI_CARD_GROUP not in pod.labels and _TELLING.isdisjoint(pod.annotations)
        if says_nothing and membership(pod) is None:
            self._known[traits] = answer
        return answer
