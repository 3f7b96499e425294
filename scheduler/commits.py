"""Translates facts and decisions into the ledger's terms, which know nothing of pods or cards."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import asdict

from runtime.release import reading_of, release
from scheduler.core.pending import is_pending, rank_of, shape_of
from scheduler.core.placement.seats import freed_signals, seat_of, seat_signals
from scheduler.core.plan import Decision, Plan
from scheduler.core.sleepers.index import screened
from scheduler.core.sleepers.turns import place_in_queue
from scheduler.core.view import counters
from scheduler.core.view.claim_seats import without_claims
from scheduler.core.view.claims import BOUND_STAGES
from scheduler.core.view.signals import CARD_ROOM, ROOM, seats_signal
from scheduler.core.view.view import CLAIM_KEYS, View
from scheduler.stencils import Stencils
from schemas.decisions import Round, Verdict
from schemas.dra.allocation import DEVICES_FREED, claim_signal
from schemas.dra.claims import ResourceClaim
from schemas.events import Gone
from schemas.fact import Fact, sortable
from schemas.ledger import Booking, Claim, Commit, Edit, Sleep, Transaction, Update
from schemas.node import Node
from schemas.pause import Pause
from schemas.pod import Pod
from schemas.policy import SHARE_A_LEDGER, Policy
from schemas.seat import Seat, Stage
from schemas.text import digest, to_json
from schemas.vendors import Vendors

CLAIMS = "resourceclaims"  # Counts those that have a booking.
_FREED_BY_CLAIMS = (CARD_ROOM, DEVICES_FREED)


def update_for(fact: Fact | Gone, policy: Policy, vendors: Vendors, listed_at: str = "") -> Update:
    own, seen = sortable(fact.version), sortable(listed_at or fact.version)
    if isinstance(fact, Gone):
        return Update(key=fact.key, version=own, seen=seen)
    signals, booking, token, shape, rank = fact.signals(), "", "", "", ""
    if isinstance(fact, Pod):
        booking = _stencils(vendors).booking(fact)
        if not booking and (seat := seat_of(fact, vendors)):
            booking, token = to_json(booking_for(fact, seat)), seat.order
        if is_pending(fact, policy):
            shape, rank = shape_of(fact, policy), rank_of(fact, policy)
            signals += (shape,)
    elif isinstance(fact, ResourceClaim) and (fact.allocation or fact.mark):
        token = fact.mark.order if fact.mark else ""
        seat = Seat(stage=Stage.MARKED if token else Stage.BOUND, node="", amounts={}, order=token)
        booking = to_json(claim_booking(fact.path, seat))
    return Update(
        key=fact.key,
        version=own,
        seen=max(own, seen),
        body=to_json(fact),
        digest=digest(fact.essence()) if signals else "",
        signals=signals,
        booking=booking,
        token=token,
        timed=_timed(fact),
        shape=shape,
        rank=rank,
    )


@lru_cache(maxsize=4)
def _stencils(vendors: Vendors) -> Stencils:
    def booking_of(pod: Pod) -> str:
        seat = seat_of(pod, vendors)
        return to_json(booking_for(pod, seat)) if seat else ""

    return Stencils(booking_of, vendors)


def _timed(fact: Fact) -> str:
    """Return the part of a fact of which the ledger notes when it first saw it."""
    if isinstance(fact, Node):
        return digest(fact.lock) if fact.lock.value else ""
    return fact.edition if isinstance(fact, Pause) else ""


def ledger_amounts(seat: Seat) -> dict[str, int]:
    """The devices of claims are left out: only a view can count those that pods share."""
    seat, prefix = without_claims(seat), counters.in_ledger(seat.node, "")
    return {prefix + name: amount for name, amount in seat.amounts.items()} | seat.shared


def as_booked(seat: Seat) -> Seat:
    """Each view adds a bound pod's claims by itself."""
    return without_claims(seat) if seat.claims and seat.stage in BOUND_STAGES else seat


def booking_for(pod: Pod | None, seat: Seat) -> Booking:
    """A placeholder has no pod."""
    seat = as_booked(seat)
    return Booking(
        body=to_json(seat),
        amounts=ledger_amounts(seat),
        now=seat.in_now,
        next=seat.in_next,
        token=seat.order,
        shape=seat.shape,
        victims=seat.victims,
        signals=seat_signals(pod, seat) if pod else (seats_signal(seat.node),),
        # A bound pod's booking lacks its claims, yet their devices can be held once it leaves.
        frees=(*freed_signals(seat), *(_FREED_BY_CLAIMS if pod and pod.claims else ())),
    )


def claim_booking(path: str, seat: Seat) -> Booking:
    """It takes no room itself. It outlasts the claim's pods, and its end tells that the devices are free."""
    return Booking(
        body=to_json(seat),
        amounts={CLAIMS: 1},
        now=True,
        next=True,
        token=seat.order,
        signals=(claim_signal(path),),
        frees=(ROOM, *_FREED_BY_CLAIMS),
    )


def claim_reservations(plan: Plan) -> dict[str, Seat]:
    """Reserve each claim that gets devices. A stalled write may land until the claim itself has changed."""
    return {
        CLAIM_KEYS + use.uid: Seat(
            stage=Stage.RESERVED, node="", amounts={}, order=use.order, at=seat.at, claims=(use,)
        )
        for seat in plan.new_seats()
        for use in seat.claims
        if seat.stage is Stage.RESERVED and use.uid and use.order == seat.order
    }


def _claim_edits(plan: Plan) -> Iterator[Edit]:
    for key, seat in claim_reservations(plan).items():
        yield Edit(key=key, booking=to_json(claim_booking(seat.claims[0].claim, seat)))


def transaction_for(view: View, plan: Plan) -> Transaction:
    edits = (
        Edit(
            key=key,
            booking=to_json(booking_for(None if seat.expires else view.pods[key], seat)) if seat else "",
        )
        for key, seat in plan.seats.items()
    )
    return Transaction(
        edits=(*edits, *_claim_edits(plan)),
        ceilings=tuple(dict.fromkeys(plan.ceilings)),
        guards=tuple(dict.fromkeys(plan.guards)),
    )


def commit_for(view: View, claim: Claim, decision: Decision, worker: str, now: float) -> Commit:
    sleep = None
    if wait := decision.wait:
        signals, screen = screened(view, wait)
        verdict = to_json(
            Verdict(
                condition=wait.condition,
                position=view.position,
                at=now,
                screen=screen,
                in_queue=place_in_queue(view, claim, wait, now),
            )
        )
        sleep = Sleep(
            verdict=verdict,
            signals=tuple(sorted(signals)),
            alarm=wait.alarm,
            rank=wait.rank,
            rest=wait.rest,
        )
    return Commit(
        position=view.position,
        transactions=tuple(transaction_for(view, plan) for plan in decision.plans),
        owner=worker,
        shape=claim.shape,
        sleep=sleep,
        note=to_json(round_for(view, claim.keys, decision, worker, now)),
    )


def round_for(view: View, keys: tuple[str, ...], decision: Decision, worker: str, now: float) -> Round:
    condition = decision.wait.condition if decision.wait else None
    return Round(
        position=view.position,
        keys=keys,
        now=now,
        policy=view.policy,
        release=release(),
        worker=worker,
        lane=decision.lane,
        plans=tuple(
            {key: seat.node if seat else "" for key, seat in plan.seats.items()} for plan in decision.plans
        ),
        condition=condition,
        outcome=digest(([plan.seats for plan in decision.plans], condition)),
    )


def config_hash(policy: Policy) -> str:
    """Name all that the ledger's records were worked out under. It opens with the reading of the facts."""
    stored = {name: value for name, value in asdict(policy).items() if name not in SHARE_A_LEDGER}
    return f"{reading_of(policy)}-{digest(stored)}"
