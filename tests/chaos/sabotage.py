"""Runs `allot` with one safeguard removed, to show that the fault run notices."""

import sys


def _ceilings():
    """Commits are not checked against the ledger's counters."""
    import msgspec

    from scheduler import commits

    whole = commits.transaction_for
    commits.transaction_for = lambda *given: msgspec.structs.replace(whole(*given), ceilings=())


def _lock():
    """Binders do not take the node's lock."""
    from binders import bind

    bind.take_lock = _yes


def _epoch():
    """Binders carry out the orders of a ledger that has been lost."""
    from binders.context import EpochChecker

    EpochChecker.confirm = _yes


def _marks():
    """A rebuilt ledger books nothing for the orders of its predecessor that may still land."""
    from scheduler import commits
    from scheduler.core.placement import seats

    whole = seats.seat_of
    commits.seat_of = lambda pod, vendors: whole(pod, vendors) if pod.node else None


def _record():
    """A bound pod is charged by its annotations, and not by the record in its status."""
    from schemas.pod import Pod

    Pod.recorded_grants = ()


def _sizes():
    """Watchers send a fact as it is, however large."""
    import msgspec

    from watchers import publisher

    publisher._cut_down = lambda fact, _: msgspec.json.encode(fact)


def _room():
    """The journal is bounded only in changes, and nobody makes room in a full Redis."""
    import asyncio

    from scheduler.ledger import redis
    from scheduler.redis_guard import RedisGuard

    whole = redis._source_of
    redis._source_of = lambda script: whole(script).replace("bound_bytes(#entry)", "")
    redis.RedisLedger._run = redis.RedisLedger._call
    RedisGuard.make_room = lambda *_: asyncio.sleep(1)


def _clock():
    """Each role goes by its own machine's clock."""
    from runtime.clock import LedgerClock

    LedgerClock.correct = lambda *_, **__: None


def _order():
    """Freed room is offered to the last of the sleeping shapes first."""
    from scheduler.core.sleepers.index import SleeperIndex

    by_rank = SleeperIndex.worth_trying
    SleeperIndex.worth_trying = lambda *given: reversed(list(by_rank(*given)))


def _dry_runs():
    """Binders evict without trying whether the preemptor could be bound."""
    from binders import evict

    evict.would_bind = _yes


def _back_off():
    """A pod that could not be bound avoids only that node, and may evict again at once."""
    import msgspec

    from binders import status

    whole = status.next_setback
    status.next_setback = lambda _, *given: msgspec.structs.replace(whole(None, *given), evicts_from=0)


def _withdrawals():
    """A void that admission denies is only repeated."""
    from binders import status

    status.withdraw = _yes


def _rejections():
    """A node gets pods however many its kubelet has rejected."""
    from scheduler.core.constraints.rejections import Rejections

    Rejections.suspects = lambda *_: []


def _protection():
    """What a pod says about its eviction is not read."""
    from schemas import keys

    keys.READ_ON_PODS -= {keys.PREEMPTIBLE, keys.MIN_RUNTIME}


def _workloads():
    """A pod is in no gang until a controller has marked it."""
    from schemas.gangs import membership

    membership.follows_its_workload = lambda *_: False


def _limits():
    """A pod is placed whatever its queue holds."""
    from scheduler.core.constraints import queue_limits

    queue_limits.rooms_for = lambda *_: []


def _shares():
    """Any other queue's pods may be reclaimed."""
    from scheduler.core.queues.reclaim import Ground, Standings

    Standings.ground = lambda _, leaf, __, loss, ___: None if loss.queue in leaf.path else Ground.ABOVE_SHARE


def _claim_marks():
    """A claim whose allocation may still land is neither booked nor changed when its order ends."""
    from schemas.dra import claims

    claims._read_mark = lambda _: None


async def _yes(*_):
    return True


SAFEGUARDS = {"ceilings": _ceilings, "lock": _lock, "epoch": _epoch, "marks": _marks, "order": _order}
SAFEGUARDS |= {"sizes": _sizes, "room": _room, "clock": _clock, "record": _record}
SAFEGUARDS |= {"dry-runs": _dry_runs, "back-off": _back_off}
SAFEGUARDS |= {"withdrawals": _withdrawals, "rejections": _rejections}
SAFEGUARDS |= {"protection": _protection, "workloads": _workloads}
SAFEGUARDS |= {"limits": _limits, "shares": _shares}
SAFEGUARDS |= {"claim-marks": _claim_marks}

if __name__ == "__main__":
    from allot.cli import main

    SAFEGUARDS[sys.argv.pop(1)]()
    main()
