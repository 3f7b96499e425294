"""A pod's ResourceClaims: whether they can be used at all, where, and which devices the new ones get."""

import dataclasses
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Self

import numpy as np
from msgspec.structs import replace

from scheduler.core.constraints.base import Blocks, RowRule, Situation
from scheduler.core.constraints.domains import mask_of, nodes_where, selected_rows
from scheduler.core.fit.dra.allocator import DeviceSearch, Preference
from scheduler.core.fit.dra.supply import Supplies, supplies
from scheduler.core.fit.dra.usage import can_take
from scheduler.core.fit.filters import fixed_causes
from scheduler.core.reasons import Cause
from scheduler.core.view import counters, signals
from scheduler.core.view.claim_request import named_claims, with_claim_names
from scheduler.core.view.claim_seats import with_claims
from scheduler.core.view.claims import ClaimState, claim_paths
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.pools import PoolDevice
from scheduler.core.view.view import View
from schemas.decisions import REFUSED, WAITING
from schemas.dra.allocation import ClaimUse, claim_signal, pool_signal
from schemas.dra.claims import EXTENDED_RESOURCES, MOST_CONSUMERS, PodClaim, ResourceClaim
from schemas.dra.devices import DeviceClass, ResourceSlice
from schemas.gangs.membership import membership
from schemas.ledger import Ceiling
from schemas.node import Node
from schemas.pod import Pod
from schemas.seat import Seat, Stage, read_setback
from schemas.text import digest

_PENALTY_OF_A_FALLBACK = 10_000


class ResourceClaims(RowRule):
    """The ledger counts no devices. Instead a commit demands that nobody was seated beside them meanwhile."""

    scales_penalties = False

    def __init__(self, situation: Situation) -> None:
        super().__init__(situation)
        self._request = situation.request
        self._search = DeviceSearch(self.view, self._request.claims, self.plane)
        self._joined: list[ClaimUse] = []  # The claims whose devices another pod carries,
        self._inherited: list[ClaimUse] = []  # those whose devices no pod that stays does,
        self._new: list[ResourceClaim] = []  # and those that have none, in the order of the request's.
        self._unusable = [
            cause for each in named_claims(self.view.claims, self.pod) if (cause := self._enter(*each))
        ]
        requests = (choices for claim in self._request.claims for choices in claim.spec.requests)
        self.has_preferences = any(len(choices) > 1 for choices in requests)

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        return cls(situation) if situation.pod.claims or situation.request.claims else None

    @staticmethod
    def seat_signals(pod: Pod, seat: Seat) -> Iterable[str]:
        if not (pod.claims or seat.claims):
            return ()
        spanning = (result.pool_id for use in seat.claims if use.shared for result in use.allocation.results)
        return (*map(claim_signal, claim_paths(pod)), *map(pool_signal, dict.fromkeys(spanning)))

    def veto(self) -> Cause | None:
        return self._veto

    def judge(self) -> Blocks:
        yield from self._out_of_reach
        if self._request.claims:
            found, admitted = self._supplies(), fixed_causes(self.view, self._request).codes == 0
            for code, shortage in sorted(enumerate(found.shortages, 1), key=lambda each: each[1].evictable):
                rows = (found.codes == code) & admitted
                if rows.any():
                    yield self._named(shortage.cause(int(found.has[rows].max()))), rows

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        """The devices have been judged by `allocate`, without which there is no seat."""
        return self._veto or next((cause for cause, rows in self._out_of_reach if rows[state.row]), None)

    def allocate(self, state: NodeState, preference: Preference | None) -> list[ClaimUse] | Cause:
        """Choose devices for the claims that have none."""
        found = self._veto or self._promised_away(state) or self._search.on(state, preference)
        if isinstance(found, Cause):
            return self._named(found)
        uses = [
            ClaimUse(
                claim=claim.path, uid=claim.uid, version=claim.version, allocation=allocation, is_new=True
            )
            for claim, allocation in zip(self._new, found, strict=False)
        ]
        if self._request.unlisted:
            # Each order makes a claim of its own, so that no other's stalled write can touch it.
            suffix = digest((self.view.epoch, self.pod.version))[:8]
            name = f"{self.pod.name[:200].rstrip('.')}-{EXTENDED_RESOURCES}-{suffix}"
            uses.append(ClaimUse(claim=f"{self.pod.namespace}/{name}", allocation=found[-1], is_new=True))
        return uses

    def added_to(self, seat: Seat, new: Iterable[ClaimUse]) -> Seat:
        return with_claims(self.view.claims.pools, seat, (*new, *self._inherited), self._joined)

    @staticmethod
    def ordered(seat: Seat) -> Seat:
        """Name a reservation's order in the allocations that it has chosen."""
        uses = (replace(use, order=use.order or seat.order) if use.is_new else use for use in seat.claims)
        return replace(seat, claims=tuple(uses))

    def penalties(self, candidates: Mask) -> Ints:
        return self._supplies().fallbacks * _PENALTY_OF_A_FALLBACK

    def ceilings(self, seat: Seat) -> Iterator[Ceiling]:
        """They say which lower holds the seat displaces."""
        state, next_only = self.view.nodes[seat.node], self.plane is Plane.NEXT
        for device, counter, limit in self._limits(seat):
            name = counters.in_ledger(state.name, counter) if device.pool.node else counter
            yield Ceiling(counter=name, limit=limit, next_only=next_only)

    def guards(self, seat: Seat) -> Iterable[str]:
        pools = (result.pool_id for use in seat.claims for result in use.allocation.results)
        return (
            signals.seats_signal(seat.node),
            DeviceClass.kind(),
            *map(claim_signal, claim_paths(self.pod)),
            *map(pool_signal, dict.fromkeys(pools)),
        )

    def watches(self) -> Iterable[str]:
        return (ResourceSlice.kind(), *map(claim_signal, claim_paths(self.pod)))

    def _named(self, cause: Cause) -> Cause:
        return dataclasses.replace(cause, text=with_claim_names(self.view.claims, self.pod, cause.text))

    def _enter(self, entry: PodClaim, state: ClaimState | None) -> Cause | None:
        path = f"{self.pod.namespace}/{entry.claim}"
        if not entry.claim:
            text = (
                f'The claim {entry.name} has not been made from resourceclaimtemplate "{entry.template}" yet.'
            )
            return Cause(f"{text} See the pod's events.", reason=WAITING)
        claim = state.claim if state else None
        problem = _problem(self.view, self.pod, entry, claim, self.plane) if claim else "not found"
        if claim is None or problem:
            return Cause(
                f'resourceclaim "{entry.claim}" {problem}.', wakes=(claim_signal(path),), reason=WAITING
            )
        if claim.allocation:
            use = ClaimUse(claim=path, uid=claim.uid, version=claim.version, allocation=claim.allocation)
            (self._joined if _stays_carried(self.view, path) else self._inherited).append(use)
        elif chosen := _chosen(self.view, self.view.claims.states[path]):
            self._joined.append(replace(chosen, amounts={}, shared={}))
        else:
            self._new.append(claim)
        return None

    def _promised_away(self, state: NodeState) -> Cause | None:
        """Joining a claim that was to be freed keeps it allocated, and a hold may count on its devices."""
        leaving = [use for use in self._inherited if not self.view.claims.states[use.claim].stays]
        if not leaving or can_take(self.view, state, leaving, Plane.NEXT):
            return None
        names = ", ".join(use.claim.partition("/")[2] for use in leaving)
        pools = (pool_signal(result.pool_id) for use in leaving for result in use.allocation.results)
        text = f"node(s) had the devices of claim {names} promised to another pod"
        return Cause(text, wakes=(signals.seats_signal(state.name), *pools))

    @cached_property
    def _veto(self) -> Cause | None:
        if self._unusable:
            return self._unusable[0]
        for claim in self._request.claims:
            for choice in (choice for choices in claim.spec.requests for choice in choices):
                device_class = self.view.claims.classes.get(choice.device_class)
                if device_class is None or device_class.problem:
                    state = f"cannot be read ({device_class.problem})" if device_class else "does not exist"
                    subject = f"Request {choice.name} of claim {claim.name}"
                    text = f'{subject} names deviceclass "{choice.device_class}", which {state}.'
                    return self._named(Cause(text, wakes=tuple(self.watches()), reason=WAITING))
        return self._failed_selector() if self._request.claims else None

    def _failed_selector(self) -> Cause | None:
        """As in Kubernetes, a selector that fails on one node stops the pod on all."""
        found = self._supplies()
        errors = sorted((each.text, code) for code, each in enumerate(found.shortages, 1) if each.is_error)
        for text, code in errors:
            if np.any((found.codes == code) & (fixed_causes(self.view, self._request).codes == 0)):
                return self._named(Cause(text, wakes=tuple(self.watches()), reason=REFUSED))
        return None

    def _supplies(self) -> Supplies:
        return supplies(self.view, self._request.claims, self.plane)

    @cached_property
    def _out_of_reach(self) -> list[tuple[Cause, Mask]]:
        view, found = self.view, []
        for use in (*self._joined, *self._inherited):
            if use.allocation.nodes:
                cause = Cause(f"node(s) could not reach the devices of claim {use.claim.partition('/')[2]}")
                found.append((cause, ~mask_of(view, selected_rows(view, use.allocation.nodes))))
        for name in self._request.unlisted:
            listing = nodes_where(view, ("lists", name), partial(_lists, name))
            found.append((Cause(f"node(s) had {name} from a device plugin"), listing))
        return found

    def _limits(self, seat: Seat) -> Iterator[tuple[PoolDevice, str, int]]:
        state, own = self.view.nodes[seat.node], seat.amounts | seat.shared

        def as_it_is(device: PoolDevice, counter: str) -> tuple[PoolDevice, str, int]:
            used = (
                state.used(counter, self.plane) if device.pool.node else self.view.shared(counter, self.plane)
            )
            return device, counter, used + own.get(counter, 0)

        for result in (
            result for use in seat.claims if use.amounts or use.shared for result in use.allocation.results
        ):
            device = self.view.claims.pools.device_of(result)
            if device is None or result.admin:
                continue
            yield device, device.whole, 1 if result.consumed is None else 0
            if result.consumed is None:
                yield device, device.shares, 0
            for name, _ in result.consumed or ():
                if name in device.spec.capacity:
                    yield device, device.capacity_counter(name), device.spec.capacity[name].value
            # Draws are not counted, so every hold on the same counter set gives way, and is planned again.
            for other in (each for name in device.spec.draws for each in device.pool.drawing_on[name]):
                if other is not device:
                    yield from (as_it_is(other, other.whole), as_it_is(other, other.shares))


def _lists(resource: str, node: Node) -> bool:
    return node.allocatable.get(resource, 0) > 0


def _stays_carried(view: View, path: str) -> bool:
    uses = view.claims.states[path].uses
    return any((use.amounts or use.shared) and view.planes_of(key).next for key, use in uses.items())


def _chosen(view: View, state: ClaimState) -> ClaimUse | None:
    """Return the devices that another seated pod has chosen for the claim. A reservation goes first."""
    keys = sorted(state.uses, key=lambda key: (view.seats[key].stage is not Stage.RESERVED, key))
    return state.uses[keys[0]] if keys else None


def _are_in_gang_of(view: View, pod: Pod, keys: Iterable[str]) -> bool:
    own, others = membership(pod), (membership(view.pods[key]) for key in keys if key in view.pods)
    return own is not None and all(other and other.gang == own.gang for other in others)


def _being_withdrawn(pod: Pod) -> str:
    """If the binder may not write claims, this lasts, and only the refusal says why."""
    setback = read_setback(pod.uid, pod.annotations)
    failure = f" ({setback.failure})" if setback and setback.failure else ""
    return f"is still booked by an earlier attempt, which is being withdrawn{failure}"


def _problem(view: View, pod: Pod, entry: PodClaim, claim: ResourceClaim, plane: Plane) -> str:
    state = view.claims.states[claim.path]
    if claim.problem:
        return f"cannot be read: {claim.problem}"
    if claim.deleting:
        return "is being deleted"
    if entry.template and claim.owner != pod.uid:
        return "was not created for this pod. Delete it"
    if pod.uid in claim.pods:
        return _being_withdrawn(pod)
    if claim.allocation:
        consumers = {*claim.pods, *(key.partition("/")[2] for key in state.uses)}
    else:
        chosen, consumers = _chosen(view, state), set(state.uses)
        if state.allocation and not (chosen and chosen.order and chosen.order == state.pending_order):
            return _being_withdrawn(pod)
        if chosen and chosen.order and not state.allocation and chosen.version != claim.version:
            return _being_withdrawn(pod)  # That order can no longer mark the claim.
        is_only_held = chosen and not any(view.seats[key].in_now for key in state.uses)
        # Pods that are decided apart must not both hold it: each would wait for the other.
        if is_only_held and (plane is Plane.BOTH or not _are_in_gang_of(view, pod, state.uses)):
            return "has devices held for it by another pod, and they are not free yet"
    is_full = len(consumers) + claim.other_consumers >= MOST_CONSUMERS
    return f"is reserved for {MOST_CONSUMERS} pods, which is the limit" if is_full else ""
