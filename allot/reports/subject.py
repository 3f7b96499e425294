"""What `why` was asked about, in any of the ways in which kubectl's users name it."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from scheduler.core.gangs.index import groups_of
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.evictions import show_names
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.text import quoted

_POD_WORDS = ("pod", "pods", "po")
_GANG_WORDS = ("gang", "podgroup", "pg")
_SHORT_KINDS = {"deploy": "deployment", "sts": "statefulset", "rs": "replicaset", "vcjob": "job"}
_WORKLOAD_WORDS = frozenset({*_GANG_WORDS, *_SHORT_KINDS.values()})
_LONGEST_PATH = 320


class NotFoundError(InputError):
    pass


class Subject(NamedTuple):
    text: str  # NAME, NAMESPACE/NAME or KIND/NAME.
    namespaces: Sequence[str]  # In which a name is looked for, in this order. Without any: in all.

    @property
    def name(self) -> str:
        return self.text.rpartition("/")[2]

    @property
    def places(self) -> list[str]:
        """Return the namespaces that a pod of this name may be in."""
        prefix = self.text.rpartition("/")[0]
        if prefix.lower() in _POD_WORDS:
            return [*self.namespaces, prefix]
        return [prefix] if prefix else list(self.namespaces)

    @property
    def _prefix(self) -> str:
        return self.text.rpartition("/")[0].lower()

    @property
    def _kind(self) -> str:
        return _SHORT_KINDS.get(self._prefix, self._prefix.removesuffix("s"))

    def find(self, view: View) -> list[Pod]:
        """Return the pod, or else the pods of the gang or workload. Those that wait come first."""
        prefix, pods = self._prefix, list(view.pods.values())
        anywhere = not self.namespaces and prefix in ("", *_POD_WORDS)
        if found := self._first(
            (pod for pod in pods if pod.name == self.name), () if anywhere else self.places
        ):
            return [max(found, key=lambda pod: pod.created)]
        named = [(pod, kinds) for pod in pods if (kinds := self._kinds(view, pod))]
        found = self._first((pod for pod, kinds in named if self._kind in ("", *kinds)), self.namespaces)
        found = found or [pod for pod, _ in named if pod.namespace == prefix]
        if not found:
            raise self._missing(pods)
        return sorted(found, key=lambda pod: (bool(pod.node), len(pod.name), pod.name))

    def _kinds(self, view: View, pod: Pod) -> set[str]:
        """Name the kinds of the objects above the pod that have the subject's name."""
        member, groups = membership(pod), groups_of(view, pod)
        owners = filter(None, (pod.owner, *(group.owner for group in groups)))
        kinds = {owner.kind.lower() for owner in owners if owner.name == self.name}
        if pod.owner and pod.owner.name == f"{self.name}-{pod.labels.get('pod-template-hash')}":
            kinds.add("deployment")
        if member and member.gang.name == self.name:
            kinds.update(_GANG_WORDS, [member.gang.family.lower()])
        return kinds

    def _first(self, pods: Iterable[Pod], namespaces: Sequence[str]) -> list[Pod]:
        """Return those in the first of the namespaces that has any."""
        pods = list(pods)
        present = {pod.namespace for pod in pods}
        if not namespaces and len(present) > 1:
            raise InputError(
                f"{quoted(self.name)} is in the namespaces {show_names(present)}. Choose one with -n"
            )
        chosen = next((each for each in namespaces or present if each in present), None)
        return [pod for pod in pods if pod.namespace == chosen]

    def _missing(self, pods: Sequence[Pod]) -> NotFoundError:
        if self._kind in _WORKLOAD_WORDS and all(pod.namespace not in self.places for pod in pods):
            where = f"namespace {self.namespaces[0]}" if self.namespaces else "any namespace"
            return NotFoundError(
                f"there is no pod of a {self._kind} {quoted(self.name)} in {where}, or all have finished. "
                "Check its name, or give its namespace with -n"
            )
        path = "/".join((*self.places[:1], self.name)) if self.namespaces else self.text
        nearest = get_close_matches(path[:_LONGEST_PATH], [pod.path for pod in pods], n=1)
        cure = f"Did you mean {nearest[0]}?" if nearest else "Name it as NAMESPACE/POD"
        return NotFoundError(f"there is no pod {quoted(path)}, or it has finished. {cure}")
