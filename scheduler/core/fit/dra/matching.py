"""The devices that a request selects, and what it would take of each, whatever is in use."""

from collections.abc import Container, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from scheduler.core.view.pools import Pool, PoolDevice
from scheduler.core.view.view import View
from schemas.dra.claims import Choice
from schemas.errors import InputError
from schemas.node import Node
from schemas.selectors import Taint

if TYPE_CHECKING:
    from scheduler.core.fit.dra.cel import Selector

Consumed = tuple[tuple[str, int], ...]
_FEW_POOLS = 8


class Candidate(NamedTuple):
    device: PoolDevice
    consumed: Consumed | None  # None takes the whole device.


class Selected(NamedTuple):
    """What one pool has for one request."""

    candidates: Sequence[Candidate] = ()
    barred: str = ""  # Why a device that the selectors match is no candidate.
    incomplete: bool = False  # A request for all that match cannot have them.
    error: str = ""  # A selector has failed, which stops the pod.


class Matcher:
    """Serves one list of selectors. Each pool is judged once, until it is made anew."""

    def __init__(self, view: View, expressions: tuple[str, ...]) -> None:
        self._selectors = [selector_for(view, each) for each in expressions]
        self._known: dict[str, tuple[Pool, list[PoolDevice] | str]] = {}

    def matches(self, pool: Pool) -> list[PoolDevice] | str:
        """Return the devices, or what went wrong. A class's selectors shield those of the request."""
        if pool.id not in self._known or self._known[pool.id][0] is not pool:
            try:
                found = [
                    d for d in pool.devices if all(s.matches(pool.driver, d.spec) for s in self._selectors)
                ]
                self._known[pool.id] = pool, found
            except InputError as error:
                self._known[pool.id] = pool, f"{error} (on a device of the driver {pool.driver})"
        return self._known[pool.id][1]

    def keep_only(self, pool_ids: Container[str]) -> None:
        self._known = {name: each for name, each in self._known.items() if name in pool_ids}


def selector_for(view: View, expression: str) -> "Selector":
    from scheduler.core.fit.dra.cel import Selector  # The library takes 60 MB.

    return view.cached(("selector", expression), lambda: Selector(expression))


def matcher_for(view: View, choice: Choice) -> Matcher | None:
    """Return None if the class is missing or unreadable."""
    device_class = view.claims.classes.get(choice.device_class)
    if device_class is None or device_class.problem:
        return None
    expressions = device_class.selectors + choice.selectors
    return view.cached(("matcher", expressions), lambda: Matcher(view, expressions))


class Selection:
    """Serves one request, for as long as its class stays as it is."""

    def __init__(self, choice: Choice, matcher: Matcher | None) -> None:
        self.edition = -1  # Of the pools, when it last knew them all.
        self._choice, self._matcher = choice, matcher
        self._known: dict[str, tuple[Pool, Selected]] = {}

    @classmethod
    def of(cls, view: View, choice: Choice) -> "Selection":
        device_class = view.claims.classes.get(choice.device_class)
        key = ("selection", choice, device_class.version if device_class else None)
        selection = view.cached(key, lambda: cls(choice, matcher_for(view, choice)))
        if len(selection._known) > 2 * len(view.claims.pools.by_id) + _FEW_POOLS:
            selection._keep_only(view.claims.pools.by_id)
        return selection

    def _keep_only(self, pool_ids: Container[str]) -> None:
        """Nodes come and go, each with a pool of a new name."""
        self._known = {name: each for name, each in self._known.items() if name in pool_ids}
        if self._matcher:
            self._matcher.keep_only(pool_ids)

    def on(self, view: View, node: Node) -> Selected:
        pools = view.claims.pools
        local = pools.local_to(node.name)
        if len(local) == 1 and not pools.spanning:
            return self.in_pool(local[0])
        parts = [self.in_pool(pool) for pool in local]
        for pool in pools.spanning:
            if any(device.is_reached_by(node) for device in pool.devices):
                part = self.in_pool(pool)
                reached = [each for each in part.candidates if each.device.is_reached_by(node)]
                parts.append(part._replace(candidates=reached))
        return Selected(
            [candidate for part in parts for candidate in part.candidates],
            next(filter(None, (part.barred for part in parts)), ""),
            any(part.incomplete for part in parts),
            next(filter(None, (part.error for part in parts)), ""),
        )

    def in_pool(self, pool: Pool) -> Selected:
        if not self.knows(pool):
            self._known[pool.id] = pool, self._select(pool)
        return self._known[pool.id][1]

    def knows(self, pool: Pool) -> bool:
        return pool.id in self._known and self._known[pool.id][0] is pool

    def _select(self, pool: Pool) -> Selected:
        matches = self._matcher.matches(pool) if self._matcher else []
        if pool.problem:
            barred = f"a pool of {pool.driver} that cannot be used, as {pool.problem}"
            return Selected(barred=barred if matches else "", incomplete=True)
        if isinstance(matches, str):
            return Selected(error=matches)
        candidates, barred, incomplete = [], "", False
        for device in matches:
            if not self._is_large_enough(device):
                barred = barred or "devices that cannot give the capacity asked"
            elif obstacle := self._obstacle(device):
                barred, incomplete = obstacle, True
            else:
                candidates.append(Candidate(device, self._consumption(device)))
        return Selected(candidates, barred, incomplete)

    def _obstacle(self, device: PoolDevice) -> str:
        if device.spec.unknown:
            return f"devices with the field {device.spec.unknown}, which Allot does not know"
        taint = next(self._untolerated(device), None)
        return f"devices with the untolerated taint {{{taint.key}: {taint.value}}}" if taint else ""

    def _untolerated(self, device: PoolDevice) -> Iterator[Taint]:
        tolerations = self._choice.tolerations
        return (taint for taint in device.taints if not any(each.tolerates(taint) for each in tolerations))

    def _is_large_enough(self, device: PoolDevice) -> bool:
        capacity, asked = device.spec.capacity, dict(self._choice.capacity)
        if not asked.keys() <= capacity.keys():
            return False
        if not device.spec.shareable:
            return all(amount <= capacity[name].value for name, amount in asked.items())
        amounts = ((each.consumption(asked.get(name)), each.value) for name, each in capacity.items())
        return all(amount is not None and amount <= value for amount, value in amounts)

    def _consumption(self, device: PoolDevice) -> Consumed | None:
        """A share takes some of every capacity, also of those that the request does not name."""
        if not device.spec.shareable:
            return None
        asked, capacity = dict(self._choice.capacity), device.spec.capacity
        return tuple((name, capacity[name].consumption(asked.get(name)) or 0) for name in sorted(capacity))
