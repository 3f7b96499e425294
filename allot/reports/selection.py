"""The part of the cluster that `top` was asked for."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from msgspec.structs import replace

from allot.reports.quotas import QuotaUses
from allot.reports.top import NodeUse, Occupancy
from scheduler.core.queues.prices import is_model
from schemas.errors import InputError
from schemas.text import quoted


@dataclass(frozen=True, kw_only=True)
class Selection:
    node: str = ""
    model: str = ""
    namespace: str = ""

    def of(self, whole: Occupancy) -> Occupancy:
        """Nodes are kept whole, with the pods of other namespaces: those fill the same cards."""
        if self == Selection():
            return whole
        self._check(whole.nodes)
        nodes = [each for each in whole.nodes if self._shows(each)]
        names, is_about_nodes = {each.name for each in nodes}, bool(self.node or self.model)
        held = (each for each in whole.held if not is_about_nodes or names.intersection(each.nodes))
        return replace(
            whole,
            nodes=nodes,
            pending=[] if self.node else [each for each in whole.pending if self._own([each.pod])],
            held=[each for each in held if self._own(each.pods)],
            protected={kind: own for kind, pods in whole.protected.items() if (own := self._own(pods))},
            differences=[],
            domains=[],
            pools=[],
        )

    def of_quotas(self, whole: QuotaUses) -> QuotaUses:
        return replace(
            whole, quotas=[each for each in whole.quotas if self.namespace in ("", each.namespace)]
        )

    def _check(self, nodes: list[NodeUse]) -> None:
        names, models = [each.name for each in nodes], {card.model for each in nodes for card in each.cards}
        if self.node and not any(fnmatchcase(name, self._pattern) for name in names):
            nearest = get_close_matches(self._pattern[:253], names, n=1)
            cure = f"Did you mean {nearest[0]}?" if nearest else "`allot top` lists them"
            raise InputError(f"there is no node {quoted(self.node)}. {cure}")
        if self.model and not any(is_model(self.model, each) for each in models):
            raise InputError(
                f"no card is of the model {quoted(self.model)}. There are: {', '.join(sorted(models))}"
            )

    def _shows(self, node: NodeUse) -> bool:
        tenants = [tenant.pod for card in node.cards for tenant in card.pods]
        tenants += (each.claim for card in node.cards for each in card.claims)
        return (
            (not self.node or fnmatchcase(node.name, self._pattern))
            and (not self.model or any(is_model(self.model, card.model) for card in node.cards))
            and (not self.namespace or bool(self._own(tenants)))
        )

    @property
    def _pattern(self) -> str:
        return self.node.removeprefix("node/")

    def _own(self, pods: Iterable[str]) -> list[str]:
        return [pod for pod in pods if not self.namespace or pod.startswith(f"{self.namespace}/")]
