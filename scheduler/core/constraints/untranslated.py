"""Holds back a pod that asks for a GPU in another scheduler's words, since it would run without one."""

from typing import Self

from scheduler.core.constraints.base import Situation, Veto
from scheduler.core.reasons import Cause
from scheduler.core.view.view import View
from schemas.decisions import REFUSED
from schemas.dialects import foreign_request
from schemas.node import Node
from schemas.pod import Pod
from schemas.vendors.volcano import VOLCANO


def unserved_request(view: View, pod: Pod) -> str:
    """Name a field by which the pod asks for a GPU that no plugin of the cluster would give it, if any."""
    volcanos = view.vendors[VOLCANO.name].resources() & pod.requests.keys()
    is_served = volcanos and any(VOLCANO.name in state.devices for state in view.nodes.values())
    return foreign_request(pod, view.vendors, served=volcanos if is_served else ())


class Untranslated(Veto):
    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        field = unserved_request(situation.view, situation.pod)
        if not field:
            return None
        text = (
            f"{field} was not rewritten into HAMi's resources when the pod was created. Check that "
            "`allot webhook` runs and is registered for this namespace, then create the pod again."
        )
        return cls(
            Cause(text, wakes=(Node.kind(),), reason=REFUSED)
        )  # A node with Volcano's plugin may come.
