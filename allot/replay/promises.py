"""Checks the scheduler's promises on what the ledger held. It does not rely on the commits' ceilings."""

from collections.abc import Iterable, Iterator

from scheduler.core.constraints.quota.usage import quotas_in, traits_of
from scheduler.core.fit.dra.excess import counters_of, excesses
from scheduler.core.gangs.gang import read_gang
from scheduler.core.pending import waiting_pods
from scheduler.core.queues.accounts import accounts_of
from scheduler.core.queues.wording import resource_name, show
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas.gangs.membership import membership
from schemas.recording import ReadStep, SeatChange
from schemas.seat import Seat, Stage, plugin_grants

FORGOTTEN_AFTER_SECONDS = 300


class Promises:
    """Call `check` after the view has followed each step."""

    def __init__(self, view: View, now: float) -> None:
        self._view = view
        self._untold: dict[
            str, float
        ] = {}  # Since when each pod has waited for its first round, oldest first.
        for key in sorted(view.pods):
            self._track(key, now)

    def check(self, step: ReadStep) -> Iterator[str]:
        view = self._view
        for key in dict.fromkeys(change.key for change in step.changes):
            self._track(key, step.at)
            if key in view.seats and key not in view.pods and key not in view.placeholders:
                yield f"{key} is gone, but keeps its room on {view.seats[key].node}"
        seats = {c.key: c.value for c in step.changes if isinstance(c, SeatChange) and c.key in view.pods}
        # Other seats follow from facts, or are holds that collect room and so may exceed what is free.
        given = {k: s for k, s in seats.items() if s and s.node and (s.stage is Stage.RESERVED or s.victims)}
        for key, seat in given.items():
            yield from (f"{view.pods[key].path} {breach}" for breach in self._seat(key, seat))
        if step.round:
            yield from self._gangs(key for key, seat in given.items() if seat.in_now)
            for key in step.round.keys:
                self._untold.pop(key, None)
        yield from self._forgotten(step.at)

    def _forgotten(self, now: float) -> Iterator[str]:
        while self._untold:
            key, since = next(iter(self._untold.items()))
            if now - since <= FORGOTTEN_AFTER_SECONDS:
                return
            del self._untold[key]
            yield f"{self._view.pods[key].path} has waited {FORGOTTEN_AFTER_SECONDS} s without any decision"

    def _track(self, key: str, now: float) -> None:
        if any(not pod.condition.reason for pod in waiting_pods(self._view, [key])):
            self._untold.setdefault(key, now)
        else:
            self._untold.pop(key, None)

    def _seat(self, key: str, seat: Seat) -> Iterator[str]:
        # A hold must fit once its victims are gone, which is what makes their eviction a gain.
        pod, plane = self._view.pods[key], Plane.NEXT if seat.stage is Stage.HELD else Plane.BOTH
        yield from self._room(seat, plane)
        yield from dict.fromkeys(self._devices(seat))
        yield from self._queue_limits(key, plane)
        for _, limits in quotas_in(self._view, pod.namespace):
            for each in limits:
                is_charged = seat.shared.get(each.counter) and each.covers(traits_of(pod))
                if is_charged and (used := each.used(self._view, plane)) > each.limit:
                    yield f"exceeds quota {each.quota.path}: {used} of {each.limit} {each.resource}"

    def _devices(self, seat: Seat) -> Iterator[str]:
        view = self._view
        for result in (result for use in seat.claims if use.is_new for result in use.allocation.results):
            device = view.claims.pools.device_of(result)
            if device is None:
                yield f"was given device {result.device_id}, which does not exist"
            elif not result.admin:
                planes = [counters_of(view, device.pool)] if seat.in_now else []
                if not seat.lender:
                    planes.append(counters_of(view, device.pool, upcoming=True))
                for excess in (each for used in planes for each in excesses(device.pool, [device], used)):
                    yield f"overbooks {excess.subject}: {excess.figures}"

    def _queue_limits(self, key: str, plane: Plane) -> Iterator[str]:
        accounts = accounts_of(self._view)
        charged = accounts.charged(key) if accounts else None
        if accounts and charged and charged.member.queue:
            for queue in charged.member.queue.path:
                for name in sorted(queue.terms.keys() & charged.amounts.keys()):
                    if (used := accounts.balance(queue).used(name, plane)) > queue.limit(name):
                        figures = (
                            f"{show(name, used)} of {show(name, queue.limit(name))} {resource_name(name)}"
                        )
                        yield f"exceeds the limit of queue {queue.name}: {figures}"

    def _gangs(self, keys: Iterable[str]) -> Iterator[str]:
        view = self._view
        members = (membership(view.pods[key]) for key in keys)
        for name in dict.fromkeys(member.gang for member in members if member):
            gang = read_gang(view, name)
            if len(gang.present) < gang.minimum:
                yield f"{name.title} was committed with {len(gang.present)} of its {gang.minimum} members"

    def _room(self, seat: Seat, plane: Plane) -> Iterator[str]:
        state = self._view.nodes[seat.node]
        if state.node is None:
            yield f"was given node {seat.node}, which does not exist"
            return
        sizes = dict(state.node.allocatable)
        for vendor in {grant.vendor for grant in plugin_grants(seat.grants)}:
            for card in state.cards(vendor):
                sizes |= zip(card.counters, (card.memory_mib, card.cores, card.slots), strict=True)
        for name, amount in sorted(seat.amounts.items()):
            # A borrower need not fit beside the holds.
            used = state.now.get(name, 0) if seat.lender else state.used(name, plane)
            if amount and name in sizes and used > sizes[name]:
                yield f"overbooks {name} of {seat.node}: {used} of {sizes[name]}"
