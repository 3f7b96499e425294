"""Where the ledger and Kubernetes disagree."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from allot.reports.sources import list_facts, live_mirror
from allot.reports.top import occupancy
from runtime.kube import Kube
from runtime.settings import Settings
from scheduler.commits import CLAIMS, ledger_amounts
from scheduler.core.constraints.unrecorded import discrepancy
from scheduler.core.fit.dra.excess import Excess, counters_of, excesses
from scheduler.core.placement.seats import seat_of
from scheduler.core.view.claims import claim_paths
from scheduler.core.view.view import View
from schemas.evictions import show_names
from schemas.fact import Fact
from schemas.kinds import KINDS
from schemas.oversize import with_short_texts
from schemas.pod import Pod
from schemas.seat import Stage

_PASSES = 3


class Drift(msgspec.Struct, frozen=True, order=True):
    subject: str
    problem: str


async def lasting_drift(settings: Settings) -> list[Drift]:
    """Return the differences that last. One that an event on its way explains is gone by the next pass."""
    async with live_mirror(settings) as mirror, Kube.of(settings) as kube:

        async def drift_now() -> set[Drift]:
            facts = await list_facts(kube, settings.policy)
            counters = await mirror.ledger.counters()
            await mirror.catch_up((await mirror.ledger.status()).position)
            return find_drift(mirror.view, counters, facts)

        lasting = await drift_now()
        for _ in range(_PASSES - 1):
            if lasting:
                await asyncio.sleep(1)
                lasting &= await drift_now()
    return sorted(lasting)


def find_drift(view: View, counters: dict[str, int], facts: Sequence[Fact]) -> set[Drift]:
    return {
        *_facts(view, facts),
        *_seats(view, facts),
        *_counters(view, counters),
        *overbookings(view),
        *understatements(view),
        *_unreserved(view),
    }


def _facts(view: View, facts: Sequence[Fact]) -> Iterator[Drift]:
    known = {key: fact for kind in KINDS for key, fact in view.facts(kind.fact).items()}
    for fact in facts:
        held = known.pop(fact.key, None)
        if held is None:
            yield Drift(_name(fact), "is in Kubernetes but not in the ledger")
        elif not held.problem and not _agree(held, fact):
            ours, theirs = msgspec.structs.asdict(held.essence()), msgspec.structs.asdict(fact.essence())
            yield Drift(
                _name(fact), f"differs in {', '.join(name for name in ours if ours[name] != theirs[name])}"
            )
    for fact in known.values():
        yield Drift(_name(fact), "is in the ledger but not in Kubernetes")


def _agree(held: Fact, fact: Fact) -> bool:
    """The ledger has shorter texts of an object that was too large to send."""
    return held.essence() == fact.essence() or held.essence() == with_short_texts(fact).essence()


def _seats(view: View, facts: Sequence[Fact]) -> Iterator[Drift]:
    for pod in facts:
        if isinstance(pod, Pod) and pod.key in view.pods and not view.pods[pod.key].problem:
            booked = view.seats.get(pod.key)
            due = seat_of(pod, view.vendors) if pod.node else None
            if due and (booked is None or ledger_amounts(booked) != ledger_amounts(due)):
                yield Drift(_name(pod), f"runs on {pod.node}, but the ledger books something else for it")
            elif booked and not due and booked.stage not in (Stage.HELD, Stage.RESERVED, Stage.MARKED):
                yield Drift(_name(pod), f"is not bound, but the ledger books it on {booked.node}")
    for key in view.seats.keys() - view.pods.keys() - view.placeholders.keys():
        yield Drift(key, f"is gone, but the ledger books it on {view.seats[key].node}")


def _counters(view: View, counters: dict[str, int]) -> Iterator[Drift]:
    due: Counter[str] = Counter()
    for key, seat in view.seats.items():
        for plane, counts in (("now", seat.in_now), ("next", seat.in_next and key not in view.preemptors)):
            due.update({f"{plane}:{name}": amount for name, amount in ledger_amounts(seat).items() if counts})
    due.update({f"{plane}:{CLAIMS}": len(view.claims.bookings) for plane in ("now", "next")})
    for name in due.keys() | counters.keys():
        if excess := counters.get(name, 0) - due[name]:
            yield Drift(f"counter {name}", f"is off by {excess:+} from the sum of its bookings")


def understatements(view: View) -> Iterator[Drift]:
    for key, pod in view.pods.items():
        if remark := discrepancy(view, key):
            yield Drift(_name(pod), f"runs on {pod.node}, but {remark}")


def _unreserved(view: View) -> Iterator[Drift]:
    """The kubelet starts no such pod, and one that runs may lose its devices to another."""
    if not (view.claims.classes or view.claims.pools.by_id):
        return  # The watcher may lack the right to list DRA's kinds, and then takes all claims for absent.
    for pod in (pod for pod in view.pods.values() if pod.node and pod.claims):
        for path in claim_paths(pod):
            claim = view.claims.states[path].claim
            if claim is None:
                yield Drift(_name(pod), f"runs on {pod.node}, but resourceclaim {path} does not exist")
            elif pod.uid not in claim.pods and not claim.other_consumers:  # Such as its PodGroup.
                yield Drift(_name(pod), f"runs on {pod.node}, but resourceclaim {path} does not list it")


def overbookings(view: View) -> Iterator[Drift]:
    yield from _overbooked_cards(view)
    for pool in view.claims.pools.by_id.values():
        for excess in excesses(pool, pool.devices, counters_of(view, pool)):
            claims = show_names(_claims_behind(view, excess))
            yield Drift(excess.subject, f"is overbooked: {excess.figures}, by the claims {claims}")


def _claims_behind(view: View, excess: Excess) -> list[str]:
    devices = {device.id for device in excess.devices}
    return [
        path
        for path, state in view.claims.states.items()
        if state.allocation
        and any(result.device_id in devices and not result.admin for result in state.allocation.results)
    ]


def _overbooked_cards(view: View) -> Iterator[Drift]:
    for node in occupancy(view).nodes:
        for card in (card for card in node.cards if not card.driver):
            for unit, used, size in (
                ("MiB", card.used_memory_mib, card.memory_mib),
                ("cores", card.used_cores, card.cores),
                ("slots", card.used_slots, card.slots),
            ):
                if size is not None and used > size:
                    yield Drift(f"card {card.id} of {node.name}", f"is overbooked: {used} of {size} {unit}")


def _name(fact: Fact) -> str:
    return f"{fact.kind()} {fact.path}"
